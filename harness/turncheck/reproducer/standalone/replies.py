"""Reads a response, streamed or not."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .plan import Json

IMPOSSIBLE = -1e4  # stands in for a log-probability that is not a number
_OPEN_A_STREAM = ("data:", "event:", ":")


class Token(NamedTuple):
    id: int
    logprob: float
    candidates: dict[int, float]  # the likeliest tokens in its place


@dataclass
class Choice:
    content: str = ""
    reasoning: str = ""
    calls: dict[int, dict[str, str]] = field(default_factory=dict)
    finish_reason: str | None = None
    tokens: list[Token] = field(default_factory=list)


@dataclass
class Reply:
    status: int | None = None
    ended: str = "whole"  # or `cut`, `timeout` or `abandoned`
    error: str | None = None
    too_long: bool = False
    malformed: list[str] = field(default_factory=list)
    choices: dict[int, Choice] = field(default_factory=dict)
    prompt: int | None = None
    prefilled: int | None = None
    cached: int | None = None
    cached_in_usage: int | None = None
    generated: int | None = None
    drafted: int = 0
    accepted: int = 0

    @property
    def answered(self) -> bool:
        return self.ended == "whole" and self.error is None

    @property
    def first(self) -> Choice:
        return self.choices.get(0) or Choice()


def read(route: str, status: int, text: str) -> Reply:
    reply = Reply(status, too_long="exceed_context_size_error" in text)
    reader = {"/v1/messages": _add_anthropic, "/v1/responses": _add_responses}.get(route, _add_chat)
    pieces = [text]
    if text.startswith(_OPEN_A_STREAM):
        pieces = _events(text)
        if pieces[-1:] == ["[DONE]"]:
            pieces.pop()
        elif reader is _add_chat:
            reply.malformed.append("the stream does not end with [DONE]")
    for piece in pieces:
        try:
            document = json.loads(piece)
            # llama-server ends an Anthropic stream with the error itself, not wrapped.
            if error := document if "code" in document else document.get("error"):
                reply.error = str(error.get("message", error) if isinstance(error, dict) else error)
            else:
                reader(reply, document)
        except (ValueError, LookupError, TypeError, AttributeError):
            reply.malformed.append(f"the response is malformed: {piece[:120]}")
    if status != 200 and reply.error is None:
        reply.error = text.strip()[:300]
    return reply


def as_data(route: str, status: int, text: str) -> Any:
    """A stream is a list of its events, and metrics are a mapping."""
    if text.startswith(_OPEN_A_STREAM):
        return [parsed(each) for each in _events(text) if each != "[DONE]"]
    if route == "/metrics" and status == 200:
        samples = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
        return {name: parsed(value) for name, _, value in samples}
    return parsed(text)


def parsed(text: str) -> Any:
    """The text itself, if it is not JSON."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _events(stream: str) -> list[str]:
    return [line[5:].strip() for line in stream.split("\n") if line.startswith("data:")]


def tokens_in(listed: list[Json] | None) -> list[Token]:
    def logprob(candidate: Json) -> float:
        return IMPOSSIBLE if candidate["logprob"] is None else max(IMPOSSIBLE, float(candidate["logprob"]))

    return [
        Token(each["id"], logprob(each), {other["id"]: logprob(other) for other in each.get("top_logprobs", [])})
        for each in listed or []
    ]


def _add_chat(reply: Reply, document: Json) -> None:
    for part in document["choices"]:
        choice = reply.choices.setdefault(part.get("index") or 0, Choice())
        message = part.get("message") or part.get("delta") or {}
        if choice.finish_reason and (message.get("content") or message.get("tool_calls") or part.get("finish_reason")):
            reply.malformed.append("the stream goes on after its finish reason")
        choice.finish_reason = part.get("finish_reason") or choice.finish_reason
        choice.content += message.get("content") or part.get("text") or ""
        choice.reasoning += message.get("reasoning_content") or ""
        choice.tokens += tokens_in((part.get("logprobs") or {}).get("content"))
        for position, piece in enumerate(message.get("tool_calls") or []):
            call = choice.calls.setdefault(piece.get("index", position), {"id": "", "name": "", "arguments": ""})
            arguments = piece["function"].get("arguments") or ""
            call["id"] = piece.get("id") or call["id"]
            call["name"] += piece["function"].get("name") or ""
            call["arguments"] += json.dumps(arguments) if isinstance(arguments, dict) else arguments
    if usage := document.get("usage"):
        reply.prompt, reply.generated = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
        reply.cached_in_usage = _count(usage.get("prompt_tokens_details") or {}, "cached_tokens")
    if timings := document.get("timings"):
        reply.prefilled, reply.cached = _count(timings, "prompt_n"), _count(timings, "cache_n")
        reply.drafted, reply.accepted = _count(timings, "draft_n") or 0, _count(timings, "draft_n_accepted") or 0


def _add_anthropic(reply: Reply, document: Json) -> None:
    choice, message = reply.choices.setdefault(0, Choice()), document.get("message", document)
    for block in [*message.get("content", []), document.get("delta", {})]:
        choice.content += block.get("text", "")
        choice.reasoning += block.get("thinking", "")
    usage = message.get("usage", {})
    if "cache_read_input_tokens" in usage:
        reply.prefilled, reply.cached = int(usage["input_tokens"]), int(usage["cache_read_input_tokens"])
        reply.prompt = reply.prefilled + reply.cached


def _add_responses(reply: Reply, document: Json) -> None:
    whole = document.get("response", document)
    if not (usage := whole.get("usage")):
        return  # a stream's last event repeats all of it

    def text_of(kind: str) -> str:
        return "".join(part["text"] for each in whole["output"] if each["type"] == kind for part in each["content"])

    reply.choices[0] = Choice(text_of("message"), text_of("reasoning"))
    reply.prompt = int(usage["input_tokens"])
    reply.cached = _count(usage.get("input_tokens_details") or {}, "cached_tokens")
    reply.prefilled = None if reply.cached is None else reply.prompt - reply.cached


def _count(holder: Json, key: str) -> int | None:
    value: Any = holder.get(key)
    return None if value is None else int(value)
