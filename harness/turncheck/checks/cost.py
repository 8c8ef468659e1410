"""Whether the changed side does more work."""

import itertools
import math
from collections.abc import Sequence

from turncheck.checks.assertions import Assertion
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.checks.pairs import JudgedTurn, PairEvidence

FEWER_DRAFTS = 0.85
SPARE_DRAFTS = 4
MANY_DRAFTS = 10  # too many for both sides to draft as many by chance


class Cost(Check):
    name = "cost"
    gravity = -1
    also_waived_by = ("prefill",)

    def compare(self, pair: PairEvidence) -> Judgement | None:
        """Tokens prefilled, as counted, grow by no more than the allowance, on a turn and over the conversation."""
        was, now = pair.before.turn, pair.after.turn
        if not pair.both_answered:
            return None
        if was.prefilled is None or now.prefilled is None:
            return unknown("a server did not say how many tokens it processed")
        if pair.depends_on_timing:
            return unknown("after a disconnect, a sleep or simultaneous requests, timing decides what the cache holds")
        if pair.corruption_fixed:
            return PASS  # a correct re-process costs more than a corrupt reuse
        growth = now.prefilled - was.prefilled
        if growth > pair.allowance:
            message = f"prefilled {now.prefilled:,} tokens, up from {was.prefilled:,}"
            if _follows_a_new_answer(pair):
                return unknown(f"{message}, after a turn that only the changed side answered")
            if pair.misses_its_own_reply:
                return unknown(f"{message}, since it had given another reply than the one that it was sent back")
            if _is_paid_for(pair):
                return unknown(f"{message}, after a turn on which the unchanged side wasted more than that")
            if excuse := _excuse_of_the_aim(pair):
                return unknown(f"{message}, but {excuse}")
            if pair.same_prompt is False:
                message += f"; the prompt has {now.length:,} tokens, and had {was.length:,}"
            return fail(
                Code.COSTLIER_TURN,
                message,
                now.lines("restored", "restore-failed", "reprocess"),
                growth,
                assertions=[Assertion("prefilled", "<=", was.prefilled + pair.allowance)],
            )
        if fewer := _drafts(pair, [pair]):
            return fewer
        is_last = all(_growth(each) is None for each in pair.sequence[len(pair.so_far) :])
        if not is_last:
            return PASS
        return _drafts(pair, pair.sequence) or _whole_conversation(pair)

    def may_be_a_fixs_price(self, pair: PairEvidence) -> bool:
        return pair.may_have_reused_too_much

    def small_losses(self, turns: Sequence[PairEvidence]) -> Sequence[tuple[PairEvidence, Judgement]]:
        """A conversation repeats to the last token, so one token lost is the change's doing."""
        steady = [each for each in turns if each.both_answered and not each.depends_on_timing and _ran_alike(each)]
        # To make up for what an earlier turn lost is no gain.
        for _, group in itertools.groupby(steady, lambda each: (id(each.conversation), each.start)):
            sequence = list(group)
            if any(min(itertools.accumulate(map(lost, sequence))) < 0 for lost in (_lost_reuse, _lost_drafts)):
                return ()
        return [(each, loss) for each in steady if (loss := _small_loss(each))]


def _lost_reuse(pair: PairEvidence) -> int:
    was, now = pair.before.turn.prefilled, pair.after.turn.prefilled
    return 0 if was is None or now is None else now - was


def _lost_drafts(pair: PairEvidence) -> int:
    """Another reply may just be harder to guess."""
    was, now = pair.before.turn.response, pair.after.turn.response
    if not (was and now and was.content == now.content) or pair.drafted_past_the_end:
        return 0
    if was.counts.drafted == now.counts.drafted and (was.counts.drafted or 0) >= MANY_DRAFTS:
        return 0  # a rejection would have led to more, so only the counting differs, which `response` shows
    return (was.counts.accepted or 0) - (now.counts.accepted or 0)


def _ran_alike(pair: PairEvidence) -> bool:
    """Whether both sides began empty, and have since had the same prompts and given the same replies."""
    if not (pair.before.history.conditions.fresh and pair.after.history.conditions.fresh):
        return False
    for each in pair.so_far:
        was, now = each.before.turn.response, each.after.turn.response
        if each.same_prompt is False or each.before.corruptions or not (was and now and was.words == now.words):
            return False
    return True


