"""Compares the two sides of a change. An expected verdict never reaches this package."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from turncheck.checks import floor, log_changes
from turncheck.checks.base import Change, Transition
from turncheck.checks.findings import Result, is_waived
from turncheck.checks.pairs import AIMED_AT_AFTER, PairEvidence
from turncheck.checks.registry import ALL_CHECKS, CHECKS, PAIR_CHECKS, difference_of, each_turn_of_both
from turncheck.history import History, Turn

Verdict = Literal["regressed", "inconclusive", "not-fixed", "fixed", "unaffected"]
MustFix = Mapping[str, Sequence[str]]  # scenario: the checks that count; none means all
_MOVES = (Transition.REGRESSED, Transition.LOST, Transition.UNTOLD, Transition.DIFFERS, Transition.FIXED)
_MAY_BE_A_PRICE = "the change fixes a wrong answer, and nothing shows that the reuse before it was sound here"
_SAYS_LESS = "the changed side did the same work, and its log no longer shows all of it"


@dataclass
class Comparison:
    fixed: list[Result] = field(default_factory=list)  # as they failed before
    regressed: list[Result] = field(default_factory=list)
    still_failing: list[Result] = field(default_factory=list)
    newly_reached: list[Result] = field(default_factory=list)  # not judged before, failing after
    lost: list[Result] = field(default_factory=list)  # known before, unknown after
    unknown: list[Result] = field(default_factory=list)  # on both sides
    passed: list[Result] = field(default_factory=list)  # after, and not failing before
    accepted: list[Result] = field(default_factory=list)  # would have counted against the change, and waived
    doubts: list[str] = field(default_factory=list)
    unfixed: list[str] = field(default_factory=list)
    differences: list[Result] = field(default_factory=list)  # nothing shows which side is right

    @property
    def verdict(self) -> Verdict:
        if self.regressed:
            return "regressed"
        if self.doubts or self.lost or self.differences:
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
    unrun: str | None = None,
    *,
    any_loss_counts: bool = False,
    is_log_changed: bool = False,
    intended: Sequence[str] = (),
) -> Comparison:
    """`unrun` says that too little of the change ran, if so. `any_loss_counts` needs the pairs of a whole run.

    Unless `is_log_changed`, a line that is gone may stand for work that is no longer done.
    `intended` are waivers that accept only differences.
    """
    comparison = Comparison(doubts=list(doubts))
    comparable = []
    logs_cancels = not is_log_changed or any(turn.logged("cancelled") for _, after in pairs for turn in after.turns)
    for before, after in pairs:
        if reason := _why_not_comparable(before, after, logs_cancels=logs_cancels):
            comparison.doubts.append(reason)
        else:
            comparable.append((before, after))

    turns = each_turn_of_both(comparable, allowance)
    changes = _apart_from_the_log(list(_changes(turns)), turns, allowance, is_log_changed=is_log_changed)
    changes = _apart_from_a_fixs_price(changes, turns)
    untold = _sort(comparison, _with_small_losses(changes, turns) if any_loss_counts else changes, waivers, intended)
    is_whole = not comparison.doubts
    for scenario, checks in must_fix.items():
        _require_fix(comparison, scenario, checks, turns)
    if is_whole and not comparison.regressed:
        # A must-fix scenario that is answered, and is seen to fail still, needs no more turns.
        is_settled = any(
            each.after.turn.answered and each.after.history.scenario in comparison.unfixed for each in turns
        )
        shortfalls = [None if is_settled else floor.of_pair(turns), unrun, *map(_as_doubt, untold[:1])]
        comparison.doubts += [each for each in shortfalls if each]
    return comparison


def count_as_unfixed(comparison: Comparison, failures: Sequence[Result], waivers: Sequence[str]) -> None:
    """Those of `still_failing` that the change was to fix."""
    for result in failures:
        if is_accepted(result, waivers):
            comparison.still_failing.remove(result)
            comparison.accepted.append(result)
        elif result.scenario not in comparison.unfixed:
            comparison.unfixed.append(result.scenario)


def _changes(turns: Sequence[PairEvidence]) -> Iterator[Change]:
    yield from (change for pair in turns for check in CHECKS.values() if (change := check.transition(pair)))
    for pair in turns:
        for check in PAIR_CHECKS.values():
            if judgement := difference_of(check.name, pair):
                result = Result.of(judgement, check.name, pair.after.history.scenario, pair.number)
                yield check.transition_of_difference(result)


def _apart_from_the_log(
    changes: list[Change], turns: Sequence[PairEvidence], allowance: int, *, is_log_changed: bool
) -> list[Change]:
    """What would be as before if the changed side had the other's log is neither a regression nor a fix."""
    pairs = [(each.before.history, each.after.history) for each in turns if each.number == 1]
    others = [log_changes.with_the_log_of(before, after) for before, after in pairs]
    scenarios = {each.scenario for each in others if each}
    names = {each.removesuffix(AIMED_AT_AFTER) for each in scenarios}  # both aims are judged together
    relogged = [
        (before, other or after)
        for (before, after), other in zip(pairs, others, strict=True)
        if after.scenario.removesuffix(AIMED_AT_AFTER) in names
    ]
    still = {result.key for moved, result in _changes(each_turn_of_both(relogged, allowance)) if moved in _MOVES}
    # Where timing decides the work, the sides' counts cannot show that only the log differs.
    timed = {(each.after.history.scenario, each.number) for each in turns if is_log_changed and each.depends_on_timing}

    def apart(transition: Transition, result: Result) -> Change:
        is_timed = transition is Transition.LOST and (result.scenario, result.turn) in timed
        is_the_logs = result.scenario in scenarios and transition in _MOVES and (is_timed or result.key not in still)
        if not (is_the_logs or (is_timed and result.is_unread)):
            return transition, result
        if result.status != "unknown":
            result = Result(result.check, result.scenario, result.turn, "unknown", _SAYS_LESS)
        return Transition.UNKNOWN if is_log_changed else Transition.LOST, replace(result, is_unread=True)

    return [apart(*each) for each in changes]


