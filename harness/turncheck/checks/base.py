"""What a check is. It judges one turn, and says what its results on the two sides of a change mean."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import ClassVar

from turncheck.checks.codes import ADVICE, Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import Judgement, Result
from turncheck.checks.pairs import PairEvidence
from turncheck.history import Turn

WORSE = 1.25  # times its size before; the same corruption repeats to within rounding


class Transition(Enum):
    PASSED = auto()
    FIXED = auto()
    STILL_FAILING = auto()
    REGRESSED = auto()
    LOST = auto()
    UNKNOWN = auto()
    EXCUSED = auto()  # it fails only after the change, and something shows that this is no harm of the change's
    UNTOLD = auto()  # it fails only after the change, and nothing shows whose doing that is
    DIFFERS = auto()  # the sides differ, and nothing shows which of them is right


Change = tuple[Transition, Result]


class Check:
    """A check defines `judge`, `compare` or both. The other methods have defaults that suit most."""

    name: ClassVar[str]
    gravity: ClassVar[int] = 0  # reports show the gravest findings first
    judges_every_turn: ClassVar[bool] = False  # so that one which was never reached is `unknown`
    judges_the_cache: ClassVar[bool] = False  # a good verdict needs enough of such results
    judges_the_counts: ClassVar[bool] = False  # the least that a run on one server must have judged
    judges_correctness: ClassVar[bool] = False  # a run that lacks its results says so in its headline
    judges_work: ClassVar[bool] = False  # its findings are about the tokens prefilled
    shows_corruption: ClassVar[bool] = False  # its failure means that the server reused what it should not have
    follows_the_order: ClassVar[bool] = False  # of overlapping requests, even on a healthy server
    explains_no_answer: ClassVar[bool] = False
    unexplained: ClassVar[frozenset[Code]] = frozenset()  # codes of `compare` that show neither side to be wrong
    also_waived_by: ClassVar[tuple[str, ...]] = ()  # checks in which the same event shows

    def judge(self, evidence: Evidence) -> Judgement | None:
        """One turn of one side. None means that the check does not apply to it."""
        return None

    def compare(self, pair: PairEvidence) -> Judgement | None:
        """One turn of both sides. They got the same requests, so every difference is the change's doing."""
        return None

    def small_losses(self, turns: Sequence[PairEvidence]) -> Sequence[tuple[PairEvidence, Judgement]]:
        """Of a whole run's turns, those that `compare` tolerates only if the change gains on another."""
        return ()

    def may_be_a_fixs_price(self, pair: PairEvidence) -> bool:
        """Whether its regression could be the price of a wrong answer that the change is seen to fix elsewhere."""
        return False

    def advice(self, code: Code, turn: Turn) -> str | None:
        return ADVICE.get(code)

    def is_fixed(self, pair: PairEvidence) -> bool:
        """Whether a pass after a failure is a fix. Most checks also pass on a turn that does nothing."""
        before, after = pair.before, pair.after
        if after.turn.answered or after.turn.request.disconnect:
            return True
        context = before.history.conditions.context
        never_fitted = context is not None and (before.turn.length or 0) >= context
        return self.explains_no_answer and never_fitted and after.evidence.is_rightly_refused

    def how_worse(self, pair: PairEvidence, was: Result, now: Result) -> str | None:
        """For a turn that fails on both sides. None means that it is no worse."""
        return _another_way(was) if was.code != now.code else larger_error(was, now)

    def did_the_same(self, pair: PairEvidence) -> bool:
        """Whether the unchanged side, which lacked the evidence to fail, is seen to have behaved no better."""
        return False

    def is_unknown_by_chance(self, pair: PairEvidence) -> bool:
        """A server logs from another thread, so chance decides which of its last lines are written."""
        return bool(pair.before.turn.exit_status and pair.after.turn.exit_status)

    def transition(self, pair: PairEvidence) -> Change | None:
        """What its two results for one turn mean."""
        was, now = pair.before.results.get(self.name), pair.after.results.get(self.name)
        if pair.counterpart and (change := self._under_both_aims(pair, pair.counterpart)):
            return change
        if self.follows_the_order and was and now and was.status != now.status and pair.order_differs:
            summary = "overlapping requests came in another order on each side"
            return Transition.UNKNOWN, Result(now.check, now.scenario, now.turn, "unknown", summary)
        if was and was.status == "fail":
            return self.after_a_failure(pair, was, now)
        if now is None:
            return None
        if now.status == "fail":
            return self.new_failure(pair, was, now)
        if now.status == "pass":
            return Transition.PASSED, now
        is_lost = was and was.status == "pass" and not self.is_unknown_by_chance(pair)
        return Transition.LOST if is_lost else Transition.UNKNOWN, now

    def _under_both_aims(self, pair: PairEvidence, other: PairEvidence) -> Change | None:
        """A fault that each side shows when the edits aim at it, or each when they do not, only moved with them."""
        was, now = pair.before.code(self.name), pair.after.code(self.name)
        if was == now or (was, now) != (other.after.code(self.name), other.before.code(self.name)):
            return None
        if now is None:  # it is listed where the changed side shows it
            result = pair.after.results.get(self.name)
            return (Transition.PASSED, result) if result and result.status == "pass" else None
        result = pair.after.results[self.name]
        how = larger_error(other.before.results[self.name], result)
        return (Transition.REGRESSED, result.with_remark(how)) if how else (Transition.STILL_FAILING, result)

    def after_a_failure(self, pair: PairEvidence, was: Result, now: Result | None) -> Change:
        if now and now.status == "fail":
            how = self.how_worse(pair, was, now)
            return (Transition.REGRESSED, now.with_remark(how)) if how else (Transition.STILL_FAILING, now)
        if now and now.status == "unknown":
            return Transition.LOST, now
        if now and self.is_fixed(pair):
            return Transition.FIXED, was
        unseen = f"this failure can no longer be seen, and nothing shows that it was fixed: {was.summary}"
        return Transition.LOST, Result(was.check, was.scenario, was.turn, "unknown", unseen, excerpt=was.excerpt)

    def new_failure(self, pair: PairEvidence, was: Result | None, now: Result) -> Change:
        if was and was.status == "pass":
            return Transition.REGRESSED, now
        if earlier := pair.before.reason_for_no_answer:
            return Transition.REGRESSED, now.with_remark(_another_way(earlier))
        return Transition.EXCUSED if self.did_the_same(pair) else Transition.UNTOLD, now

    def transition_of_difference(self, result: Result) -> Change:
        """What a result of `compare` means."""
        if result.status == "fail":
            return Transition.DIFFERS if result.code in self.unexplained else Transition.REGRESSED, result
        return Transition.PASSED if result.status == "pass" else Transition.UNKNOWN, result


def larger_error(was: Result, now: Result) -> str | None:
    is_larger = was.size is not None and now.size is not None and now.size > was.size * WORSE
    return f"before the change the error was {was.size:.2g}" if is_larger else None


def _another_way(was: Result) -> str:
    return f"before the change it failed in another way ({was.code})"
