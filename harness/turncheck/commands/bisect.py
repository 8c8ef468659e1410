"""`bisect`: the first commit at which a scenario fails, or at which it is fixed.

Each commit is verified against the good end, so it gets that end's very requests, and a failure
that the good end has too does not count.
"""

import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from turncheck import __version__
from turncheck.builds import builder, sources
from turncheck.builds.git import Bisection, Mark, Remote
from turncheck.checks.findings import Result
from turncheck.commands import verify
from turncheck.engine import project, sides
from turncheck.errors import BadInput, BuildFailed, TurncheckError
from turncheck.runtimes import registry
from turncheck.scenario import files
from turncheck.settings import Settings
from turncheck.store.folder import new_in_cache
from turncheck.store.outcome import CaseOutcome
from turncheck.system import digests, paths, progress

State = Literal["good", "bad", "skipped"]


@dataclass(frozen=True)
class Step:
    commit: str
    subject: str
    state: State
    why: str
    evidence: str  # a run folder, or the log of a build that failed
    resumed: bool = False  # judged by an earlier, interrupted run


@dataclass
class Bisected:
    seeks_fix: bool  # the good end is the newer one
    findings: list[Result] = field(default_factory=list)  # of the bad end
    steps: list[Step] = field(default_factory=list)
    candidates: dict[str, str] = field(default_factory=dict)  # commits and their subjects

    @property
    def commit(self) -> str | None:
        """None where skipped commits leave more than one."""
        return next(iter(self.candidates)) if len(self.candidates) == 1 else None

    @property
    def exit_code(self) -> int:
        return 0 if self.commit else 3


def bisect(source: str, good: str, bad: str, scenarios: Sequence[str], settings: Settings) -> Bisected:
    loaded = files.find(scenarios)
    if not loaded:
        raise BadInput("name the scenario that fails")
    url = source.removeprefix("git+")
    settings = project.find(f"git+{url}" if ":" in url else url, settings).applied_to(settings)
    sides.recipe_for(registry.create(settings.runtime, settings))
    if ":" not in url and not Path(url).expanduser().is_dir():
        raise BadInput(f"--source {source}: expected a git repository's folder or URL")
    remote = Remote(url if ":" in url else str(Path(url).expanduser()))
    good, bad = remote.fetch(good), remote.fetch(bad)
    for end in (good, bad):
        if not remote.has_taken(end):
            builder.refuse_unless_contained(f"commit {end[:12]}", settings)
    with tempfile.TemporaryDirectory() as scratch:
        git = Bisection(remote, Path(scratch))
        if good == bad or not (git.is_ancestor(good, bad) or git.is_ancestor(bad, good)):
            raise BadInput("--good and --bad must be two commits of which one descends from the other")
        result = Bisected(seeks_fix=git.is_ancestor(bad, good))
        old, new = (bad, good) if result.seeks_fix else (good, bad)
        progress.say(f"Bisecting {git.count(old, new)} commits. Both ends come first.")
        judge = _Judge(remote, good, scenarios, settings, git.subject)
        result.findings = judge.ends(bad)
        identity = [
            __version__,
            good,
            bad,
            [files.dump(each.scenario) for each in loaded],
            repr(replace(settings, out=None)),
        ]
        notes = paths.cache_folder("bisect") / f"{digests.of_data(identity, judge.fingerprint)[:24]}.json"
        paths.claim(notes)
        earlier = _read_notes(notes)
        commit = git.start(old, new)
        while commit:
            step = earlier.get(commit) or judge.between(commit, result.findings)
            result.steps.append(step)
            when = ", as judged before the interruption" if step.resumed else ""
            progress.say(f"{commit[:12]} {step.state}{when}: {step.why}")
            # A skipped commit is tried again, since a full disk fails a build too.
            earlier |= {} if step.state == "skipped" else {commit: step}
            paths.write_atomically(notes, json.dumps([vars(each) for each in earlier.values()]))
            mark: Mark = (
                "skip" if step.state == "skipped" else "new" if (step.state == "good") == result.seeks_fix else "old"
            )
            commit = git.mark(commit, mark)
        result.candidates = {each: git.subject(each) for each in git.found}
        notes.unlink(missing_ok=True)
    return result


def _read_notes(path: Path) -> dict[str, Step]:
    try:
        steps = [Step(**each | {"resumed": True}) for each in json.loads(path.read_bytes())]
    except (OSError, ValueError, TypeError):
        return {}
    return {each.commit: each for each in steps if each.state in ("good", "bad")}


class _Judge:
    def __init__(
        self, remote: Remote, good: str, scenarios: Sequence[str], settings: Settings, subject_of: Callable[[str], str]
    ) -> None:
        self._remote, self._scenarios, self._settings, self._subject_of = remote, scenarios, settings, subject_of
        self._out = settings.out.expanduser().resolve() if settings.out else new_in_cache()
        self._out.mkdir(parents=True, exist_ok=True)
        (self._out / paths.MARKER).touch()
        self._logs: dict[str, Path] = {}
        self._good = self._build(good)
        self.fingerprint: object = None  # of the builds and models that earlier steps were judged with

    def ends(self, bad: str) -> list[Result]:
        case = self._verify(bad, self._build(bad))
        assert case.comparison is not None
        self.fingerprint = [case.record.inputs, [side.sha256 for side in case.record.sides.values()]]
        if not case.comparison.regressed:
            why = "fails at --good, not at --bad; swap them" if case.comparison.fixed else "passes at --bad too"
            why = "fails at --good too" if case.comparison.still_failing and not case.comparison.fixed else why
            why = f"could not be compared at the two ends: {case.doubts[0]}" if case.doubts else why
            raise TurncheckError(f"the scenario {why}. See {self._out / bad[:12] / 'report.html'}")
        return case.comparison.regressed

    def between(self, commit: str, sought: Sequence[Result]) -> Step:
        def step(state: State, why: str, evidence: Path = self._out / commit[:12]) -> Step:
            return Step(commit, self._subject_of(commit), state, why, str(evidence))

        try:
            case = self._verify(commit, self._build(commit))
        except BuildFailed:
            return step("skipped", "it does not build", self._logs[commit])
        assert case.comparison is not None
        keys = {each.key for each in sought}
        if failed := [each for each in case.comparison.regressed if each.key in keys]:
            return step("bad", f"{failed[0].check} fails on turn {failed[0].turn}")
        # Failing some other way proves nothing about this fault.
        if keys <= {
            each.key for each in (*case.comparison.passed, *case.comparison.fixed, *case.comparison.still_failing)
        }:
            return step("good", "it does as well as the good end")
        return step("skipped", case.doubts[0] if case.doubts else "the failing turn could not be judged")

    def _build(self, commit: str) -> str:
        runtime = registry.create(self._settings.runtime, self._settings)
        log = self._logs[commit] = files.reserve(self._out / f"{commit[:12]}-build.log")
        built = sides.build(sides.SideSpec(sources.of_commit(self._remote, commit, runtime.upstream)), runtime, log)
        if not log.stat().st_size:  # the build came from the cache
            log.unlink()
        return built.target

    def _verify(self, commit: str, target: str) -> CaseOutcome:
        change = verify.Change(before=self._good, after=target, scenarios=self._scenarios)
        finished = replace(self._settings, out=self._out / commit[:12], sanitize=None)  # both were built with it
        return verify.verify(change, finished).cases[0]
