"""Writes logged requests as a scenario with their lengths, and none of their words."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from turncheck.checks.prefill import PROMPT_TAIL
from turncheck.diagnosis import judging
from turncheck.diagnosis.following import Explained
from turncheck.history.causes import WHOSE, Cause
from turncheck.history.logged import LoggedRequest
from turncheck.scenario.schema import Scenario

Json = dict[str, Any]
# Tokens that the generated model's template puts before a message's text, and after the last one's.
_OPENING, _CLOSING = 6, 17
_TOKENS_IN_A_MIB = 7000
_UNPLAYABLE = (Cause.SERVER_RESTARTED, Cause.CONTEXT_FULL, Cause.ADAPTER_CHANGED)


@dataclass(frozen=True)
class _Message:
    start: int  # the token at which its text starts
    parts: list[Json]
    end: int  # the length of the prompt that it closes


@dataclass
class _Chat:
    name: str
    messages: list[_Message] = field(default_factory=list)


def scenario_like(recent: Sequence[Explained], runtime: str, slots: int | None) -> Scenario | None:
    """Ends with the last of one server's `recent` requests. None where the lengths are missing."""
    last = recent[-1].request
    if recent[-1].explanation.cause in _UNPLAYABLE:
        return None
    played = list(recent) if last.by_messages else _since_its_start(recent)
    requests = [each.request for each in played]
    longest = max((each.prompt or 0 for each in requests), default=0)
    context = last.context if last.too_long and last.context else 1 << max(13, (longest + 1024).bit_length())
    data: Json = {
        "version": 1,
        "description": f"The shape of the request at line {last.line} of a log.",
        "runtime": runtime,
        "server": {"context": context},
    }
    if last.by_messages:
        while requests and requests[0].prompt is None:
            requests.pop(0)
        data |= {"tools": ["lookup"], "tag": "short" if last.advice else "full", "steps": _tool_loop(requests)}
    else:
        data |= {"model": _family(played), "steps": _steps(played)}
        data["server"] |= _settings(played, slots)
    if len(data["steps"]) < 2 and not (last.too_long and last.prompt):
        return None
    try:
        return Scenario.model_validate(data)
    except ValidationError:
        return None  # past the format's limits


def _since_its_start(recent: Sequence[Explained]) -> list[Explained]:
    """From the first request of the last one's conversation on, with those of others between."""
    if recent[-1].request.prompt is None:
        return []
    usable = {each.request.order: each for each in recent if each.request.prompt is not None}
    first = recent[-1]
    while (follows := first.explanation.follows) and follows.request.order in usable:
        first = usable[follows.request.order]
    return [each for order, each in usable.items() if order >= first.request.order]


def _settings(played: Sequence[Explained], slots: int | None) -> Json:
    limit = next((each.request.checkpoint_limit for each in reversed(played) if each.request.checkpoint_limit), None)
    settings: Json = {"checkpoints": limit} if limit else {}
    used = {each.request.slot for each in played}
    if len(used) > 1 or any(each.request.chosen_by == "id" for each in played):
        settings |= {"slots": min(16, max(slots or 0, max(used) + 1)), "unified": True}
    causes = {each.explanation.cause for each in played}
    settings |= {"sleep": 1} if Cause.SERVER_SLEPT in causes else {}
    if Cause.RAM_CACHE_EVICTED in causes:
        # The generated model's prompts are small, and a few short ones fit in any RAM cache.
        overflows = sum(each.request.prompt or 0 for each in played) > _TOKENS_IN_A_MIB
        return settings | ({"ram_limit": 1} if overflows else {"slots": 1, "unified": False})
    is_used = any(each.request.swapped or each.request.chosen_by == "age" for each in played[1:])
    return settings | ({"ram_cache": True} if is_used and played[-1].has_ram_cache else {})


def _family(played: Sequence[Explained]) -> str:
    requests = [each.request for each in played]
    if any(each.has_window or any(checkpoint.spans for checkpoint in each.held) for each in requests):
        return "sliding"
    has_checkpoints = any(each.held or each.created or "reprocess" in each.marks for each in requests)
    rewinds_freely = any(
        each.explanation.cause and not each.appends and 0 < (each.request.shared or 0) <= (each.request.reused or 0)
        for each in played
        if each.explanation.cause != Cause.TEMPLATE_REWRITE  # that parts just where a checkpoint would be
    )
    return "attention" if rewinds_freely and not has_checkpoints else "hybrid"


