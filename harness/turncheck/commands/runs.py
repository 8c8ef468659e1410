"""The frame of every run: its folder is kept up to date whatever happens, then judged and reported."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from turncheck import __version__, reports
from turncheck.builds.coverage import cache_lines
from turncheck.checks.registry import CHECKS, PAIR_CHECKS
from turncheck.engine import experiments, project, selection, sides
from turncheck.engine.sides import Side
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.runtimes import registry
from turncheck.runtimes.target import is_url
from turncheck.scenario.files import NamedScenario
from turncheck.settings import Settings
from turncheck.store.folder import RunFolder, folder_name
from turncheck.store.judgement import judge_folder
from turncheck.store.outcome import CaseOutcome, Outcome
from turncheck.store.record import CaseRecord, Failure, RunRecord
from turncheck.system import loaders
from turncheck.system.printable import without_credentials


def new_record(kind: Literal["verify", "run"], settings: Settings, command: Sequence[str]) -> RunRecord:
    check_waivers(settings.accept)
    selection.shard_of(settings)
    if not 0 <= (settings.min_coverage or 0) <= 100:
        raise BadInput(f"--min-coverage {settings.min_coverage}: expected a percentage from 0 to 100")
    return RunRecord(
        turncheck=__version__,
        kind=kind,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        command=[without_credentials(word) for word in command],
        allowance=settings.tokens_allowed,
        any_loss_counts=settings.allowance is None,
        accept=list(settings.accept),
        fail_on=settings.fail_on or "inconclusive",
        min_coverage=settings.min_coverage,
        quote=settings.quote,
    )


def check_waivers(waivers: Sequence[str], flag: str = "--accept", what: str = "SCENARIO") -> None:
    for waiver in waivers:
        check, _, scenario = waiver.partition(":")
        if not scenario or check not in (*CHECKS, *PAIR_CHECKS, "*"):
            hint = loaders.suggestion(check, [*CHECKS, *PAIR_CHECKS]) if scenario else ""
            raise BadInput(f"{flag} {waiver}: expected CHECK:{what}, where * stands for any{hint}")


@contextlib.contextmanager
def recording(folder: RunFolder, run: RunRecord, case: CaseRecord) -> Iterator[None]:
    """A broken environment ends the case, not the run. An interrupted case keeps no history, and so no verdict."""
    folder.case(case).mkdir(exist_ok=True)
    earlier_failure, case.failure = case.failure, Failure(message="the run was interrupted")
    folder.save(run)
    try:
        yield
        case.failure = earlier_failure
    except BrokenEnvironment as error:
        case.failure = Failure.of(error)
    except BaseException:
        # A server that was being stopped would look as if it had crashed. A search saves only finished examples.
        case.scenarios = [each for each in case.scenarios if each.found]
        folder.save(run)
        folder.close()
        raise
    folder.save(run)


def conclude(
    folder: RunFolder, *, is_live: bool = True, test_findings: Callable[[CaseOutcome], None] | None = None
) -> Outcome:
    with contextlib.closing(folder):
        outcome = judge_folder(folder, is_live=is_live)
        if test_findings:
            for case in outcome.cases:
                test_findings(case)
            folder.save(outcome.record)
        reports.write_files(outcome)
    return outcome


class OneSideRun:
    """The set-up of `run` and `fuzz`. Nothing is built, and no run is written, before `carry_out`."""

    def __init__(
        self, name: str, target: str, settings: Settings, log: Path | None, command: Sequence[str], cold: str | None
    ) -> None:
        self.project = project.find(target, settings)
        settings = self.project.applied_to(settings)
        self._record = new_record("run", settings, command)
        self._target, self._log, self._cold = target, log, cold
        self.runtime = registry.create(settings.runtime, settings)
        self.case = CaseRecord(name=name, folder=folder_name(1, name), runtime=self.runtime.name)
        self.case.project = self.project.record()
        self.is_attached = is_url(target)

    def carry_out(
        self,
        work: Callable[[RunFolder, Side], None],
        *,
        counts_cache_code: bool = False,
        tested: Sequence[NamedScenario] = (),
    ) -> Outcome:
        """`tested` are the scenarios whose findings are tested for the known bugs that they resemble."""
        runtime, case = self.runtime, self.case
        spec = sides.read(self._target, runtime, self._log, self._cold)
        if counts_cache_code and spec.source:
            spec = replace(spec, counted=cache_lines.counted_in(spec.source.tree, runtime.cache_code))
        self._record.cases = [case]
        folder = RunFolder.create(runtime.settings.out)
        with recording(folder, self._record, case), runtime.keeping_containers():
            case.inputs = runtime.prepare([self.is_attached], folder.case(case))
            side = sides.make_ready(spec, runtime, folder.case(case), "target")
            case.sides["target"] = side.record
            work(folder, side)
        return conclude(
            folder, test_findings=lambda judged: experiments.test_findings(judged, {"target": (runtime, spec)}, tested)
        )
