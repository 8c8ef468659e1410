"""The cache misses of a played conversation, whether or not they are the server's fault."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turncheck.history import History, Turn
from turncheck.history.causes import MEANINGS, Cause, change_outweighs, is_miss


class Miss(NamedTuple):
    turn: int
    cause: Cause
    tokens_lost: int
    step: str


def misses(history: History, allowance: int) -> Iterator[Miss]:
    for turn in history.turns:
        before = _conversation_of(turn, history.turns[: turn.number - 1])
        if before is None or turn.overlapped or not (turn.length and before.length) or turn.prefilled is None:
            continue
        reusable, reused = min(before.length, turn.length - 1), turn.length - turn.prefilled
        if is_miss(reusable, reused, allowance):
            cause = _cause(history, turn, before, reused, allowance)
            own_step = turn.advice if cause in (Cause.TEMPLATE_REWRITE, Cause.FAILED_RESTORE) else None
            yield Miss(turn.number, cause, reusable - reused, own_step or MEANINGS[cause].step)


def rewritten(turn: Turn, earlier: Sequence[Turn], allowance: int) -> Turn | None:
    """The turn that `turn` only appends to, if their prompts part well before its end all the same."""
    before = _conversation_of(turn, earlier)
    return before if before and turn.continues(before) and _changed(turn, before) > allowance else None


def _conversation_of(turn: Turn, earlier: Sequence[Turn]) -> Turn | None:
    """The last answered turn that has one of its messages, apart from the system's."""
    own = [each for each in turn.request.body.get("messages", []) if each.get("role") != "system"][:2]
    for other in reversed(earlier):
        if other.answered and any(each in other.request.body.get("messages", []) for each in own):
            return other
    return None


def _changed(turn: Turn, before: Turn) -> int:
    common = turn.prompt.common[before.number - 1] if turn.prompt.common else None
    return 0 if common is None else min(before.length or 0, turn.length or 0) - common


def _cause(history: History, turn: Turn, before: Turn, reused: int, allowance: int) -> Cause:
    request, changed = turn.request, _changed(turn, before)
    since = history.turns[before.number : turn.number]
    if not request.may_use_cache:
        return Cause.CACHE_OFF
    if request.body.get("lora") != before.request.body.get("lora"):
        return Cause.ADAPTER_CHANGED
    if turn.logged("restore-failed"):
        return Cause.FAILED_RESTORE
    if any(each.logged("slept") for each in since):
        return Cause.SERVER_SLEPT
    if turn.continues(before) and changed > allowance:
        return Cause.TEMPLATE_REWRITE
    if turn.prompt.common is None:  # without a tokenizer, the messages are the evidence
        return Cause.UNKNOWN if turn.continues(before) else Cause.PREFIX_CHANGED
    kept = min(before.length or 0, turn.length or 0) - changed
    if change_outweighs(changed, kept - reused, allowance):
        return Cause.PREFIX_CHANGED
    if before.logged("cut"):
        return Cause.CONTEXT_FULL
    if any(each.request.slot_action for each in since):
        return Cause.SLOT_RESTORE if request.slot_action == "restore" else Cause.CACHE_UNUSED
    if turn.events is None:
        return Cause.CACHE_UNUSED
    if request.pinned_slot is not None and turn.slot != before.slot:
        return Cause.PINNED_SLOT
    if not turn.prompt.held_elsewhere and (turn.prompt.shared or 0) + allowance >= kept:
        return _of_checkpoints(history, turn, reused, kept)
    if any(each.logged("evicted") for each in since):
        return Cause.RAM_CACHE_EVICTED
    return Cause.SLOT_CHOICE if turn.prompt.held_elsewhere or len(since) == 1 else Cause.SLOT_TAKEN


def _of_checkpoints(history: History, turn: Turn, reused: int, kept: int) -> Cause:
    """The slot held the tokens. `prefill` says whether a valid checkpoint went unused."""
    if history.conditions.needs_checkpoints is False or not (reused or turn.logged("reprocess")):
        return Cause.CACHE_UNUSED
    erased = [event for each in history.turns[: turn.number - 1] for event in each.logged("erased")]
    is_evicted = any("invalidated" not in each.line and reused < (each.tokens or 0) <= kept for each in erased)
    return Cause.CHECKPOINT_EVICTED if is_evicted else Cause.NO_EARLY_CHECKPOINT