def _steps(played: Sequence[Explained]) -> list[Json]:
    steps: list[Json] = []
    chats: dict[int, _Chat] = {}  # by the request that each ends with
    parents = [each.explanation.follows.request.order if each.explanation.follows else None for each in played]
    for index, (each, parent) in enumerate(zip(played, parents, strict=True)):
        request = each.request
        chat = chats.pop(parent or 0, None)
        if chat is None:
            chat = _Chat(f"other-{index}" if index else "")
            steps += _lead_in(chat, request, -index - 1)
        is_restored = each.explanation.cause == Cause.SLOT_RESTORE and bool(steps)
        if is_restored and not any(step.get("slot") for step in steps):
            steps.append({"aside": {"filler": 100}, "slot": "save"})
        messages = list(chat.messages)
        step = _step(chat, request, _shared(each), index + 1)
        if is_restored or (index and judging.follows_slot_file(request)):  # the log does not say which it was
            step["slot"] = "restore" if is_restored else "save"
        if request.left_in_cache == request.prompt:
            step["max_tokens"] = 1
        if request.too_long or (parent is not None and parent in parents[index + 1 :]):  # its parent goes on later
            step["keep"], chat.messages = False, messages
            chats[parent or 0] = chat
        else:
            chats[request.order] = chat
        if request.chosen_by == "id" or Cause.PINNED_SLOT in each.explanation.candidates:
            step["id_slot"] = request.slot
        if each.explanation.cause == Cause.SERVER_SLEPT:
            step["wait"] = 2
        steps.append(step | ({"chat": chat.name} if chat.name else {}))
    return steps


def _lead_in(chat: _Chat, request: LoggedRequest, seed: int) -> list[Json]:
    """Where the log starts in the middle of a conversation, a request that leaves what this one met."""
    if (shared := request.shared or request.reused or 0) < 2 * (_OPENING + _CLOSING):
        return []
    in_cache = request.in_cache or (round(shared / request.keep) if request.keep else 0)
    held = max((each.tokens + PROMPT_TAIL for each in request.held), default=0)
    is_rewound = not judging.appends(request, None, 0) and (held > shared + PROMPT_TAIL or in_cache > shared + 256)
    length = max(held, in_cache) if is_rewound else min(shared + PROMPT_TAIL, request.prompt or shared)
    step = _step(chat, LoggedRequest(0, prompt=length), None, seed)
    return [step | ({"chat": chat.name} if chat.name else {})]


def _shared(each: Explained) -> int | None:
    """Tokens in common with the conversation's last prompt. None for all of them."""
    request, cause = each.request, each.explanation.cause
    if each.appends or (request.too_long and request.shared is None):
        return None
    is_measured = request.shared is not None and cause not in (Cause.RAM_CACHE_EVICTED, Cause.SLOT_TAKEN)
    if is_measured:
        return (request.shared or 0) + request.shared_margin // 2
    is_unchanged = cause and (WHOSE[cause] == "server" or Cause.PINNED_SLOT in each.explanation.candidates)
    return None if is_unchanged else request.reused


def _step(chat: _Chat, request: LoggedRequest, shared: int | None, seed: int) -> Json:
    """Also brings `chat` up to date."""
    prompt, messages = request.prompt or 0, chat.messages
    length = messages[-1].end if messages else 0
    is_rewound = shared is not None and shared < length - PROMPT_TAIL
    known = length if shared is None else shared + PROMPT_TAIL
    again = next((index for index, each in enumerate(messages) if each.end == prompt <= known), None)
    if again is not None:
        rewind, chat.messages = len(messages) - again - 1, [*messages[: again + 1], _Message(prompt, [], prompt)]
        return {"resend": True} | ({"rewind": rewind} if rewind else {})
    step: Json = {}
    start, kept = length + _OPENING, list[Json]()
    whole = next(
        (index for index, each in enumerate(messages) if each.end - _CLOSING <= (shared or 0) <= each.end), None
    )
    if is_rewound and whole is not None and whole + 1 < len(messages):  # it parts at a reply
        step["rewind"], messages = len(messages) - whole - 1, messages[: whole + 1]
        start = messages[-1].end + _OPENING
    elif is_rewound and shared is not None:
        index = max((index for index, each in enumerate(messages) if each.parts and each.start <= shared), default=0)
        start, kept = messages[index].start, _first(messages[index].parts, shared - messages[index].start)
        step["rewind"], messages = len(messages) - index, messages[:index]
    used = start + sum(each["filler"] for each in kept) + _CLOSING
    added = {"filler": max(0 if kept else 1, prompt - used), "seed": seed}
    chat.messages = [*messages, _Message(start, [*kept, added], used + added["filler"])]
    return {"user": [*kept, added] if kept else added, **step}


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
        elif "cancelled" in request.marks and length:
            steps.append({"aside": {"filler": whole["filler"] + 8192}, "disconnect": True})
        elif length and (request.appends or "unmatched" in request.marks):
            added = max(1, request.prompt - length) if request.prompt else 100
            steps.append({"tool": {"filler": added}, "call": "lookup"})
            length += added
        else:
            steps.append({"compact" if length else "user": whole, "call": "lookup"})
            length = whole["filler"]
    return steps
