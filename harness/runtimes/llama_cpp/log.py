"""Reads llama-server's log. Function names and prefixes vary between builds, so only messages are matched."""

import re

from harness.history import Event, EventKind
from harness.printable import without_colours
from harness.runtimes.logs import event

_N = r"(\d{1,12})"
_SLOT = re.compile(rf"\bid +{_N} \| task -?\d+ \| ?(.*)")
_SERVER = re.compile(r"(?:^|\s)srv +[^\s:]+: (.*)")
_EVENTS: list[tuple[EventKind, re.Pattern[str]]] = [
    ("started", re.compile(r"processing task")),
    ("prompt", re.compile(rf"new prompt, .*(?:task\.n_tokens|n_prompt_tokens) = {_N}")),
    ("prefilled", re.compile(rf"prompt eval time = +[\d.]+ ms / +{_N} tokens")),
    ("created", re.compile(rf"created context checkpoint \d+ of \d+ \(.*\bn_tokens = {_N}")),
    ("restored", re.compile(rf"restored context checkpoint \(.*\bn_tokens = {_N}")),
    ("restore-failed", re.compile(r"failed to (?:restore|load) context checkpoint")),
    (
        "erased",
        re.compile(rf"(?:erased invalidated|erasing(?: old)?|superseding) context checkpoint.*\bn_tokens = {_N}"),
    ),
    ("reprocess", re.compile(r"forcing full prompt re-processing|failed to truncate tokens")),
    ("swapped", re.compile(r"- found better prompt|reusing chunk|purging slot|saving idle slot|restored \d+ context")),
    ("refused", re.compile(r"task id = \d+, error:")),
    ("cancelled", re.compile(r"cancel task")),
    ("finished", re.compile(r"stop processing")),
]
_ABOUT_THE_CACHE = re.compile(r"checkpoint|pos_min|n_past")
_CHANGES_NOTHING = re.compile(
    r"[Cc]hecking checkpoint with|n_past = \d+, slot\.prompt|need to evaluate at least|n_past was set to"
    r"|\d+ tokens since last checkpoint|context checkpoints (?:en|dis)abled|- prompt 0x|main/do_checkpoint"
    r"|after context reuse|trying to reuse chunks|appended \d+ context|accepted +\d+/"
)


class Reader:
    def read(self, line: str) -> Event | str | None:
        line = without_colours(line).strip()
        slot, server = _SLOT.search(line), _SERVER.search(line)
        # A request's text is logged only by `srv`, and then might imitate a slot's line.
        if slot and server and server.start() < slot.start():
            slot = None
        if slot:
            number, message = int(slot[1]), slot[2].strip()
        elif server:
            number, message = 0, server[1].strip()
        elif line.startswith("prompt eval time"):
            number, message = 0, line
        else:
            return None
        for kind, pattern in _EVENTS:
            if match := pattern.match(message):
                found = event(kind, message, match[1] if match.groups() else None)
                found.slot = number
                found.held = _number(r"checkpoint (\d{1,9}) of", message) if kind == "created" else None
                found.resumed_at = _number(rf"n_past = {_N}", message) if kind == "restored" else None
                found.spans = kind == "created" and _number(rf"pos_min = {_N}", message) != _number(
                    rf"pos_max = {_N}", message
                )
                return found
        if slot and _ABOUT_THE_CACHE.search(message) and not _CHANGES_NOTHING.match(message):
            return event("unread", message)
        return message if slot and message else None


def _number(pattern: str, message: str) -> int | None:
    match = re.search(pattern, message)
    return int(match[1]) if match else None
