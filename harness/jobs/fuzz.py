"""`fuzz`: searches for findings, keeps going after each, and shrinks one example of each cause."""

import contextlib
import itertools
import math
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from harness import progress, replay, runtimes
from harness.causes import cause_of, is_known
from harness.checks import judge
from harness.errors import Unplayable
from harness.findings import Result
from harness.history import History
from harness.jobs import planning, subjects
from harness.jobs.pool import for_each, in_order
from harness.jobs.recording import conclude, recording
from harness.runs.contents import SIDE_FILES
from harness.runs.folder import RunFolder, folder_name, save_history
from harness.runs.outcome import Outcome
from harness.runs.record import CaseRecord, ScenarioRecord
from harness.runtimes.base import Runtime
from harness.runtimes.target import Target
from harness.scenario import files, strategies
from harness.scenario.schema import Scenario
from harness.scenario.shrinking import shrink
from harness.settings import DEFAULT_BUDGET, DEFAULT_TIMEOUT, Settings

SEARCH_SHARE = 0.6  # of the budget, once there is something to shrink
QUICK_TIMEOUT = 60.0  # for a generated model, whose turns take under a second; a hang must not eat the budget
Key = tuple[str, str]  # check and code


@dataclass(frozen=True, eq=False)
class _Example:
    scenario: Scenario
    history: History
    results: list[Result]
    folder: Path
    known: Sequence[str]

    @cached_property
    def failed(self) -> list[Result]:
        return [each for each in self.results if each.status == "fail"]

    @cached_property
    def findings(self) -> dict[Key, int]:
        """The first failing turn of each kind that is not known."""
        new = [each for each in reversed(self.failed) if not is_known(each, self.history, self.known)]
        return {(each.check, str(each.code)): each.turn for each in new}


@dataclass(frozen=True, kw_only=True)
class Limits:
    budget: float = DEFAULT_BUDGET  # seconds, for searching and shrinking
    requests: int | None = None  # for the search alone
    known: Sequence[str] = ()  # CHECK:CODE patterns that are counted and not reported
    first: bool = False


def fuzz(
    target: str, settings: Settings, limits: Limits, log: Path | None = None, command: Sequence[str] = ()
) -> Outcome:
    planning.check_waivers(limits.known, "--known", "CODE")
    record = planning.new_record("run", settings, command)
    runtime = runtimes.create(settings.runtime, settings)
    case = CaseRecord(
        name="fuzz", folder=folder_name(1, "fuzz"), runtime=runtime.name, seeds=planning.seeds(settings, None)
    )
    progress.say(f"Seed {', '.join(map(str, case.seeds))}")
    planning.fill_in(case, runtime, [])
    subject = subjects.read(target, runtime, log)
    attached = subjects.is_attached(subject)
    space = planning.space(runtime, attached, planning.families(runtime, attached, all_by_default=True))
    if runtime.families(attached) and settings.timeout == DEFAULT_TIMEOUT:
        runtime.settings = replace(settings, timeout=QUICK_TIMEOUT)
    record.cases = [case]
    folder = RunFolder.create(settings.out)
    with recording(folder, record, case), tempfile.TemporaryDirectory() as scratch:
        case.inputs = runtime.prepare([attached], folder.case(case))
        ready = subjects.make_ready(subject, runtime, folder.case(case), "target")
        case.sides["target"] = ready.side
        if attached:
            progress.say("A server at a URL cannot be restarted, so examples do not start from a clean cache.")
        search = _Search(runtime, ready.target, limits, Path(scratch), folder, case)
        drawn = itertools.chain.from_iterable(
            zip(*(strategies.stream(seed, space) for seed in case.seeds), strict=False)
        )
        search.run(planning.with_api(each, settings) for each in drawn)
    return conclude(folder)


