"""The client's part: turns a scenario's steps into request bodies."""

import json
import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from turncheck.apis import WRITTEN, bodies
from turncheck.errors import Unsupported
from turncheck.history import Request, Response, Turn
from turncheck.history.cache_model import CacheState
from turncheck.runtimes import feature_registry
from turncheck.runtimes.base import Prompter
from turncheck.scenario import schema
from turncheck.scenario.schema import Call, Edit, Scenario, Step, Text, Tools, expand, filler, tool_list

Message = dict[str, Any]
Item = TypeVar("Item")
Place = tuple[int, int]  # message, character
STAND_IN_REPLY = "Done."
Prepared = tuple[Request, list[str]]  # with notes on where it departs from its step


@dataclass(frozen=True)
class _State:
    """One chat, just after one of its requests."""

    messages: list[Message]
    tools: list[dict[str, Any]]
    reply: list[Message] = field(default_factory=list)
    response: Response | None = None
    request: Request | None = None
    last_edit: Place | None = None


class Conversation:
    def __init__(self, scenario: Scenario, server: Prompter, turns: list[Turn]) -> None:
        """The caller appends the turns of each group of requests to `turns` before it asks for the next."""
        self._scenario, self._server, self._turns = scenario, server, turns
        self._start = _State(_with_system([], scenario.system), _definitions(scenario.tools))
        self._features = feature_registry.asked_by(scenario)
        self._chats: dict[str, list[_State]] = {}

    def requests(self) -> Iterator[list[Prepared]]:
        """In groups that are sent at the same time."""
        for group in together(list(enumerate(self._scenario.steps, 1)), lambda each: each[1].overlaps):
            prepared: list[Prepared] = []
            kept: list[tuple[int, Step, list[_State], _State]] = []
            for number, step in group:
                if step.is_outside:
                    prepared.append((self._outside(step, number), []))
                    continue
                chat = self._chats.get(step.chat, [self._start])
                chat, notes = chat[: len(chat) - step.rewind], list[str]()
                state = self._next(chat[-1], step, number, notes)
                state = replace(state, request=(request := self._chat(step, state)))
                prepared.append((request, notes))
                if step.keep:
                    kept.append((number, step, chat, state))
            yield prepared
            for number, step, chat, state in kept:
                reply, response = [self._assistant(step, number)], self._turns[number - 1].response
                self._chats[step.chat] = [*chat, replace(state, reply=reply, response=response)]

    def _next(self, last: _State, step: Step, number: int, notes: list[str]) -> _State:
        messages, place = last.messages, last.last_edit
        if step.edit:
            assert last.request, "the schema puts a request before every edit"
            place = _aim(step.edit, last.request, messages, place, self._turns, self._live_server(), notes)
            messages = _edited(messages, place)
        elif step.compact is not None:
            summary = {"role": "user", "content": expand(step.compact, f"{number} compact")}
            messages = [*(each for each in messages if each["role"] == "system"), summary]
        elif step.messages is not None:
            messages = messages[: step.after + (bool(messages) and messages[0]["role"] == "system")]
            for written in step.messages:
                message = _recorded(written, messages, last.response)
                messages = [*messages, message | {"content": self._with_attachments(message["content"], written)}]
        elif not step.resend:
            messages = [*messages, *last.reply, *self._added(step, number, last)]
        if step.drop_reasoning:
            messages = [{key: each[key] for key in each if key != "reasoning_content"} for each in messages]
        tools = last.tools if step.tools is None else _definitions(step.tools)
        state = _State(_with_system(messages, step.system), tools, last_edit=place)
        wants_padding = (step.pad_to_context, step.pad_to_batch) != (None, None)
        return self._padded(step, state, notes) if wants_padding and self._live_server() else state

    def _added(self, step: Step, number: int, last: _State) -> list[Message]:
        if step.user is not None:
            return [{"role": "user", "content": self._with_attachments(expand(step.user, f"{number} user"), step)}]
        assert step.tool is not None
        results = {
            call["id"]: self._with_attachments(expand(step.tool, f"{number} tool {index}"), step)
            for index, call in enumerate(last.reply[0]["tool_calls"])
        }
        return [{"role": "tool", "tool_call_id": call, "content": text} for call, text in results.items()]

    def _with_attachments(self, text: str, holder: Step | schema.Message) -> str:
        for feature in self._features:
            text = feature.user_text(text, holder)
        return text

    def _live_server(self) -> Prompter | None:
        return None if any(turn.ends_the_server for turn in self._turns) else self._server

    def _assistant(self, step: Step, number: int) -> Message:
        turn = self._turns[number - 1]
        real = turn.response if turn.answered and not self._server.conditions.no_answers else None
        response = real or Response(content="" if step.call else STAND_IN_REPLY)

        def text(written: Text | None, live: str, what: str) -> str:
            return live if written is None else expand(written, f"{number} {what}")

        # Words that stood in place of a call would not have come with one.
        content = "" if step.call and not response.tool_calls else response.content
        message: Message = {"role": "assistant", "content": text(step.reply, content, "reply")}
        if self._scenario.send_reasoning and (reasoning := text(step.reasoning, response.reasoning, "reasoning")):
            message["reasoning_content"] = reasoning
        if step.call:
            message["tool_calls"] = _tool_calls(step.call, str(number))
        return message

    def _chat(self, step: Step, state: _State) -> Request:
        return self._request(step, {"messages": state.messages} | ({"tools": state.tools} if state.tools else {}))

    def _outside(self, step: Step, number: int) -> Request:
        if step.request is not None:
            return self._request(step, _as_chat(step.request, step.request_api))
        text = expand(step.aside or "", f"{number} aside")
        messages = [{"role": "user", "content": text}]
        return self._request(step, {"prompt": text} if step.api == "completions" else {"messages": messages})

    def _request(self, step: Step, body: dict[str, Any]) -> Request:
        own = step.model_dump(include={"thinking", "preserve_thinking"}, exclude_none=True)
        scenario = self._scenario.model_copy(update=own)
        given = list(step.request or {})
        limit = step.max_tokens or body.get("max_tokens") or scenario.max_tokens
        # A server notices a closed connection soonest when it streams.
        stream = bool(step.disconnect) or (body.get("stream", scenario.stream) if step.stream is None else step.stream)
        if step.api == "ollama-chat":
            body = body | {"stream": False, "options": {"num_predict": limit}}
        else:
            body = (
                body
                | {"max_tokens": limit, "stream": stream}
                | ({"stream_options": {"include_usage": True}} if stream else {})
            )
        request = Request(
            api=step.request_api if given else scenario.api if step.api == "chat" else step.api,
            body=body,
            expects=step.expects,
            disconnect=bool(step.disconnect),
            while_generating=step.disconnect == "generation",
            concurrent=step.overlaps,
            arrives=step.arrives,
            wait=step.wait,
            recorded_reuse=step.recorded_reuse,
            own_fields=given,
        )
        for feature in self._features:
            feature.shape(request, step, scenario)
        return self._server.adapted(request, step, scenario)

    def _padded(self, step: Step, state: _State, notes: list[str]) -> _State:
        bare, conditions = self._server.length(self._chat(step, state)), self._server.conditions
        unit = conditions.batch if step.pad_to_context is None else conditions.context
        if unit is None or bare is None:
            raise Unsupported("padding needs the server's tokenizer, and its context or batch size")
        wanted = (
            bare + ((step.pad_to_batch or 0) - bare) % unit
            if step.pad_to_context is None
            else unit + step.pad_to_context
        )
        *earlier, last = state.messages
        length, padding = bare, 0
        for _ in range(20):
            per_token = padding / (length - bare) if length > bare else 1
            more = max(round((wanted - length) * per_token), -padding)
            if not more:
                break
            padding += more
            state = replace(state, messages=[*earlier, last | {"content": last["content"] + filler(padding, "pad")}])
            length = self._server.length(self._chat(step, state)) or wanted
        if length != wanted:
            notes.append(f"the prompt has {length:,} tokens; padding could not make it {wanted:,}")
        return state


