"""Asks a running llama-server for its template and its prompts. Nothing here touches its cache."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import httpx

from turncheck.errors import BrokenEnvironment
from turncheck.http.client import Client
from turncheck.runtimes.templates import Body
from turncheck.system.printable import shortened

Message = dict[str, Any]
# The end of a prompt that has the model start by thinking.
OPEN_THOUGHT = re.compile(r"([<\[][\w:|]*(?:think|thought|reason)[\w:|]*[>\]])\s*\Z", re.IGNORECASE)


class Refused(Exception):
    """The server answered, and would not render this conversation."""


class Renderer:
    def __init__(self, client: Client, model: str | None = None) -> None:
        """`model` picks one of a router's models."""
        self.client = client
        self._named = {"model": model} if model else {}
        self._prompts: dict[str, str] = {}

    def afresh(self) -> "Renderer":
        return Renderer(self.client, self._named.get("model"))

    @cached_property
    def props(self) -> dict[str, Any]:
        return self.client.ask(str(httpx.URL("/props", params=self._named)), timeout=30)

    @property
    def source(self) -> str:
        """The text of the template that requests with tools get. Empty if the server does not show it."""
        text = self.props.get("chat_template_tool_use") or self.props.get("chat_template")
        return text if isinstance(text, str) else ""

    def prompt(self, body: Body) -> str:
        key = json.dumps(body)
        if key not in self._prompts:
            prompt = self._post("/apply-template", body).get("prompt")
            if not isinstance(prompt, str):
                raise Refused("/apply-template gave no prompt")
            self._prompts[key] = prompt
        return self._prompts[key]

    def prompt_or_none(self, body: Body) -> str | None:
        try:
            return self.prompt(body)
        except Refused:
            return None

    def count(self, text: str) -> int:
        """In the tokens of the server's model."""
        tokens = self._post("/tokenize", {"content": text, "parse_special": True}).get("tokens")
        if not isinstance(tokens, list):
            raise Refused("/tokenize gave no tokens")
        return len(tokens)

    def _post(self, route: str, body: Body) -> dict[str, Any]:
        try:
            response = self.client.http.post(route, json={**self._named, **body})
        except httpx.HTTPError as error:
            raise BrokenEnvironment(f"the server did not answer {route}: {error or type(error).__name__}") from None
        try:
            answer = response.json()
        except (ValueError, RecursionError):
            answer = None
        if response.status_code == 200 and isinstance(answer, dict):
            return answer
        reason = answer.get("error") if isinstance(answer, dict) else None
        reason = reason.get("message", reason) if isinstance(reason, dict) else reason or response.text
        raise Refused(f"HTTP {response.status_code}: {shortened(' '.join(str(reason).split()))}")


def with_options(body: Body, options: Mapping[str, Any]) -> Body:
    if not options:
        return body
    return {**body, "chat_template_kwargs": {**(body.get("chat_template_kwargs") or {}), **options}}


def with_messages(body: Body, messages: Sequence[Message]) -> Body:
    return {**body, "messages": [*body["messages"], *messages]}


def without_generation_prompt(body: Body) -> Body:
    return {**body, "add_generation_prompt": False}


def common_length(one: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
