"""The likely cause of what a request lost. Where the log allows several, it names them all."""

from collections.abc import Mapping
from dataclasses import dataclass

from harness.diagnosis import judging
from harness.diagnosis.holding import Conversation, Place, Server
from harness.findings import Judgement
from harness.logged import LoggedRequest
from harness.misses import Cause, change_outweighs, is_miss

_REPLY_OPENING = 16  # tokens around a prompt's end, where a template that drops reasoning parts from it
_LONG_REPLY = 2048
_CHANGES = (Cause.PREFIX_CHANGED, Cause.TEMPLATE_REWRITE)  # a log has no messages, and so cannot tell these apart
_UNUSED = (Cause.NO_EARLY_CHECKPOINT, Cause.CACHE_OFF, Cause.ADAPTER_CHANGED)


@dataclass(slots=True)
class Explanation:
    cause: Cause | None = None
    detail: str = ""
    lost: int | None = None  # tokens that were processed a second time
    candidates: tuple[Cause, ...] = ()  # empty where the cause is certain
    follows: Conversation | None = None  # what the request is taken to go on from


def explain(
    request: LoggedRequest, server: Server, place: Place, failed: Mapping[str, Judgement], allowance: int
) -> Explanation:
    if request.appends is None and not request.by_messages:
        loss = _by_tokens(request, server, place, allowance)
    else:
        loss = _by_messages(request, server, place, allowance)
    loss.follows = loss.follows or place.met
    if fault := request.fault:
        candidates = () if fault.is_certain else (Cause.OUT_OF_MEMORY, Cause.CRASH)
        return Explanation(fault.cause, fault.telling_line, loss.lost, candidates, loss.follows)
    if "restore-failed" in request.marks:
        return Explanation(Cause.FAILED_RESTORE, "", loss.lost, (), loss.follows)
    if "checkpoint-log" in failed:
        return Explanation(Cause.STALE_RESTORE, failed["checkpoint-log"].message, loss.lost, (), loss.follows)
    if request.crowded_out:
        return Explanation(Cause.SHARED_CACHE_FULL, request.error or "", follows=loss.follows)
    if "shifted" in request.marks and not loss.cause and not request.error:
        return Explanation(Cause.CONTEXT_FULL, follows=loss.follows)
    if request.too_long and "errors" not in failed:
        if request.prompt is not None and request.context is not None:
            return Explanation(Cause.OVERFLOW, f"the context holds {request.context:,}", follows=loss.follows)
        return Explanation(
            Cause.OVERFLOW, "its lengths are not logged", None, (Cause.OVERFLOW, Cause.ERROR), loss.follows
        )
    return Explanation(Cause.ERROR, request.error, follows=loss.follows) if request.error else loss


def _by_tokens(request: LoggedRequest, server: Server, place: Place, allowance: int) -> Explanation:
    prompt, shared, reused = request.prompt, request.shared, request.reused
    if "adapter" in request.marks:
        return Explanation(Cause.ADAPTER_CHANGED, lost=shared)
    if shared is not None:
        return _with_shared(request, shared, server, place, allowance)
    if place.continued:
        return Explanation(lost=0)
    if request.wasted_at_least > allowance:
        detail = f"{request.similarity:.1%} of the prompt was in the slot"
        return _unused(request, server, place, detail, request.wasted_at_least)
    if request.keep and request.similarity and max(request.keep, request.similarity) < 0.5:
        return _of_shares_alone(request, request.similarity, request.keep)
    if prompt is not None and reused is not None and request.chosen_by != "similarity":
        found = _of_another_slot(request, reused, server, place, allowance)
        if found.cause or "reprocess" not in request.marks or request.chosen_by:
            return found
    if "reprocess" in request.marks:
        detail = "how much of the prompt was in the cache is not logged"
        return Explanation(Cause.UNKNOWN, detail, None, (Cause.NO_EARLY_CHECKPOINT, *_CHANGES, Cause.NEW_CONVERSATION))
    return Explanation()


