"""Reads FLM's log, which also echoes requests and the model's own words."""

import re

from turncheck.history import Event, EventKind
from turncheck.runtimes.logs import N, event
from turncheck.system.printable import without_colours

FULL_TAG_ADVICE = "send the full model tag ({model}:SIZE); with the short one FLM reloads the model on every request"
ROUTE_WITHOUT_LOCK = "/v1/completions"
_TAGGED = re.compile(r"\[[^\]\[]{1,12}\] +(.*)")
_ENGINE_COLOUR = "\x1b[31m[FLM]"
_EVENTS: list[tuple[EventKind, re.Pattern[str]]] = [
    ("started", re.compile(r"NPU Locked!")),
    ("finished", re.compile(r"NPU Lock Released!")),
    ("cleared", re.compile(r"Loading model:")),  # not `Clearing context`, which leaves the checkpoint alive
    ("unmatched", re.compile(r"Matched 0 out of")),
    ("reprocess", re.compile(r"Prompt cache miss|No saved prefix matches")),
    ("swapped", re.compile(r"Prefix slot \d+: resuming")),
    ("prefilled", re.compile(rf"Prefill chunk \d+/\d+ with {N} tokens")),
    ("created", re.compile(rf"Creating checkpoint at context length {N}")),
    ("restored", re.compile(rf"Restoring checkpoint at context length {N}")),
    ("restore-failed", re.compile(r"No valid checkpoint (?:to restore|found)")),  # engines word it differently
    ("refused", re.compile(r"Max length reached, stopping prefilling")),
    ("cancelled", re.compile(r"(?:Prefill|Generation) Cancelled!")),
]
_CHANGES_NOTHING = re.compile(r"Checkpoint before generation")


class Reader:
    def __init__(self) -> None:
        self._prefilled = False
        self._model_speaks = False
        self._without_lock = False

    def read(self, line: str) -> Event | str | None:
        # The engine's lines are red, and another thread's output may stand before them.
        by_engine = _ENGINE_COLOUR in line
        plain = without_colours(line[line.find(_ENGINE_COLOUR) :] if by_engine else line).rstrip()
        if not (tagged := _TAGGED.match(plain)):
            return None
        message = tagged[1]
        kind, match = next(((kind, found) for kind, each in _EVENTS if (found := each.match(message))), (None, None))
        # This route takes no lock, so its lines run from its own request to the next.
        if message == f"Target: {ROUTE_WITHOUT_LOCK}" and not self._model_speaks:
            kind, self._without_lock = "started", True
        elif self._without_lock and message.startswith("Incoming Request"):
            kind, self._without_lock = "finished", False
        if self._model_speaks and not by_engine and kind not in ("started", "finished", "cancelled"):
            return None
        self._follow_phase(kind, message)
        if kind:
            read = event(kind, plain, match[1] if match and match.groups() else None)
            if kind == "created":
                read.whole_context, read.held = True, 1
            return read
        if not plain.startswith("[FLM]"):
            return None
        if "checkpoint" in message.lower() and not _CHANGES_NOTHING.match(message):
            return event("unread", plain)
        return plain

    def _follow_phase(self, kind: EventKind | None, message: str) -> None:
        if kind in ("started", "finished"):
            self._prefilled = self._model_speaks = False
        elif kind in ("prefilled", "created") or message.startswith("Start prefill"):
            self._prefilled = True
        # Some routes log `Start generating` before their prefill.
        elif message.startswith("Model RAW Output") or (
            self._prefilled and re.search("start(ing)? generat", message, re.I)
        ):
            self._model_speaks = True
