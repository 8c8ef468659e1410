"""Reads llama-server's log. Function names and prefixes vary between builds, so only messages are matched."""

import re
from typing import NamedTuple

from turncheck.history import Event, EventKind
from turncheck.runtimes.logs import N, event
from turncheck.system.printable import without_colours

_SLOT = re.compile(rf"\bid +{N} \| task (-?[0-9]{{1,12}}) \| ?(.*)")
_SERVER = re.compile(r"(?:^|\s)srv +[^\s:]+: (.*)")
_TIMING = re.compile(r"(?<!_print: )(?<!timings: )\b(?:prompt eval|total) time = .*")  # not those of llama-cli
_EVENTS: dict[EventKind, str] = {
    "started": r"processing task",
    "prompt": rf"new prompt, .*(?:task\.n_tokens|n_prompt_tokens) = {N}(?:,|$)",
    "prefilled": rf"prompt eval time = +[\d.]+ ms / +{N} tokens",
    "created": r"created context checkpoint \d+ of \d+",
    "restored": r"restored context checkpoint",
    "restore-failed": r"failed to (?:restore|load) context checkpoint",
    "erased": r"(?:erased invalidated|erasing(?: old)?|superseding) context checkpoint",
    "reprocess": r"forcing full prompt re-processing|failed to truncate tokens",
    "swapped": r"- found better prompt|purging slot|saving idle slot|restored \d+ context|truncated context checkpoint",
    "saved": r"- cache state: \d+ prompts",
    "cleared": r"clearing cache for lora change",
    "slept": r"server is (?:entering|exiting) sleeping state",
    "cut": rf"slot context shift, .*n_discard = {N}",
    "shifted": r"reusing chunk",
    "evicted": r"- (?:.*removing oldest entry|prompt state size .* exceeds)",
    "refused": r"task id = \d+, error:",
    "cancelled": r"cancel task",
    "finished": r"stop processing",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _EVENTS.items()}
_ANY_EVENT = re.compile("|".join(_EVENTS.values()))
_FIELD = re.compile(rf"(\w{{1,20}}) = {N}[,)]")  # one that a pager has cut short does not count
_ABOUT_THE_CACHE = re.compile(r"checkpoint|pos_min|n_past")
_CHANGES_NOTHING = re.compile(
    r"[Cc]hecking checkpoint with|n_past = \d+, (?:slot\.prompt|cache_tokens|memory_seq_rm)|need to evaluate at least"
    r"|n_past was set to|\d+ tokens since last checkpoint|context checkpoints (?:en|dis)abled|- prompt 0x"
    r"|main/do_checkpoint|after context reuse|trying to reuse chunks|appended \d+ context|accepted +\d+/"
    r"|prompt (?:processing progress|done), n_past"
)


class Message(NamedTuple):
    text: str
    slot: int | None = None
    task: int | None = None


def message_in(line: str) -> Message | None:
    slot, server = _SLOT.search(line), _SERVER.search(line)
    # A request's text is logged only by `srv`, and then might imitate a slot's line.
    if server and not (slot and slot.start() < server.start()):
        return Message(server[1].strip())
    if slot:
        return Message(slot[3].strip(), int(slot[1]), int(slot[2]))
    timing = _TIMING.search(line) if " time =" in line else None
    return Message(timing[0]) if timing else None


def event_in(message: Message) -> Event | None:
    text = message.text
    for kind, pattern in _PATTERNS.items() if _ANY_EVENT.match(text) else ():
        if match := pattern.match(text):
            found = event(kind, text, match[1] if match.groups() else None)
            found.slot = message.slot or 0
            found.from_ram = text.startswith("- found better prompt")
            if kind in ("created", "saved"):
                _add_sizes(found, text)
            elif kind == "cut":
                fields = fields_of(text)
                found.kept = fields.get("n_keep", 0)
                found.filled = found.kept + fields.get("n_left", 0)
            return _with_checkpoint(found, text) if kind in ("created", "restored", "erased") else found
    if message.slot is not None and _ABOUT_THE_CACHE.search(text) and not _CHANGES_NOTHING.match(text):
        return event("unread", text)
    return None


def fields_of(text: str) -> dict[str, int]:
    return {name: int(value) for name, value in _FIELD.findall(text)}


def _add_sizes(found: Event, text: str) -> None:
    sizes = [float(each) for each in re.findall(r"([0-9]{1,12}\.[0-9]+) MiB", text)]
    found.mebibytes = sizes[0] if sizes else None
    if most := re.match(rf"created context checkpoint \d+ of {N}", text):
        found.limit = int(most[1])
    elif len(sizes) > 1:
        found.limit = sizes[1] or None  # 0 stands for none


def _with_checkpoint(found: Event, text: str) -> Event:
    fields = fields_of(text if "(" in text else f"{text},")
    if "n_tokens" not in fields and "pos_max" not in fields:
        return event("unread", text)
    found.tokens = fields["n_tokens"] if "n_tokens" in fields else fields["pos_max"] + 1  # older builds
    found.spans = fields.get("pos_min") != fields.get("pos_max")
    if found.kind == "restored":
        found.resumed_at = fields.get("n_past", found.tokens - found.spans)
    elif count := re.match(rf"created context checkpoint {N} ", text):
        found.held = int(count[1])
    return found


class Reader:
    def read(self, line: str) -> Event | str | None:
        if (message := message_in(without_colours(line).strip())) is None:
            return None
        return event_in(message) or (message.text if message.slot is not None and message.text else None)
