"""Whether a turn reuses what the cache holds."""

from turncheck.checks.assertions import Assertion
from turncheck.checks.base import Change, Check, Transition
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, Result, fail, passed, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.history import Turn, cache_model
from turncheck.history.causes import is_miss, least_reuse

SHORT_PROMPT = 64  # tokens; some builds make no checkpoint of a shorter one


class Prefill(Check):
    name = "prefill"
    gravity = -1
    judges_every_turn = judges_the_cache = judges_work = follows_the_order = True
    also_waived_by = ("cost",)

    def judge(self, evidence: Evidence) -> Judgement | None:
        """A turn that only appends messages re-processes at most the allowance of the tokens it shares with
        the cache, and reuses some if it shares 32 or more. Any other turn uses the best valid checkpoint
        that the server holds; with none, it passes. A model that needs no checkpoints is held to the first
        rule on every turn. The cache includes the server's other slots and its RAM cache."""
        turn, earlier, conditions = evidence.turn, evidence.earlier, evidence.conditions
        if not (earlier or _log_shows_a_cache(turn)):
            return None
        if not turn.answered:
            return evidence.unanswered()
        if turn.is_unordered:
            return unknown("the order in which the server took the overlapping requests is not known")
        previous = earlier[(turn.prompt.held_elsewhere or turn.prompt.follows or 0) - 1] if earlier else None
        appends = cache_model.appends(turn, previous, evidence.allowance)
        length, reused = turn.length, turn.reused
        if length is None or reused is None or (turn.from_log and turn.prompt.shared is None):
            return _without_lengths(evidence, appends=appends)
        if turn.request.images and turn.counts.prompt not in (None, length):
            return unknown("the server makes another number of tokens of the images, so what they share is not known")
        if reused < 0:
            return unknown("the server counts more processed tokens than the prompt has")
        is_plain = conditions.needs_checkpoints is False and conditions.one_cache
        if (appends or is_plain) and not turn.overlapped:
            return _appended(evidence, length, reused, turn.prompt.shared)
        return _rewound(evidence, length, reused)

    def advice(self, code: Code, turn: Turn) -> str | None:
        return turn.advice or super().advice(code, turn)

    def may_be_a_fixs_price(self, pair: PairEvidence) -> bool:
        return pair.may_have_reused_too_much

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

    def is_unknown_by_chance(self, pair: PairEvidence) -> bool:
        is_by_chance = super().is_unknown_by_chance(pair) or pair.after.evidence.follows_an_overlap
        return is_by_chance or self._is_swept_at_no_more_cost(pair)

    def _is_swept_at_no_more_cost(self, pair: PairEvidence) -> bool:
        """A sweep meets each corner in which a new checkpoint goes unused. That loses nothing against having none."""
        return pair.after.turn.request.has_tokens and self.did_the_same(pair)

    def after_a_failure(self, pair: PairEvidence, was: Result, now: Result | None) -> Change:
        transition, result = super().after_a_failure(pair, was, now)
        is_moot = transition is Transition.LOST and pair.spared_just_before and self.did_the_same(pair)
        return Transition.UNKNOWN if is_moot else transition, result  # what it left unused came of the waste before

    def new_failure(self, pair: PairEvidence, was: Result | None, now: Result) -> Change:
        if pair.before.reason_for_no_answer or pair.corruption_fixed:
            return Transition.EXCUSED, now  # a slow answer that is right is better than none, or a wrong one
        has_more = len(pair.after.evidence.cache.live) > len(pair.before.evidence.cache.live)
        if self._is_swept_at_no_more_cost(pair) or (has_more and pair.same_prompt and self.did_the_same(pair)):
            return Transition.EXCUSED, now  # a new checkpoint that goes unused loses nothing
        if pair.misses_its_own_reply:  # the unchanged side had no need to go back
            return Transition.UNTOLD, now
        return super().new_failure(pair, was, now)


def _log_shows_a_cache(turn: Turn) -> bool:
    """A log may begin in the middle of a conversation."""
    log = turn.from_log
    return bool(log and (turn.prompt.shared or log.wasted_at_least or turn.logged("reprocess", "restore-failed")))


def _without_lengths(evidence: Evidence, *, appends: bool) -> Judgement:
    turn, log = evidence.turn, evidence.turn.from_log
    if log and 0 < (turn.prompt.shared or 0) <= (turn.reused or 0):
        return PASS
    if log and appends and log.wasted_at_least > evidence.allowance:
        return fail(_code(evidence), f"prefilled at least {log.wasted_at_least:,} tokens that were in the cache")
    if log and log.matched is False:
        return PASS
    return unknown("the server did not say how many tokens it processed")


