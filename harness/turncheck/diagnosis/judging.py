"""The checks of a live run, as far as a log can answer them.

A paste may have gaps, so a line that is absent proves nothing: a checkpoint counts as held only if the
request's own lines show it, and the request before counts only if its lengths fit.
"""

from collections.abc import Iterator

from turncheck.checks.codes import Code
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.checks.known_bugs import CHECKPOINT_FLOOR
from turncheck.checks.prefill import PROMPT_TAIL
from turncheck.history.causes import Cause, is_miss
from turncheck.history.logged import HeldCheckpoint, LoggedRequest

_NOT_LOGGED = unknown("the log does not say")
_ENDS = {Cause.CRASH: "crashed", Cause.OUT_OF_MEMORY: "ran out of memory", Cause.DRIVER_ERROR: "crashed"}


def judge(request: LoggedRequest, previous: LoggedRequest | None, allowance: int) -> Iterator[tuple[str, Judgement]]:
    """By check, where it applies."""
    fault, marks = request.fault, request.marks
    if fault and fault.is_fatal:
        yield (
            "alive",
            fail(Code.CRASH, f"the server {_ENDS[fault.cause] if fault.is_certain else 'was killed'}", fault.lines),
        )
    yield "checkpoint-log", _checkpoint_log(request, previous) if marks or request.context else _NOT_LOGGED
    if request.error:
        yield "errors", _error(request)
        return
    if fault and not fault.is_fatal:
        what = "memory could not be had" if fault.cause == Cause.OUT_OF_MEMORY else "the device's runtime gave an error"
        yield "errors", fail(Code.SERVER_ERROR, what, fault.lines)
    elif request.prefilled is not None:
        yield "errors", _answered(request)
    if previous or request.shared or request.wasted_at_least or "reprocess" in marks or "restore-failed" in marks:
        yield "prefill", _prefill(request, previous, allowance)


def appends(request: LoggedRequest, previous: LoggedRequest | None, allowance: int) -> bool:
    """Whether the prompt is known to start with the whole of the last one."""
    if request.appends is not None:
        return request.appends
    if request.shared is None:
        return (request.keep or 0) >= 0.999 and bool(request.wasted_at_least)
    most = request.shared + request.shared_margin
    if request.held and max(request.held).tokens > most + 1:
        return False  # a checkpoint lies inside a prompt
    if previous and previous.prompt is not None:
        return (most if request.reused == 0 else request.shared) >= previous.prompt - PROMPT_TAIL
    if request.in_cache is None:
        return request.reused == 0 and (request.keep or 0) >= 0.999
    return request.reused == 0 and most >= request.in_cache - allowance


def unused_checkpoint(request: LoggedRequest) -> HeldCheckpoint | None:
    """The best that was held, suited the prompt, and would have saved work."""
    shared, reused, length = request.shared or 0, request.reused or 0, request.prompt or 0
    # A window is restored less its last token, and only if the prompts still agree just past it.
    return max(
        (
            each
            for each in request.held
            if reused < each.tokens - each.spans < length - 2 * each.spans and each.tokens + 2 * each.spans <= shared
        ),
        default=None,
    )


def _answered(request: LoggedRequest) -> Judgement:
    length, context = request.prompt, request.context
    if length and context and length > context and "shifted" not in request.marks:
        return fail(
            Code.OVERFLOW_ANSWERED, f"answered a prompt of {length:,} tokens, though the context holds {context:,}"
        )
    return PASS


def _error(request: LoggedRequest) -> Judgement:
    said, log = f'"{request.error}"', request.quoted("restore-failed", "restored", "refused")
    length, context = request.prompt, request.context
    if length is not None and context is not None and length >= context:
        return PASS
    if not request.too_long:
        return fail(Code.SERVER_ERROR, said, log)
    if length is not None and context is not None:
        return fail(
            Code.FALSE_OVERFLOW, f"{said} for a prompt of {length:,} tokens that fits the context of {context:,}", log
        )
    if "restore-failed" in request.marks:
        message = f"{said} after a failed restore: either that caused it, or the prompt really overflows"
        return fail(Code.FALSE_OVERFLOW, message, log)
    return _NOT_LOGGED


