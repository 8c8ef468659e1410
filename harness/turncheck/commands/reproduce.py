"""`reproduce`: writes a folder that shows a run's finding without turncheck."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from turncheck.bugs import records
from turncheck.bugs.records import Bug
from turncheck.checks.findings import Result
from turncheck.checks.registry import ALL_CHECKS
from turncheck.commands.run import run
from turncheck.engine import cases
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.reproducer import folder, plan
from turncheck.runtimes import registry
from turncheck.runtimes.reproducer import Kit, Origin, Step
from turncheck.runtimes.target import is_url
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.settings import Settings
from turncheck.store import privacy
from turncheck.store.folder import RECORD, RunFolder
from turncheck.store.judgement import judge_folder
from turncheck.store.outcome import CaseOutcome, Outcome, ScenarioOutcome
from turncheck.store.record import SideName
from turncheck.system import loaders, progress, redaction

_MASKED = re.compile(rf"{re.escape(redaction.MASK)}\d+{re.escape(redaction.MASK)}")


@dataclass(frozen=True)
class Reproducer:
    folder: Path
    scenario: str
    findings: list[Result]  # that it shows; with none, it asserts what was seen to hold
    others: list[Result]  # of the same run, that it does not show
    files: list[str]  # inside the folder
    is_private: bool  # its requests are the user's own conversation
    arguments: str  # that the script takes

    @property
    def script(self) -> Path:
        return self.folder / folder.SCRIPT


@dataclass(frozen=True)
class _Candidate:
    case: CaseOutcome
    side: SideName
    finding: Result
    rank: int  # regressions come first, and what a change has fixed comes last
    is_of_the_change: bool = False

    @property
    def place(self) -> tuple[str, int, str, int]:
        return self.case.record.folder, self.rank, self.finding.scenario, self.finding.turn

    @property
    def is_a_side_effect(self) -> bool:
        """A search saved its scenario for another cause."""
        found = self.case.scenario(self.finding.scenario).record.found
        return found is not None and found != self.finding.code


def reproduce(
    what: str,
    out: Path,
    settings: Settings,
    scenario: str | None = None,
    check: str | None = None,
    target: str | None = None,
    case: str | None = None,
) -> Reproducer:
    """`what` is a run folder, or a scenario, which is first run on `target` or on a source known to have its bug."""
    out, path = out.expanduser().absolute(), Path(what).expanduser()
    folder.require_room(out)
    if check not in (None, *ALL_CHECKS):
        raise BadInput(f"--check {check}: no such check{loaders.suggestion(check or '', list(ALL_CHECKS))}")
    if (stored := path.parent if path.name == RECORD else path).joinpath(RECORD).is_file():
        if target or settings != Settings():
            raise BadInput("a run folder has its own server and settings; these flags go with a scenario")
        outcome = _only(case, judge_folder(RunFolder(stored), is_live=False))
        return _of_run(outcome, out, scenario, [check] if check else [])
    if scenario or case:
        flag = "--scenario" if scenario else "--case"
        raise BadInput(f"{flag} chooses among a run's findings, and {what} is no run folder: it has no {RECORD}")
    bug = None if path.exists() else records.all_shipped().get(what)
    named, *more = [bug.own_scenario()] if bug and bug.scenario else files.find([what])
    if more:
        raise BadInput(f"{what} holds {len(more) + 1} scenarios and no {RECORD}; name one scenario, or a run folder")
    kit = _kit(named.scenario.runtime or settings.runtime or registry.DEFAULT)
    if target is None:
        source, checks = _known_bug(named, bug, kit)
        progress.say(f"Running {named.name} on {source.partition('#')[0]}, which is known to have its bug")
        return _of_run(_run(named, source, settings), out, None, [check] if check else checks)
    if kit.executable and is_url(target):
        raise BadInput("--target: a reproducer starts its own server, so give an executable, an image or a source")
    outcome = _run(named, target, settings)
    if outcome.findings or check:
        return _of_run(outcome, out, None, [check] if check else [])
    [healthy] = outcome.cases
    [replayed] = healthy.scenarios
    if healthy.doubts:
        raise BrokenEnvironment(f"{named.name} has no finding on this target, and no verdict: {healthy.doubts[0]}")
    steps = plan.of_passes(replayed.histories["target"], healthy.results, kit)
    return _written(_draft(outcome, healthy, replayed, "target", steps), out, [])


def _only(case: str | None, outcome: Outcome) -> Outcome:
    """Two cases may have one name, so that the name of a case's folder in the run counts too."""
    chosen = [each for each in outcome.cases if case in (None, each.name, each.record.folder)]
    if not chosen:
        raise BadInput(f"--case {case}: this run has {', '.join(each.name for each in outcome.cases)}")
    return replace(outcome, cases=chosen)


def _kit(runtime: str) -> Kit:
    kit = registry.RUNTIMES[runtime].reproducer if runtime in registry.RUNTIMES else None
    if kit is None:
        raise BadInput(f"no reproducer can be written for the runtime {runtime}")
    return kit


def _known_bug(named: NamedScenario, bug: Bug | None, kit: Kit) -> tuple[str, list[str]]:
    """A source that has a shipped scenario's bug, and the checks that show it."""
    # A source that a case pins comes first, since it may be built already.
    pinned = {each.file.source.partition("#")[0]: each.file.source for each in cases.all_shipped() if each.file.source}
    for each in [bug] if bug else records.all_shipped().values() if named.is_shipped else ():
        sources = [source for source in map(kit.source_of, reversed(each.seen_on)) if source]
        if each.scenario == named.name and sources:
            return next(filter(None, map(pinned.get, sources)), sources[0]), sorted(each.checks)
    raise BadInput(f"a reproducer needs a run, and no source is known to fail {named.name}; give one with --target")


