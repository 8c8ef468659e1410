"""Plays the client's part: turns a scenario's steps into request bodies."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from turncheck.engine import edits
from turncheck.errors import Unplayable
from turncheck.history import Request, Response, Turn
from turncheck.runtimes import feature_registry
from turncheck.runtimes.base import Prompter
from turncheck.scenario import schema
from turncheck.scenario.schema import Call, Scenario, Step, Text, Tools, tool_list
from turncheck.scenario.text import expand, filler

Message = dict[str, Any]
Item = TypeVar("Item")
STAND_IN_REPLY = "Done."
Prepared = tuple[Request, list[str]]  # with notes on where it departs from its step


@dataclass(frozen=True)
class _State:
    """One chat, just after one of its requests."""

    messages: list[Message]
    tools: list[dict[str, Any]]
    reply: list[Message] = field(default_factory=list)
    said: Response | None = None
    request: Request | None = None
    last_edit: edits.Place | None = None


class Conversation:
    def __init__(self, scenario: Scenario, server: Prompter, turns: list[Turn]) -> None:
        """The caller appends the turns of each group of requests to `turns` before it asks for the next."""
        self._scenario, self._server, self._turns = scenario, server, turns
        self._start = _State(_with_system([], scenario.system), _definitions(scenario.tools))
        self._features = feature_registry.asked_by(scenario)
        self._chats: dict[str, list[_State]] = {}

    def requests(self) -> Iterator[list[Prepared]]:
        """In groups that are sent at the same time."""
        for group in together(list(enumerate(self._scenario.steps, 1)), lambda each: each[1].concurrent):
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
                reply, said = [self._assistant(step, number)], self._turns[number - 1].response
                self._chats[step.chat] = [*chat, replace(state, reply=reply, said=said)]

    def _next(self, last: _State, step: Step, number: int, notes: list[str]) -> _State:
        messages, place = last.messages, last.last_edit
        if step.edit:
            assert last.request, "the schema puts a request before every edit"
            place = edits.aim(step.edit, last.request, messages, place, self._turns, self._live_server(), notes)
            messages = edits.changed(messages, place)
        elif step.compact is not None:
            summary = {"role": "user", "content": expand(step.compact, f"{number} compact")}
            messages = [*(each for each in messages if each["role"] == "system"), summary]
        elif step.messages is not None:
            messages = messages[: step.after + (bool(messages) and messages[0]["role"] == "system")]
            for written in step.messages:
                messages = [*messages, _recorded(written, messages, last.said)]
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
            text = expand(step.user, f"{number} user")
            for feature in self._features:
                text = feature.user_text(text, step)
            return [{"role": "user", "content": text}]
        assert step.tool is not None
        return [
            {"role": "tool", "tool_call_id": call["id"], "content": expand(step.tool, f"{number} tool {index}")}
            for index, call in enumerate(last.reply[0]["tool_calls"])
        ]

    def _live_server(self) -> Prompter | None:
        return None if any(turn.ends_the_server for turn in self._turns) else self._server

    def _assistant(self, step: Step, number: int) -> Message:
        turn = self._turns[number - 1]
        real = turn.response if turn.answered and not self._server.conditions.no_answers else None
        said = real or Response(content="" if step.call else STAND_IN_REPLY)

        def text(written: Text | None, live: str, what: str) -> str:
            return live if written is None else expand(written, f"{number} {what}")

        # Words that stood in place of a call would not have come with one.
        content = "" if step.call and not said.tool_calls else said.content
        message: Message = {"role": "assistant", "content": text(step.reply, content, "reply")}
        if self._scenario.send_reasoning and (reasoning := text(step.reasoning, said.reasoning, "reasoning")):
            message["reasoning_content"] = reasoning
        if step.call:
            message["tool_calls"] = _tool_calls(step.call, str(number))
        return message

    def _chat(self, step: Step, state: _State) -> Request:
        return self._request(step, {"messages": state.messages} | ({"tools": state.tools} if state.tools else {}))

    def _outside(self, step: Step, number: int) -> Request:
        if step.request is not None:
            return self._request(step, dict(step.request))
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
            api=scenario.api if step.api == "chat" and not given else step.api,
            body=body,
            expects=step.expects,
            disconnect=bool(step.disconnect),
            while_generating=step.disconnect == "generation",
            concurrent=step.concurrent,
            wait=step.wait,
            own_fields=given,
        )
        for feature in self._features:
            feature.shape(request, step, scenario)
        return self._server.adapted(request, step, scenario)

    def _padded(self, step: Step, state: _State, notes: list[str]) -> _State:
        bare, conditions = self._server.length(self._chat(step, state)), self._server.conditions
        unit = conditions.batch if step.pad_to_context is None else conditions.context
        if unit is None or bare is None:
            raise Unplayable("padding needs the server's tokenizer, and its context or batch size")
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


def _tool_calls(calls: Sequence[Call], place: str) -> list[dict[str, Any]]:
    return [
        {
            "id": f"call_{place}_{index}",  # the server's are random, and runs should repeat
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
        }
        for index, call in enumerate(calls)
    ]


def _recorded(written: schema.Message, earlier: list[Message], said: Response | None) -> Message:
    place = f"m{sum(each['role'] != 'system' for each in earlier)}"

    def text(recorded: Text, live: str, what: str) -> str:
        expanded = expand(recorded, f"{place} {what}")
        return live if written.as_said and len(live.encode()) == len(expanded.encode()) else expanded

    said = said or Response()
    message: Message = {"role": written.role, "content": text(written.content, said.content, "content")}
    if written.reasoning is not None:
        message["reasoning_content"] = text(written.reasoning, said.reasoning, "reasoning")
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
