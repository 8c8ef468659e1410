"""Compares a reply with another, or with what the model was made to say."""

import json
from collections.abc import Sequence

from turncheck.checks.assertions import Assertion
from turncheck.history import Response, ToolCall
from turncheck.history.speech import Call, Script
from turncheck.system.printable import excerpt


def parting_point(one: Sequence[object], other: Sequence[object]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(one), len(other)))


def same_reply(response: Response) -> list[Assertion]:
    return [
        Assertion("reasoning", "==", response.reasoning),
        Assertion("content", "==", response.content),
        Assertion("calls", "==", [[call.name, call.arguments] for call in response.tool_calls]),
        Assertion("finish_reason", "==", response.finish_reason),
    ]


def misreading(script: Script, response: Response) -> str | None:
    """Space around a text is the parser's to keep or drop, and a generation prompt may begin the reasoning."""
    reasoning = response.reasoning.strip()
    is_begun = (
        bool(script.reasoning) and reasoning.endswith(script.reasoning) and reasoning.count(script.reasoning) == 1
    )
    parts = {
        "calls": (_calls(script.calls), _calls(response.tool_calls)),
        "text": (script.content, response.content.strip()),
        "reasoning": (script.reasoning, script.reasoning if is_begun else reasoning),
    }
    for name, (meant, read) in parts.items():
        if meant != read:
            return f"the {name} came back as {excerpt(read, 0, 300)!r}, not {meant!r}"
    return None


def _calls(calls: Sequence[Call | ToolCall]) -> str:
    return " ".join(f"{call.name}({_evenly_spelt(call.arguments)})" for call in calls)


def _evenly_spelt(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), sort_keys=True, ensure_ascii=False)
    except (ValueError, RecursionError):
        return arguments
