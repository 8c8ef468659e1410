"""Where a client's prompt first differs from the one before, and what kind of change that is."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.capture.bodies import Body, Message

NOTHING = "nothing on the client's side"
ANOTHER = "another conversation"
_EXCERPT = 24


@dataclass(frozen=True)
class Difference:
    cause: str
    where: str = ""
    was: str | None = None  # the text from just before that place
    now: str | None = None


def common_start(one: Sequence[object], other: Sequence[object]) -> int:
    pairs = zip(one, other, strict=False)
    return next((index for index, (a, b) in enumerate(pairs) if a != b), min(len(one), len(other)))


def common_messages(before: Body, now: Body) -> int:
    return common_start(before.messages, now.messages)


def differences(before: Body, now: Body) -> list[Difference]:
    """A template decides whether tools or the system text come first, so each part that differs is listed."""
    found = [*_in_system(before, now), *_in_tools(before, now)]
    if found and not set(before.messages) & set(now.messages) and len(now.messages) != len(before.messages) + 2:
        return [Difference(ANOTHER, "it has no message of the request before, as a title or a summary has not")]
    found += _in_messages(before, now)
    if (before.model, before.template_settings) != (now.model, now.template_settings):
        found.append(Difference("model or template settings", "`model` or `chat_template_kwargs`"))
    return found


def _at(cause: str, what: str, was: str, now: str) -> Difference:
    place = common_start(was, now)
    excerpt = slice(max(0, place - _EXCERPT // 2), place + _EXCERPT)
    return Difference(cause, f"{what}, character {place + 1:,}", was[excerpt], now[excerpt])


def _in_system(before: Body, now: Body) -> Iterator[Difference]:
    if before.system != now.system:
        yield _at("system text", "the system message", before.system or "", now.system or "")


def _in_tools(before: Body, now: Body) -> Iterator[Difference]:
    was, are = ([json.dumps(tool, ensure_ascii=False) for tool in each.tools] for each in (before, now))
    if was != are:
        index = common_start(was, are)
        # The same characters in another order: the tools were shuffled, or keys or lists inside them.
        cause = "tool order" if sorted(map(sorted, was)) == sorted(map(sorted, are)) else "changed tools"
        yield _at(cause, f"tool {index + 1}", [*was, ""][index], [*are, ""][index])


def _in_messages(before: Body, now: Body) -> Iterator[Difference]:
    index = common_messages(before, now)
    if index == len(before.messages):
        return
    was, what = before.messages[index], f"message {index + 1 + (now.system is not None)}"
    if index == len(now.messages):
        yield Difference("shortened history", f"{what} and all after it are gone")
        return
    other = now.messages[index]
    what += f" ({other.role})"
    if (
        was.role == other.role
        and was.reasoning != other.reasoning
        and (not other.reasoning or _said(was) == _said(other))
    ):
        cause = "dropped reasoning" if was.reasoning and not other.reasoning else "changed reasoning"
        yield _at(cause, f"the reasoning of {what}", was.reasoning or "", other.reasoning or "")
    else:
        yield _at("edited message", what, _said(was), _said(other))


def _said(message: Message) -> str:
    return message.content + "".join(f" {name}({arguments})" for name, arguments in message.calls)