def together(items: Sequence[Item], joins_previous: Callable[[Item], bool]) -> list[list[Item]]:
    groups: list[list[Item]] = []
    for item in items:
        if not (groups and joins_previous(item)):
            groups.append([])
        groups[-1].append(item)
    return groups


def _as_chat(body: dict[str, Any], api: bodies.ConversationApi) -> dict[str, Any]:
    """The checks read every request in this form."""
    if api == "chat":
        return dict(body)
    read = bodies.read(body, api)
    written = {key: body[key] for key in body if key in bodies.OF_THE_CONVERSATION}
    chat = {key: value for key, value in bodies.as_chat(read).items() if value}
    return (
        {key: body[key] for key in body if key not in written}
        | chat
        | {"max_tokens": read.max_tokens, WRITTEN: written}
    )


def _tool_calls(calls: Sequence[Call], place: str) -> list[dict[str, Any]]:
    return [
        {
            "id": f"call_{place}_{index}",  # the server's are random, and runs should repeat
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
        }
        for index, call in enumerate(calls)
    ]


def _recorded(written: schema.Message, earlier: list[Message], response: Response | None) -> Message:
    place = f"m{sum(each['role'] != 'system' for each in earlier)}"

    def text(recorded: Text, live: str, what: str) -> str:
        expanded = expand(recorded, f"{place} {what}")
        return live if written.as_said and len(live.encode()) == len(expanded.encode()) else expanded

    response = response or Response()
    message: Message = {"role": written.role, "content": text(written.content, response.content, "content")}
    if written.reasoning is not None:
        message["reasoning_content"] = text(written.reasoning, response.reasoning, "reasoning")
    if written.calls:
        message["tool_calls"] = _tool_calls(written.calls, place)
    if written.role == "tool":
        asked = max((index for index, each in enumerate(earlier) if "tool_calls" in each), default=None)
        answered = sum(each["role"] == "tool" for each in earlier[asked:])
        calls = [] if asked is None else earlier[asked]["tool_calls"][answered:]
        message["tool_call_id"] = calls[0]["id"] if calls else f"call_{place}"
    return message


