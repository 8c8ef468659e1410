"""Whether a turn reuses what the cache holds."""

import itertools

from turncheck.checks.assertions import Assertion
from turncheck.checks.base import Change, Check, Transition
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, Result, fail, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.history import Turn
from turncheck.history.causes import is_miss

PROMPT_TAIL = 4  # tokens that open the reply, which a template may write differently in the next prompt


class Prefill(Check):
    name = "prefill"
    gravity = -1
    judges_every_turn = judges_the_cache = judges_work = True
    also_waived_by = ("cost",)

    def judge(self, evidence: Evidence) -> Judgement | None:
        """A turn that only appends messages re-processes at most the allowance of the tokens it shares with
        the cache, and reuses some if it shares 32 or more. Any other turn uses the best valid checkpoint
        that the server holds; with none, it passes. A model that needs no checkpoints is held to the first
        rule on every turn. The cache includes the server's other slots and its RAM cache."""
        turn = evidence.turn
        if not evidence.earlier or turn.overlapped:
            return None
        if not turn.answered:
            return evidence.unanswered()
        if turn.length is None or turn.prefilled is None:
            return unknown("the server did not say how many tokens it processed")
        if turn.prefilled > turn.length:
            return unknown("the server counts more processed tokens than the prompt has")
        previous = evidence.earlier[(turn.prompt.held_elsewhere or turn.prompt.follows or 0) - 1]
        appends = previous.answered and not previous.overlapped and turn.continues(previous)
        appends = appends and not previous.logged("cut")  # what is left after a context shift has to be rewound
        if appends or (evidence.conditions.needs_checkpoints is False and evidence.conditions.one_cache):
            return _appended(evidence, turn.length, turn.prefilled)
        return _rewound(evidence, turn.length, turn.prefilled)

    def advice(self, code: Code, turn: Turn) -> str | None:
        return turn.advice or super().advice(code, turn)

    def is_fixed(self, pair: PairEvidence) -> bool:
        """It also passes once the server holds nothing that it could have reused."""
        return (pair.after.turn.prefilled or 0) < (pair.before.turn.prefilled or 0)

    def how_worse(self, pair: PairEvidence, was: Result, now: Result) -> str | None:
        """Its codes are guesses at a cause. The harm is the tokens."""
        old, new = pair.before.turn.wasted, pair.after.turn.wasted
        grew = old is not None and new is not None and new - old > pair.allowance
        is_excused = pair.depends_on_timing or pair.corruption_fixed  # what it saved before, it should not have
        return f"before the change, {pair.before.turn.prefilled:,}" if grew and not is_excused else None

    def did_the_same(self, pair: PairEvidence) -> bool:
        was, now = pair.before.turn.prefilled, pair.after.turn.prefilled
        return was is not None and now is not None and now <= was

    def new_failure(self, pair: PairEvidence, was: Result | None, now: Result) -> Change:
        if pair.before.reason_for_no_answer or pair.corruption_fixed:
            return Transition.EXCUSED, now  # a slow answer that is right is better than none, or a wrong one
        return super().new_failure(pair, was, now)


def _appended(evidence: Evidence, length: int, prefilled: int) -> Judgement:
    turn = evidence.turn
    shared, wasted = turn.prompt.shared, turn.wasted
    if shared is None or wasted is None:
        return unknown("how much of the prompt was in the cache is not known")
    reusable = length - prefilled + wasted
    if not is_miss(reusable, length - prefilled, evidence.allowance):
        return PASS
    least = next(
        each
        for each in itertools.count(max(reusable - evidence.allowance, 0))
        if not is_miss(reusable, each, evidence.allowance)
    )
    elsewhere = turn.prompt.held_elsewhere
    where = f"turn {elsewhere} had left {shared:,} with the server" if elsewhere else f"{shared:,} were in the cache"
    return fail(
        _cause(evidence),
        f"prefilled {prefilled:,} of {length:,} tokens; {where}, so about {turn.needed:,} were needed",
        turn.lines("cleared", "restored", "restore-failed", "reprocess"),
        assertions=[Assertion("cached", ">=", least)],
    )


def _rewound(evidence: Evidence, length: int, prefilled: int) -> Judgement:
    turn, ledger = evidence.turn, evidence.ledger
    # What an abandoned prefill left in the cache is not counted as shared, and only its checkpoints show it.
    starts_afresh = turn.logged("slept") or turn.request.empties_the_slot or not turn.request.may_use_cache
    if turn.wasted == 0 and (starts_afresh or not evidence.earlier[-1].request.disconnect):
        return PASS
    slot = turn.slot
    if turn.events is None or not ledger.knows(slot) or turn.logged("swapped", "shifted"):
        return unknown("the log does not show which checkpoints the server held", turn.lines("unread"))
    if turn.prompt.follows:
        return unknown("which checkpoints belong to a restored slot is not known")
    reused = length - prefilled
    better = [
        each
        for each in ledger.live
        if each.slot == slot and reused < each.tokens - each.spans < length - 2 * each.spans
    ]
    # A window is restored less its last token, and only if the prompts still agree just past it.
    if usable := [each for each in better if each.suits(turn, each.tokens + 2 * each.spans)]:
        best = max(usable, key=lambda each: each.tokens)
        return fail(
            _cause(evidence),
            f"prefilled {prefilled:,} of {length:,} tokens, though a valid checkpoint of {best.tokens:,} "
            f"was held, so {length - best.tokens:,} were needed",
            [best.line, *turn.lines("restored", "restore-failed", "reprocess")],
            assertions=[Assertion("cached", ">=", best.tokens - best.spans)],
        )
    if any(each.suits(turn) is None for each in better):
        return unknown("whether the checkpoint that the server held suits this prompt is not known")
    return PASS


def _cause(evidence: Evidence) -> Code:
    """A guess from the conversation's shape, made to tell one bug from another."""
    turn, previous, ledger = evidence.turn, evidence.earlier[-1], evidence.ledger
    if turn.prompt.held_elsewhere:
        return Code.HELD_ELSEWHERE
    if evidence.follows_slot_restore:
        return Code.AFTER_SLOT_RESTORE
    if turn.slot != previous.slot or turn.logged("swapped") or not ledger.knows(turn.slot):
        return Code.OTHER_SLOT
    if evidence.conditions.needs_checkpoints is False:
        return Code.PREFIX_UNUSED
    reused = (turn.length or 0) - (turn.prefilled or 0)
    if any(each.slot == turn.slot and each.tokens > reused + 1 and each.suits(turn) for each in ledger.live):
        # After a disconnect, the cache may hold all of a prompt that was never answered.
        whole = turn.length in (turn.prompt.shared, (turn.prompt.common or [None])[-1])
        return Code.WHOLLY_CACHED if whole else Code.CHECKPOINT_UNUSED
    if (previous.length or 0) - (turn.prompt.shared or 0) > PROMPT_TAIL:
        return Code.TEMPLATE_REWRITE
    return Code.CHECKPOINT_TOO_EARLY if previous.logged("created", "restored") else Code.NO_CHECKPOINT
