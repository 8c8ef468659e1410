"""Where a client's prompt first differs from the one before, and what kind of change that is."""

import json
from collections.abc import Iterator, Sequence

from turncheck.diagnosis.capture import fields
from turncheck.diagnosis.capture.bodies import Body, Message
from turncheck.diagnosis.capture.changes import Change, Difference
from turncheck.history import Response
from turncheck.system.printable import excerpt

_EXCERPT = 24


def common_start(one: Sequence[object], other: Sequence[object]) -> int:
    pairs = zip(one, other, strict=False)
    return next((index for index, (a, b) in enumerate(pairs) if a != b), min(len(one), len(other)))


def common_messages(before: Body, now: Body) -> int:
    return common_start(before.messages, now.messages)


def differences(before: Body, now: Body, reply: Response | None = None) -> list[Difference]:
    """A template decides whether tools or the system text come first, so each part that differs is listed."""
    if now.has_stored_history:
        where = "the bodies cannot be compared, and llama-server refuses `previous_response_id`"
        return [Difference(Change.STORED_HISTORY, where, is_certain=False), *fields.in_settings(before, now)]
    found = [*_in_system(before, now), *(list(_in_tools(before, now)) or fields.in_tools(before, now))]
    if found and not set(before.messages) & set(now.messages) and len(now.messages) != len(before.messages) + 2:
        return [Difference(Change.ANOTHER, "it has no message of the request before, as a title or a summary has not")]
    in_text = list(_in_messages(before, now))
    beside_text = fields.in_messages(before, now, read_alike=not in_text)
    found += [*beside_text, *in_text, *fields.in_settings(before, now)]
    if not in_text:
        found += _in_replayed_calls(before, now, reply)
    return sorted(found, key=lambda each: not each.is_certain)


def _at(cause: Change, what: str, was: str, now: str) -> Difference:
    place = common_start(was, now)
    start, end = max(0, place - _EXCERPT // 2), place + _EXCERPT
    return Difference(cause, f"{what}, character {place + 1:,}", excerpt(was, start, end), excerpt(now, start, end))


def _in_system(before: Body, now: Body) -> Iterator[Difference]:
    if before.system != now.system:
        yield _at(Change.SYSTEM, "the system message", before.system or "", now.system or "")


def _in_tools(before: Body, now: Body) -> Iterator[Difference]:
    was, are = ([json.dumps(tool, ensure_ascii=False) for tool in each.tools] for each in (before, now))
    if was != are:
        index = common_start(was, are)
        # The same characters in another order: the tools were shuffled, or keys or lists inside them.
        cause = Change.TOOL_ORDER if sorted(map(sorted, was)) == sorted(map(sorted, are)) else Change.TOOLS
        yield _at(cause, f"tool {index + 1}", [*was, ""][index], [*are, ""][index])


def _in_messages(before: Body, now: Body) -> Iterator[Difference]:
    index = common_messages(before, now)
    if index == len(before.messages):
        return
    was, what = before.messages[index], f"message {index + 1 + (now.system is not None)}"
    if index == len(now.messages):
        yield Difference(Change.SHORTENED, f"{what} and all after it are gone")
        return
    other = now.messages[index]
    what += f" ({other.role})"
    if (
        was.role == other.role
        and was.reasoning != other.reasoning
        and (not other.reasoning or _text(was) == _text(other))
    ):
        cause = Change.DROPPED_REASONING if was.reasoning and not other.reasoning else Change.REASONING
        yield _at(cause, f"the reasoning of {what}", was.reasoning or "", other.reasoning or "")
    elif was.calls != other.calls and _unordered(was) == _unordered(other):
        yield _at(Change.KEY_ORDER, what, _text(was), _text(other))
    else:
        yield _at(Change.EDITED, what, _text(was), _text(other))


def _text(message: Message) -> str:
    return message.content + "".join(f" {name}({arguments})" for name, arguments in message.calls)


def _unordered(message: Message) -> object:
    return message.content, [(name, json.loads(arguments)) for name, arguments in message.calls]


def _in_replayed_calls(before: Body, now: Body, reply: Response | None) -> Iterator[Difference]:
    """A call that comes back with its keys in another order no longer matches what the model wrote."""
    index = len(before.messages)
    if index >= len(now.messages):
        return
    what = f"message {index + 1 + (now.system is not None)}"
    written = [_keys(each.arguments) for each in reply.tool_calls] if reply else []
    schemas = {tool["name"]: tool["parameters"].get("properties") for tool in now.tools}
    for number, (name, arguments) in enumerate(now.messages[index].calls):
        keys = _keys(arguments)
        if number < len(written):
            if keys != written[number] and sorted(keys) == sorted(written[number]):
                where = f"the call in {what} has its keys in another order than the model wrote"
                yield Difference(Change.KEY_ORDER, where, ", ".join(written[number]), ", ".join(keys), False)
                return
        elif isinstance(schema := schemas.get(name), dict) and _is_sorted_against(keys, list(schema)):
            where = f"the call in {what} has its keys sorted, and the schema, which models follow, has not"
            in_schema = ", ".join(key for key in schema if key in keys)
            yield Difference(Change.KEY_ORDER, where, in_schema, ", ".join(keys), False)
            return


def _keys(arguments: str) -> list[str]:
    try:
        value = json.loads(arguments)
    except (ValueError, RecursionError):
        return []
    return list(value) if isinstance(value, dict) else []


def _is_sorted_against(keys: list[str], schema: list[str]) -> bool:
    return keys == sorted(keys) and [key for key in keys if key in schema] != [key for key in schema if key in keys]
