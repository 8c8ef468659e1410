"""One scenario on the sides of a case. Each gets a server of its own, and leaves its history in the run's folder."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from turncheck.checks import resources
from turncheck.checks.pairs import AIMED_AT_AFTER
from turncheck.engine import conversation, replay
from turncheck.engine.reach import Reach
from turncheck.engine.shortcuts import LEAST_SAMPLED, Shortcuts, is_repeated, is_settled, shows_its_cache
from turncheck.engine.sides import Side
from turncheck.errors import BrokenEnvironment, CannotLoad, DidNotStart, Unsupported
from turncheck.history import History, Request, Resources
from turncheck.runtimes.base import Server
from turncheck.runtimes.target import Target
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.schema import Scenario
from turncheck.store.folder import RunFolder, emptied, folder_name, save_history
from turncheck.store.privacy import is_private
from turncheck.store.record import CaseRecord, ScenarioRecord, SideName
from turncheck.system import process

Pair = tuple[History, History]
# Whatever the chance of a crash that both builds have, it is then taken for one's own in under 2% of the runs.
_TRIES_FOR_A_CRASH, _TRIES_FOR_A_CERTAIN_CRASH = 20, 3


@dataclass(frozen=True)
class Replayed:
    history: History
    folder: Path
    server: Server | None = None  # that has stopped, and can still make the cold runs that were skipped
    is_reused: bool = False  # from an earlier run

    @property
    def lacks_cold_runs(self) -> bool:
        return any(turn.cold.skipped for turn in self.history.turns)

    @property
    def requests(self) -> list[Request]:
        return [turn.request.unsteered for turn in self.history.turns]

    def got_the_same_as(self, other: "Replayed") -> bool:
        """The same requests, and a model that has learnt the same replies."""
        sent, sent_there = ([turn.request for turn in each.history.turns] for each in (self, other))
        return sent == sent_there and self.history.conditions.language == other.history.conditions.language

    def make_cold_runs(self) -> None:
        if self.server and self.lacks_cold_runs:
            replay.make_cold_runs(self.history, self.server)


# By the target, the scenario's digest, and whether the cold runs were due in any case.
FirstSides = dict[tuple[Target, str, bool], Replayed]


@dataclass
class Trial:
    folder: RunFolder
    case: CaseRecord
    record: ScenarioRecord
    named: NamedScenario
    sides: Mapping[SideName, Side]
    shortcuts: Shortcuts
    first_sides: FirstSides  # of this run, whose cases may have one source

    def __post_init__(self) -> None:
        # What one case has needed in full, another that has a part of its change needs too.
        was_in_full = (next(iter(self.sides.values())).target, self.named.digest, True) in self.first_sides
        self._is_spared = self.named.name in self.shortcuts.spared and not was_in_full
        self._may_reuse = self.named.name not in self.case.must_fix
        self._recordings = None if is_private(self.record) else self.shortcuts.recordings
        self.aimed_at_after: ScenarioRecord | None = None  # its second run, if it had one

    def run_first_side(self) -> Replayed:
        self.folder.scenario(self.case, self.record).mkdir(parents=True, exist_ok=True)
        self.folder.scenario_file(self.case, self.record).write_text(files.dump(self.named.scenario), encoding="utf-8")
        return self._first_side(cold=not self._is_spared, may_reuse=self._may_reuse)

    def run_both_sides(self, is_decided: bool) -> tuple[History, list[Pair]] | None:
        """Returns the changed side's history and the pairs that may bear on the verdict, if it reaches the change.

        `is_decided`: another scenario has regressed.
        """
        reach = self.shortcuts.reach
        is_reached, after = reach.is_known(self.named) if reach else True, None
        if reach and is_reached is None:
            is_reached, after = self._probe(reach)
        if self._is_spared and not is_reached:
            self.record.unreached, self.record.reused = True, False
            self.first_sides.pop((self.sides["before"].target, self.named.digest, False), None)
            self.folder.remove(self.case, self.record)
            return None
        # Where few scenarios reach a change, the sample would hold none of them.
        if reach and self.named.name in reach.reaching[:LEAST_SAMPLED]:
            self._is_spared = False
        before = self.run_first_side()
        after, pairs = self._following(before, after), list[Pair]()
        if not self._is_settled(before, after):
            before, after = self._in_full(before, after)
            if not is_decided:
                before, after = self._apart_from_chance(before, after)
            pairs = [(self._with_second_measure(before, after.history), after.history)]
        save_history(after.history, after.folder)
        return after.history, pairs and pairs + self._aim_at_after(before.history, after)

    def _probe(self, reach: Reach) -> tuple[bool, Replayed | None]:
        """Runs the changed side first, with counters of its own."""
        named, side, earlier = (
            self.named,
            self.sides["after"],
            self._earlier(cold=not self._is_spared, may_reuse=self._may_reuse),
        )
        record = partial(replay.run, named.name, named.scenario, side.runtime.name)
        if earlier:
            side.runtime.follow(side.target, earlier.history)
            record = partial(replay.repeat, earlier.history)
        with side.counting() as (counted, counters):
            try:
                run = _without_cold_runs if self._is_spared else partial(_replayed, cold=True)
                after = run(counted, named.scenario, self._place("after"), record)
            except (Unsupported, BrokenEnvironment):
                return True, None  # what that means depends on the other side
            is_reached = reach.is_measured(named, after.history, counters, may_keep=not is_private(self.record))
        return is_reached or bool(earlier and not is_repeated(earlier.history, after.history)), after

    def _following(self, before: Replayed, after: Replayed | None) -> Replayed:
        """The changed side, with the same requests and as many cold runs. One that has run already may do."""
        if not (after and after.got_the_same_as(before)):
            side, folder = self.sides["after"], emptied(self._place("after"))
            return run_changed_side(before.history, side, self.named.scenario, folder, cold=not before.lacks_cold_runs)
        if not before.lacks_cold_runs:
            after.make_cold_runs()
        return after

    def _is_settled(self, before: Replayed, after: Replayed) -> bool:
        if not (before.is_reused or before.lacks_cold_runs) or before.lacks_cold_runs != after.lacks_cold_runs:
            return False
        # A recording that was made on a busy machine would hide a loss of speed.
        if before.is_reused and resources.may_be_slower(after.history):
            return False
        return is_settled(before.history, after.history, self.sides["after"].runtime.settings.tokens_allowed)

    def _in_full(self, before: Replayed, after: Replayed) -> tuple[Replayed, Replayed]:
        """Both live, and with their cold runs."""
        if before.server and before.lacks_cold_runs:
            before.make_cold_runs()
            self._save_first(before, cold=True)
        elif before.is_reused or before.lacks_cold_runs:
            before = self._first_side(cold=True, may_reuse=False)
        else:
            return before, after
        return before, self._following(before, after)

    def _apart_from_chance(self, before: Replayed, after: Replayed) -> tuple[Replayed, Replayed]:
        """A crash that both builds have now and then is neither a regression nor a fix, whichever side met it."""
        runs: dict[SideName, Replayed] = {"before": before, "after": after}
        deaths = {name: death for name, each in runs.items() if (death := _death_in(each.history))}
        if not deaths or not before.history.conditions.generated or deaths.get("before") == deaths.get("after"):
            return before, after
        crashed = min(deaths, key=deaths.__getitem__)
        (other,) = runs.keys() - {crashed}

        def crashing_again(name: SideName, logs: str) -> Replayed | None:
            with contextlib.suppress(BrokenEnvironment):
                again = run_changed_side(before.history, self.sides[name], self.named.scenario, Path(logs), cold=False)
                return again if _death_in(again.history) == deaths[crashed] else None
            return None

        is_certain = True
        for attempt in range(1, _TRIES_FOR_A_CRASH + 1):
            with tempfile.TemporaryDirectory() as logs, tempfile.TemporaryDirectory() as own_logs:
                if alike := crashing_again(other, logs):
                    alike.make_cold_runs()
                    shutil.copytree(logs, emptied(runs[other].folder), dirs_exist_ok=True)
                    runs[other] = Replayed(alike.history, runs[other].folder)
                    self._save_first(runs["before"], cold=True)
                    break
                is_certain = is_certain and bool(crashing_again(crashed, own_logs))
            if is_certain and attempt == _TRIES_FOR_A_CERTAIN_CRASH:
                break
        return runs["before"], runs["after"]

    def _first_side(self, *, cold: bool, may_reuse: bool) -> Replayed:
        if earlier := self._earlier(cold=cold, may_reuse=may_reuse):
            self.record.reused = earlier.is_reused
            return earlier
        self.record.reused = False
        name, side = next(iter(self.sides.items()))
        record = partial(replay.run, self.named.name, self.named.scenario, side.runtime.name)
        replayed = _replayed(side, self.named.scenario, emptied(self._place(name)), record, cold)
        self._save_first(replayed, cold=cold)
        return replayed

    def _earlier(self, *, cold: bool, may_reuse: bool) -> Replayed | None:
        """The first side, from this run or from the cache."""
        name, side = next(iter(self.sides.items()))
        folder, key = self._place(name), (side.target, self.named.digest, cold)
        # What a run's folder holds is masked, and so the requests are taken from memory.
        if (earlier := self.first_sides.get(key)) and (may_reuse or not earlier.is_reused):
            if earlier.folder != folder:
                shutil.copytree(earlier.folder, folder, dirs_exist_ok=True)
            return Replayed(earlier.history, folder, is_reused=earlier.is_reused)
        if may_reuse and self._recordings and (history := self._recordings.restore(self.named, folder, cold=cold)):
            return self._shared(Replayed(history, folder, is_reused=True), cold=cold)
        return None

    def _shared(self, first: Replayed, *, cold: bool) -> Replayed:
        target = next(iter(self.sides.values())).target
        # The folder no longer holds the history without cold runs.
        self.first_sides.pop((target, self.named.digest, False), None)
        self.first_sides[target, self.named.digest, cold] = first
        return first

    def _save_first(self, first: Replayed, *, cold: bool) -> None:
        save_history(first.history, first.folder)
        self._shared(Replayed(first.history, first.folder), cold=cold)
        if self._recordings and not any(turn.ends_the_server for turn in first.history.turns):
            self._recordings.keep(self.named, first.folder, cold=cold)

    def _place(self, side: SideName) -> Path:
        folder = self.folder.side(self.case, self.record, side)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _with_second_measure(self, first: Replayed, after: History) -> History:
        """In the other order, so that a busy moment falls on neither side twice. Other cases may share `first`."""
        before, scenario = first.history, self.named.scenario
        if not resources.gross_loss(before, after) or any(each.target.kind == "url" for each in self.sides.values()):
            return before

        def measured(side: Side) -> list[Resources]:
            with tempfile.TemporaryDirectory() as logs, side.runtime.serve(side.target, scenario, Path(logs)) as server:
                return replay.repeat(before, server, cold=False).resources

        after.resources += measured(self.sides["after"])
        twice = before.model_copy(update={"resources": before.resources + measured(self.sides["before"])})
        save_history(twice, first.folder)
        return twice

    def _aim_at_after(self, before: History, after: Replayed) -> list[Pair]:
        """Runs the scenario once more, led by the changed side, if that has checkpoints of its own to aim at."""
        case, named, original = self.case, self.named, self.record
        if not _has_other_checkpoints(named.scenario, before, after.history):
            return []
        name, number = named.name + AIMED_AT_AFTER, int(original.folder.partition("-")[0])
        record = original.model_copy(update={"name": name, "folder": folder_name(number, f"after-{named.name}")})
        folders = {side: self.folder.side(case, record, side) for side in self.sides}
        for folder in folders.values():
            folder.mkdir(parents=True)
        leader, follower = self.sides["after"], self.sides["before"]
        with leader.runtime.serve(leader.target, named.scenario, folders["after"]) as server:
            led = replay.run(name, named.scenario, leader.runtime.name, server, cold=leader.runtime.wants_cold_runs)
        if [turn.request.unsteered for turn in led.turns] == after.requests:
            self.folder.remove(case, record)
            return []
        with follower.runtime.serve(follower.target, named.scenario, folders["before"]) as server:
            followed = replay.repeat(led, server, cold=follower.runtime.wants_cold_runs)
        shutil.copyfile(self.folder.scenario_file(case, original), self.folder.scenario_file(case, record))
        save_history(followed, folders["before"])
        save_history(led, folders["after"])
        self.aimed_at_after = record
        return [(followed, led)]


def run_changed_side(first: History, side: Side, scenario: Scenario, folder: Path, *, cold: bool = True) -> Replayed:
    side.runtime.follow(side.target, first)
    try:
        return _replayed(side, scenario, folder, partial(replay.repeat, first), cold)
    except (DidNotStart, CannotLoad) as error:
        death = error.cause if isinstance(error, CannotLoad) else error
        if not (side.only_code_differs and death.while_loading):
            raise
        # The other side started in the same environment, so that this is the change's doing.
        return Replayed(replay.never_started(first, process.describe_exit(death.code), death.quoted), folder)


def _replayed(side: Side, scenario: Scenario, folder: Path, record: Callable[..., History], cold: bool) -> Replayed:
    """Without `cold`, the cold runs are skipped where equal sides would have no need of them."""
    wanted = side.runtime.wants_cold_runs

    def on(server: Server) -> Replayed:
        # A sanitizer may report what only a cold run meets.
        is_due = cold or bool(server.conditions.sanitizers)
        history = record(server, cold=wanted and is_due)
        if wanted and not is_due and shows_its_cache(history):
            replay.skip_cold_runs(history)
        elif wanted and not is_due:
            replay.make_cold_runs(history, server)
        return Replayed(history, folder, server)

    return replay.on_time(partial(side.runtime.serve, side.target, scenario, folder), on)


def _without_cold_runs(side: Side, scenario: Scenario, folder: Path, record: Callable[..., History]) -> Replayed:
    serve = partial(side.runtime.serve, side.target, scenario, folder)
    replayed = replay.on_time(serve, lambda server: Replayed(record(server, cold=False), folder, server))
    if side.runtime.wants_cold_runs:
        replay.skip_cold_runs(replayed.history)
    return replayed


def _death_in(history: History) -> tuple[int, str] | None:
    return next(((turn.number, turn.exit_status) for turn in history.turns if turn.exit_status), None)


def _has_other_checkpoints(scenario: Scenario, before: History, after: History) -> bool:
    if any(turn.ends_the_server for turn in (*before.turns, *after.turns)):
        return False
    return any(
        set(conversation.checkpoints_after(after.turns[:index]))
        - set(conversation.checkpoints_after(before.turns[:index]))
        for index in scenario.edits_at_checkpoints
    )
