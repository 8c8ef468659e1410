"""Runs generated conversations until the budget is spent, and keeps one shrunk example of each kind of finding."""

import contextlib
import functools
import itertools
import math
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from turncheck.bugs import matching
from turncheck.bugs.matching import BugTest
from turncheck.checks.findings import Result
from turncheck.checks.registry import CHECKS, judge
from turncheck.engine import replay
from turncheck.engine.experiments import Experiments
from turncheck.engine.pool import for_each, in_order
from turncheck.engine.sides import Side
from turncheck.errors import Unsupported
from turncheck.fuzzer.guidance import Candidate, Guide
from turncheck.fuzzer.known import explained, new_kinds
from turncheck.fuzzer.shrinker import shrink
from turncheck.history import History
from turncheck.runtimes.target import Target
from turncheck.scenario import files
from turncheck.scenario.schema import Scenario
from turncheck.settings import DEFAULT_BUDGET
from turncheck.store.folder import RunFolder, emptied, folder_name, save_history
from turncheck.store.known_bugs import MET_IN_SEARCH
from turncheck.store.record import CaseRecord, ScenarioRecord
from turncheck.system import progress

SEARCH_SHARE = 0.6  # of the budget, once there is something to shrink
Key = tuple[str, str]  # check and code, or the name of a sanitizer's report


@dataclass(frozen=True, eq=False)
class Example:
    """One conversation of a search, with its results."""

    scenario: Scenario
    history: History
    results: list[Result]
    folder: Path
    known: Sequence[str]
    tests: list[BugTest]
    known_bugs: dict[Result, str]

    @cached_property
    def failed(self) -> list[Result]:
        return [each for each in self.results if each.status == "fail"]

    @cached_property
    def findings(self) -> dict[Key, int]:
        """The first failing turn of each kind that is not known."""
        return {
            (each.check, kind): each.turn
            for each in reversed(self.failed)
            if each not in self.known_bugs
            for kind in new_kinds(each, self.history, self.known)
        }

    def exercised(self) -> Counter[str]:
        turns = [turn for turn in self.history.turns if turn.response]
        erased = [event for turn in turns for event in turn.logged("erased")]
        pairs = itertools.pairwise(turns)
        return Counter(
            {
                "conversations": 1,
                "requests": len(turns),
                "restores": sum(len(turn.logged("restored")) for turn in turns),
                "rewinds": sum(not later.request.continues(earlier.request) for earlier, later in pairs),
                "evictions": sum(event.variant == "dropped" for event in erased),
                "cache swaps": sum(bool(turn.logged("swapped")) for turn in turns),
                "slot restores": sum(turn.request.slot_action == "restore" for turn in turns),
                "concurrent requests": sum(turn.overlapped for turn in turns),
                "disconnects": sum(turn.request.disconnect for turn in turns),
                "overflows": sum(bool(turn.response and turn.response.too_long) for turn in turns),
                "state comparisons": sum(each.check == "state" and each.status != "unknown" for each in self.results),
                "unknown results": sum(each.status == "unknown" for each in self.results),
            }
        )


@dataclass(frozen=True, kw_only=True)
class Limits:
    budget: float = DEFAULT_BUDGET  # seconds, for searching and shrinking
    requests: int | None = None  # for the search alone
    known: Sequence[str] = ()  # CHECK:CODE patterns that are counted and not reported
    first: bool = False
    learn: bool = True  # where the target is a source
    corpus: Path | None = None  # by default in the cache


