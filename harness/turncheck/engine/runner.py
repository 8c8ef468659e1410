"""Runs a case's scenarios, several at once, and stops where the rest would add nothing."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent import futures

from turncheck.checks.codes import Code
from turncheck.checks.verdict import compare
from turncheck.engine.pool import for_each, in_background
from turncheck.engine.shortcuts import NONE, Shortcuts
from turncheck.engine.sides import Side
from turncheck.engine.trial import FirstSides, Pair, Trial
from turncheck.errors import BrokenEnvironment, DidNotStart, Unsupported
from turncheck.runtimes import feature_registry
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.schema import Scenario
from turncheck.settings import Settings
from turncheck.store.folder import RunFolder, folder_name
from turncheck.store.record import CaseRecord, Failure, ScenarioRecord, SideName
from turncheck.system import progress
from turncheck.system.printable import counted

HeadStart = Mapping[int, futures.Future[None]]  # by the scenario's index
MOST_HANGS = 3  # each takes the whole timeout


class EarlyStop:
    """Tells of a regression as soon as a scenario shows it, and decides whether the rest is worth running."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._told: set[str] = set()
        self._hangs: dict[str, int] = {}
        self.differing: defaultdict[str, set[str]] = defaultdict(set)  # by case: scenarios that no check explains

    def has_regressed(self, case: CaseRecord) -> bool:
        return case.folder in self._told

    def look_at(self, case: CaseRecord, pairs: Sequence[Pair]) -> None:
        """The verdict is still worked out from the saved run."""
        settings = self._settings
        judged = compare(pairs, settings.tokens_allowed, {}, waivers=case.waivers(settings.accept))
        with self._lock:
            self.differing[case.folder].update(each.scenario for each in judged.differences)
        if not (regressed := judged.regressed):
            return
        first = regressed[0]
        with self._lock:
            if case.folder not in self._told:
                self._told.add(case.folder)
                progress.say(f"First regression: {first.check}/{first.code} in {first.scenario}, turn {first.turn}")
            if any(each.code in (Code.HANG, Code.FAR_SLOWER) for each in regressed):
                self._hangs[case.folder] = self._hangs.get(case.folder, 0) + 1
            if settings.fail_fast:
                case.stopped = "--fail-fast stops at the first regression"
            elif self._hangs.get(case.folder, 0) >= MOST_HANGS:
                case.stopped = f"the changed side had hung, or been far slower, in {MOST_HANGS} others"


class Runner:
    def __init__(self, folder: RunFolder, early_stop: EarlyStop | None = None) -> None:
        self._folder, self._early_stop = folder, early_stop
        self._lock = threading.Lock()
        self._first_sides: FirstSides = {}
        self._scenarios: dict[str, list[Scenario]] = {}  # by case
        self._features_run: dict[str, set[str]] = {}  # by case: the features that its last side is seen to have used

    def differing(self, case: CaseRecord) -> Collection[str]:
        return self._early_stop.differing[case.folder] if self._early_stop else ()

    @contextlib.contextmanager
    def head_start(
        self,
        case: CaseRecord,
        before: Side,
        scenarios: Sequence[NamedScenario],
        order: Sequence[int],
        shortcuts: Shortcuts,
    ) -> Iterator[HeadStart]:
        """Runs `before` on the cores that compiling one file leaves idle. Give what this yields to `run`."""
        if (spare := before.runtime.workers() - 1) < 1:
            yield {}
            return
        records = _records(scenarios, 1)

        def run_before(place: int) -> None:
            index = order[place]
            sides: dict[SideName, Side] = {"before": before}
            Trial(
                self._folder, case, records[index], scenarios[index], sides, shortcuts, self._first_sides
            ).run_first_side()

        with in_background(run_before, len(order), spare) as begun:
            yield dict(zip(order, begun, strict=True))

    def run(
        self,
        case: CaseRecord,
        sides: Mapping[SideName, Side],
        scenarios: Sequence[NamedScenario],
        head_start: HeadStart | None = None,
        order: Sequence[int] = (),
        shortcuts: Shortcuts = NONE,
    ) -> None:
        """Adds to what the case has run. `order` changes when each is run, and not its place in the record."""
        records = _records(scenarios, len(case.scenarios) + 1)
        case.scenarios += records
        begun = {index: each for index, each in (head_start or {}).items() if not each.cancel()}
        broken = threading.Event()

        def run_one(place: int) -> None:
            index = order[place] if order else place
            record = records[index]
            try:
                if index in begun:
                    begun[index].result()  # raises what running it here would have
                if not broken.is_set() and not case.stopped:
                    self._finish(
                        Trial(self._folder, case, record, scenarios[index], sides, shortcuts, self._first_sides)
                    )
            except Unsupported as reason:
                if self._folder.history(case, record, next(iter(sides))) is None:
                    record.skipped = str(reason)
                else:  # the change took something away, which must not pass unseen
                    record.failure = Failure(message=f"{record.name} runs only before the change: {reason}")
            except BrokenEnvironment as error:
                is_refused = scenarios[index].is_generated and isinstance(error, DidNotStart) and error.while_loading
                if is_refused and self._folder.history(case, record, next(iter(sides))) is None:
                    record.skipped = "this build does not start with these features together"
                else:
                    record.failure = None if broken.is_set() else Failure.of(error)
                    broken.set()

        on = " on both sides" if len(sides) > 1 else ""
        progress.say(f"Running {counted(len(scenarios), 'scenario')}{on} ({case.name})")
        with progress.meter("scenarios") as show:
            for_each(run_one, len(scenarios), min(each.runtime.workers() for each in sides.values()), show)
        scenarios_run = self._scenarios.setdefault(case.folder, [])
        scenarios_run += [each.scenario for each, record in zip(scenarios, records, strict=True) if not record.skipped]
        ran = self._features_run.get(case.folder, set())
        gaps = (gap for each in sides.values() for gap in each.runtime.gaps(scenarios_run, ran))
        case.not_covered = list(dict.fromkeys(gaps))

    def _finish(self, trial: Trial) -> None:
        case, (*_, side) = trial.case, trial.sides.values()
        is_decided = bool(self._early_stop and self._early_stop.has_regressed(case))
        ran = trial.run_both_sides(is_decided) if len(trial.sides) > 1 else (trial.run_first_side().history, [])
        # A feature that is measured not to reach the change is no gap.
        asked = {each.name for each in feature_registry.asked_by(trial.named.scenario)}
        histories, pairs = ([ran[0], *(before for before, _ in ran[1])], ran[1]) if ran else ([], [])
        features = {name for each in histories for name in side.runtime.features_in(each)} if ran else asked
        with self._lock:
            if trial.aimed_at_after:
                case.scenarios.insert(case.scenarios.index(trial.record) + 1, trial.aimed_at_after)
            self._features_run.setdefault(case.folder, set()).update(features)
        if pairs and self._early_stop:
            self._early_stop.look_at(case, pairs)


def _records(scenarios: Sequence[NamedScenario], first_number: int) -> list[ScenarioRecord]:
    return [
        ScenarioRecord(
            name=each.name,
            folder=folder_name(number, each.name),
            shipped=each.is_shipped,
            generated=each.is_generated,
            needs_source=each.scenario.needs_source,
            aims_at_checkpoints=bool(each.scenario.edits_at_checkpoints),
        )
        for number, each in enumerate(scenarios, first_number)
    ]
