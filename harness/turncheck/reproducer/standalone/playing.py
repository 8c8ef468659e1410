"""Sends the requests, and records what happens. Nothing here judges."""

from __future__ import annotations

import itertools
import json
import string
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .log import Checkpoints, Event
from .plan import CannotTell, Json, Plan, Step
from .replies import Reply
from .server import PATIENCE, Server

CHAT = "/v1/chat/completions"
SLOT_FOLDER = "slots"


@dataclass
class Turn:
    step: Step
    route: str
    body: Json
    drift: int = 0  # by how many characters the live replies in it are longer than their stand-ins
    reply: Reply = field(default_factory=Reply)
    context: int | None = None  # the size of the server's
    death: str | None = None
    last_words: list[str] = field(default_factory=list)
    overlapped: bool = False
    slot_action_refused: bool = False
    slot_tokens: int | None = None  # that the server says it saved or restored
    events: list[Event] | None = None  # None: no lines could be tied to this turn
    tokens: list[int] | None = None  # of the prompt, by the server's tokenizer
    length: int | None = None
    common: list[int | None] = field(default_factory=list)  # leading tokens, with each earlier prompt
    route_answers: list[tuple[int | None, Any]] = field(default_factory=list)  # to its step's follow-ups

    @property
    def slot(self) -> int:
        return next((each.slot for each in reversed(self.logged("started"))), 0)

    @property
    def planned_length(self) -> int | None:
        return None if self.step.prompt_tokens is None else self.step.prompt_tokens + self.drift

    def logged(self, *kinds: str) -> list[Event]:
        return [each for each in self.events or [] if each.kind in kinds]


def checkpoints_after(turns: Sequence[Turn]) -> Checkpoints:
    checkpoints = Checkpoints()
    for turn in turns:
        for event in turn.events or []:
            checkpoints.note(event, turn.step.number)
        if turn.events is None or turn.body.get("n", 1) > 1:
            checkpoints.lose_track()
    return checkpoints