class Search:
    def __init__(
        self,
        side: Side,
        limits: Limits,
        scratch: Path,
        folder: RunFolder,
        case: CaseRecord,
        guide: Guide | None,
    ) -> None:
        self._side, self._runtime, self._limits, self._guide = side, side.runtime, limits, guide
        self._scratch, self._folder, self._case = scratch, folder, case
        self._experiments = Experiments(side.runtime, side.target)
        self._found: dict[Key, Example] = {}
        self._records: dict[Key | None, ScenarioRecord] = {}
        self._searched: Counter[str] = Counter()
        self._shrinking: list[int] = []  # requests of each try
        self._scenarios: list[Scenario] = []
        self._ran: set[str] = set()

    def run(self, candidates: Iterator[Candidate]) -> None:
        start, limits, workers = time.monotonic(), self._limits, self._runtime.workers()
        shrunk: set[Key] = set()

        def may_search(_: object = None) -> bool:
            spent = (time.monotonic() - start) / limits.budget
            if not self._searched:
                return True
            if (limits.first and self._found) or self._searched["requests"] >= (limits.requests or math.inf):
                return False
            return spent < (SEARCH_SHARE if self._found.keys() - shrunk else 1)

        progress.say(f"Searching for up to {limits.budget:g} s")
        try:
            while may_search():
                drawn = itertools.takewhile(may_search, candidates)
                with contextlib.closing(in_order(self._try, drawn, workers, 2 * workers)) as tried:
                    for candidate, example, lines in tried:
                        if self._guide:
                            self._guide.update(candidate, lines)
                        self._count(example)
                if waiting := [key for key in self._found if key not in shrunk]:
                    self._shrink_all(waiting, start + limits.budget)
                    shrunk.update(waiting)
        finally:
            self._case.not_covered = self._runtime.gaps(self._scenarios, self._ran)
            guided = self._guide.exercised() if self._guide else {}
            self._case.exercised = dict(self._searched) | guided | {"requests to shrink": sum(self._shrinking)}

    def _try(self, candidate: Candidate) -> tuple[Candidate, Example | None, frozenset[str]]:
        """With the lines of the cache code that it ran. A server that crashed wrote no counts."""
        if self._guide is None:
            return candidate, self._run_example(candidate.scenario, self._side.target), frozenset()
        with self._side.counting() as (counted, counters):
            example = self._run_example(candidate.scenario, counted.target)
            survived = example is not None and not any(turn.ends_the_server for turn in example.history.turns)
            return candidate, example, self._guide.lines.that_ran(counters) if survived else frozenset()

    def _count(self, example: Example | None) -> None:
        self._searched.update(example.exercised() if example else {"conversations not playable": 1})
        if example is None:
            return
        self._scenarios.append(example.scenario)
        self._ran |= (used := self._runtime.features_in(example.history))
        self._searched.update(f"conversations with {each}" for each in sorted(used))
        if None not in self._records and not example.failed:
            self._keep(None, example)
        kinds = {f"{each.check} ({kind})" for each in example.failed for kind in new_kinds(each, example.history)}
        self._searched.update(f"conversations failing {each}" for each in sorted(kinds))
        self._searched.update(MET_IN_SEARCH.format(each) for each in sorted(set(example.known_bugs.values())))
        for key, turn in example.findings.items():
            if key not in self._found:
                progress.say(f"Found after {self._searched['requests']:,} requests: {key[0]}:{key[1]}")
                self._found[key] = example
                self._keep(key, example)
            elif turn < self._found[key].findings[key]:
                self._found[key] = example
        if example not in self._found.values():
            shutil.rmtree(example.folder)

    def _shrink_all(self, keys: list[Key], deadline: float) -> None:
        # Wasted prefill is the least harm, and so the last to get time.
        keys = sorted(keys, key=lambda key: CHECKS[key[0]].judges_work)
        progress.say(f"Shrinking {len(keys)}")
        for_each(lambda index: self._shrink(keys[index], deadline), len(keys), self._runtime.workers())

    def _shrink(self, key: Key, deadline: float) -> None:
        def still_fails(candidate: Scenario, *, cold: bool) -> bool:
            if (example := self._run_example(candidate, self._side.target, cold=cold)) is None:
                return False
            self._shrinking.append(len(example.history.turns))
            if key in example.findings:
                self._found[key] = example
            return key in example.findings

        def has_time() -> bool:
            return time.monotonic() < deadline

        scenario = self._found[key].scenario
        shortened = scenario.model_copy(update={"steps": scenario.steps[: self._found[key].findings[key]]})
        # Cold runs are half of the cost, and most findings show without them.
        needs_cold = not (has_time() and still_fails(shortened, cold=False))
        if needs_cold and shortened != scenario and has_time():
            still_fails(shortened, cold=True)
        shrink(self._found[key].scenario, functools.partial(still_fails, cold=needs_cold), has_time)
        if not needs_cold and has_time():
            still_fails(self._found[key].scenario, cold=True)
        self._keep(key, self._found[key])

    def _run_example(self, scenario: Scenario, target: Target, *, cold: bool = True) -> Example | None:
        cold = cold and self._runtime.wants_cold_runs
        # Inside the run's folder, so that the log of a server that will not start is kept.
        folder = Path(tempfile.mkdtemp(dir=self._folder.case(self._case), prefix="example-"))
        try:
            with self._runtime.serve(target, scenario, folder) as server:
                history = replay.run("example", scenario, self._runtime.name, server, cold=cold)
        except Unsupported:
            shutil.rmtree(folder)
            return None
        allowance, known = self._runtime.settings.tokens_allowed, self._limits.known
        results = judge(history, allowance)
        failed = [each for each in results if each.status == "fail" and new_kinds(each, history, known)]
        candidates = matching.candidates_in(history, failed, allowance)
        tests = self._experiments.tests(scenario, candidates, history)
        folder = Path(shutil.move(folder, self._scratch))
        return Example(scenario, history, results, folder, known, tests, explained(candidates, tests))

    def _keep(self, key: Key | None, example: Example) -> None:
        """Saved at once, and again when shrunk. The key None keeps one clean example as evidence."""
        case = self._case
        if key not in self._records:
            name = (
                f"{key[0]}-{sum(each is not None and each[0] == key[0] for each in self._records) + 1}"
                if key
                else "clean"
            )
            self._records[key] = ScenarioRecord(
                name=name, folder=folder_name(len(self._records) + 1, name), generated=True, found=key and key[1]
            )
            case.scenarios.append(self._records[key])
            case.planned.append(name)
        record = self._records[key]
        record.bug_tests = {"target": example.tests}
        side = emptied(self._folder.side(case, record, "target"))
        shutil.copytree(example.folder, side, dirs_exist_ok=True)
        save_history(example.history.model_copy(update={"scenario": record.name}), side)
        about = f"Fails `{key[0]}`: {key[1]}." if key else "Had no finding."
        scenario = example.scenario.model_copy(update={"description": about})
        self._folder.scenario_file(case, record).write_text(files.dump(scenario), encoding="utf-8")
