"""Writes logged requests as a scenario with their lengths, and none of their words."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from harness.checks.prefill import PROMPT_TAIL
from harness.diagnosis.judging import appends
from harness.logged import LoggedRequest
from harness.scenario.schema import Scenario

Json = dict[str, Any]
# Tokens that the generated model's template puts before a first message, and around each one.
_OPENING, _OVERHEAD = 6, 23


def scenario_like(chain: Sequence[LoggedRequest], runtime: str, allowance: int) -> Scenario | None:
    """Each of `chain` met the cache of the one before. None unless the lengths of the last are there."""
    last = chain[-1]
    by_messages = any(each.whole_context for request in chain for each in request.events)
    requests = _with_lengths(chain, by_messages)
    if len(requests) < 2 and not (requests and last.too_long and last.prompt):
        return None
    longest = max(each.prompt or 0 for each in requests)
    context = last.context if last.too_long and last.context else 1 << max(13, (longest + 1024).bit_length())
    data: Json = {
        "version": 1,
        "description": f"The shape of the request at line {last.line} of a log.",
        "runtime": runtime,
    }
    data["server"] = {"context": context}
    if by_messages:
        data |= {"tools": ["lookup"], "tag": "short" if last.advice else "full", "steps": _tool_loop(requests)}
    else:
        data |= {"model": _family(requests), "steps": _chat(requests, allowance)}
        if limit := next((each.checkpoint_limit for each in reversed(requests) if each.checkpoint_limit), None):
            data["server"]["checkpoints"] = limit
    try:
        return Scenario.model_validate(data)
    except ValidationError:
        return None  # past the format's limits


def _with_lengths(chain: Sequence[LoggedRequest], by_messages: bool) -> list[LoggedRequest]:
    """The longest end of the chain that can be written."""
    usable: list[LoggedRequest] = []
    for request in reversed(chain):
        if request.prompt is None and not by_messages:
            return usable
        usable.insert(0, request)
        if not by_messages and request.shared is None and request.reused is None and not request.too_long:
            return usable
    if usable[0].shared and not by_messages:  # the log starts in the middle of a conversation
        held = max((each.tokens or 0 for each in usable[0].held), default=0)
        return [LoggedRequest(0, prompt=max(usable[0].shared, held) + PROMPT_TAIL), *usable]
    while usable and usable[0].prompt is None:
        usable.pop(0)
    return usable


def _family(requests: Sequence[LoggedRequest]) -> str:
    checkpoints = [event for each in requests for event in (*each.held, *each.logged("created"))]
    return "sliding" if any(each.spans for each in checkpoints) else "hybrid"


def _chat(requests: Sequence[LoggedRequest], allowance: int) -> list[Json]:
    steps: list[Json] = []
    messages: list[tuple[int, list[Json]]] = []  # the token at which each starts, and its fillers
    length = 0
    for seed, (previous, request) in enumerate(zip([None, *requests], requests, strict=False), 1):
        step: Json = {}
        start, kept = (length + _OPENING, list[Json]())
        shared = request.reused if request.shared is None else request.shared + request.shared_margin // 2
        if (
            previous
            and shared is not None
            and not appends(request, previous, allowance)
            and shared < length - PROMPT_TAIL
        ):
            index = max((index for index, (begins, _) in enumerate(messages) if begins <= shared), default=0)
            start, kept = messages[index][0], _first(messages[index][1], shared - messages[index][0])
            step["rewind"], messages = len(messages) - index, messages[:index]
        used = start + sum(each["filler"] for each in kept) + _OVERHEAD - _OPENING
        parts = [*kept, {"filler": max(1, (request.prompt or 0) - used), "seed": seed}]
        step = {"user": parts if kept else parts[0], **step}
        if request.too_long:
            steps.append(step | {"keep": False})
            if "rewind" not in step:
                continue
            return steps
        messages.append((start, parts))
        length = used + parts[-1]["filler"]
        steps.append(step)
    return steps


def _first(parts: list[Json], count: int) -> list[Json]:
    """A filler ends in a full stop, so one that is a character longer shares just that many."""
    kept: list[Json] = []
    for part in parts:
        if count < part["filler"] - 1:
            return [*kept, part | {"filler": max(0, count) + 1}]
        kept.append(part)
        count -= part["filler"]
    return kept


def _tool_loop(requests: Sequence[LoggedRequest]) -> list[Json]:
    """Tools and a template add to these lengths: the shape counts here, not the token."""
    steps: list[Json] = []
    length = 0
    for request in requests:
        whole = {"filler": request.prompt or request.left_in_cache or 100}
        if request.api != "chat":
            steps.append({"aside": whole, "api": request.api})
        elif request.logged("cancelled") and length:
            steps.append({"aside": {"filler": whole["filler"] + 8192}, "disconnect": True})
        elif length and (request.appends or request.logged("unmatched")):
            added = max(1, request.prompt - length) if request.prompt else 100
            steps.append({"tool": {"filler": added}, "call": "lookup"})
            length += added
        else:
            steps.append({"compact" if length else "user": whole, "call": "lookup"})
            length = whole["filler"]
    return steps
