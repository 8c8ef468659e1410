"""Reads the lines of the server's log that tell what its cache did."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_SLOT = re.compile(r"\bid +(\d+) \| task -?\d+ \| ?(.*)")
_SERVER = re.compile(r"(?:^|\s)srv +[^\s:]+: (.*)")
_KINDS = {
    "started": r"processing task",
    "prompt": r"new prompt, ",
    "created": r"created context checkpoint \d+ of \d+",
    "restored": r"restored context checkpoint",
    "erased": r"(?:erased invalidated|erasing(?: old)?|superseding) context checkpoint",
    "reprocess": r"forcing full prompt re-processing|failed to truncate tokens",
    "swapped": r"- found better prompt|purging slot|saving idle slot|restored \d+ context|truncated context checkpoint",
    "saved": r"- cache state: \d+ prompts",
    "cleared": r"clearing cache for lora change",
    "slept": r"server is (?:entering|exiting) sleeping state",
    "cut": r"slot context shift, ",
    "shifted": r"reusing chunk",
    "evicted": r"- (?:.*removing oldest entry|prompt state size .* exceeds)",
    "refused": r"task id = \d+, error:",
    "finished": r"stop processing",
}


class Event(NamedTuple):
    kind: str
    slot: int
    text: str

    @property
    def fields(self) -> dict[str, int]:
        return {name: int(value) for name, value in re.findall(r"(\w+) = (\d+)\b", self.text)}

    @property
    def tokens(self) -> int:
        """Of a checkpoint. Older builds log only its positions."""
        return self.fields.get("n_tokens", self.fields.get("pos_max", -1) + 1)

    @property
    def spans(self) -> bool:
        """A checkpoint of a sliding window can be cut shorter."""
        return self.fields.get("pos_min") != self.fields.get("pos_max")

    @property
    def count_and_limit(self) -> tuple[int, int]:
        """Of the slot's checkpoints, after one is created."""
        count, limit = re.findall(r"\d+", self.text)[:2]
        return int(count), int(limit)


def event_in(line: str) -> Event | None:
    slot, server = _SLOT.search(line), _SERVER.search(line)
    # A request's text is logged only by `srv`, and then might imitate a slot's line.
    if server and not (slot and slot.start() < server.start()):
        return event_of(server[1].strip(), 0)
    return event_of(slot[2].strip(), int(slot[1])) if slot else None


def event_of(text: str, slot: int) -> Event | None:
    return next((Event(kind, slot, text) for kind, pattern in _KINDS.items() if re.match(pattern, text)), None)


class Checkpoint(NamedTuple):
    created: Event
    turn: int


@dataclass
class Checkpoints:
    """Those that the server holds, going by its log."""

    held: list[Checkpoint] = field(default_factory=list)
    is_complete: bool = True
    recounted: dict[int, bool] = field(default_factory=dict)  # the same, for a slot whose count was logged since

    def knows(self, slot: int) -> bool:
        return self.recounted.get(slot, self.is_complete)

    def of_slot(self, slot: int) -> list[Checkpoint]:
        return [each for each in self.held if each.created.slot == slot]

    def lose_track(self) -> None:
        self.held, self.is_complete, self.recounted = [], False, {}

    def note(self, event: Event, turn: int) -> None:
        if event.kind in ("cleared", "cut") or (event.kind == "created" and event.count_and_limit[0] == 1):
            self.held = [each for each in self.held if each.created.slot != event.slot]
        if event.kind == "created":
            self.held.append(Checkpoint(event, turn))
            self.recounted[event.slot] = event.count_and_limit[0] == len(self.of_slot(event.slot))
        elif event.kind == "erased":
            for each in [each for each in self.of_slot(event.slot) if each.created.tokens == event.tokens][:1]:
                self.held.remove(each)
        elif event.kind in ("slept", "swapped", "shifted"):
            self.lose_track()
            self.is_complete = event.kind == "slept"
