"""Writes requests as the steps of a scenario. The file on disk is whole at every moment."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from turncheck.apis.bodies import Body, Json, Message
from turncheck.diagnosis.capture.differences import common_start
from turncheck.diagnosis.capture.fields import MOST_ADAPTERS
from turncheck.errors import BadInput
from turncheck.runtimes import setups
from turncheck.runtimes.templates import Setup
from turncheck.scenario import files, schema
from turncheck.scenario.bodies import LAST_IMAGE, MOST_IMAGES
from turncheck.system import digests, loaders, paths, progress

_PER_MESSAGE = 64  # more than the generated model's template adds
_OWNER_ONLY = 0o600  # each save is a new file, drafted in a folder that only its owner can enter
_ROOM = 0.9  # of a scenario's limits, which leaves room for the header and for what is added to a step


@dataclass
class _Part:
    path: Path
    steps: list[str] = field(default_factory=list)
    chats: dict[str, Body] = field(default_factory=dict)  # the last request of each
    longest: int = 0  # request, in bytes
    slots: int = 1  # that its steps need
    adapters: bool = False
    has_saved_a_slot: bool = False
    count: int = 0  # of steps, with those that are no requests
    size: int = 0
    values: int = 0


class ScenarioWriter:
    """A recording that outgrows the limits of a scenario goes on in a numbered file."""

    def __init__(self, wanted: Path, description: str) -> None:
        self._wanted, self._description = wanted, description
        self._part = self._new_part()
        self.saved: list[Path] = []
        self.setup = Setup()
        self._images: dict[str, int] = {}  # the number of the made-up one that stands for each, by its digest
        self._preludes: list[Json] = []  # steps that wait for the next request

    def _new_part(self) -> _Part:
        path = files.reserve(self._wanted)
        path.chmod(_OWNER_ONLY)
        return _Part(path)

    @property
    def path(self) -> Path:
        return self._part.path

    def add(self, body: Body, chat: str, as_said: int | None, keys: Json) -> tuple[Path, int]:
        """`as_said` is the message that repeats the server's last reply. Returns where the step is."""
        step = self._step(body, self._part.chats.get(chat), chat, as_said) | keys
        if not self._part.has_saved_a_slot:  # so that a part that begins after the save can still be run
            actions = [each.get("slot") for each in self._preludes]
            unsaved = actions.index("save") if "save" in actions else len(actions)
            self._preludes[:unsaved] = [each for each in self._preludes[:unsaved] if each.get("slot") != "restore"]
        steps = [*self._preludes, step]
        text, values = _yaml(steps), _count(steps)
        part, size = self._part, len(text.encode())
        if (
            part.count + len(steps) > schema.MAX_STEPS
            or part.size + size > _ROOM * schema.MAX_CHARACTERS
            or part.values + values > _ROOM * loaders.MAX_VALUES
        ):
            if not part.steps:
                raise BadInput("it is larger than a scenario may be")
            self.save()
            self._part = self._new_part()
            progress.say(f"{part.path} is full; going on in {self.path}")
            return self.add(body, chat, None, keys)
        part.steps.append(text)
        part.chats[chat], part.size, part.values = body, part.size + size, part.values + values
        part.count, part.longest = part.count + len(steps), max(part.longest, _most_tokens(body))
        part.slots = max(part.slots, keys.get("n", 1), *(each.get("id_slot", 0) + 1 for each in steps))
        part.adapters |= "scales" in keys
        part.has_saved_a_slot |= any(each.get("slot") == "save" for each in steps)
        self._preludes = []
        return part.path, len(part.steps) - 1

    def add_prelude(self, step: Json) -> None:
        """A wait or a slot action. The format has waits first."""
        if "wait" in step:
            waited = step["wait"] + sum(each.get("wait", 0) for each in self._preludes)
            self._preludes = [
                {"wait": min(waited, schema.LONGEST_WAIT)},
                *(each for each in self._preludes if "slot" in each),
            ]
        else:
            self._preludes.append(step)

    @property
    def ends_in_an_action(self) -> bool:
        return any("slot" in each for each in self._preludes)

    def amend(self, place: tuple[Path, int], keys: Json) -> None:
        if keys and place[0] == self.path:
            self._part.steps[place[1]] += "  " + _yaml([keys]).removeprefix("- ")

    def save(self) -> None:
        part = self._part
        if part.steps:
            header: Json = {"version": 1, "description": self._description} | setups.keys(
                self.setup, part.longest, part.slots
            )
            if part.adapters:
                header["server"]["adapters"] = MOST_ADAPTERS
            # Thinking is llama-server's default, and each step says where its request differed.
            text = "".join([_yaml(header | {"thinking": True}), "steps:\n", *part.steps])
            paths.write_atomically(part.path, text, _OWNER_ONLY)
            if part.path not in self.saved:
                self.saved.append(part.path)

    def close(self) -> None:
        """Gives back a name under which nothing was saved."""
        if self.path.is_file() and not self.path.stat().st_size:
            self.path.unlink()

    def _step(self, body: Body, last: Body | None, chat: str, as_said: int | None) -> Json:
        kept = common_start(*([(each, each.images) for each in one.messages] for one in (last, body))) if last else 0
        optional = {
            "chat": chat or None,
            "api": None if body.api == "chat" else body.api,
            "stream": body.stream or None,
            "max_tokens": body.max_tokens if body.max_tokens and body.max_tokens < 16 else None,
            "system": None if last and last.system == body.system else body.system,
            "tools": None if json.dumps(body.tools) == json.dumps(last.tools if last else []) else body.tools,
            "after": kept or None,
            "messages": [self._message(each, at == as_said) for at, each in enumerate(body.messages) if at >= kept],
        }
        if body.is_completion:
            optional = {key: optional[key] for key in ("stream", "max_tokens")}
            optional |= {"aside": body.messages[0].content, "api": "completions"}
        if len(body.tools) > schema.MAX_TOOLS:
            raise BadInput(f"it has more tools than the limit of {schema.MAX_TOOLS}")
        return {key: value for key, value in optional.items() if value is not None}

    def _message(self, message: Message, as_said: bool) -> Json:
        digested = map(digests.of_data, message.images[:MOST_IMAGES])
        keys = {
            "role": message.role,
            "reasoning": message.reasoning,
            "content": message.content or None,
            "calls": [{"name": name, "arguments": json.loads(arguments)} for name, arguments in message.calls] or None,
            "image": [self._images.setdefault(each, len(self._images)) % LAST_IMAGE for each in digested] or None,
            "as_said": as_said or None,
        }
        return {key: value for key, value in keys.items() if value is not None}


def _count(value: Any, depth: int = 0) -> int:
    if depth > loaders.MAX_DEPTH - 4:
        raise BadInput(f"it is nested deeper than the limit of {loaders.MAX_DEPTH} levels")
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(_count(each, depth + 1) for each in inside)


def _most_tokens(body: Body) -> int:
    texts = [body.system or "", *(json.dumps(each, ensure_ascii=False) for each in body.tools)]
    texts += [each.content + (each.reasoning or "") + "".join(map(" ".join, each.calls)) for each in body.messages]
    return sum(len(text.encode()) + _PER_MESSAGE for text in texts) + sum(
        _PER_MESSAGE * len(each.calls + each.images) for each in body.messages
    )


def _yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=1 << 30)