class _Search:
    def __init__(
        self, runtime: Runtime, target: Target, limits: Limits, scratch: Path, folder: RunFolder, case: CaseRecord
    ) -> None:
        self._runtime, self._target, self._scratch, self._folder, self._case = runtime, target, scratch, folder, case
        self._limits = limits
        self._found: dict[Key, _Example] = {}
        self._records: dict[Key | None, ScenarioRecord] = {}
        self._searched: Counter[str] = Counter()
        self._shrinking: list[int] = []  # requests of each try
        self._played: list[Scenario] = []

    def run(self, scenarios: Iterator[Scenario]) -> None:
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
                drawn = itertools.takewhile(may_search, scenarios)
                with contextlib.closing(in_order(self._play, drawn, workers, 2 * workers)) as examples:
                    for example in examples:
                        self._count(example)
                if waiting := [key for key in self._found if key not in shrunk]:
                    self._shrink_all(waiting, start + limits.budget)
                    shrunk.update(waiting)
        finally:
            self._case.not_covered = self._runtime.not_covered(self._played)
            self._case.exercised = dict(self._searched) | {"requests to shrink": sum(self._shrinking)}

    def _count(self, example: _Example | None) -> None:
        self._searched.update(_exercised(example) if example else {"conversations not playable": 1})
        if example is None:
            return
        self._played.append(example.scenario)
        if None not in self._records and not example.failed:
            self._keep(None, example)
        causes = {f"{each.check} ({cause_of(each, example.history)})" for each in example.failed}
        self._searched.update(f"conversations failing {each}" for each in sorted(causes))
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
        keys = sorted(keys, key=lambda key: key[0] == "prefill")
        progress.say(f"Shrinking {len(keys)}")
        for_each(lambda index: self._shrink(keys[index], deadline), len(keys), self._runtime.workers())

    def _shrink(self, key: Key, deadline: float) -> None:
        # Cold runs are half of the cost, and most checks do not read them.
        needs_cold = key[0] == "state" or self._found[key].history.turns[0].prompt.common is None

        def still_fails(candidate: Scenario, cold: bool = needs_cold) -> bool:
            if (example := self._play(candidate, cold=cold)) is None:
                return False
            self._shrinking.append(len(example.history.turns))
            if key in example.findings:
                self._found[key] = example
            return key in example.findings

        def has_time() -> bool:
            return time.monotonic() < deadline

        scenario = self._found[key].scenario
        cut = scenario.model_copy(update={"steps": scenario.steps[: self._found[key].findings[key]]})
        shrink(cut if cut != scenario and has_time() and still_fails(cut) else scenario, still_fails, has_time)
        if not needs_cold and has_time():
            still_fails(self._found[key].scenario, cold=True)
        self._keep(key, self._found[key])

    def _play(self, scenario: Scenario, *, cold: bool = True) -> _Example | None:
        cold = cold and self._runtime.wants_cold_runs
        # Inside the run's folder, so that the log of a server that will not start is kept.
        folder = Path(tempfile.mkdtemp(dir=self._folder.case(self._case), prefix="example-"))
        try:
            with self._runtime.serve(self._target, scenario, folder) as server:
                history = replay.play("example", scenario, self._runtime.name, server, cold=cold)
        except Unplayable:
            shutil.rmtree(folder)
            return None
        results = judge(history, self._runtime.settings.allowance)
        return _Example(scenario, history, results, Path(shutil.move(folder, self._scratch)), self._limits.known)

    def _keep(self, key: Key | None, example: _Example) -> None:
        """Saved at once, and again when shrunk. The key None keeps one clean example as evidence."""
        case = self._case
        if key not in self._records:
            name = (
                f"{key[0]}-{sum(each is not None and each[0] == key[0] for each in self._records) + 1}"
                if key
                else "clean"
            )
            self._records[key] = ScenarioRecord(
                name=name, folder=folder_name(len(self._records) + 1, name), found=key and key[1]
            )
            case.scenarios.append(self._records[key])
            case.planned.append(name)
        record = self._records[key]
        side = self._folder.side(case, record, "target")
        for name in SIDE_FILES:
            (side / name).unlink(missing_ok=True)
        shutil.copytree(example.folder, side, dirs_exist_ok=True)
        save_history(example.history.model_copy(update={"scenario": record.name}), side)
        about = f"Fails `{key[0]}`: {key[1]}." if key else "Had no finding."
        scenario = example.scenario.model_copy(update={"description": about})
        self._folder.scenario_file(case, record).write_text(files.dump(scenario), encoding="utf-8")


def _exercised(example: _Example) -> Counter[str]:
    turns = [turn for turn in example.history.turns if turn.response]
    lines = [line for turn in turns for line in turn.lines("erased")]
    pairs = itertools.pairwise(turns)
    return Counter(
        {
            "conversations": 1,
            "requests": len(turns),
            "restores": sum(len(turn.logged("restored")) for turn in turns),
            "rewinds": sum(not later.request.continues(earlier.request) for earlier, later in pairs),
            "evictions": sum("invalidated" not in line for line in lines),
            "cache swaps": sum(bool(turn.logged("swapped")) for turn in turns),
            "slot restores": sum(turn.request.slot_action == "restore" for turn in turns),
            "concurrent requests": sum(turn.overlapped for turn in turns),
            "disconnects": sum(turn.request.disconnect for turn in turns),
            "overflows": sum(bool(turn.response and turn.response.too_long) for turn in turns),
            "state comparisons": sum(each.check == "state" and each.status != "unknown" for each in example.results),
            "unknown results": sum(each.status == "unknown" for each in example.results),
        }
    )
