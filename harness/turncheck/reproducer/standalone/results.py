"""What a check says of one turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .log import Event

OK, BUG, UNKNOWN = "ok", "BUG", "unknown"
SKIPPED = "skipped"  # the rule says nothing about what the server did


class Result(NamedTuple):
    status: str
    message: str
    log: Sequence[str] = ()


def bug(message: str, events: Sequence[Event] = ()) -> Result:
    return Result(BUG, message, [each.text for each in events])
