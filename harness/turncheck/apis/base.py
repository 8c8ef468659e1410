"""What turncheck knows of an API. Requests are written as chat bodies, and responses are read as chat's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Translation:
    body: Callable[[Json], Json]
    as_chat: Callable[[list[Json]], Json]  # from the one document, or from a stream's events
    limit: str = "max_tokens"  # the key that limits a reply


@dataclass(frozen=True)
class Endpoint:
    route: str
    takes_conversations: bool = True
    translation: Translation | None = None


def chat_document(text: str, reasoning: str, calls: list[Json], finish: str | None, usage: Json) -> Json:
    message = {"content": text, "reasoning_content": reasoning, "tool_calls": calls}
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def tool_call(identifier: str, name: str, arguments: Any) -> Json:
    return {"id": identifier, "function": {"name": name, "arguments": arguments}}


def token_usage(prompt: int | None, cached: int | None, generated: int | None) -> Json:
    return {"prompt_tokens": prompt, "prompt_tokens_details": {"cached_tokens": cached}, "completion_tokens": generated}
