"""Explains a request by how many tokens it shared with its slot, and how many of those it reused."""

from turncheck.diagnosis import judging
from turncheck.diagnosis.elsewhere import of_another_slot
from turncheck.diagnosis.explanation import CHANGES, Explanation, changed_prefix
from turncheck.diagnosis.holding import Conversation, Place, Server
from turncheck.history.causes import Cause, change_outweighs, is_miss
from turncheck.history.logged import LoggedRequest

_REPLY_OPENING = 16  # tokens around a prompt's end, where a template that drops reasoning parts from it
_LONG_REPLY = 2048
_UNUSED = (Cause.NO_EARLY_CHECKPOINT, Cause.CACHE_OFF, Cause.ADAPTER_CHANGED)
_GIVEN_UP = (Cause.NO_EARLY_CHECKPOINT, *CHANGES, Cause.NEW_CONVERSATION)


def by_tokens(request: LoggedRequest, server: Server, place: Place, allowance: int) -> Explanation:
    prompt, shared, reused = request.prompt, request.shared, request.reused
    if "adapter" in request.marks and not reused:
        return Explanation(Cause.ADAPTER_CHANGED, lost=shared)
    if shared is not None:
        return _with_shared(request, shared, server, place, allowance)
    if place.continued:
        return Explanation(lost=0)
    if request.wasted_at_least > allowance:
        detail = f"{request.similarity:.1%} of the prompt was in the slot"
        return _unused(request, server, place, detail, request.wasted_at_least)
    if request.keep and request.similarity and max(request.keep, request.similarity) < 0.5:
        return _of_shares_alone(request, server, request.similarity, request.keep)
    if prompt is not None and reused is not None and request.chosen_by != "similarity":
        found = of_another_slot(request, reused, server, place, allowance)
        if found.cause or "reprocess" not in request.marks or request.chosen_by:
            return found
    if "reprocess" in request.marks:
        detail = "how much of the prompt was in the cache is not logged"
        return Explanation(Cause.UNKNOWN, detail, None, _GIVEN_UP)
    if prompt is None and request.given_up_at_least > max(allowance, _LONG_REPLY):
        detail = f"the slot gave up at least {request.given_up_at_least:,} of its tokens"
        return Explanation(Cause.UNKNOWN, detail, None, _GIVEN_UP)
    return Explanation()


def _of_shares_alone(request: LoggedRequest, server: Server, similarity: float, keep: float) -> Explanation:
    """No length is logged, but the two shares give the prompt's against that of what the slot held."""
    if similarity < 0.01 or keep / similarity < 0.5:
        return Explanation(detail="likely another conversation")
    detail = f"only the first {similarity:.0%} of the prompt was in the slot"
    candidates = (*CHANGES, Cause.NEW_CONVERSATION)
    if any(each.kind == "evicted" for each in request.notices):
        return Explanation(Cause.UNKNOWN, detail, None, (*candidates, Cause.RAM_CACHE_EVICTED))
    if 0.9 <= keep / similarity <= 1.25:
        return Explanation(Cause.PREFIX_CHANGED, detail, None, candidates)
    # The slot may have held another conversation, and nothing shows what became of this request's own.
    lost = Cause.RAM_CACHE_EVICTED if server.has_ram_cache else Cause.SLOT_TAKEN
    return Explanation(Cause.UNKNOWN, detail, None, (*candidates, lost))


