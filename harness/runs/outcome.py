"""Judges a run folder. Live runs are saved first and then judged here, like any other."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from harness.checks import judge
from harness.findings import Result
from harness.history import History
from harness.printable import shape
from harness.runs.folder import RunFolder
from harness.runs.hunks import HunkOutcome, credit
from harness.runs.record import CaseRecord, Failure, RunRecord, ScenarioRecord, SideName
from harness.settings import DEFAULT_ALLOWANCE
from harness.verdict import Comparison, Verdict, anything_judged, compare


@dataclass
class ScenarioOutcome:
    record: ScenarioRecord
    file: Path
    histories: dict[SideName, History]


@dataclass
class CaseOutcome:
    record: CaseRecord
    allowance: int
    scenarios: list[ScenarioOutcome] = field(default_factory=list)
    comparison: Comparison | None = None  # of two sides
    results: list[Result] = field(default_factory=list)  # of a single target
    doubts: list[str] = field(default_factory=list)
    is_partial: bool = False
    hunks: list[HunkOutcome] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def verdict(self) -> Verdict | None:
        """None for a case that was not run, and for a single target."""
        return self.comparison.verdict if self.comparison else None

    @property
    def findings(self) -> list[Result]:
        """All that fails on the single target, or after the change."""
        if not (sides := self.comparison):
            return [each for each in self.results if each.status == "fail"]
        waived = [each for each in sides.accepted if each.status == "fail"]
        return [*sides.regressed, *sides.still_failing, *sides.newly_reached, *waived]

    @property
    def unknown(self) -> list[Result]:
        return (
            self.comparison.unknown if self.comparison else [each for each in self.results if each.status == "unknown"]
        )

    @property
    def failures(self) -> list[Failure]:
        failures = [self.record.failure, *(each.failure for each in self.record.scenarios)]
        return [each for each in failures if each]

    @property
    def new_log_lines(self) -> list[str]:
        """Kinds of line that only the changed build prints, and that no check reads."""

        def lines(side: SideName) -> dict[str, str]:
            histories = [each.histories[side] for each in self.scenarios if side in each.histories]
            unread = [line for history in histories for turn in history.turns for line in turn.lines("unread")]
            return {shape(line): line for line in [*unread, *(line for each in histories for line in each.other_lines)]}

        known = lines("before")
        return [line for kind, line in lines("after").items() if kind not in known][:8]

    @property
    def exit_code(self) -> int | None:
        """None for a case that was not run."""
        if self.record.not_run:
            return None
        if self.comparison is None:
            return 1 if self.findings else 3 if self.doubts else 0
        verdict, expected = self.verdict, self.record.expected
        if verdict == "inconclusive" or (verdict == expected and self.doubts):
            return 3
        if expected and not self.is_partial:
            return 0 if verdict == expected else 1
        return 0 if verdict in ("fixed", "unaffected", expected) else 1

    def reproduce(self, result: Result, side: SideName) -> str:
        scenario = next(each for each in self.scenarios if each.record.name == result.scenario)
        name = scenario.record.name if scenario.record.shipped else str(scenario.file)
        sides, flags = self.record.sides, list(self.record.flags)
        if self.allowance != DEFAULT_ALLOWANCE:
            flags += ["--allowance", str(self.allowance)]
        # Played alone, the changed build would aim its edits at its own checkpoints, and see no growth in waste.
        regressed = self.comparison is not None and result in (*self.comparison.regressed, *self.comparison.accepted)
        if side == "after" and (scenario.record.aims_at_checkpoints or (regressed and result.check == "prefill")):
            words = ["verify", "--before", sides["before"].target, "--after", sides["after"].target, "--scenario", name]
            words += [word for each, tested in sides.items() if tested.log for word in (f"--{each}-log", tested.log)]
        else:
            log = sides[side].log
            words = ["run", sides[side].target, name, *(["--log", log] if log else [])]
        return shlex.join(["turncheck", *words, *flags])


@dataclass
class Outcome:
    """A judged run."""

    folder: Path
    record: RunRecord
    cases: list[CaseOutcome]
    is_live: bool

    @property
    def findings(self) -> list[Result]:
        return [finding for case in self.cases for finding in case.findings]

    @property
    def exit_code(self) -> int:
        codes = {case.exit_code for case in self.cases} - {None}
        return 1 if 1 in codes else 0 if codes == {0} else 3


def judge_folder(folder: RunFolder, *, is_live: bool) -> Outcome:
    """A live shard answers for its own share. Judged later, it answers for the whole."""
    record = folder.load()
    judged = [_judge_case(folder, record, case, is_live) for case in record.cases]
    cases = [each for each in judged if not each.record.hunk]
    for case in cases:
        case.hunks = _hunks(case, judged)
    return Outcome(folder.path, record, cases, is_live)


def _hunks(case: CaseOutcome, judged: list[CaseOutcome]) -> list[HunkOutcome]:
    parts = [
        (each.record.hunk, each.comparison) for each in judged if each.record.hunk and each.record.hunk.of == case.name
    ]
    without = {hunk.without: comparison for hunk, comparison in parts}
    whole = case.comparison or Comparison()
    return [credit(hunk.alone, whole, comparison, without.get(hunk.alone)) for hunk, comparison in parts if hunk.alone]


def _judge_case(folder: RunFolder, run: RunRecord, case: CaseRecord, own_share_only: bool) -> CaseOutcome:
    outcome = CaseOutcome(case, run.allowance, is_partial=case.narrowed or (own_share_only and case.shard_count > 1))
    if case.not_run:
        return outcome
    sides: list[SideName] = ["before", "after"] if run.kind == "verify" else ["target"]
    for scenario in case.scenarios:
        histories = {side: found for side in sides if (found := folder.history(case, scenario, side))}
        if len(histories) == len(sides) and case.sides.keys() >= set(sides):
            outcome.scenarios.append(ScenarioOutcome(scenario, folder.scenario_file(case, scenario), histories))
    due = case.own_share if own_share_only else case.planned
    outcome.doubts = _doubts(outcome, due, own_share_only)
    if run.kind == "verify":
        pairs = [(each.histories["before"], each.histories["after"]) for each in outcome.scenarios]
        must_fix = {name: checks for name, checks in case.must_fix.items() if name in due and not outcome.failures}
        outcome.comparison = compare(pairs, run.allowance, must_fix, outcome.doubts, run.accept)
        outcome.doubts = outcome.comparison.doubts
    else:
        outcome.results = [
            each for played in outcome.scenarios for each in judge(played.histories["target"], run.allowance)
        ]
        if not outcome.doubts and not anything_judged(outcome.results):
            outcome.doubts.append("nothing was judged")
    return outcome


def _doubts(outcome: CaseOutcome, due: list[str], own_share_only: bool) -> list[str]:
    case = outcome.record
    if outcome.failures:
        return [outcome.failures[0].message]
    absent = [str(number) for number in range(1, case.shard_count + 1) if number not in case.shards]
    if absent and not own_share_only:
        return [f"shard {', '.join(absent)} of {case.shard_count} is missing"]
    seen = {each.record.name for each in outcome.scenarios} | {each.name for each in case.scenarios if each.skipped}
    missing = [name for name in due if name not in seen]
    return [f"there is no whole record of {', '.join(missing)}"] if missing else []
