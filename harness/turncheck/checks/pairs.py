"""One turn on both sides, with the results of each side's own checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TYPE_CHECKING

from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import Result
from turncheck.history import History, Turn

if TYPE_CHECKING:
    from turncheck.checks.base import Check

# Ends the name of a scenario's second run, whose edits aim at the changed side's checkpoints.
AIMED_AT_AFTER = "+aimed-at-after"


@dataclass(frozen=True)
class JudgedTurn:
    evidence: Evidence
    results: Mapping[str, Result]  # by check
    checks: Mapping[str, "Check"]

    @property
    def history(self) -> History:
        return self.evidence.history

    @property
    def turn(self) -> Turn:
        return self.evidence.turn

    def status(self, check: str) -> str | None:
        return self.results[check].status if check in self.results else None

    def code(self, check: str) -> Code | None:
        return self.results[check].code if check in self.results else None

    @property
    def findings(self) -> list[Result]:
        return [each for each in self.results.values() if each.status == "fail"]

    @property
    def corruptions(self) -> list[Result]:
        return [each for each in self.findings if self.checks[each.check].shows_corruption]

    @property
    def is_seen_to_be_wrong(self) -> bool:
        return any(self.checks[each.check].judges_correctness for each in self.findings)

    @property
    def reason_for_no_answer(self) -> Result | None:
        reasons = (each for each in self.findings if self.checks[each.check].explains_no_answer)
        return None if self.turn.answered else next(reasons, None)

    @property
    def starts_a_sequence(self) -> bool:
        request = self.turn.request
        is_emptied = self.history.conditions.one_cache and self.turn.counts.cached == 0
        return request.has_tokens and not request.may_use_cache and is_emptied

    @property
    def cache_was_judged(self) -> bool:
        judged = (each for each in self.results.values() if each.status != "unknown")
        return self.turn.answered and any(self.checks[each.check].judges_the_cache for each in judged)


@dataclass(frozen=True)
class PairEvidence:
    before: JudgedTurn
    after: JudgedTurn
    allowance: int
    conversation: Sequence["PairEvidence"] = field(repr=False, compare=False)
    # The same scenario, with its edits aimed at the other side's checkpoints. Empty where that makes no difference.
    other_aim: Sequence["PairEvidence"] = field(default=(), repr=False, compare=False)
    start: int = 0  # the index in `conversation` of its sequence's first turn

    @property
    def is_aimed_at_after(self) -> bool:
        return self.after.history.scenario.endswith(AIMED_AT_AFTER)

    @property
    def counterpart(self) -> "PairEvidence | None":
        """This turn under the other aim."""
        return self.other_aim[self.number - 1] if self.other_aim else None

    @property
    def depends_on_the_aim(self) -> bool:
        """Whether it parts from the cache at another token under the other aim."""
        if self.counterpart is None:
            return False
        one, other = self.before.turn, self.counterpart.before.turn
        if one.length is None or other.length is None or one.prompt.shared is None or other.prompt.shared is None:
            return False
        further = one.prompt.shared - other.prompt.shared
        return further not in (0, one.length - other.length)  # a longer reply before it moves both alike

    @property
    def number(self) -> int:
        return self.after.turn.number

    @property
    def so_far(self) -> Sequence["PairEvidence"]:
        return self.conversation[self.start : self.number]

    @property
    def sequence(self) -> Sequence["PairEvidence"]:
        """A sweep has many, of which none depends on another. Any other conversation is one."""
        return list(takewhile(lambda each: each.start == self.start, self.conversation[self.start :]))

    @property
    def both_answered(self) -> bool:
        return self.before.turn.answered and self.after.turn.answered

    @property
    def corruption_fixed(self) -> bool:
        """It reused what it should not have, and is now seen to be right."""
        if not self.before.corruptions or self.after.corruptions or self._may_have_shifted:
            return False
        return all(self.after.status(each.check) == "pass" for each in self.before.corruptions)

    @property
    def may_have_reused_too_much(self) -> bool:
        """The unchanged side. Where shifts are exact, only the last token's window leaves a trace in a reply."""
        before, conditions = self.before, self.before.history.conditions
        doubted = (before.checks[each.check] for each in before.results.values() if each.status != "pass")
        is_blind = conditions.exact_shifts and conditions.window is not None
        if self.after.is_seen_to_be_wrong or self._may_have_shifted:
            return False
        return is_blind or any(each.judges_correctness for each in doubted)

    @property
    def _may_have_shifted(self) -> bool:
        """Without its log, a server that shifts its cache on purpose looks like one that reuses too much."""
        adapters = self.before.turn.request.body.get("lora")
        had_others = any(each.before.turn.request.body.get("lora") != adapters for each in self.so_far)
        if had_others and self.before.is_seen_to_be_wrong:  # no shift excuses reusing another adapter's tokens
            return False
        return any(each.code == Code.IMPOSSIBLE_REUSE for each in self.before.findings)

    @property
    def spared_just_before(self) -> int:
        """Cached tokens that only the unchanged side processed again on the last turn. That left it other states."""
        last = self.so_far[-2] if len(self.so_far) > 1 else None
        if last is None or not any(
            last.before.checks[each.check].judges_work and last.after.status(each.check) == "pass"
            for each in last.before.findings
        ):
            return 0
        return max(0, (last.before.turn.prefilled or 0) - (last.after.turn.prefilled or 0))

    @property
    def misses_its_own_reply(self) -> bool:
        """Both sides are sent the unchanged side's replies, so only that one has them cached where they differ."""
        responses = ((each.before.turn.response, each.after.turn.response) for each in self.so_far[:-1])
        shared = self.after.turn.prompt.shared
        reused_more = shared is not None and (self.before.turn.counts.cached or 0) > shared
        return reused_more and any(was and now and was.words != now.words for was, now in responses)

    @property
    def drafted_past_the_end(self) -> bool:
        """The unchanged side accepted more drafts than its reply had room for, so their count is no saving."""
        counts = self.before.turn.counts
        return counts.generated is not None and 0 < counts.generated <= (counts.accepted or 0)

    @property
    def depends_on_timing(self) -> bool:
        """What a disconnect leaves in a cache differs between two runs of one build, and so may an overlap's."""
        return self.follows_a_race or any(
            each.after.turn.request.disconnect or each.emptied_by_chance for each in self.so_far
        )

    @property
    def order_differs(self) -> bool:
        """Whether overlapping requests took their slots, or ended before this one, in another order on each side."""
        first_beside = max((each.number for each in self.so_far if not each.after.turn.request.concurrent), default=1)

        def order(turn: Turn) -> tuple[list[int], int] | None:
            if turn.arrival is None:
                return None
            return turn.arrival.busy, turn.arrival.ended if turn.number < first_beside else 0

        return any(order(each.before.turn) != order(each.after.turn) for each in self.so_far)

    @property
    def follows_a_race(self) -> bool:
        """Whether requests have overlapped, and their order may not be all that decides what the caches hold."""
        overlaps = [each for each in self.so_far if each.after.turn.overlapped]
        if not overlaps:
            return False
        if self.order_differs or not all(_repeats(each.before) and _repeats(each.after) for each in overlaps):
            return True
        since = self.so_far[overlaps[0].number :]
        parting = next((each.number for each in since if _rewinds(each.before) != _rewinds(each.after)), 0)
        # What else is in the batches moves a checkpoint, and decides how much of a window is overwritten.
        has_window = self.after.history.conditions.window is not None
        busy = _busy(self.so_far, parting) if parting and not has_window else []
        causes = [each for each in overlaps if each.number < parting and each.number not in busy]
        return any(has_window or _checkpoints(each.before) != _checkpoints(each.after) for each in causes)

    @property
    def emptied_by_chance(self) -> bool:
        """On a busy machine, one side may idle until it drops its caches, where the scenario does not wait."""
        emptied = [side.turn.lost_every_cache for side in (self.before, self.after)]
        return emptied[0] != emptied[1] and not self.after.turn.request.wait

    @property
    def same_prompt(self) -> bool | None:
        was, now = self.before.turn, self.after.turn
        if was.prompt.tokens and now.prompt.tokens:
            return was.prompt.tokens.digest == now.prompt.tokens.digest
        return False if None not in (was.length, now.length) and was.length != now.length else None


def _repeats(side: JudgedTurn) -> bool:
    """Whether an overlapped turn does the same in any run that has its order."""
    turn, conditions = side.turn, side.history.conditions
    if turn.arrival is None or turn.missed_its_moment or turn.events is None:
        return False
    is_crowded = any(each.variant == "purged" for each in turn.events)
    # Rounding follows the batches, and drafts follow what the other slots have written.
    return conditions.exact and not (conditions.lossy or turn.counts.drafted or is_crowded)


def _busy(turns: Sequence[PairEvidence], number: int) -> list[int]:
    """Those whose checkpoints that turn cannot have used."""
    arrival = turns[number - 1].after.turn.arrival
    return arrival.busy if arrival else []


def _checkpoints(side: JudgedTurn) -> list[int | None]:
    return [each.tokens for each in side.turn.logged("created")]


def _rewinds(side: JudgedTurn) -> list[int | None]:
    return [each.tokens for each in side.turn.logged("restored", "reprocess")]
