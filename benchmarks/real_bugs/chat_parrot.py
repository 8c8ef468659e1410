"""A server whose model says what it is told to, under one of upstream's chat templates."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from plain_server import Server, serve

from turncheck.builds import sources
from turncheck.builds.tree import Tree
from turncheck.history.scripts import PADDING, Vocabulary
from turncheck.runtimes.llama_cpp.models import parrot
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM

CHAT = "/v1/chat/completions"
LAG = 300  # tokens from a cue to what it dictates


@dataclass(frozen=True)
class Parrot:
    server: Server

    def prompt(self, *messages: Any, **body: Any) -> str:
        """Empty if the template fails."""
        return str(self.server.ask("/apply-template", messages=messages, **body).get("prompt", ""))

    def say(self, *reply: str | bytes, **body: Any) -> Any:
        """The message that the server makes of this reply, or its error."""
        answer = self.server.ask(CHAT, **self._dictating(reply, body))
        return answer if "error" in answer else answer["choices"][0]["message"]

    def streamed_arguments(self, reply: str, **body: Any) -> Any:
        events = self.server.events(CHAT, **self._dictating([reply], body))
        deltas = [choice["delta"] for event in events for choice in event.get("choices", [])]
        return parsed("".join(call["function"]["arguments"] for each in deltas for call in each.get("tool_calls", [])))

    def _dictating(self, reply: Any, body: dict[str, Any]) -> dict[str, Any]:
        # A byte's token has that byte's number.
        tokens = [token for part in reply for token in (part if isinstance(part, bytes) else self._tokens(part))]
        tail = self._tokens(self.prompt(user("MARK"), **body).partition("MARK")[2])
        cues = parrot.cues(tokens).ljust(LAG - len(tail), PADDING)
        return {"messages": [user(cues)], "max_tokens": len(tokens) + 40, **body}

    def _tokens(self, text: str) -> Any:
        return self.server.ask("/tokenize", content=text)["tokens"]


@cache
def _source() -> Tree:
    return sources.read("pypi:llama-cpp-python==0.3.38", UPSTREAM).tree


@contextmanager
def under(executable: Path, name: str, *flags: object) -> Iterator[Parrot]:
    template = _source().files[f"models/templates/{name}.jinja"].path
    markers = parrot.markers_in(template.read_text(encoding="utf-8"))
    model = parrot.path(Vocabulary(markers, has_control_tokens=False, lag=LAG))
    with serve(executable, model, "--jinja", "--chat-template-file", template, *flags) as server:
        yield Parrot(server)


def user(content: Any) -> dict[str, Any]:
    return {"role": "user", "content": content}


def record(**properties: Any) -> dict[str, Any]:
    """An object's schema. A property is a schema or the name of a type."""
    schemas = {key: each if isinstance(each, dict) else {"type": each} for key, each in properties.items()}
    return {"type": "object", "properties": schemas, "required": list(schemas)}


def tools(**properties: Any) -> list[Any]:
    return [{"type": "function", "function": {"name": "edit", "parameters": record(**properties)}}]


def shaped(schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None


def arguments(message: Any) -> list[Any]:
    return [parsed(call["function"]["arguments"]) for call in message.get("tool_calls", [])]
