"""The likely cause of what a request lost. Where the log allows several, it names them all."""

from dataclasses import dataclass

from turncheck.diagnosis.holding import Conversation, Server
from turncheck.history.causes import Cause
from turncheck.history.logged import LoggedRequest

CHANGES = (Cause.PREFIX_CHANGED, Cause.TEMPLATE_REWRITE)  # a log has no messages, and so cannot tell these apart


@dataclass(slots=True)
class Explanation:
    cause: Cause | None = None
    detail: str = ""
    lost: int | None = None  # tokens that were processed a second time
    candidates: tuple[Cause, ...] = ()  # empty where the cause is certain
    follows: Conversation | None = None  # what the request is taken to go on from


def changed_prefix(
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
    candidates = [*CHANGES, *([Cause.NEW_CONVERSATION] if prompt < had or common < had // 2 else [])]
    for other in server.could_be_continued(request, common):
        if other is not before and is_of_likely_length(other, request) and (cause := how_lost(other, server)):
            candidates.append(cause)
    # With next to nothing in common, only its length suggests that it is the same conversation.
    is_unlike = before is not None and common < had // 10 and not is_of_likely_length(before, request)
    cause = Cause.UNKNOWN if is_unlike else Cause.PREFIX_CHANGED
    return Explanation(cause, detail, lost, tuple(dict.fromkeys(candidates)), before)


def is_of_likely_length(conversation: Conversation, request: LoggedRequest) -> bool:
    """Whether the prompt is as long as that conversation's next one commonly is."""
    length = conversation.length or 0
    return length <= (request.prompt or 0) <= 1.25 * max(length, conversation.request.left_in_cache or 0) + 256


def how_lost(conversation: Conversation, server: Server) -> Cause | None:
    if conversation.loss:
        return conversation.loss
    is_safe = conversation.in_slot or (server.has_ram_cache and not conversation.is_overwritten)
    return None if is_safe else Cause.SLOT_TAKEN