def _of_shares_alone(request: LoggedRequest, similarity: float, keep: float) -> Explanation:
    """No length is logged, but the two shares give the prompt's against that of what the slot held."""
    if similarity < 0.01 or keep / similarity < 0.5:
        return Explanation(detail="likely another conversation")
    detail = f"only the first {similarity:.0%} of the prompt was in the slot"
    candidates = (*_CHANGES, Cause.NEW_CONVERSATION)
    if any(each.kind == "evicted" for each in request.notices):
        return Explanation(Cause.UNKNOWN, detail, None, (*candidates, Cause.RAM_CACHE_EVICTED))
    return Explanation(
        Cause.PREFIX_CHANGED if 0.9 <= keep / similarity <= 1.25 else Cause.UNKNOWN, detail, None, candidates
    )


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
        found = _of_another_slot(request, most, server, place, allowance)
        if found.cause and (found.follows is not met or met is None) and (found.lost or 0) > 2 * wasted:
            return found
    if changed > allowance and met and _is_at_a_reply(request, shared, met):
        detail = f"{parts}, where an earlier reply began"
        return Explanation(Cause.TEMPLATE_REWRITE, detail, wasted + changed, _CHANGES[::-1])
    if change_outweighs(changed, wasted, allowance):
        return _changed(request, server, met, had, parts, wasted + changed)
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
    return any(shared - _REPLY_OPENING <= start <= most and shared < end for start, end in conversation.replies)


