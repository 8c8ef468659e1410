"""A judged run, as the reports and the Python API show it."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from turncheck.builds.coverage.record import Coverage
from turncheck.checks.codes import Code
from turncheck.checks.findings import Result
from turncheck.checks.registry import ALL_CHECKS, PAIR_CHECKS
from turncheck.checks.verdict import Comparison, Verdict
from turncheck.errors import BadInput
from turncheck.history import History, Turn
from turncheck.runtimes.registry import RUNTIMES
from turncheck.scenario import files
from turncheck.scenario.schema import Scenario
from turncheck.settings import FailOn
from turncheck.store import commands
from turncheck.store.record import CaseRecord, Failure, RunRecord, ScenarioRecord, SideName


class Remark(NamedTuple):
    """A line that bears on no verdict."""

    scenario: str
    text: str


@dataclass
class ScenarioOutcome:
    record: ScenarioRecord
    file: Path
    histories: dict[SideName, History]

    @cached_property
    def written(self) -> Scenario | None:
        """None if its file is gone or damaged, which the verdict does not need."""
        try:
            return files.load(self.file).scenario
        except BadInput:
            return None


@dataclass
class HunkOutcome:
    """What one hunk of a change fixes and breaks, from runs with it alone and with all but it."""

    label: str
    alone: Comparison | None = None
    without: Comparison | None = None
    fixes: list[Result] = field(default_factory=list)
    breaks: list[Result] = field(default_factory=list)
    needed_to_fix: list[Result] = field(default_factory=list)  # together with other hunks
    needed_to_break: list[Result] = field(default_factory=list)

    @property
    def doubts(self) -> list[str]:
        found = []
        for how, comparison in (("alone", self.alone), ("without it", self.without)):
            found += [f"{how}: {doubt}" for doubt in comparison.doubts[:1]] if comparison else []
            found += (
                [f"{how}: some results were known before, and are not now"] if comparison and comparison.lost else []
            )
        return found


@dataclass
class CaseOutcome:
    record: CaseRecord
    allowance: int
    scenarios: list[ScenarioOutcome] = field(default_factory=list)
    comparison: Comparison | None = None  # of two sides
    results: list[Result] = field(default_factory=list)  # of a single target
    doubts: list[str] = field(default_factory=list)
    is_partial: bool = False
    is_whole: bool = True  # all that was planned ran, on what was meant
    fail_on: FailOn = "inconclusive"
    hunks: list[HunkOutcome] = field(default_factory=list)
    has_siblings: bool = False  # its run has other cases
    notes: list[Remark] = field(default_factory=list)  # on turns that could not be sent as they were written
    new_log_lines: list[Remark] = field(default_factory=list)  # kinds that only the changed build prints, unread

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def verdict(self) -> Verdict | None:
        """None for a case that was not run, and for a single target."""
        return self.comparison.verdict if self.comparison else None

    @property
    def findings(self) -> list[Result]:
        """All that fails, but for the project's known failures."""
        known = {each.key for each in self.known_failures}
        return [each for each in self.failing if each.key not in known]

    @property
    def known_failures(self) -> list[Result]:
        """Never one that the change has brought, or made worse."""
        return list(filter(self._is_known, self.comparison.still_failing if self.comparison else self.failing))

    @property
    def failing(self) -> list[Result]:
        """On the single target, or after the change."""
        if not (sides := self.comparison):
            return [each for each in self.results if each.status == "fail"]
        waived = [each for each in sides.accepted if each.status == "fail"]
        return [*sides.regressed, *sides.still_failing, *sides.newly_reached, *waived]

    @property
    def differences(self) -> list[Result]:
        return self.comparison.differences if self.comparison else []

    @property
    def coverage(self) -> Coverage | None:
        """None where it cannot be measured, as for two finished builds."""
        return self.record.coverage

    @property
    def not_reaching(self) -> list[str]:
        """The scenarios that are measured not to come to the change, and were not compared."""
        return [each.name for each in self.record.scenarios if each.unreached]

    @property
    def reused(self) -> list[str]:
        """The scenarios whose unchanged side is that of an earlier run."""
        return [each.record.name for each in self.scenarios if each.record.reused]

    @property
    def without_cold_runs(self) -> list[str]:
        """The scenarios that had none, since their sides gave the very same responses."""
        return [
            each.record.name
            for each in self.scenarios
            if any(turn.cold.skipped for history in each.histories.values() for turn in history.turns)
        ]

    @property
    def uncounted_servers(self) -> int:
        """Those of the changed side that crashed or hung, and so wrote no line counts."""
        if not (self.coverage and self.coverage.compiled):
            return 0
        return sum(any(turn.ends_the_server for turn in each.histories["after"].turns) for each in self.scenarios)

    @property
    def prefilled_on_both_sides(self) -> list[tuple[int | None, int | None]]:
        """The tokens of each turn, before and after. None where a side gave no count."""
        return [
            (before.prefilled, after.prefilled)
            for each in (self.scenarios if self.comparison else ())
            for before, after in zip(each.histories["before"].turns, each.histories["after"].turns, strict=False)
        ]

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
    def why_correctness_is_unknown(self) -> str | None:
        """Set if the answer of no turn could be compared with a cold run's."""
        sides = self.comparison
        judged = [*self.failing, *([*sides.passed, *sides.fixed] if sides else self.results)]
        is_judged = any(ALL_CHECKS[each.check].judges_correctness and each.status != "unknown" for each in judged)
        # A search keeps few of its histories, and counts what it judged.
        counts = [f"{name} comparisons" for name, check in ALL_CHECKS.items() if check.judges_correctness]
        if is_judged or any(map(self.record.exercised.get, counts)):
            return None
        unknown = [*self.unknown, *(sides.lost + sides.accepted if sides else ())]
        reasons = Counter((each.check, each.message) for each in unknown if ALL_CHECKS[each.check].judges_correctness)
        return next((f"{check} is unknown on every turn: {why}" for (check, why), _ in reasons.most_common(1)), None)

    @property
    def why_lines_are_uncounted(self) -> str | None:
        """Set if the sides' code differs, and it is not known which of the changed lines ran."""
        record = self.record
        if self.coverage or not (self.comparison and self.scenarios) or self.is_one_build:
            return None
        if record.unmeasured:
            return record.unmeasured
        if not all(side.source for side in record.sides.values()):
            return "turncheck did not build both sides"
        if record.failure or not record.changed_files:
            return "the run has no record of them"
        return "the builds use your own recipe"

    @property
    def is_one_build(self) -> bool:
        before, after = self.record.sides["before"], self.record.sides["after"]
        is_same = self.record.same_build or (before.target == after.target and not self.record.changed_files)
        return is_same and not self.record.same_libraries

    @property
    def exit_code(self) -> int | None:
        """None for a case that was not run."""
        if self.record.not_run:
            return None
        if self.comparison is None:
            return 1 if self.findings else 3 if self.doubts else 0
        verdict, expected = self.verdict, self.record.expected
        # What did not run may hold a regression, and so is never only a warning.
        is_judged = self.is_whole and self.comparison.passed
        if verdict == "inconclusive" and self.fail_on == "regressed" and is_judged and not expected:
            return 1 if self.comparison.unfixed else 0
        if verdict == "inconclusive" or (verdict == expected and self.doubts):
            return 3
        if expected and not self.is_partial:
            return 0 if verdict == expected else 1
        return 0 if verdict in ("fixed", "unaffected", expected) else 1

    def scenario(self, name: str) -> ScenarioOutcome:
        return next(each for each in self.scenarios if each.record.name == name)

    def turn_of(self, result: Result) -> Turn:
        """On the single target, or after the change."""
        return self.scenario(result.scenario).histories["after" if self.comparison else "target"].turns[result.turn - 1]

    def _is_known(self, finding: Result) -> bool:
        entries = self.record.project.known_failures if self.record.project else ()
        named = (each for each in entries if each.names(finding))
        return any(not each.larger_size(finding, self.turn_of(finding), self.allowance) for each in named)

    def disproves_a_fix(self, finding: Result) -> bool:
        """A change that brings a scenario says that it passes."""
        project = self.record.project
        return project is not None and finding.scenario in project.added and not self._is_known(finding)

    def had_to_be_fixed(self, result: Result) -> bool:
        if result.status == "fail" and self.disproves_a_fix(result):
            return True
        checks = self.record.must_fix.get(result.scenario)
        return checks is not None and result.status == "fail" and (not checks or result.check in checks)

    def is_unfixed(self, result: Result) -> bool:
        """Of a result after the change."""
        sides = self.comparison
        return sides is not None and result.scenario in sides.unfixed and self.had_to_be_fixed(result)

    def script_command(self, result: Result, run_folder: str | None = None) -> str | None:
        """The command that writes a finding's stand-alone script, if it can have one."""
        scenario = self.scenario(result.scenario)
        runtime, histories = RUNTIMES.get(self.record.runtime), list(scenario.histories.values())
        if not (kit := runtime.reproducer if runtime else None):
            return None
        if kit.executable:  # the script starts it on a generated model, with the flags that the run recorded
            is_scriptable = self.record.inputs.get("model") == "generated"
            is_scriptable &= all(each.conditions.command for each in histories)
        else:
            is_scriptable = all(
                kit.can_measure(histories[-1].turns[result.turn - 1], each) for each in result.assertions
            )
        if not (is_scriptable and result.status == "fail" and (result.assertions or result.code is Code.PART_GONE)):
            return None
        folder, case = run_folder or str(scenario.file.parents[2]), self.record.folder if self.has_siblings else None
        return commands.to_script(folder, scenario.record, result.check, case)

    def reproduce(self, result: Result, side: SideName) -> str:
        scenario = self.scenario(result.scenario)
        name = scenario.record.name if scenario.record.shipped else str(scenario.file)
        if scenario.record.needs_source and all(each.source for each in self.record.sides.values()):
            return commands.from_source(self.record, scenario.file.parent.parent, name, self.allowance)
        # Run alone, the changed build would aim its edits at its own checkpoints, and see no growth in waste.
        regressed = self.comparison is not None and result in (*self.comparison.regressed, *self.comparison.accepted)
        needs_both = scenario.record.aims_at_checkpoints or (regressed and ALL_CHECKS[result.check].judges_work)
        if side == "after" and (result.check in PAIR_CHECKS or needs_both):
            return commands.to_verify(self.record, name, self.allowance)
        return commands.to_run(self.record, side, name, self.allowance)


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
