"""Writes logged requests as a scenario with their lengths, and none of their words."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from turncheck.diagnosis.analysis import Analysed
from turncheck.history import LoggedTurn, cache_model
from turncheck.history.cache_model import PROMPT_TAIL
from turncheck.history.causes import WHOSE, Cause
from turncheck.scenario.schema import Scenario

Json = dict[str, Any]
# Tokens that the generated model's template puts before a message's text, and after the last one's.
_OPENING, _CLOSING = 6, 17
_TOKENS_IN_A_MIB = 7000
_NOT_REPRODUCIBLE = (Cause.SERVER_RESTARTED, Cause.CONTEXT_FULL, Cause.ADAPTER_CHANGED)


@dataclass(frozen=True)
class _Message:
    start: int  # the token at which its text starts
    parts: list[Json]
    end: int  # the length of the prompt that it closes


@dataclass
class _Chat:
    name: str
    messages: list[_Message] = field(default_factory=list)


def scenario_like(recent: Sequence[Analysed], runtime: str, slots: int | None) -> Scenario | None:
    """Ends with the last of one server's `recent` requests. None where the lengths are missing."""
    last = recent[-1].turn
    if recent[-1].explanation.cause in _NOT_REPRODUCIBLE:
        return None
    run = list(recent) if last.from_log.by_messages else _since_its_start(recent)
    turns = [each.turn for each in run]
    longest = max((each.length or 0 for each in turns), default=0)
    context = (
        last.from_log.context
        if last.too_long and last.from_log.context
        else 1 << max(13, (longest + 1024).bit_length())
    )
    data: Json = {
        "version": 1,
        "description": f"The shape of the request at line {last.from_log.line} of a log.",
        "runtime": runtime,
        "server": {"context": context},
    }
    if last.from_log.by_messages:
        while turns and turns[0].length is None:
            turns.pop(0)
        data |= {"tools": ["lookup"], "tag": "short" if last.advice else "full", "steps": _tool_loop(turns)}
    else:
        data |= {"model": _family(run), "steps": _steps(run)}
        data["server"] |= _settings(run, slots)
    if len(data["steps"]) < 2 and not (last.too_long and last.length):
        return None
    try:
        return Scenario.model_validate(data)
    except ValidationError:
        return None  # past the format's limits


def _since_its_start(recent: Sequence[Analysed]) -> list[Analysed]:
    """From the first request of the last one's conversation on, with those of others between."""
    if recent[-1].turn.length is None:
        return []
    usable = {each.turn.from_log.order: each for each in recent if each.turn.length is not None}
    first = recent[-1]
    while (follows := first.explanation.follows) and follows.log.order in usable:
        first = usable[follows.log.order]
    return [each for order, each in usable.items() if order >= first.turn.from_log.order]


def _settings(run: Sequence[Analysed], slots: int | None) -> Json:
    limit = next((int(event.limit or 0) for each in reversed(run) for event in each.turn.logged("created")), 0)
    settings: Json = {"checkpoints": limit} if limit else {}
    used = {each.turn.slot for each in run}
    if len(used) > 1 or any(each.turn.from_log.chosen_by == "id" for each in run):
        settings |= {"slots": min(16, max(slots or 0, max(used) + 1)), "unified": True}
    causes = {each.explanation.cause for each in run}
    settings |= {"sleep": 1} if Cause.SERVER_SLEPT in causes else {}
    if Cause.RAM_CACHE_EVICTED in causes:
        # The generated model's prompts are small, and a few short ones fit in any RAM cache.
        overflows = sum(each.turn.length or 0 for each in run) > _TOKENS_IN_A_MIB
        return settings | ({"ram_limit": 1} if overflows else {"slots": 1, "unified": False})
    is_used = any(each.turn.from_log.swapped or each.turn.from_log.chosen_by == "age" for each in run[1:])
    return settings | ({"ram_cache": True} if is_used and run[-1].has_ram_cache else {})


def _family(run: Sequence[Analysed]) -> str:
    turns = [each.turn for each in run]
    if any(event.spans for each in turns for event in (*each.from_log.held, *each.logged("created"))):
        return "sliding"
    has_checkpoints = any(each.from_log.held or each.logged("created", "reprocess") for each in turns)
    rewinds_freely = any(
        each.explanation.cause and not each.appends and 0 < (each.turn.prompt.shared or 0) <= (each.turn.reused or 0)
        for each in run
        if each.explanation.cause != Cause.TEMPLATE_REWRITE  # that diverges just where a checkpoint would be
    )
    return "attention" if rewinds_freely and not has_checkpoints else "hybrid"


