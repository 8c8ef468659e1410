"""Aims an edit. One token either side of a checkpoint's end decides whether a faulty restore shows."""

import string
from collections.abc import Sequence
from typing import Any

from harness.errors import Unplayable
from harness.history import Request, Turn
from harness.ledger import Ledger
from harness.runtimes.base import Prompter
from harness.scenario.schema import Edit

Place = tuple[int, int]  # message, character


def aim(
    edit: Edit, request: Request, last: Place | None, turns: Sequence[Turn], server: Prompter | None, notes: list[str]
) -> Place:
    contents: list[str] = [message["content"] for message in request.body["messages"]]
    if edit.at == "checkpoint":
        if server and (place := _at_checkpoint(edit.offset, request, turns, server)):
            return place
        notes.append("no checkpoint is known to end inside a message, so the edit is in the middle of the longest")
        message = max(range(len(contents)), key=lambda index: len(contents[index]))
        character = len(contents[message]) // 2
    elif edit.at == "last-edit":
        assert last, "the schema puts an edit before this one"
        message, character = last
    elif edit.message > len(contents):
        raise Unplayable(f"an edit names message {edit.message}, and the request has {len(contents)}")
    else:
        message = edit.message - 1
        character = 0 if edit.at == "start" else len(contents[message]) - 1
    inside = max(0, min(character + edit.offset, len(contents[message]) - 1))
    if inside != character + edit.offset:
        notes.append("the edit's offset leaves the message, so the edit is at its edge")
    return message, inside


def _at_checkpoint(offset: int, request: Request, turns: Sequence[Turn], server: Prompter) -> Place | None:
    ledger = Ledger()
    for turn in turns:
        ledger = ledger.after_turn(turn)
    for checkpoint in reversed(ledger.live):
        end = checkpoint.tokens - 1
        if server.place_of(request, end) and (place := server.place_of(request, end + offset)):
            return place
    return None


def changed(messages: list[dict[str, Any]], place: Place) -> list[dict[str, Any]]:
    index, character = place
    content = messages[index]["content"]
    # The next letter, so that editing one place again never brings back an earlier prompt.
    letters = string.ascii_lowercase
    letter = letters[(letters.find(content[character : character + 1]) + 1) % len(letters)]
    edited = messages[index] | {"content": content[:character] + letter + content[character + 1 :]}
    return [*messages[:index], edited, *messages[index + 1 :]]
