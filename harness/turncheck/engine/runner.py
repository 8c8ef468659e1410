"""Runs a case's scenarios on its sides, each on a server of its own, and saves the histories."""

import contextlib
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent import futures
from functools import partial
from pathlib import Path

from turncheck.checks import resources
from turncheck.checks.codes import Code
from turncheck.checks.pairs import AIMED_AT_AFTER
from turncheck.checks.verdict import compare
from turncheck.engine import combinations, conversation, replay
from turncheck.engine.pool import for_each, in_background
from turncheck.engine.sides import Side
from turncheck.errors import BrokenEnvironment, CannotLoad, DidNotStart, Unsupported
from turncheck.history import History, Resources
from turncheck.runtimes.target import Target
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.schema import Scenario
from turncheck.settings import Settings
from turncheck.store.folder import RunFolder, folder_name, save_history
from turncheck.store.record import CaseRecord, Failure, ScenarioRecord, SideName
from turncheck.system import process, progress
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

    def look_at(self, case: CaseRecord, pairs: Sequence[tuple[History, History]]) -> None:
        """The verdict is still worked out from the saved run."""
        settings = self._settings
        if not (regressed := compare(pairs, settings.tokens_allowed, {}, waivers=settings.accept).regressed):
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
        # Cases of one source share their `before`. Its saved requests are masked, and so must not be sent again.
        self._first_sides: dict[tuple[Target, str, str], tuple[Path, History]] = {}
        self._scenarios: dict[str, list[Scenario]] = {}  # by case
        self._features_run: dict[str, set[str]] = {}  # by case: the features that its last side is seen to have used

    @contextlib.contextmanager
    def head_start(
        self, case: CaseRecord, before: Side, scenarios: Sequence[NamedScenario], order: Sequence[int]
    ) -> Iterator[HeadStart]:
        """Runs `before` on the cores that compiling one file leaves idle. Give what this yields to `run`."""
        if (spare := before.runtime.workers() - 1) < 1:
            yield {}
            return
        records = _records(scenarios, 1)

        def run_before(place: int) -> None:
            index = order[place]
            self._run_scenario(case, records[index], scenarios[index], {"before": before})

        with in_background(run_before, len(order), spare) as begun:
            yield dict(zip(order, begun, strict=True))

    def run(
        self,
        case: CaseRecord,
        sides: Mapping[SideName, Side],
        scenarios: Sequence[NamedScenario],
        head_start: HeadStart | None = None,
        order: Sequence[int] = (),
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
                    self._run_scenario(case, record, scenarios[index], sides)
            except Unsupported as reason:
                if self._folder.history(case, record, next(iter(sides))) is None:
                    record.skipped = str(reason)
                else:  # the change took something away, which must not pass unseen
                    record.failure = Failure(message=f"{record.name} runs only before the change: {reason}")
            except BrokenEnvironment as error:
                is_pair = combinations.is_one(scenarios[index])
                is_refused = is_pair and isinstance(error, DidNotStart) and error.while_loading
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

    def _run_scenario(
        self,
        case: CaseRecord,
        record: ScenarioRecord,
        named: NamedScenario,
        sides: Mapping[SideName, Side],
    ) -> None:
        text = files.dump(named.scenario)
        self._folder.scenario(case, record).mkdir(parents=True, exist_ok=True)
        self._folder.scenario_file(case, record).write_text(text, encoding="utf-8")
        first: History | None = None
        for name, side in sides.items():
            runtime, target, cold = side.runtime, side.target, side.runtime.wants_cold_runs
            folder = self._folder.side(case, record, name)
            if first is None and (earlier := self._first_sides.get((target, named.name, text))):
                earlier_folder, first = earlier
                if not (folder / "history.json").exists():  # a head start has put it there
                    shutil.copytree(earlier_folder, folder, dirs_exist_ok=True)
                continue
            folder.mkdir(exist_ok=True)
            if first is None:
                history = first = replay.on_time(
                    partial(runtime.serve, target, named.scenario, folder),
                    partial(replay.run, named.name, named.scenario, runtime.name, cold=cold),
                )
            else:
                history = run_changed_side(first, side, named.scenario, folder)
                if resources.gross_loss(first, history) and all(each.target.kind != "url" for each in sides.values()):
                    first = _measured_again(first, history, sides, named.scenario)
                    save_history(first, self._folder.side(case, record, "before"))
            save_history(history, folder)
            if history is first:
                self._first_sides[target, named.name, text] = folder, history
            else:
                pairs = [(first, history), *self._aim_at_after(case, record, named, sides, first, history)]
                if self._early_stop:
                    self._early_stop.look_at(case, pairs)
            if name != "before":
                self._features_run.setdefault(case.folder, set()).update(runtime.features_in(history))

    def _aim_at_after(
        self,
        case: CaseRecord,
        original: ScenarioRecord,
        named: NamedScenario,
        sides: Mapping[SideName, Side],
        before: History,
        after: History,
    ) -> list[tuple[History, History]]:
        """Runs a scenario once more, led by the changed side, if that has checkpoints of its own to aim at."""
        if not _has_other_checkpoints(named.scenario, before, after):
            return []
        name, number = named.name + AIMED_AT_AFTER, int(original.folder.partition("-")[0])
        record = original.model_copy(update={"name": name, "folder": folder_name(number, f"after-{named.name}")})
        folders = {side: self._folder.side(case, record, side) for side in sides}
        for folder in folders.values():
            folder.mkdir(parents=True)
        leader, follower = sides["after"], sides["before"]
        with leader.runtime.serve(leader.target, named.scenario, folders["after"]) as server:
            led = replay.run(name, named.scenario, leader.runtime.name, server, cold=leader.runtime.wants_cold_runs)
        if [turn.request.unsteered for turn in led.turns] == [turn.request.unsteered for turn in after.turns]:
            shutil.rmtree(self._folder.scenario(case, record))
            return []
        with follower.runtime.serve(follower.target, named.scenario, folders["before"]) as server:
            followed = replay.repeat(led, server, cold=follower.runtime.wants_cold_runs)
        shutil.copyfile(self._folder.scenario_file(case, original), self._folder.scenario_file(case, record))
        save_history(followed, folders["before"])
        save_history(led, folders["after"])
        with self._lock:
            case.scenarios.insert(case.scenarios.index(original) + 1, record)
        return [(followed, led)]


def _measured_again(before: History, after: History, sides: Mapping[SideName, Side], scenario: Scenario) -> History:
    """In the other order, so that a busy moment falls on neither side twice. Other cases may share `before`."""

    def measured(side: Side) -> list[Resources]:
        with tempfile.TemporaryDirectory() as logs, side.runtime.serve(side.target, scenario, Path(logs)) as server:
            return replay.repeat(before, server, cold=False).resources

    after.resources += measured(sides["after"])
    return before.model_copy(update={"resources": before.resources + measured(sides["before"])})


def _has_other_checkpoints(scenario: Scenario, before: History, after: History) -> bool:
    if any(turn.ends_the_server for turn in (*before.turns, *after.turns)):
        return False
    return any(
        set(conversation.checkpoints_after(after.turns[:index]))
        - set(conversation.checkpoints_after(before.turns[:index]))
        for index in scenario.edits_at_checkpoints
    )


def run_changed_side(first: History, side: Side, scenario: Scenario, folder: Path) -> History:
    side.runtime.follow(side.target, first)
    try:
        serve = partial(side.runtime.serve, side.target, scenario, folder)
        return replay.on_time(serve, partial(replay.repeat, first, cold=side.runtime.wants_cold_runs))
    except (DidNotStart, CannotLoad) as error:
        death = error.cause if isinstance(error, CannotLoad) else error
        if not (side.only_code_differs and death.while_loading):
            raise
        # The other side started in the same environment, so that this is the change's doing.
        return replay.never_started(first, process.describe_exit(death.code), death.quoted)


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
