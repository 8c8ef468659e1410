"""Plays a scenario with no server. The generated model's template, tokens and replies are known in advance.

Only the letters of a reply depend on the build, so each reply is a stand-in of the right length.
"""

import functools
import json
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from turncheck.engine.conversation import Conversation
from turncheck.errors import BadInput
from turncheck.history import Conditions, Counts, Event, History, Request, Response, ToolCall, Turn
from turncheck.http.client import Client
from turncheck.runtimes.llama_cpp.command_line import CommandLine
from turncheck.runtimes.llama_cpp.features import long_replies, own_flags
from turncheck.runtimes.llama_cpp.models import script
from turncheck.runtimes.llama_cpp.models.families import FAMILIES
from turncheck.runtimes.llama_cpp.models.vocabulary import BLANK_LINE, CHAT_TEMPLATE
from turncheck.runtimes.llama_cpp.scripted_model import Voice
from turncheck.runtimes.llama_cpp.server import LlamaServer
from turncheck.scenario.schema import Scenario

_WHOLE = {each.encode(): script.TOKENS.index(each) for each in (*script.CONTROL_TOKENS, *script.TEXT_TOKENS)}
_WHOLE[b"\n\n"] = script.TOKENS.index(BLANK_LINE)
_PIECE = re.compile(b"|".join([*map(re.escape, _WHOLE), b"."]), re.S)
_CONTEXT_STEP = 256  # llama.cpp rounds a context up to this


class StandIn(str):
    """Text that the script replaces by a part of that turn's live reply."""

    turn: int
    part: str

    @classmethod
    def of(cls, text: str, turn: int, part: str) -> "StandIn":
        made = cls(text)
        made.turn, made.part = turn, part
        return made


class Aimed(NamedTuple):
    """The edits that the script must aim, since only a server's log tells where its checkpoints are."""

    unedited: History  # the conversation without them
    carried: list[list[int]]  # for each step, the numbers of the steps whose edits its request has


def imagined(name: str, scenario: Scenario, words: list[str]) -> History:
    """`words` are the server's flags."""
    server = _ImaginedServer(scenario, _conditions(scenario, words))
    history = History(scenario=name, runtime="llama.cpp", conditions=server.conditions)
    for group in Conversation(scenario, server, history.turns).requests():
        for request, notes in group:
            turn = server.exchange(len(history.turns) + 1, request)
            turn.overlapped, turn.notes = len(group) > 1, notes
            server.observe(turn, history.turns)
            history.turns.append(turn)
    return history


def aimed_edits(scenario: Scenario, history: History) -> Aimed | None:
    steps, carried = list(scenario.steps), list[list[int]]()
    chats: dict[str, list[tuple[list[int], bool]]] = {}  # after each request: its aimed edits, and if the last is one
    for index, step in enumerate(scenario.steps):
        chat = chats.get(step.chat, [([], False)])
        chat = chat[: len(chat) - step.rewind]
        numbers, is_aimed = chat[-1]
        if step.edit:
            at_checkpoint = step.edit.at == "checkpoint" and bool(history.conditions.needs_checkpoints)
            if is_aimed := at_checkpoint or (step.edit.at == "last-edit" and is_aimed):
                numbers = [*numbers, index + 1]
                steps[index] = step.model_copy(update={"edit": None, "resend": True})
        carried.append([] if step.is_outside else numbers)
        if step.keep and not step.is_outside:
            chats[step.chat] = [*chat, (numbers, is_aimed)]
    requests = [turn.request for turn, numbers in zip(history.turns, carried, strict=True) if numbers]
    if any(each.api != "chat" or each.images for each in requests):
        raise BadInput("with images or another API, an edit at a checkpoint needs a server; give one with --target")
    if not requests:
        return None
    unedited = scenario.model_copy(update={"steps": steps})
    return Aimed(imagined(history.scenario, unedited, history.conditions.command[1:]), carried)


def _conditions(scenario: Scenario, words: list[str]) -> Conditions:
    line, family = CommandLine(words), FAMILIES[scenario.model or "hybrid"]
    has_own_flags = bool(own_flags.Server.of(scenario.server).flags)
    is_unified = "--kv-unified" in words or "-kvu" in words
    slots = 1 if is_unified else int(line.value("--parallel", "-np") or 1)
    context = int(line.value("--ctx-size", "-c") or 0) // slots
    return Conditions(
        context=math.ceil(context / _CONTEXT_STEP) * _CONTEXT_STEP,
        generated=True,
        scripted=not has_own_flags,
        exact=not has_own_flags,
        needs_checkpoints=None if family.window and "--swa-full" in words else family.needs_checkpoints,
        one_cache=line.has_one_cache,
        ram_cache=line.has_ram_cache,
        lossy=line.is_lossy,
        shifts=line.shifts,
        exact_shifts=family.shifts_exactly and line.shifts,
        batch=line.batch,
        window=family.window,
        command=["llama-server", *words],
    )