def _appended(evidence: Evidence, length: int, reused: int, shared: int | None) -> Judgement:
    turn = evidence.turn
    if shared is None:
        if length > 1 and reused >= length - 1:  # no cache could have spared more
            return PASS
        return unknown("how much of the prompt was in the cache is not known")
    reusable = min(shared, length - 1)
    least = least_reuse(reusable, evidence.allowance)
    assertions = [Assertion("cached", ">=", least)] if least else []
    if not is_miss(reusable, reused, evidence.allowance):
        return passed(*assertions)
    elsewhere = turn.prompt.held_elsewhere
    where = f"turn {elsewhere} had left {shared:,} with the server" if elsewhere else f"{shared:,} were in the cache"
    return fail(
        _code(evidence),
        f"prefilled {length - reused:,} of {length:,} tokens; {where}, so about {length - reusable:,} were needed",
        turn.lines("cleared", "restored", "restore-failed", "reprocess"),
        assertions=assertions,
    )


def _rewound(evidence: Evidence, length: int, reused: int) -> Judgement:
    turn, cache, shared = evidence.turn, evidence.cache, evidence.turn.prompt.shared
    # What an abandoned prefill left in the cache is not counted as shared, and only its checkpoints show it.
    starts_afresh = turn.lost_every_cache or turn.request.empties_the_slot or not turn.request.may_use_cache
    may_hold_more = not starts_afresh and any(each.request.disconnect for each in evidence.earlier[-1:])
    if shared is not None and reused >= min(shared, length - 1) and not may_hold_more:
        return PASS
    if evidence.conditions.needs_checkpoints is False and turn.logged("started"):
        return _rewound_freely(evidence, length, reused)
    if not cache.shows_the_choices_of(turn):
        return unknown("the log does not show which checkpoints the server held", turn.lines("unread"))
    if best := cache.best_unused(turn):
        context = cache.of(turn.slot)
        is_doubtful = context.may_hold_less or (context.may_be_empty and not reused)
        if is_doubtful and all(each.tokens != best.tokens for each in turn.logged("erased")):
            if any(each.held == 1 for each in turn.logged("created")[:1]):
                return PASS  # its next checkpoint was its only one
            return unknown(f"the log does not show whether the server still held its checkpoint of {best.tokens:,}")
        return fail(
            _code(evidence),
            f"prefilled {length - reused:,} of {length:,} tokens, though a valid checkpoint of {best.tokens:,} "
            f"was held, so {length - best.tokens:,} were needed",
            [best.line, *turn.lines("restored", "restore-failed", "reprocess")],
            assertions=[Assertion("cached", ">=", best.tokens - best.spans)],
        )
    if any(each.suits(turn) is None for each in cache.past_the_reused(turn)):
        return unknown("whether the checkpoint that the server held suits this prompt is not known")
    return PASS


def _rewound_freely(evidence: Evidence, length: int, reused: int) -> Judgement:
    """With no need of checkpoints, it can reuse all that it shares with the slot that it got."""
    turn = evidence.turn
    context = evidence.cache.of(turn.slot)
    judgement = _appended(evidence, length, reused, context.common_with(turn) if turn.request.may_use_cache else 0)
    if judgement.status == "fail" and context.may_be_empty and not reused:
        return unknown("the log does not show whether the slot still held its prompt")
    return judgement


def _code(evidence: Evidence) -> Code:
    """The shape of the conversation, by which one bug is told from another."""
    turn, cache, log = evidence.turn, evidence.cache, evidence.turn.from_log
    previous = evidence.earlier[-1] if evidence.earlier else turn
    if turn.prompt.held_elsewhere:
        return Code.HELD_ELSEWHERE
    if evidence.follows_slot_restore:
        return Code.AFTER_SLOT_RESTORE
    swapped = [each for each in turn.logged("swapped") if each.slot == turn.slot or not each.variant]
    if log.swapped if log else turn.slot != previous.slot or swapped or not cache.knows(turn.slot):
        return Code.OTHER_SLOT
    if evidence.conditions.needs_checkpoints is False:
        return Code.PREFIX_UNUSED
    # In a log, only the request's own lines show that a checkpoint was still there.
    held = [each for each in cache.live if each.slot == turn.slot and not (log and each.made_by)]
    if any(each.tokens > (turn.reused or 0) + 1 and each.surely_suits(turn) for each in held):
        # After a disconnect, the cache may hold all of a prompt that was never answered.
        whole = turn.length is not None and turn.length in (turn.prompt.shared, turn.common_with(previous))
        return Code.WHOLLY_CACHED if whole else Code.CHECKPOINT_UNUSED
    if previous is not turn and 0 < (previous.length or 0) < SHORT_PROMPT:
        return Code.SHORT_PROMPT
    if not log and (previous.length or 0) - (turn.prompt.shared or 0) > cache_model.PROMPT_TAIL:
        return Code.TEMPLATE_REWRITE
    had_one = (log and log.held) or (previous is not turn and previous.logged("created", "restored"))
    return Code.CHECKPOINT_TOO_EARLY if had_one else Code.NO_CHECKPOINT