def _prefill(request: LoggedRequest, previous: LoggedRequest | None, allowance: int) -> Judgement:
    length, shared, reused = request.prompt, request.shared, request.reused
    if reused and shared and reused >= shared:
        return PASS
    if length is None or shared is None or reused is None:
        if request.wasted_at_least > allowance and appends(request, previous, allowance):
            message = f"prefilled at least {request.wasted_at_least:,} tokens that were in the cache"
            return fail(_code(request, previous), message)
        return PASS if request.appends is False else _NOT_LOGGED
    reusable = min(shared, length - 1)
    if reused >= reusable:
        return PASS
    log = request.quoted("cleared", "restored", "restore-failed", "reprocess")
    prefilled = f"prefilled {length - reused:,} of {length:,} tokens"
    if appends(request, previous, allowance):
        if not is_miss(reusable, reused, allowance):
            return PASS
        message = f"{prefilled}; {shared:,} were in the cache, so about {length - reusable:,} were needed"
        return fail(_code(request, previous), message, log)
    if best := unused_checkpoint(request):
        message = f"{prefilled}, though a valid checkpoint of {best.tokens:,} was held, so {length - best.tokens:,}"
        return fail(_code(request, previous), f"{message} were needed", [best.line, *log])
    return PASS if request.held or "reprocess" in request.marks else _NOT_LOGGED


def _code(request: LoggedRequest, previous: LoggedRequest | None) -> Code:
    if follows_slot_file(request):
        return Code.AFTER_SLOT_RESTORE
    if request.swapped:
        return Code.OTHER_SLOT
    if unused_checkpoint(request):
        return Code.WHOLLY_CACHED if request.shared == request.prompt else Code.CHECKPOINT_UNUSED
    if previous and previous.prompt and previous.prompt < CHECKPOINT_FLOOR:
        return Code.SHORT_PROMPT
    had_one = request.held or (previous and (previous.created or previous.restored_from))
    return Code.CHECKPOINT_TOO_EARLY if had_one else Code.NO_CHECKPOINT


def follows_slot_file(request: LoggedRequest) -> bool:
    return any(each.kind == "slot-file" and each.slot == request.slot for each in request.notices)


def _checkpoint_log(request: LoggedRequest, previous: LoggedRequest | None) -> Judgement:
    checkpoint, created, length = request.restored_from, request.created, request.prompt
    if checkpoint and checkpoint.tokens and not request.by_messages:
        return _restore_by_tokens(request, checkpoint)
    # A server with one checkpoint restores it first and compares tokens afterwards. If the context then holds only
    # what was prefilled, it noticed the mismatch.
    if checkpoint and checkpoint.tokens and request.by_messages and (created is None or created != request.prefilled):
        return _restore_by_messages(request, checkpoint, previous)
    if created and length and created > length and not request.error and request.is_exact:
        message = f"created a checkpoint of {created:,} tokens from a prompt of {length:,}"
        return fail(Code.LENGTHS_DISAGREE, message, request.quoted("restored", "created"))
    return PASS


def _restore_by_tokens(request: LoggedRequest, checkpoint: HeldCheckpoint) -> Judgement:
    resumed, length, prefilled = request.resumed_at or 0, request.prompt, request.prefilled
    if request.shared is None:
        return _NOT_LOGGED
    if (resumed if checkpoint.spans else checkpoint.tokens) > request.shared + request.shared_margin:
        if request.swapped and request.shared_margin:
            return _NOT_LOGGED
        message = f"restored a checkpoint of {checkpoint.tokens:,} tokens, of which this prompt shares only"
        return fail(Code.STALE_RESTORE, f"{message} {request.shared:,}", [checkpoint.line])
    # A wholly cached prompt has its last token processed again.
    if (
        request.is_exact
        and "reprocess" not in request.marks
        and length
        and prefilled
        and resumed + prefilled != length
        and (resumed, prefilled) != (length, 1)
    ):
        message = f"restored {resumed:,} tokens and prefilled {prefilled:,}, but the prompt has {length:,}"
        return fail(Code.LENGTHS_DISAGREE, message, [checkpoint.line])
    return PASS


def _restore_by_messages(
    request: LoggedRequest, checkpoint: HeldCheckpoint, previous: LoggedRequest | None
) -> Judgement:
    restored, created, prefilled = (
        f"restored a checkpoint of {checkpoint.tokens:,} tokens",
        request.created,
        request.prefilled,
    )
    if "unmatched" in request.marks:
        message = f"{restored}, though no message of this request was in the cache"
        return fail(Code.STALE_RESTORE, message, request.quoted("unmatched", "restored"))
    is_previous = previous is not None and previous.created == checkpoint.tokens and not previous.error
    if previous and is_previous:
        is_laid_on_another = previous.prompt not in (None, checkpoint.tokens)
        if is_laid_on_another or request.appends is False or previous.api != request.api:
            log = [*previous.quoted("created"), *request.quoted("restored", "reprocess", "refused")]
            return fail(Code.STALE_RESTORE, f"{restored} from the request before, which was another request", log)
    if created and prefilled and not request.error and checkpoint.tokens + prefilled != created:
        message = f"restored {checkpoint.tokens:,} tokens and prefilled {prefilled:,}, but the context then held"
        return fail(Code.LENGTHS_DISAGREE, f"{message} {created:,}", request.quoted("restored", "created"))
    return PASS if is_previous else _NOT_LOGGED
