"""Writes requests as the steps of a scenario. The file on disk is whole at every moment."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from turncheck.apis.bodies import Body, Json, Message
from turncheck.diagnosis.capture.differences import common_messages
from turncheck.errors import BadInput
from turncheck.scenario import files, schema
from turncheck.system import loaders, paths, progress

_PER_MESSAGE = 64  # more than the generated model's template adds
_OWNER_ONLY = 0o600  # each save is a new file, drafted in a folder that only its owner can enter
_ROOM = 0.9  # of a scenario's limits, which leaves room for the header and for what is added to a step


@dataclass
class _Part:
    path: Path
    steps: list[str] = field(default_factory=list)
    chats: dict[str, Body] = field(default_factory=dict)  # the last request of each
    context: int = 8192
    size: int = 0
    values: int = 0


class ScenarioWriter:
    """A recording that outgrows the limits of a scenario goes on in a numbered file."""

    def __init__(self, wanted: Path, description: str) -> None:
        self._wanted, self._description = wanted, description
        self._part = self._new_part()
        self.saved: list[Path] = []

    def _new_part(self) -> _Part:
        path = files.reserve(self._wanted)
        path.chmod(_OWNER_ONLY)
        return _Part(path)

    @property
    def path(self) -> Path:
        return self._part.path

    def add(self, body: Body, chat: str, as_said: int | None) -> tuple[Path, int]:
        """`as_said` is the message that repeats the server's last reply. Returns where the step is."""
        step = _step(body, self._part.chats.get(chat), chat, as_said)
        text, values = _yaml([step]), _count(step)
        part, size = self._part, len(text.encode())
        if (
            len(part.steps) == schema.MAX_STEPS
            or part.size + size > _ROOM * schema.MAX_CHARACTERS
            or part.values + values > _ROOM * loaders.MAX_VALUES
        ):
            if not part.steps:
                raise BadInput("it is larger than a scenario may be")
            self.save()
            self._part = self._new_part()
            progress.say(f"{part.path} is full; going on in {self.path}")
            return self.add(body, chat, None)
        part.steps.append(text)
        part.chats[chat], part.size, part.values = body, part.size + size, part.values + values
        part.context = max(part.context, min(1 << 20, 1 << _most_tokens(body).bit_length()))
        return part.path, len(part.steps) - 1

    def amend(self, place: tuple[Path, int], keys: Json) -> None:
        if keys and place[0] == self.path:
            self._part.steps[place[1]] += "  " + _yaml([keys]).removeprefix("- ")

    def save(self) -> None:
        part = self._part
        if part.steps:
            header = {"version": 1, "description": self._description, "server": {"context": part.context}}
            # Thinking is llama-server's default, and each step says where its request differed.
            text = "".join([_yaml(header | {"thinking": True}), "steps:\n", *part.steps])
            paths.write_atomically(part.path, text, _OWNER_ONLY)
            if part.path not in self.saved:
                self.saved.append(part.path)

    def close(self) -> None:
        """Gives back a name under which nothing was saved."""
        if self.path.is_file() and not self.path.stat().st_size:
            self.path.unlink()


def _step(body: Body, last: Body | None, chat: str, as_said: int | None) -> Json:
    kept = common_messages(last, body) if last else 0
    settings = body.template_settings
    optional = {
        "chat": chat or None,
        "api": None if body.api == "chat" else body.api,
        "stream": body.stream or None,
        "max_tokens": body.max_tokens if body.max_tokens and body.max_tokens < 16 else None,
        "thinking": False if settings.get("enable_thinking") is False else None,
        "preserve_thinking": True if settings.get("preserve_thinking") else None,
        "system": None if last and last.system == body.system else body.system,
        "tools": None if json.dumps(body.tools) == json.dumps(last.tools if last else []) else body.tools,
        "after": kept or None,
    }
    if len(body.tools) > schema.MAX_TOOLS:
        raise BadInput(f"it has more tools than the limit of {schema.MAX_TOOLS}")
    messages = [_message(each, index == as_said) for index, each in enumerate(body.messages) if index >= kept]
    return {key: value for key, value in optional.items() if value is not None} | {"messages": messages}


def _message(message: Message, as_said: bool) -> Json:
    calls = [{"name": name, "arguments": json.loads(arguments)} for name, arguments in message.calls]
    keys = {"reasoning": message.reasoning, "content": message.content or None, "calls": calls or None}
    return (
        {"role": message.role}
        | {key: value for key, value in keys.items() if value is not None}
        | ({"as_said": True} if as_said else {})
    )


def _count(value: Any, depth: int = 0) -> int:
    if depth > loaders.MAX_DEPTH - 4:
        raise BadInput(f"it is nested deeper than the limit of {loaders.MAX_DEPTH} levels")
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(_count(each, depth + 1) for each in inside)


def _most_tokens(body: Body) -> int:
    texts = [body.system or "", json.dumps(body.tools, ensure_ascii=False)]
    texts += [each.content + (each.reasoning or "") + "".join(map(" ".join, each.calls)) for each in body.messages]
    return sum(len(text.encode()) + _PER_MESSAGE for text in texts) + sum(
        _PER_MESSAGE * len(each.calls) for each in body.messages
    )


def _yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=1 << 30)