def _run(named: NamedScenario, target: str, settings: Settings) -> Outcome:
    outcome = run(target, [named], settings)
    [case] = outcome.cases
    if not outcome.findings and (case.failures or not case.scenarios):
        reasons = [each.message for each in case.failures] + [each.skipped for each in case.record.scenarios]
        quoted = [line for each in case.failures for line in each.quoted]
        raise BrokenEnvironment(f"{named.name} was not run: {next(filter(None, reasons), 'no reason')}", quoted)
    return outcome


def _of_run(outcome: Outcome, out: Path, scenario: str | None, checks: Sequence[str]) -> Reproducer:
    candidates = [each for case in outcome.cases for each in _candidates(case)]
    candidates.sort(key=lambda each: (each.rank, each.is_a_side_effect))
    wanted = [each for each in candidates if scenario in (None, each.finding.scenario)]
    wanted = [each for each in wanted if each.finding.check in checks or not checks]
    if not wanted:
        asked = (f" of the check {' or '.join(checks)}" if checks else "") + (f" in {scenario}" if scenario else "")
        have = ", ".join(dict.fromkeys(f"{each.finding.scenario} ({each.finding.check})" for each in candidates))
        hint = f"it has findings in {have}" if have else "a scenario with --target gets a script all the same"
        raise BadInput(f"{outcome.folder}: this run has no finding{asked}; {hint}")
    refusals: list[BadInput] = []
    for place in dict.fromkeys(each.place for each in wanted):
        try:
            draft = _of_one_turn(outcome, [each for each in wanted if each.place == place])
        except BadInput as refusal:
            refusals.append(refusal)
        else:
            return _written(draft, out, [each.finding for each in candidates if each.finding not in draft.findings])
    raise refusals[0]


def _candidates(case: CaseOutcome) -> Iterator[_Candidate]:
    if not (sides := case.comparison):
        yield from (_Candidate(case, "target", each, 1) for each in case.findings)
        return
    of_the_change = [*sides.regressed, *sides.differences, *sides.accepted]
    for rank, findings in enumerate([sides.regressed, case.findings, sides.differences]):
        for each in findings:
            if rank != 1 or each not in sides.regressed:
                yield _Candidate(case, "after", each, rank, each in of_the_change)
    yield from (_Candidate(case, "before", each, 3) for each in sides.fixed)


def _of_one_turn(outcome: Outcome, candidates: Sequence[_Candidate]) -> folder.Draft:
    first, case = candidates[0], candidates[0].case
    replayed, kit = case.scenario(first.finding.scenario), _kit(case.record.runtime)
    history = replayed.histories[first.side]
    other = next((each for side, each in replayed.histories.items() if side != first.side), None)
    findings = (plan.as_before(each.finding, history, other) for each in candidates)
    shown = [each for each in findings if plan.can_show(each, history, kit)]
    if not shown:
        kind = f"{first.finding.check}/{first.finding.code} in {history.scenario}, turn {first.finding.turn}"
        raise BadInput(f"no plain assertion shows {kind}; share the run's folder, or its report.html")
    draft = _draft(outcome, case, replayed, first.side, plan.of_findings(history, other, shown), shown)
    return replace(draft, before=case.record.sides["before"] if first.is_of_the_change else None)


def _draft(
    outcome: Outcome,
    case: CaseOutcome,
    replayed: ScenarioOutcome,
    side: SideName,
    steps: Sequence[Step],
    findings: Sequence[Result] = (),
) -> folder.Draft:
    record, history, kit = case.record, replayed.histories[side], _kit(case.record.runtime)
    if kit.executable and record.inputs.get("model") != "generated":
        raise BadInput("a reproducer holds a generated model; run the scenario on an executable, without --model")
    if kit.executable and not history.conditions.command:
        raise BadInput("the server ended as it started, so there are no requests to send; its flags alone show that")
    name, scenario, sides = replayed.record.name, files.load(replayed.file).scenario, record.sides.values()
    templates = [each.chat_template for each in sides if each.chat_template]
    templates += [flag.partition("=")[2] for flag in record.flags if flag.startswith("--chat-template=")]
    server_args = [word for each in sides for words in each.server_args for word in words.split()]
    origin = Origin(
        scenario, folder.test_name(name), record.inputs, server_args, templates, "after" in record.sides, bool(findings)
    )
    contents = kit.contents(history, steps, origin)
    if _MASKED.search(str(contents.bodies)):
        raise BadInput(f"secrets were masked in this run's requests; give {replayed.file} and a --target instead")
    is_private = privacy.is_private(replayed.record) and not outcome.record.quote
    return folder.Draft(
        name, scenario.description, kit, steps, contents, findings, record.sides[side], None, is_private
    )


def _written(draft: folder.Draft, out: Path, others: list[Result]) -> Reproducer:
    written, arguments = folder.write(out, draft), " ".join(draft.contents.plan.get("urls", ["PATH/TO/SERVER"]))
    return Reproducer(out, draft.name, list(draft.findings), others, written, draft.is_private, arguments)