def _with_system(messages: list[Message], system: Text | None) -> list[Message]:
    if system is None:
        return messages
    had_one = bool(messages) and messages[0]["role"] == "system"
    return [{"role": "system", "content": expand(system, "system")}, *messages[had_one:]]


def _definitions(tools: Tools) -> list[dict[str, Any]]:
    return [
        {
            "type": "function",
            "function": tool.model_dump() | {"description": expand(tool.description, f"tool {tool.name}")},
        }
        for tool in tool_list(tools)
    ]


def _aim(
    edit: Edit,
    request: Request,
    messages: Sequence[dict[str, Any]],
    last: Place | None,
    turns: Sequence[Turn],
    server: Prompter | None,
    notes: list[str],
) -> Place:
    """One token either side of a checkpoint's end decides whether a faulty restore shows."""
    contents: list[str] = [message["content"] for message in messages]
    if edit.at in ("checkpoint", "batch", "window"):
        if server and (place := _at_boundary(edit, request, turns, server)):
            return place
        notes.append(f"no {edit.at} is known to end inside a message, so the edit is in the middle of the longest")
        message = max(range(len(contents)), key=lambda index: len(contents[index]))
        character = len(contents[message]) // 2
    elif edit.at == "last-edit":
        assert last, "the schema puts an edit before this one"
        message, character = min(last[0], len(contents) - 1), last[1]
    elif edit.message > len(contents):
        raise Unsupported(f"an edit names message {edit.message}, and the request has {len(contents)}")
    else:
        message = edit.message - 1
        character = 0 if edit.at == "start" else len(contents[message]) - 1
    inside = max(0, min(character + edit.offset, len(contents[message]) - 1))
    if inside != character + edit.offset:
        notes.append("the edit's offset leaves the message, so the edit is at its edge")
    return message, inside


def _at_boundary(edit: Edit, request: Request, turns: Sequence[Turn], server: Prompter) -> Place | None:
    ends = [count - 1 for count in _boundaries(edit, request, turns, server)]
    places = server.places_of(request, [token for end in ends for token in (end, end + edit.offset)])
    inside = [aimed for at_end, aimed in zip(places[::2], places[1::2], strict=True) if at_end and aimed]
    return inside[min(edit.older, len(inside) - 1)] if inside else None


def _boundaries(edit: Edit, request: Request, turns: Sequence[Turn], server: Prompter) -> list[int]:
    """Each as the count of tokens before it, the newest first."""
    if edit.at == "checkpoint":
        return checkpoints_after(turns)
    length, batch, window = server.length(request) or 0, server.conditions.batch, server.conditions.window
    if edit.at == "window":
        return [length - window] if window else []
    return list(range(length // batch * batch, 0, -batch)) if batch else []


def checkpoints_after(turns: Sequence[Turn]) -> list[int]:
    """Each as its count of tokens, the newest first."""
    cache = CacheState()
    for turn in turns:
        cache = cache.after_turn(turn)
    return [each.tokens for each in reversed(cache.live)]


def _edited(messages: list[dict[str, Any]], place: Place) -> list[dict[str, Any]]:
    index, character = place
    content = messages[index]["content"]
    # The next letter, so that editing one place again never brings back an earlier prompt.
    letters = string.ascii_lowercase
    letter = letters[(letters.find(content[character : character + 1]) + 1) % len(letters)]
    edited = messages[index] | {"content": content[:character] + letter + content[character + 1 :]}
    return [*messages[:index], edited, *messages[index + 1 :]]
