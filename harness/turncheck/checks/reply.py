"""Compares a reply with another, or with what the generated model was made to write."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue

from turncheck.checks.assertions import Assertion
from turncheck.history import Response, ToolCall
from turncheck.history.scripts import Call, Script
from turncheck.system.printable import excerpt


def parting_point(one: Sequence[object], other: Sequence[object]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(one), len(other)))


def same_reply(response: Response) -> list[Assertion]:
    return [
        Assertion("reasoning", "==", response.reasoning),
        Assertion("content", "==", response.content),
        Assertion("calls", "==", calls_of(response.tool_calls)),
        Assertion("finish_reason", "==", response.finish_reason or ""),
    ]


def as_scripted(script: Script) -> list[Assertion]:
    """What holds unless there is a `misreading`."""
    return [
        Assertion("calls", "==", calls_of(script.calls)),
        Assertion("content", "trimmed ==", script.content.strip()),
        Assertion("reasoning", "contains" if script.reasoning else "trimmed ==", script.reasoning.strip()),
    ]


def misreading(script: Script, response: Response) -> str | None:
    """Space around a text is the parser's to keep or drop, and a generation prompt may begin the reasoning."""
    thought, reasoning = script.reasoning.strip(), response.reasoning.strip()
    is_begun = bool(thought) and reasoning.endswith(thought) and reasoning.count(thought) == 1
    parts = {
        "calls": (_calls(script.calls), _calls(response.tool_calls)),
        "text": (script.content.strip(), response.content.strip()),
        "reasoning": (thought, thought if is_begun else reasoning),
    }
    for name, (meant, read) in parts.items():
        if meant != read:
            return f"the {name} came back as {excerpt(read, 0, 300)!r}, not {meant!r}"
    return None


def calls_of(calls: Sequence[Call | ToolCall]) -> list[JsonValue]:
    """Without their ids, which are random."""
    return [[call.name, parsed_arguments(call.arguments)] for call in calls]


def parsed_arguments(written: Any) -> Any:
    """As they were written, if that is no JSON. A reporter's request may hold anything here."""
    try:
        return json.loads(written)
    except (TypeError, ValueError, RecursionError):
        return written


def _calls(calls: Sequence[Call | ToolCall]) -> str:
    def evenly_spelt(arguments: str) -> str:
        parsed = parsed_arguments(arguments)
        return arguments if parsed is arguments else json.dumps(parsed, sort_keys=True, ensure_ascii=False)

    return " ".join(f"{call.name}({evenly_spelt(call.arguments)})" for call in calls)
