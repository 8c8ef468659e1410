"""What happened in one conversation. Replay writes it; checks only read it."""

from turncheck.history.events import Event, EventKind, Sanitizer, SanitizerReport
from turncheck.history.records import (
    LONG_REPLY,
    LONG_SESSION,
    ColdRun,
    Conditions,
    History,
    LoggedTurn,
    Prompt,
    PromptTokens,
    Resources,
    Turn,
)
from turncheck.history.requests import Expectation, FollowUp, Request, SlotAction
from turncheck.history.responses import Counts, Logprobs, OtherChoice, Response, RouteAnswer, ToolCall

__all__ = [
    "LONG_REPLY",
    "LONG_SESSION",
    "ColdRun",
    "Conditions",
    "Counts",
    "Event",
    "EventKind",
    "Expectation",
    "FollowUp",
    "History",
    "LoggedTurn",
    "Logprobs",
    "OtherChoice",
    "Prompt",
    "PromptTokens",
    "Request",
    "Resources",
    "Response",
    "RouteAnswer",
    "Sanitizer",
    "SanitizerReport",
    "SlotAction",
    "ToolCall",
    "Turn",
]