def _with_shared(request: LoggedRequest, shared: int, server: Server, place: Place, allowance: int) -> Explanation:
    prompt, reused, met, most = request.prompt, request.reused, place.met, shared + request.shared_margin
    reusable = shared if prompt is None else min(shared, prompt - 1)
    wasted = 0 if reused is None else max(0, reusable - reused)
    if place.continued and wasted <= allowance:
        return Explanation(lost=0)
    had = met.length if met and met.length else _length_held(request, shared)
    changed = max(0, min(had, prompt or had) - most)
    parts = f"the prompt parts from the cache at token {'about ' if request.shared_margin > 2 else ''}{shared:,}"

    # The slot may have held another conversation than this request's, with no more than a system text in common.
    is_of_the_slot = request.chosen_by == "similarity" and (met is None or changed <= allowance)
    if prompt is not None and not is_of_the_slot and (met is None or had - most > allowance):
        found = of_another_slot(request, most, server, place, allowance)
        if found.cause and (found.follows is not met or met is None) and (found.lost or 0) > 2 * wasted:
            return found
    if changed > allowance and met and _is_at_a_reply(request, shared, met):
        detail = f"{parts}, where an earlier reply began"
        return Explanation(Cause.TEMPLATE_REWRITE, detail, wasted + changed, CHANGES[::-1])
    if change_outweighs(changed, wasted, allowance):
        return changed_prefix(request, server, met, had, parts, wasted + changed)
    if reused is None:
        return Explanation()
    if not is_miss(reusable, reused, allowance):
        return Explanation(lost=0)
    return _unused(request, server, place, parts, wasted)


def _length_held(request: LoggedRequest, shared: int) -> int:
    """Of the prompt in the slot, at least, where its own request is not in the log."""
    in_cache = request.in_cache or (round(shared / request.keep) if request.keep and not request.swapped else 0)
    is_more_than_a_reply = in_cache - shared > min(_LONG_REPLY, in_cache // 2)
    return max([in_cache if is_more_than_a_reply else 0, *(each.tokens for each in request.held)])


def _is_at_a_reply(request: LoggedRequest, shared: int, conversation: Conversation) -> bool:
    most = shared + request.shared_margin + _REPLY_OPENING
    if (request.prompt or 0) <= most + _REPLY_OPENING:
        return False  # a prompt that ends there asks for that reply again
    # A prompt that goes on past a reply's end has kept that reply, and parts in the client's next message.
    return any(
        shared - _REPLY_OPENING <= start <= most and shared < (end if end > start else start + _REPLY_OPENING)
        for start, end in conversation.replies
    )


def _unused(request: LoggedRequest, server: Server, place: Place, detail: str, wasted: int) -> Explanation:
    """The slot held tokens of this prompt, and they were processed again."""
    reused, shared = request.reused or 0, request.shared or 0
    if judging.follows_slot_file(request) and not any(
        each.kind == "slot-file" and each.tokens for each in request.notices
    ):
        return Explanation(
            Cause.SLOT_RESTORE, detail, wasted, (), next(iter(server.could_be_continued(request, 0)), None)
        )
    # Some builds hold a checkpoint against two tokens fewer than the prompts share.
    fitting = any(reused + each.spans < each.tokens <= shared - 2 for each in request.held)
    if fitting or judging.unused_checkpoint(request):
        if not reused and not request.searched:
            candidates = (Cause.CACHE_OFF, Cause.CHECKPOINT_UNUSED)
            return Explanation(Cause.UNKNOWN, f"{detail}, and no checkpoint is seen to be tried", wasted, candidates)
        return Explanation(Cause.CHECKPOINT_UNUSED, detail, wasted)
    if place.met and (gone := [each for each in place.met.dropped if reused < each <= shared]):
        return Explanation(Cause.CHECKPOINT_EVICTED, f"{detail}, and one at {max(gone):,} had been dropped", wasted)
    if earliest := min((each.tokens for each in request.held if each.tokens > shared), default=None):
        detail += f", and the next is at {earliest:,}"
    if reused or request.searched:
        return Explanation(Cause.NO_EARLY_CHECKPOINT, detail, wasted)
    # Builds that log nothing of checkpoints keep one at each prompt's end, so only a change can be too early for it.
    is_rewound = request.keep is not None and request.keep < 0.9 and request.context is None
    if is_rewound:
        return Explanation(Cause.NO_EARLY_CHECKPOINT, detail, wasted, _UNUSED)
    rivals = _UNUSED if place.met else (*_UNUSED, Cause.SLOT_RESTORE)
    return Explanation(Cause.UNKNOWN, f"{detail}, yet nothing was reused", wasted, rivals)
