"""What must hold of a response for a finding to be gone, in a form that needs no check to test."""

from dataclasses import dataclass
from typing import Literal

from pydantic import JsonValue

Subject = Literal[
    "alive",  # the server neither died nor hung
    "status",
    "answered",  # the response is whole, and is no error
    "too_long",  # the error says that the prompt does not fit
    "prompt",  # this and the next four are the response's token counts
    "prefilled",
    "cached",
    "generated",
    "accepted",
    "total_prefilled",  # this and the next are sums over the conversation so far
    "total_accepted",
    "content",
    "reasoning",
    "calls",  # each as its name and its arguments
    "finish_reason",
    "cold_distance",  # of the log-probabilities from those of a cold run
]


@dataclass(frozen=True)
class Assertion:
    subject: Subject
    relation: Literal["==", "!=", "<=", ">=", "contains"]
    value: JsonValue


ALIVE = Assertion("alive", "==", True)
ANSWERED = Assertion("answered", "==", True)
REFUSED = Assertion("answered", "==", False)