class _ImaginedServer(LlamaServer):
    def __init__(self, scenario: Scenario, conditions: Conditions) -> None:
        super().__init__(_ImaginedClient("http://127.0.0.1", 1), conditions, None, Path())
        self._scenario, self.voice = scenario, Voice()
        self.cold_server = lambda name, flags: NotImplemented  # marks a server whose slots may be saved

    def exchange(self, number: int, request: Request) -> Turn:
        length, context = self.length(request) or 0, self.conditions.context or 0
        turn = Turn(number=number, request=request)
        turn.events = [Event(kind="started", line="", slot=self._slot(number, request))]
        if request.disconnect:
            turn.response = Response(ended="abandoned")
        elif length >= context:
            turn.response = Response(status=400, error="too long", too_long=True)
        else:
            limit = request.body["max_tokens"]
            turn.response = self._reply(turn, limit if self.conditions.shifts else min(limit, context - length))
            turn.response.counts = Counts(prompt=length, prefilled=length)
        return turn

    def _follow_up(self, turn: Turn) -> None:
        """Nothing is there to answer."""

    def _slot(self, number: int, request: Request) -> int:
        """At best, each conversation has its own. The script reads from the log whether it had."""
        steps = self._scenario.steps
        if request.pinned_slot is not None or CommandLine(self.conditions.command).value("--parallel", "-np") == "1":
            return request.pinned_slot or 0
        chats = list(dict.fromkeys(step.chat for step in steps))
        return len(chats) + number if steps[number - 1].is_outside else chats.index(steps[number - 1].chat)

    def _reply(self, turn: Turn, limit: int) -> Response:
        body = turn.request.body
        thinks = (body.get("chat_template_kwargs") or {}).get("enable_thinking") is not False
        calls = turn.request.intent == "call"
        words = "x" * limit if self._scenario.part(long_replies.Scenario).long_replies else "x."
        thought = "X</think>\n\n" if thinks else ""
        pieces = _pieces(f"{thought}{script.CALL if calls else words}{script.END}")[:limit]
        response = Response(status=200, generated_ids=list(map(_token, pieces)))
        content = "" if calls else words[: max(0, limit - len(_pieces(thought)))]
        response.content = StandIn.of(content, turn.number, "content")
        response.reasoning = StandIn.of("X", turn.number, "reasoning") if thinks else ""
        response.tool_calls = [ToolCall(name=script.TOOL)] if calls else []
        return response


class _ImaginedClient(Client):
    def ask(self, route: str, body: dict[str, Any] | None = None, timeout: float | None = None) -> dict[str, Any]:
        if body and route == "/apply-template":
            try:
                return {"prompt": _rendered(body)}
            except (jinja2.TemplateError, LookupError, TypeError, ValueError, AttributeError):
                return {}  # a reporter's own request may be anything
        if body and route == "/tokenize":
            pieces = _pieces(body["content"])
            listed = [{"id": _token(each), "piece": list(each)} for each in pieces] if body["with_pieces"] else None
            return {"tokens": list(map(_token, pieces)) if listed is None else listed}
        return {}


def _pieces(text: str) -> list[bytes]:
    return _PIECE.findall(text.encode(errors="replace"))


def _token(piece: bytes) -> int:
    return _WHOLE.get(piece, piece[0])


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment()
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    return environment.from_string(CHAT_TEMPLATE.read_text(encoding="utf-8"))


def _rendered(body: dict[str, Any]) -> str:
    def as_the_server_passes_it(message: dict[str, Any]) -> dict[str, Any]:
        content = message.get("content")
        if isinstance(content, list):
            content = "".join("<__media__>" if "image_url" in part else part["text"] for part in content)
        functions = [call["function"] for call in message.get("tool_calls") or []]
        calls = [{"function": each | {"arguments": json.loads(each["arguments"])}} for each in functions]
        return message | {"content": content, "tool_calls": calls}

    is_continued = body["messages"][-1]["role"] == "assistant"  # the server then goes on with that message
    text = _template().render(
        body.get("chat_template_kwargs") or {},
        messages=list(map(as_the_server_passes_it, body["messages"])),
        tools=body.get("tools"),
        add_generation_prompt=not is_continued,
    )
    return text.removesuffix(f"{script.END}\n") if is_continued else text
