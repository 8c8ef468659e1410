"""Replaces text by made-up words that keep its length in bytes, and what it shares with other texts.

The words do not depend on the text, so nothing can be recovered from them but those lengths.
"""

import bisect
import json
import re
import string
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from turncheck.apis.bodies import Body, Json, Message
from turncheck.diagnosis.capture.differences import common_start
from turncheck.scenario.schema import FIRST_TOOL, filler

_NAME_CHARACTERS = string.ascii_letters + string.digits + "_-."
_CHARACTERS = _NAME_CHARACTERS + "!#$%&'()*+,:;=>?@[]^`{|}~"  # none that JSON escapes, or that starts a tag
# What a template or the server reads specially: tags, a blank line, and Claude Code's per-request stamp.
_MARKS = re.compile(
    r"(</?(?:think|tool_call)>|<\|(?:im_start|im_end|endoftext)\|>|\n\n|x-anthropic-billing-header:|cch=[0-9a-f]{5};)"
)
# JSON Schema's structure, and the generated model's one call. Any other keyword becomes one that servers ignore.
_PUBLIC = {
    *"type properties required items description enum const anyOf oneOf allOf additionalProperties".split(),
    *"$ref $defs definitions # object array string number integer boolean null q 7".split(),
    FIRST_TOOL,
}


class _Words:
    def __init__(self, alphabet: str, make: Callable[[int, str], str]) -> None:
        self._alphabet, self._make = alphabet, make
        self._seen: list[bytes] = []  # sorted, so that a neighbour shares the most
        self._words: dict[bytes, str] = {}

    def of(self, text: bytes) -> str:
        if text not in self._words:
            place = bisect.bisect(self._seen, text)
            nearest = max(
                self._seen[max(0, place - 1) : place + 1], key=lambda each: common_start(each, text), default=b""
            )
            shared = common_start(nearest, text)
            word = self._words.get(nearest, "")[:shared]
            if shared < len(text):
                word += self._unused_after(text[:shared]) + self._make(len(text) - shared - 1, str(len(self._seen)))
            self._seen.insert(place, text)
            self._words[text] = word
        return self._words[text]

    def _unused_after(self, start: bytes) -> str:
        taken, place = set(), bisect.bisect(self._seen, start)
        while place < len(self._seen) and (other := self._seen[place]).startswith(start):
            taken.add(self._words[other][len(start)])
            place = bisect.bisect(self._seen, other[: len(start) + 1] + b"\xff")  # past all that go on alike
        return next((each for each in self._alphabet if each not in taken), self._alphabet[-1])


class Anonymizer:
    def __init__(self) -> None:
        self._texts = _Words(_CHARACTERS, filler)
        self._names = _Words(_NAME_CHARACTERS, lambda length, seed: filler(length, seed).replace(" ", "_"))
        self._numbers = _Words("123456789", lambda length, _: "1" * length)

    def body(self, body: Body) -> Body:
        return replace(
            body,
            system=body.system and self.text(body.system),
            messages=[self._message(each) for each in body.messages],
            tools=[self._tool(each) for each in body.tools],
        )

    def text(self, text: str) -> str:
        parts = _MARKS.split(text)
        return "".join(part if index % 2 else self._texts.of(part.encode()) for index, part in enumerate(parts))

    def name(self, name: str) -> str:
        return name if name in _PUBLIC else self._names.of(name.encode())

    def _message(self, message: Message) -> Message:
        calls = tuple((self.name(name), json.dumps(self._json(json.loads(text)))) for name, text in message.calls)
        reasoning = message.reasoning and self.text(message.reasoning)
        return replace(message, content=self.text(message.content), reasoning=reasoning, calls=calls)

    def _tool(self, tool: Json) -> Json:
        described = {key: self._json(tool[key]) for key in ("description", "parameters")}
        return {"name": self.name(tool["name"]), **described}

    def _json(self, value: Any, key: str = "") -> Any:
        """A template writes these as JSON, so it is their length with escapes that counts."""
        if isinstance(value, dict):
            return {self._json(name): self._json(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [self._json(each) for each in value]
        if isinstance(value, str) and key == "$ref" and value.startswith("#/"):
            return "/".join(map(self._json, value.split("/")))
        if isinstance(value, str):
            return value if value in _PUBLIC else self._texts.of(json.dumps(value, ensure_ascii=False)[1:-1].encode())
        if isinstance(value, bool) or value is None:
            return value
        return int(self._numbers.of(json.dumps(value).encode()))
