"""Explains a request: by a fault or an error if it had one, and else by what it lost of the cache."""

from collections.abc import Mapping

from turncheck.checks.findings import Judgement
from turncheck.diagnosis.explanation import Explanation, changed_prefix
from turncheck.diagnosis.holding import Place, Server
from turncheck.diagnosis.in_the_slot import by_tokens
from turncheck.history.causes import Cause
from turncheck.history.logged import LoggedRequest


def explain(
    request: LoggedRequest, server: Server, place: Place, failed: Mapping[str, Judgement], allowance: int
) -> Explanation:
    if request.appends is None and not request.by_messages:
        loss = by_tokens(request, server, place, allowance)
    else:
        loss = _by_messages(request, server, place, allowance)
    loss.follows = loss.follows or place.continued or place.met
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
        return changed_prefix(request, server, met, had, "no saved prefix matches", min(prompt, had))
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
