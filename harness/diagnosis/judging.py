"""Puts a logged request before the checks of a live run.

A paste may have gaps, so a line that is absent proves nothing: a checkpoint counts as held only if the
request's own lines show it, and the request before counts only if its lengths fit.
"""

from dataclasses import replace

from harness.checks import judge_turn
from harness.checks.evidence import Evidence
from harness.checks.prefill import PROMPT_TAIL
from harness.findings import Result
from harness.history import Conditions, Counts, History, Prompt, Request, Response, Turn
from harness.ledger import Checkpoint, Ledger
from harness.logged import LoggedRequest


def leads_to(previous: LoggedRequest, request: LoggedRequest) -> bool:
    """Whether `request` can have met the cache that `previous` left."""
    left, met = previous.left_in_cache, request.in_cache
    if request.swapped or met == 0:
        return False
    return left is None or (met in (None, left) and (request.appends is not None or (request.shared or 0) <= left))


def appends(request: LoggedRequest, previous: LoggedRequest | None, allowance: int) -> bool:
    """Whether the prompt is known to start with the whole of the last one."""
    if request.appends is not None or request.shared is None:
        return bool(request.appends)
    most = request.shared + request.shared_margin
    if any((each.tokens or 0) > most + 1 for each in request.held):
        return False  # a checkpoint lies inside a prompt
    if previous and previous.prompt is not None:
        return (most if request.reused == 0 else request.shared) >= previous.prompt - PROMPT_TAIL
    return request.reused == 0 and request.in_cache is not None and most >= request.in_cache - allowance


def judge(request: LoggedRequest, previous: LoggedRequest | None, allowance: int) -> list[Result]:
    earlier = _turn(previous, 1) if previous else Turn(number=1, request=Request(body={}), response=Response())
    turn = _turn(request, 2)
    turn.prompt.appends = appends(request, previous, allowance)
    if request.shared is not None and not request.shared_margin and request.appends is None:
        turn.prompt.common = [request.shared, None]
    elif request.shared is not None and request.appends is None:
        turn.prompt.common = _common_within_margin(request)
    if turn.prompt.appends and not earlier.answered:
        earlier = Turn(number=1, request=earlier.request, response=Response())
    history = History.model_construct(
        scenario="", runtime="", conditions=Conditions(context=request.context, fresh=False), turns=[earlier, turn]
    )
    ledger = _ledger(request, earlier)
    names = ["alive", "checkpoint-log"]
    names += ["errors"] if request.error or request.prefilled is not None else []
    names += (
        ["prefill"]
        if (previous or request.shared or request.logged("reprocess", "restore-failed")) and not request.error
        else []
    )
    results = list(judge_turn(Evidence(history, turn, ledger, allowance), names))
    return [replace(each, message=each.message.replace("from turn 1,", "from the request before,")) for each in results]


def _common_within_margin(request: LoggedRequest) -> list[int | None] | None:
    """Good enough unless a checkpoint ends inside the margin."""
    least = request.shared or 0
    unsure = any(least < (each.tokens or 0) <= least + request.shared_margin + each.spans for each in request.held)
    return None if unsure else [least, None]


def _turn(request: LoggedRequest, number: int) -> Turn:
    response = Response(error=request.error, too_long=request.too_long, counts=Counts(prefilled=request.to_prefill))
    if request.logged("cancelled") and request.prefilled is None and request.prompt is None:
        response.ended = "abandoned"
    return Turn(
        number=number,
        request=Request(api=request.api, body={}),
        response=response,
        exit_status="crashed" if request.crash else None,
        last_words=request.crash,
        events=request.events,
        prompt=Prompt(length=request.prompt, shared=request.shared),
        advice=request.advice,
    )


def _ledger(request: LoggedRequest, earlier: Turn) -> Ledger:
    whole = [each for each in earlier.logged("created") if each.whole_context and each.tokens == request.restored]
    held = [*request.held, *whole[-1:]]
    live = tuple(
        Checkpoint(each.tokens or 0, earlier, each.line, request.slot, each.whole_context, each.spans) for each in held
    )
    return Ledger(
        live,
        complete=bool(live)
        or (bool(request.logged("reprocess")) and not request.restored and request.shared is not None)
        or request.appends is False,
    )