def _steps(run: Sequence[Analysed]) -> list[Json]:
    steps: list[Json] = []
    chats: dict[int, _Chat] = {}  # by the request that each ends with
    parents = [each.explanation.follows.log.order if each.explanation.follows else None for each in run]
    for index, (each, parent) in enumerate(zip(run, parents, strict=True)):
        turn = each.turn
        chat = chats.pop(parent or 0, None)
        if chat is None:
            chat = _Chat(f"other-{index}" if index else "")
            steps += _lead_in(chat, turn, -index - 1)
        is_restored = each.explanation.cause == Cause.SLOT_RESTORE and bool(steps)
        if is_restored and not any(step.get("slot") for step in steps):
            steps.append({"aside": {"filler": 100}, "slot": "save"})
        messages = list(chat.messages)
        step = _step(chat, turn.length or 0, _shared(each), index + 1)
        if is_restored or (index and turn.slot_files):  # the log does not say which it was
            step["slot"] = "restore" if is_restored else "save"
        if turn.from_log.left_in_cache == turn.length:
            step["max_tokens"] = 1
        if turn.too_long or (parent is not None and parent in parents[index + 1 :]):  # its parent goes on later
            step["keep"], chat.messages = False, messages
            chats[parent or 0] = chat
        else:
            chats[turn.from_log.order] = chat
        if turn.from_log.chosen_by == "id" or Cause.PINNED_SLOT in each.explanation.candidates:
            step["id_slot"] = turn.slot
        if each.explanation.cause == Cause.SERVER_SLEPT:
            step["wait"] = 2
        steps.append(step | ({"chat": chat.name} if chat.name else {}))
    return steps


def _lead_in(chat: _Chat, turn: LoggedTurn, seed: int) -> list[Json]:
    """Where the log starts in the middle of a conversation, a request that leaves what this one met."""
    if (shared := turn.prompt.shared or turn.reused or 0) < 2 * (_OPENING + _CLOSING):
        return []
    in_cache = turn.from_log.in_cache or (round(shared / turn.from_log.keep) if turn.from_log.keep else 0)
    held = max(((each.tokens or 0) + PROMPT_TAIL for each in turn.from_log.held), default=0)
    is_rewound = not cache_model.appends(turn, None, 0) and (held > shared + PROMPT_TAIL or in_cache > shared + 256)
    length = max(held, in_cache) if is_rewound else min(shared + PROMPT_TAIL, turn.length or shared)
    step = _step(chat, length, None, seed)
    return [step | ({"chat": chat.name} if chat.name else {})]


def _shared(each: Analysed) -> int | None:
    """Tokens in common with the conversation's last prompt. None for all of them."""
    turn, cause = each.turn, each.explanation.cause
    if each.appends or (turn.too_long and turn.prompt.shared is None):
        return None
    is_measured = turn.prompt.shared is not None and cause not in (Cause.RAM_CACHE_EVICTED, Cause.SLOT_TAKEN)
    if is_measured:
        return (turn.prompt.shared or 0) + turn.shared_margin // 2
    is_unchanged = cause and (WHOSE[cause] == "server" or Cause.PINNED_SLOT in each.explanation.candidates)
    return None if is_unchanged else turn.reused


def _step(chat: _Chat, prompt: int, shared: int | None, seed: int) -> Json:
    """Also brings `chat` up to date."""
    messages = chat.messages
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
    if is_rewound and whole is not None and whole + 1 < len(messages):  # it diverges at a reply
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


def _tool_loop(turns: Sequence[LoggedTurn]) -> list[Json]:
    """Tools and a template add to these lengths: the shape counts here, not the token."""
    steps: list[Json] = []
    length = 0
    for turn in turns:
        whole = {"filler": turn.length or turn.from_log.left_in_cache or 100}
        if turn.request.api != "chat":
            steps.append({"aside": whole, "api": turn.request.api})
        elif turn.logged("cancelled") and length:
            steps.append({"aside": {"filler": whole["filler"] + 8192}, "disconnect": True})
        elif length and (turn.from_log.matched or turn.logged("unmatched")):
            added = max(1, turn.length - length) if turn.length else 100
            steps.append({"tool": {"filler": added}, "call": "lookup"})
            length += added
        else:
            steps.append({"compact" if length else "user": whole, "call": "lookup"})
            length = whole["filler"]
    return steps
