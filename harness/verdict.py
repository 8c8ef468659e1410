"""Compares the two sides of a change. An expected verdict never reaches this file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from harness.checks import judge
from harness.findings import Result
from harness.history import History

Verdict = Literal["regressed", "inconclusive", "not-fixed", "fixed", "unaffected"]
MustFix = Mapping[str, Sequence[str]]  # scenario: the checks that count; none means all


@dataclass
class Comparison:
    fixed: list[Result] = field(default_factory=list)  # as they failed before
    regressed: list[Result] = field(default_factory=list)
    still_failing: list[Result] = field(default_factory=list)
    newly_reached: list[Result] = field(default_factory=list)  # unknown before, failing after
    lost: list[Result] = field(default_factory=list)  # known before, unknown after
    unknown: list[Result] = field(default_factory=list)  # on both sides
    passed: list[Result] = field(default_factory=list)  # after, and not failing before
    accepted: list[Result] = field(default_factory=list)  # regressed or lost, and waived
    doubts: list[str] = field(default_factory=list)
    unfixed: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        if self.regressed:
            return "regressed"
        if self.doubts or self.lost:
            return "inconclusive"
        if self.unfixed:
            return "not-fixed"
        return "fixed" if self.fixed else "unaffected"


def compare(
    pairs: Sequence[tuple[History, History]],
    allowance: int,
    must_fix: MustFix,
    doubts: Sequence[str] = (),
    waivers: Sequence[str] = (),
) -> Comparison:
    comparison = Comparison(doubts=list(doubts))
    all_before: list[Result] = []
    all_after: list[Result] = []
    for before, after in pairs:
        if [turn.request for turn in before.turns] != [turn.request for turn in after.turns]:
            comparison.doubts.append(f"the two sides of {before.scenario} did not get the same requests")
            continue
        if _cancelled(before) != _cancelled(after):
            comparison.doubts.append(f"in {before.scenario}, a disconnect interrupted only one of the two sides")
            continue
        was, now = judge(before, allowance), judge(after, allowance)
        _sort_results(comparison, was, now, _grown_waste(before, after, allowance))
        all_before += was
        all_after += now
    if not comparison.doubts and not (anything_judged(all_before) and anything_judged(all_after)):
        comparison.doubts.append("nothing was judged")
    for scenario, checks in must_fix.items():
        _require_fix(comparison, scenario, checks, all_before, all_after)
    for results in (comparison.regressed, comparison.lost):
        comparison.accepted += [each for each in results if each.is_waived_by(waivers)]
        results[:] = [each for each in results if not each.is_waived_by(waivers)]
    return comparison


def anything_judged(results: Sequence[Result]) -> bool:
    """Staying alive alone says nothing about a cache."""
    return any(each.status == "fail" or (each.status == "pass" and each.check != "alive") for each in results)


def _cancelled(history: History) -> list[int]:
    """A disconnect that comes after the prefill's end leaves another cache behind, whatever the patch."""
    return [turn.number for turn in history.turns if turn.request.disconnect and turn.logged("cancelled")]


def _sort_results(comparison: Comparison, was: list[Result], now: list[Result], grown: list[Result]) -> None:
    before = {result.key: result for result in was}
    worse = {result.key: result for result in grown}
    for result in now:
        earlier = before.get(result.key)
        status_before = earlier.status if earlier else "unknown"
        if (status_before, result.status) == ("pass", "fail"):
            comparison.regressed.append(result)
        elif result.key in worse:
            comparison.regressed.append(worse[result.key])
        elif result.status == "fail":
            (comparison.still_failing if status_before == "fail" else comparison.newly_reached).append(result)
        elif result.status == "unknown":
            (comparison.unknown if status_before == "unknown" else comparison.lost).append(result)
        elif earlier and status_before == "fail":
            comparison.fixed.append(earlier)
        else:
            comparison.passed.append(result)


def _grown_waste(before: History, after: History, allowance: int) -> list[Result]:
    return [
        Result(
            "prefill",
            after.scenario,
            now.number,
            "fail",
            f"prefilled {now.prefilled:,} tokens, up from {was.prefilled:,}; about {now.needed:,} were needed",
            tuple(now.lines("restored", "restore-failed", "reprocess")),
        )
        for was, now in zip(before.turns, after.turns, strict=True)
        if was.wasted is not None and now.wasted is not None and now.wasted - was.wasted > allowance
    ]


def _require_fix(
    comparison: Comparison, scenario: str, checks: Sequence[str], before: list[Result], after: list[Result]
) -> None:
    def counted(results: list[Result]) -> list[Result]:
        return [each for each in results if each.scenario == scenario and (not checks or each.check in checks)]

    if not counted(before):
        comparison.doubts.append(f"{scenario} must be fixed, but it was not judged")
    elif not any(each.status == "fail" for each in counted(before)):
        comparison.doubts.append(f"{scenario} must be fixed, but it did not fail before the change")
    elif any(each.status == "fail" for each in counted(after)):
        comparison.unfixed.append(scenario)
    elif not counted(comparison.fixed):
        comparison.doubts.append(f"{scenario} must be fixed, but what failed was not seen to pass")
