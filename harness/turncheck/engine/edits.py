"""Aims an edit. One token either side of a checkpoint's end decides whether a faulty restore shows."""

import string
from collections.abc import Sequence
from typing import Any

from turncheck.errors import Unplayable
from turncheck.history import Request, Turn
from turncheck.history.cache_model import Ledger
from turncheck.runtimes.base import Prompter
from turncheck.scenario.schema import Edit

Place = tuple[int, int]  # message, character


def aim(
    edit: Edit,
    request: Request,
    messages: Sequence[dict[str, Any]],
    last: Place | None,
    turns: Sequence[Turn],
    server: Prompter | None,
    notes: list[str],
) -> Place:
    contents: list[str] = [message["content"] for message in messages]
    if edit.at in ("checkpoint", "batch", "window"):
        if server and (place := _at_boundary(edit, request, turns, server)):
            return place
        notes.append(f"no {edit.at} is known to end inside a message, so the edit is in the middle of the longest")
        message = max(range(len(contents)), key=lambda index: len(contents[index]))
        character = len(contents[message]) // 2
    elif edit.at == "last-edit":
        assert last, "the schema puts an edit before this one"
        message, character = min(last[0], len(contents) - 1), last[1]
    elif edit.message > len(contents):
        raise Unplayable(f"an edit names message {edit.message}, and the request has {len(contents)}")
    else:
        message = edit.message - 1
        character = 0 if edit.at == "start" else len(contents[message]) - 1
    inside = max(0, min(character + edit.offset, len(contents[message]) - 1))
    if inside != character + edit.offset:
        notes.append("the edit's offset leaves the message, so the edit is at its edge")
    return message, inside


def _at_boundary(edit: Edit, request: Request, turns: Sequence[Turn], server: Prompter) -> Place | None:
    ends = [count - 1 for count in _boundaries(edit, request, turns, server)]
    places = server.places_of(request, [token for end in ends for token in (end, end + edit.offset)])
    inside = [aimed for at_end, aimed in zip(places[::2], places[1::2], strict=True) if at_end and aimed]
    return inside[min(edit.older, len(inside) - 1)] if inside else None


def _boundaries(edit: Edit, request: Request, turns: Sequence[Turn], server: Prompter) -> list[int]:
    """Each as the count of tokens before it, the newest first."""
    if edit.at == "checkpoint":
        return checkpoints_after(turns)
    length, batch, window = server.length(request) or 0, server.conditions.batch, server.conditions.window
    if edit.at == "window":
        return [length - window] if window else []
    return list(range(length // batch * batch, 0, -batch)) if batch else []


def checkpoints_after(turns: Sequence[Turn]) -> list[int]:
    """Each as its count of tokens, the newest first."""
    ledger = Ledger()
    for turn in turns:
        ledger = ledger.after_turn(turn)
    return [each.tokens for each in reversed(ledger.live)]


def changed(messages: list[dict[str, Any]], place: Place) -> list[dict[str, Any]]:
    index, character = place
    content = messages[index]["content"]
    # The next letter, so that editing one place again never brings back an earlier prompt.
    letters = string.ascii_lowercase
    letter = letters[(letters.find(content[character : character + 1]) + 1) % len(letters)]
    edited = messages[index] | {"content": content[:character] + letter + content[character + 1 :]}
    return [*messages[:index], edited, *messages[index + 1 :]]
