"""What it means that one check said one thing of a turn before the change, and another after it."""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto

from turncheck.checks import state
from turncheck.checks.codes import Code
from turncheck.checks.findings import Result
from turncheck.checks.pair import sanitizers
from turncheck.checks.pair.evidence import JudgedTurn, PairEvidence
from turncheck.checks.registry import CHECKS

WORSE = 1.25  # times its size before; the same corruption repeats to within rounding
_OF_NO_ANSWER = ("alive", "errors", "protocol")


class Transition(Enum):
    PASSED = auto()
    FIXED = auto()
    STILL_FAILING = auto()
    REGRESSED = auto()
    LOST = auto()
    UNKNOWN = auto()
    EXCUSED = auto()  # it fails only after the change, and something shows that this is no harm of the change's
    UNTOLD = auto()  # it fails only after the change, and nothing shows whose doing that is
    DIFFERS = auto()


def transitions(pair: PairEvidence) -> Iterator[tuple[Transition, Result]]:
    for check in CHECKS:
        was, now = pair.before.results.get(check), pair.after.results.get(check)
        if check == "sanitizer" and "fail" in (pair.before.status(check), pair.after.status(check)):
            yield from _of_reports(pair, was, now)
        elif was and was.status == "fail":
            yield _of_a_failure(pair, was, now)
        elif now and now.status == "fail":
            yield _of_a_new_failure(pair, was, now)
        elif now and now.status == "unknown":
            is_chance = _both_crashed(pair) or (check == "state" and _rounds_by_timing(pair))
            is_lost = was and was.status == "pass" and not is_chance
            yield Transition.LOST if is_lost else Transition.UNKNOWN, now
        elif now:
            yield Transition.PASSED, now


def _both_crashed(pair: PairEvidence) -> bool:
    """The server logs from another thread, so chance decides which of its last lines are written."""
    return pair.before.code("alive") == pair.after.code("alive") == Code.CRASH


def _rounds_by_timing(pair: PairEvidence) -> bool:
    """A lossy cache rounds by what shares a batch. It counts as chance only if the unchanged side rounds as much."""
    error = state.error_of(pair.after.turn, pair.after.turn.response)
    if error is None or not (pair.depends_on_timing and pair.before.history.conditions.lossy):
        return False
    rounding = max(state.error_of(turn, turn.response) or 0 for turn in pair.before.history.turns)
    return state.TOLERANCE < error <= min(rounding * state.NOISE_MARGIN, state.LOSSY_BOUND)


def _of_reports(pair: PairEvidence, was: Result | None, now: Result | None) -> Iterator[tuple[Transition, Result]]:
    if now and (new := sanitizers.new_reports(pair)):
        result = sanitizers.result_of(new, now)
        yield Transition.REGRESSED if sanitizers.would_have_shown(pair, new) else Transition.UNTOLD, result
    elif now and now.status == "fail":
        yield Transition.STILL_FAILING, now
    elif was and sanitizers.came_on_another_turn(pair):
        yield Transition.STILL_FAILING, was
    elif was:
        yield _of_a_failure(pair, was, now if sanitizers.would_still_show(pair) else None)


def _of_a_failure(pair: PairEvidence, was: Result, now: Result | None) -> tuple[Transition, Result]:
    if now and now.status == "fail":
        if how := _how_it_is_worse(pair, was, now):
            return Transition.REGRESSED, replace(now, message=f"{now.message}; {how}")
        return Transition.STILL_FAILING, now
    if now and now.status == "unknown":
        return Transition.LOST, now
    if now and _is_seen_to_pass(pair, was):
        return Transition.FIXED, was
    unseen = f"this failure can no longer be seen, and nothing shows that it was mended: {was.message}"
    return Transition.LOST, Result(was.check, was.scenario, was.turn, "unknown", unseen)


def _is_seen_to_pass(pair: PairEvidence, was: Result) -> bool:
    """Most checks pass on a turn that does nothing. Only a prompt that never fitted is mended by refusing it."""
    before, after = pair.before, pair.after
    if was.check == "prefill":  # it also passes once the server holds nothing that it could have reused
        return (after.turn.prefilled or 0) < (before.turn.prefilled or 0)
    if after.turn.answered or after.turn.request.disconnect:
        return True
    context = before.history.conditions.context
    never_fitted = context is not None and (before.turn.length or 0) >= context
    return was.check in _OF_NO_ANSWER and after.status("errors") == "pass" and never_fitted


def _how_it_is_worse(pair: PairEvidence, was: Result, now: Result) -> str | None:
    if was.check == "prefill":  # its codes are guesses at a cause; the harm is the tokens
        old, new = pair.before.turn.wasted, pair.after.turn.wasted
        grew = old is not None and new is not None and new - old > pair.allowance
        is_excused = pair.depends_on_timing or pair.corruption_mended  # what it saved before, it should not have
        return f"before the change, {pair.before.turn.prefilled:,}" if grew and not is_excused else None
    if was.check != "state" and was.code != now.code:
        return f"before the change it failed in another way ({was.code})"
    if was.size is not None and now.size is not None and now.size > was.size * WORSE:
        return f"before the change the error was {was.size:.2g}"
    return None


def _of_a_new_failure(pair: PairEvidence, was: Result | None, now: Result) -> tuple[Transition, Result]:
    earlier_failure = _reason_for_no_answer(pair.before)
    if now.check == "prefill" and (earlier_failure or pair.corruption_mended):
        return Transition.EXCUSED, now  # a slow answer that is right is better than none, or a wrong one
    if was and was.status == "pass":
        return Transition.REGRESSED, now
    if earlier_failure:
        how = f"before the change it failed in another way ({earlier_failure.code})"
        return Transition.REGRESSED, replace(now, message=f"{now.message}; {how}")
    if pair.before.turn.response is None and now.code in (Code.CRASH, Code.HANG):
        return Transition.REGRESSED, replace(now, message=f"{now.message}; the failure moved here from an earlier turn")
    return Transition.EXCUSED if _did_the_same(pair, now.check) else Transition.UNTOLD, now


def _reason_for_no_answer(side: JudgedTurn) -> Result | None:
    failed = (side.results[check] for check in _OF_NO_ANSWER if side.status(check) == "fail")
    return None if side.turn.answered else next(failed, None)


def _did_the_same(pair: PairEvidence, check: str) -> bool:
    """The unchanged side lacked the evidence to fail, and is seen to have behaved no better."""
    was, now = pair.before.turn, pair.after.turn
    if check == "prefill":
        return was.prefilled is not None and now.prefilled is not None and now.prefilled <= was.prefilled
    old, new = (turn.response and turn.response.logprobs for turn in (was, now))
    return check in ("state", "checkpoint-log") and bool(old and new and state.distance(old, new) <= state.TOLERANCE)