def _small_loss(pair: PairEvidence) -> Judgement | None:
    was, now = pair.before.turn, pair.after.turn
    if (size := _lost_reuse(pair)) > 0:
        message = f"prefilled {now.prefilled:,} tokens, up from {was.prefilled:,}"
        as_before = Assertion("prefilled", "<=", was.prefilled)
    elif (size := _lost_drafts(pair)) > 0:
        message = f"{now.counts.accepted or 0:,} drafted tokens are accepted, down from {was.counts.accepted:,}"
        as_before = Assertion("accepted", ">=", was.counts.accepted)
    else:
        return None
    log = now.lines("restored", "restore-failed", "reprocess")
    return fail(Code.ONLY_LOSES, f"{message}, and no conversation gains anything", log, size, assertions=[as_before])


def _drafts(last: PairEvidence, turns: Sequence[PairEvidence]) -> Judgement | None:
    """Each accepted draft is a token that did not take a step of its own."""
    now = sum(each.after.turn.counts.accepted or 0 for each in turns)
    was = now + sum(map(_lost_drafts, turns))
    is_comparable = all(each.both_answered and each.same_prompt and not each.before.corruptions for each in last.so_far)
    least = math.ceil(was * FEWER_DRAFTS - SPARE_DRAFTS)
    if is_comparable and now < least:
        return fail(
            Code.FEWER_DRAFTS,
            f"{now:,} drafted tokens are accepted, down from {was:,}",
            size=was - now,
            assertions=[Assertion("accepted" if len(turns) == 1 else "total_accepted", ">=", least)],
        )
    return None


def _whole_conversation(last: PairEvidence) -> Judgement:
    growths = [growth for each in last.so_far if (growth := _growth(each)) is not None]
    total, losing = sum(growths), sum(each > 0 for each in growths)
    if total <= last.allowance or max(growths) > last.allowance:  # such a turn is a finding of its own
        return PASS
    message = f"{losing} of its {len(growths)} turns prefill more than before, by {total:,} tokens in all"
    most = sum(each.after.turn.prefilled or 0 for each in last.so_far) - total + last.allowance
    return fail(Code.COSTLIER_CONVERSATION, message, size=total, assertions=[Assertion("total_prefilled", "<=", most)])


def _growth(pair: PairEvidence) -> int | None:
    was, now = pair.before.turn.prefilled, pair.after.turn.prefilled
    if was is None or now is None or pair.corruption_fixed or pair.depends_on_timing or _follows_a_new_answer(pair):
        return None
    if _excuse_of_the_aim(pair) or _is_paid_for(pair) or pair.misses_its_own_reply:
        return None
    # What a fix saves on one turn must not pay for a loss on all the others.
    return max(now - was, -pair.allowance)


def _excuse_of_the_aim(pair: PairEvidence) -> str | None:
    """An edit beside one side's checkpoint is that side's best or worst case, so such edits count by their total."""
    if not pair.depends_on_the_aim:
        return None
    runs = (pair.other_aim, pair.conversation) if pair.is_aimed_at_after else (pair.conversation, pair.other_aim)
    edits = [(one, other) for one, other in zip(*runs, strict=True) if one.depends_on_the_aim]
    if any(None in (each.before.turn.prefilled, each.after.turn.prefilled) for both in edits for each in both):
        return None
    own = [(at_before.before, at_after.after) for at_before, at_after in edits]
    crossed = [(at_after.before, at_before.after) for at_before, at_after in edits]
    if _more_work([*own, *crossed]) <= pair.allowance:
        return "the edits at both sides' checkpoints cost no more in all"
    # Of two places for a checkpoint, edits beside them always favour one, whichever suits other edits better.
    keeps_as_many = all(len(now.evidence.cache.live) >= len(was.evidence.cache.live) for was, now in own)
    if keeps_as_many and _more_work(own) <= pair.allowance:
        return "its checkpoints only moved, and edits at each side's own cost no more in all"
    return None


def _more_work(turns: Sequence[tuple[JudgedTurn, JudgedTurn]]) -> int:
    return sum((now.turn.prefilled or 0) - (was.turn.prefilled or 0) for was, now in turns)


def _is_paid_for(pair: PairEvidence) -> bool:
    """To process a prompt again also renews its window and its checkpoints, which the next turn may profit from."""
    return pair.allowance < _lost_reuse(pair) <= pair.spared_just_before and not pair.after.findings


def _follows_a_new_answer(pair: PairEvidence) -> bool:
    """The two caches then hold different things, by right."""
    return any(each.after.turn.answered and not each.before.turn.answered for each in pair.so_far)