class Player:
    def __init__(self, plan: Plan, folder: Path, server: Server, *, over_chat: bool = False) -> None:
        """With `over_chat`, the requests of other APIs are sent as chat requests."""
        self._plan, self._folder, self._server, self._over_chat = plan, folder, server, over_chat
        self._turns: list[Turn] = []
        self._places: dict[int, tuple[int, int, int]] = {}  # by step: a message, its length, and a character
        self._log_is_in_step = True

    def play(self) -> list[Turn]:
        """Up to the turn that ends the server."""
        server, groups = self._server, list[list[Step]]()
        context = server.ask("/props").get("default_generation_settings", {}).get("n_ctx")
        for step in self._plan.steps:
            if not (groups and step.concurrent):
                groups.append([])
            groups[-1].append(step)
        for group in groups:
            turns = [Turn(step, *self._request(step), context=context, overlapped=len(group) > 1) for step in group]
            time.sleep(max(step.wait for step in group))
            self._exchange(turns)
            hung = any(turn.reply.ended == "timeout" for turn in turns)
            for turn in turns:
                if not hung:
                    self._measure(turn)
                    self._follow_up(turn)
                self._turns.append(turn)
            # A dying server closes its sockets some time before its end can be seen.
            death = None if hung else server.death(0 if server.ask("/health") else PATIENCE)
            if hung or death:
                for turn in turns:
                    turn.death, turn.last_words = death, server.last_words()
                break
        return self._turns

    def _exchange(self, turns: list[Turn]) -> None:
        server, first, events = self._server, turns[0], list[Event]()

        def count(kind: str) -> int:
            return sum(each.kind == kind for each in events)

        def wait_for(is_logged: Callable[[], bool], seconds: float) -> bool:
            deadline = time.monotonic() + (seconds if self._log_is_in_step else 0)
            while True:
                is_over = server.death(0.005) or time.monotonic() > deadline
                events.extend(server.new_events())
                if is_logged() or is_over:
                    return is_logged()

        self._act_on_slot(first)
        if first.step.hang_up == "prefill":
            first.reply = server.hang_up(
                first.route,
                first.body,
                lambda is_refused: wait_for(lambda: count("prompt") + count("finished") > 0 or is_refused(), PATIENCE),
            )
        elif first.step.hang_up:
            first.reply = server.hang_up(first.route, first.body, None)
        else:
            pool = ThreadPoolExecutor(len(turns))  # not waited for on Ctrl-C, since it ends only with the server
            for turn, sent in [(each, pool.submit(server.send, each.route, each.body)) for each in turns]:
                turn.reply = sent.result()
            pool.shutdown()
        goes_on = first.reply.ended == "abandoned" and first.reply.status is None  # a refused request never starts
        taken = 1 if goes_on else sum(turn.reply.answered or turn.reply.too_long for turn in turns)
        seconds = server.timeout if goes_on else PATIENCE
        self._log_is_in_step &= wait_for(lambda: count("finished") >= max(taken, count("started")), seconds)
        if len(turns) == 1 and (self._log_is_in_step or server.death()):
            first.events = events

    def _follow_up(self, turn: Turn) -> None:
        for each in turn.step.follow_ups:
            turn.route_answers.append(self._server.fetch(each["route"], each.get("body")))
            if turn.route_answers[-1][0] is None:
                return

    def _act_on_slot(self, turn: Turn) -> None:
        action, route = turn.step.slot_action, f"/slots/{max(0, turn.body.get('id_slot', 0))}?action="
        if action == "restore-damaged":
            # Copies that end early, as after a full disk. They are meant to be refused.
            saved = self._server.log.with_name(SLOT_FOLDER) / "slot"
            data = saved.read_bytes() if saved.exists() else b""
            for size in (len(data) * 2 // 3, len(data) // 5):
                saved.with_name("damaged").write_bytes(data[:size])
                self._server.ask(f"{route}restore", {"filename": "damaged"})
        elif action:
            done = self._server.ask(f"{route}{action}", {"filename": "slot"})
            turn.slot_action_refused, turn.slot_tokens = not done, done.get("n_saved", done.get("n_restored"))

    def _request(self, step: Step) -> tuple[str, Json, int]:
        route, file = (CHAT, step.chat_file) if self._over_chat and step.chat_file else (step.route, step.file)
        body: Json = json.loads((self._folder / file).read_bytes())
        drift = 0
        for each in step.replies:
            if each["file"] == file and (said := self._turns[each["turn"] - 1].reply).answered:
                holder: Any = body
                for key in each["path"][:-1]:
                    holder = holder[key]
                stand_in, live = holder[each["path"][-1]], getattr(said.first, each["part"])
                holder[each["path"][-1]], drift = live, drift + len(live) - len(stand_in)
        for number in step.edits:
            if number == step.number:
                self._places[number] = self._aim(step, body)
            _edit(body["messages"], *self._places[number])
        return route, body, drift

    def _aim(self, step: Step, body: Json) -> tuple[int, int, int]:
        assert step.aim
        contents, offset = [each["content"] for each in body["messages"]], step.aim["offset"]
        if step.aim["at"] == "last-edit":
            message, _, character = self._places[step.edits[-2]]
            message = min(message, len(contents) - 1)
            character += offset
        else:
            if any(turn.events is None and not turn.overlapped for turn in self._turns):
                raise CannotTell(f"turn {step.number} edits at a checkpoint, and the log does not show where they are")
            places = self._places_of_tokens(body)
            ends = [each.created.tokens - 1 for each in reversed(checkpoints_after(self._turns).held)]
            if inside := [places[end + offset] for end in ends if end in places and end + offset in places]:
                message, character = inside[min(step.aim["older"], len(inside) - 1)]
            else:
                message = max(range(len(contents)), key=lambda index: len(contents[index]))
                character = len(contents[message]) // 2 + offset
        return message, len(contents[message]), max(0, min(character, len(contents[message]) - 1))

    def _places_of_tokens(self, body: Json) -> dict[int, tuple[int, int]]:
        """For each token that starts inside a message's text: the message, and the character."""
        text = self._server.ask("/apply-template", body).get("prompt")
        if not text or not (listed := self._tokenize(text, with_pieces=True)):
            raise CannotTell("the server would not tokenize a prompt")
        places, cursor = {}, 0  # by the prompt's byte
        encoded = text.encode()
        for index, message in enumerate(body["messages"]):
            if (start := encoded.find(message["content"].encode(), cursor)) >= 0:
                cursor = start
                for position, character in enumerate(message["content"]):
                    for _ in character.encode():
                        places[cursor], cursor = (index, position), cursor + 1
        sizes = [len(piece.encode() if isinstance(piece := each["piece"], str) else piece) for each in listed]
        starts = itertools.accumulate(sizes, initial=min(0, len(encoded) - sum(sizes)))  # less a BOS token
        return {token: places[start] for token, start in enumerate(starts) if start in places}

    def _measure(self, turn: Turn) -> None:
        """Asks for the prompt's tokens, which leaves the cache as it is."""
        contents = [each.get("content") for each in turn.body.get("messages", [])]
        has_images = any("image_url" in part for each in contents if isinstance(each, list) for part in each)
        if turn.route in (CHAT, "/v1/completions") and not has_images:
            text = (self._server.ask("/apply-template", turn.body) if turn.route == CHAT else turn.body).get("prompt")
            turn.tokens = self._tokenize(text) if isinstance(text, str) else None
            turn.length = None if turn.tokens is None else len(turn.tokens)
        else:
            turn.length = turn.reply.prompt or turn.step.prompt_tokens
        turn.common = [_common_length(turn, other) for other in self._turns]

    def _tokenize(self, text: str, *, with_pieces: bool = False) -> list[Any] | None:
        body = {"content": text, "add_special": True, "parse_special": True, "with_pieces": with_pieces}
        tokens = self._server.ask("/tokenize", body).get("tokens")
        return tokens if isinstance(tokens, list) else None


def _edit(messages: list[Json], index: int, length: int, character: int) -> None:
    """Takes the next letter, unless the client has since dropped or replaced that message."""
    if index < len(messages) and len(text := messages[index]["content"]) == length:
        letters = string.ascii_lowercase
        letter = letters[(letters.find(text[character : character + 1]) + 1) % len(letters)]
        messages[index]["content"] = text[:character] + letter + text[character + 1 :]


def _common_length(one: Turn, other: Turn) -> int | None:
    if one.tokens is None or other.tokens is None:
        return None
    if (one.body.get("lora") or None) != (other.body.get("lora") or None):
        return 0  # the same token under other adapters is another token to the cache
    shorter = min(len(one.tokens), len(other.tokens))
    return next((index for index in range(shorter) if one.tokens[index] != other.tokens[index]), shorter)