def _changed(
    request: LoggedRequest, server: Server, before: Conversation | None, had: int, detail: str, lost: int
) -> Explanation:
    """The server had the last prompt at hand, and this one does not start with it."""
    prompt, common = request.prompt or had, request.shared or request.reused or 0
    if before and "shifted" in before.request.marks:
        return Explanation(Cause.CONTEXT_FULL, detail, lost, (Cause.CONTEXT_FULL, Cause.PREFIX_CHANGED), before)
    if prompt < had // 2 and common < prompt // 10:
        return Explanation(detail="likely another conversation")
    if prompt < had // 2:
        detail = f"{detail}, and is much shorter than the last, as a summary's or a side request's is"
        return Explanation(Cause.UNKNOWN, detail, None, (Cause.NEW_CONVERSATION, Cause.PREFIX_CHANGED), before)
    candidates = [*_CHANGES, *([Cause.NEW_CONVERSATION] if prompt < had or common < had // 2 else [])]
    for other in server.could_be_continued(request, common):
        if other is not before and _is_close(other, request) and (cause := _how_lost(other, server)):
            candidates.append(cause)
    # With next to nothing in common, only its length suggests that it is the same conversation.
    is_unlike = before is not None and common < had // 10 and not _is_close(before, request)
    cause = Cause.UNKNOWN if is_unlike else Cause.PREFIX_CHANGED
    return Explanation(cause, detail, lost, tuple(dict.fromkeys(candidates)), before)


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


def _of_another_slot(request: LoggedRequest, known: int, server: Server, place: Place, allowance: int) -> Explanation:
    """The request did not meet its conversation, if it has one. Only lengths show which that might be."""
    prompt, reused = request.prompt or 0, request.reused
    suited = [each for each in server.could_be_continued(request, known) if is_miss(each.length or 0, known, allowance)]
    suited = [each for each in suited if each.is_logged or _is_close(each, request)]
    if not suited:
        return _without_a_conversation(request, server, place, allowance)
    latest = next((each for each in suited if each.is_latest and _is_close(each, request)), None)
    before = latest if latest and not suited[0].loss else suited[0]
    had = before.length or 0
    used = known if reused is None else reused
    lost, is_close = min(had, prompt) - used, _is_close(before, request)
    detail = f"{used:,} of the {had:,} tokens of the request at line {before.request.line:,} were reused"
    others = (Cause.PREFIX_CHANGED, Cause.NEW_CONVERSATION)
    candidates: tuple[Cause, ...]

    def likely(cause: Cause, why: str, *also: Cause) -> Explanation:
        candidates = tuple(dict.fromkeys((cause, *also, *others)))
        return Explanation(cause if is_close else Cause.UNKNOWN, f"{detail}{why}", lost, candidates, before)

    if before.loss == Cause.SERVER_SLEPT:
        return Explanation(before.loss, f"it slept at line {before.loss_line:,}", lost, (), before)
    if before.loss and not (before.in_slot and before is place.met):
        why = f"; see line {before.loss_line:,}"
        if before.is_loss_certain and is_close:
            return Explanation(before.loss, detail + why, lost, (before.loss, Cause.NEW_CONVERSATION), before)
        return likely(before.loss, why)
    if request.chosen_by == "id" and before.request.slot != request.slot:
        return likely(Cause.PINNED_SLOT, f"; that was in slot {before.request.slot}, and this in slot {request.slot}")
    if request.chosen_by is None and before.request.slot != request.slot and before.in_slot:
        if server.logs_choices:  # older builds say nothing of a choice by id
            return likely(Cause.PINNED_SLOT, f"; that was in slot {before.request.slot}, and no slot was chosen")
        candidates = (*others, Cause.PINNED_SLOT, Cause.SLOT_CHOICE, Cause.SLOT_TAKEN)
        return Explanation(
            Cause.UNKNOWN, f"{detail}, and how its slot was chosen is not logged", lost, candidates, before
        )
    if request.chosen_by == "id" and before.saved_mib is not None and not before.in_slot:
        return likely(Cause.PINNED_SLOT, "; they were in the RAM cache, which a pinned request may not look in")
    if request.order <= before.request.ended:
        return likely(Cause.SLOT_CHOICE, ", and its slot was still busy")
    if before is place.met and request.shared is not None:
        return Explanation(follows=before)
    if not before.is_latest:
        cause = _how_lost(before, server)
        if cause and (server.has_ram_cache is False or before.is_overwritten):
            return likely(cause, ", and another request had taken its slot")
        if server.has_ram_cache and before.may_have_missed:
            return likely(Cause.PREFIX_CHANGED, ", though the RAM cache had them", *_CHANGES, Cause.SLOT_TAKEN)
        candidates = (Cause.NEW_CONVERSATION, *_CHANGES, Cause.SLOT_TAKEN)
        return Explanation(Cause.UNKNOWN, f"{detail}, and other requests came between", lost, candidates, before)
    if request.chosen_by != "age":  # nothing says how much of the prompt the slot held
        candidates = (*_CHANGES, Cause.NO_EARLY_CHECKPOINT, Cause.NEW_CONVERSATION)
        if request.context and not request.marks and reused:  # this build would have logged a search for a checkpoint
            return _changed(request, server, before, had, detail, lost)
        return Explanation(Cause.UNKNOWN, detail, lost, (*candidates, *(() if reused else (Cause.CACHE_OFF,))), before)
    if had <= server.threshold * prompt and before.request.slot != request.slot:
        detail += f", which are too few to draw a prompt of {prompt:,} to their slot"
        return Explanation(Cause.UNKNOWN, detail, lost, (Cause.SLOT_CHOICE, *others), before)
    return _changed(request, server, before, had, f"{detail}, and no slot matched it", lost)


def _without_a_conversation(request: LoggedRequest, server: Server, place: Place, allowance: int) -> Explanation:
    prompt, reused = request.prompt or 0, request.reused
    if place.emptied and place.emptied.kind == "slept" and not server.conversations and reused == 0:
        return Explanation(Cause.SERVER_SLEPT, f"it slept at line {place.emptied.line:,}")
    evictions = [each for each in request.notices if each.kind == "evicted"]
    if evictions and not server.conversations and reused == 0:
        candidates = (Cause.RAM_CACHE_EVICTED, Cause.PREFIX_CHANGED, Cause.NEW_CONVERSATION)
        return Explanation(Cause.RAM_CACHE_EVICTED, f"see line {evictions[-1].line:,}", None, candidates)
    latest = server.conversations[-1] if server.conversations else None
    if latest and latest.length and latest.is_latest and not latest.loss and request.shared is None:
        had = latest.length
        if is_miss(min(had, prompt), reused or 0, allowance) and prompt >= 0.75 * had:
            detail = f"{reused:,} of the last prompt's {had:,} tokens were reused, and this one is shorter"
            return Explanation(Cause.UNKNOWN, detail, None, (Cause.NEW_CONVERSATION, *_CHANGES), latest)
        if prompt < had:
            return Explanation(detail="likely another conversation")
    return Explanation()


def _is_close(conversation: Conversation, request: LoggedRequest) -> bool:
    """Whether the prompt is as long as that conversation's next one commonly is."""
    length = conversation.length or 0
    return length <= (request.prompt or 0) <= 1.25 * max(length, conversation.request.left_in_cache or 0) + 256


def _how_lost(conversation: Conversation, server: Server) -> Cause | None:
    if conversation.loss:
        return conversation.loss
    is_safe = conversation.in_slot or (server.has_ram_cache and not conversation.is_overwritten)
    return None if is_safe else Cause.SLOT_TAKEN


def _by_messages(request: LoggedRequest, server: Server, place: Place, allowance: int) -> Explanation:
    """FLM compares whole messages, and has one cache."""
    met, reused, shared = place.met, request.reused, request.shared
    candidates: tuple[Cause, ...]
    if request.appends and reused == 0:
        if shared:
            return Explanation(Cause.FAILED_RESTORE, lost=shared)
        detail = "its messages matched, yet nothing was reused"
        return Explanation(
            Cause.UNKNOWN, detail, met.length if met else None, (Cause.TEMPLATE_REWRITE, Cause.CACHE_UNUSED)
        )
    if request.appends is not False:
        return Explanation(lost=None if reused is None or shared is None else 0)
    if met is None or "unmatched" in request.marks:
        return Explanation(detail="the log shows no cache that it could have used")
    if "cleared" in request.marks:
        return Explanation(Cause.SERVER_RESTARTED, "", None, (Cause.SERVER_RESTARTED, Cause.NEW_CONVERSATION))
    prompt, had = request.prompt or 0, met.length or 0
    if not request.by_messages:  # a build with a prefix cache
        return _changed(request, server, met, had, "no saved prefix matches", min(prompt, had))
    if request.messages is not None and request.messages <= 2:
        return Explanation(Cause.WHOLE_MESSAGES_ONLY, "a request of one or two messages always misses")
    suited = server.could_be_continued(request, 0)
    if met.request.api != "chat" or (suited and suited[0] is not met and prompt > 2 * had):
        candidates = (Cause.SLOT_TAKEN, Cause.PREFIX_CHANGED, Cause.NEW_CONVERSATION)
        return Explanation(Cause.SLOT_TAKEN, "FLM keeps one conversation", None, candidates)
    if request.messages is not None and request.messages > (met.request.messages or request.messages):
        candidates = (Cause.PREFIX_CHANGED, Cause.NEW_CONVERSATION)
        return Explanation(Cause.PREFIX_CHANGED, "its messages or tools do not match the last ones", None, candidates)
    if met.request.appends and prompt > had:  # so this client does send conversations that grow
        candidates = (Cause.PREFIX_CHANGED, Cause.WHOLE_MESSAGES_ONLY, Cause.NEW_CONVERSATION)
        return Explanation(Cause.UNKNOWN, "its messages or tools do not match the last ones", None, candidates)
    candidates = (Cause.WHOLE_MESSAGES_ONLY, Cause.PREFIX_CHANGED)
    return Explanation(Cause.WHOLE_MESSAGES_ONLY, "the log shows no change by the client", None, candidates)