def _apart_from_a_fixs_price(changes: list[Change], turns: Sequence[PairEvidence]) -> list[Change]:
    if not any(moved is Transition.FIXED and ALL_CHECKS[each.check].shows_corruption for moved, each in changes):
        return changes
    pairs = {(each.after.history.scenario, each.number): each for each in turns}
    return [
        (Transition.DIFFERS, each.with_remark(_MAY_BE_A_PRICE))
        if moved is Transition.REGRESSED and ALL_CHECKS[each.check].may_be_a_fixs_price(pairs[each.scenario, each.turn])
        else (moved, each)
        for moved, each in changes
    ]


def _with_small_losses(changes: list[Change], turns: Sequence[PairEvidence]) -> list[Change]:
    """Tolerances are for a change that gains something."""
    if any(transition is Transition.FIXED for transition, _ in changes):
        return changes
    losses = {
        result.key: result
        for check in PAIR_CHECKS.values()
        for pair, judgement in check.small_losses(turns)
        for result in [Result.of(judgement, check.name, pair.after.history.scenario, pair.number)]
    }
    return [
        (Transition.REGRESSED, losses.pop(result.key))  # a check may have passed the turn alone and as a pair
        if transition is Transition.PASSED and result.key in losses
        else (transition, result)
        for transition, result in changes
    ]


def _as_doubt(untold: Result) -> str:
    return f"{untold.check} fails in {untold.scenario}, turn {untold.turn}, which could not be judged before"


def _why_not_comparable(before: History, after: History, *, logs_cancels: bool) -> str | None:
    if [turn.request.unsteered for turn in before.turns] != [turn.request.unsteered for turn in after.turns]:
        return f"the two sides of {before.scenario} did not get the same requests"
    if logs_cancels and any(map(_interrupted_only_one, before.turns, after.turns)):
        return f"in {before.scenario}, a disconnect interrupted only one of the two sides"
    return None


def _interrupted_only_one(one: Turn, other: Turn) -> bool:
    """A disconnect that comes after the prefill's end leaves another cache behind, whatever the patch.
    A server that never ends the request has no events, and that is not down to timing."""
    is_logged = one.events is not None and other.events is not None
    is_alone = one.request.disconnect and not one.overlapped  # among others, it only has to disturb them
    return is_alone and is_logged and bool(one.logged("cancelled")) != bool(other.logged("cancelled"))


def _sort(
    comparison: Comparison, changes: Iterable[Change], waivers: Sequence[str], intended: Sequence[str]
) -> list[Result]:
    """Returns the failures of which nothing shows whether the change brought them."""
    untold: list[Result] = []
    counting = {
        Transition.REGRESSED: comparison.regressed,
        Transition.LOST: comparison.lost,
        Transition.DIFFERS: comparison.differences,
        Transition.UNTOLD: untold,
    }
    others = {
        Transition.PASSED: comparison.passed,
        Transition.FIXED: comparison.fixed,
        Transition.STILL_FAILING: comparison.still_failing,
        Transition.EXCUSED: comparison.newly_reached,
        Transition.UNKNOWN: comparison.unknown,
    }
    for transition, result in changes:
        if transition in others:
            others[transition].append(result)
        elif is_accepted(result, [*waivers, *intended] if transition is Transition.DIFFERS else waivers):
            comparison.accepted.append(result)
        else:
            counting[transition].append(result)
    comparison.newly_reached[:0] = untold
    return untold


def is_accepted(result: Result, waivers: Sequence[str]) -> bool:
    checks = (result.check, *ALL_CHECKS[result.check].also_waived_by)
    scenarios = (result.scenario, result.scenario.removesuffix(AIMED_AT_AFTER))
    return any(is_waived(f"{check}:{scenario}", waivers) for check in checks for scenario in scenarios)


def _require_fix(comparison: Comparison, scenario: str, checks: Sequence[str], turns: Sequence[PairEvidence]) -> None:
    def counts(result: Result) -> bool:
        return result.scenario == scenario and (not checks or result.check in checks)

    before = [result for turn in turns for result in turn.before.results.values() if counts(result)]
    after = [result for turn in turns for result in turn.after.results.values() if counts(result)]
    failed = {each.key for each in before if each.status == "fail"}
    if not before:
        comparison.doubts.append(f"{scenario} must be fixed, but it was not judged")
    elif not failed:
        comparison.doubts.append(f"{scenario} must be fixed, but it did not fail before the change")
    elif any(each.status == "fail" for each in after):
        comparison.unfixed.append(scenario)
    elif not failed <= {each.key for each in comparison.fixed}:
        comparison.doubts.append(f"{scenario} must be fixed, but what failed was not seen to pass")
