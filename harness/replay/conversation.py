"""Plays the client's part: turns a scenario's steps into request bodies."""

import json
from collections.abc import Iterator
from typing import Any

from harness.errors import Unplayable
from harness.history import Request, Response, Turn
from harness.replay import edits
from harness.runtimes.base import Prompter
from harness.scenario.schema import Scenario, Step, Text
from harness.scenario.text import expand, filler

Message = dict[str, Any]
STAND_IN_REPLY = "Done."


class Conversation:
    def __init__(self, scenario: Scenario, server: Prompter, turns: list[Turn]) -> None:
        """The caller appends each request's turn to `turns` before it asks for the next."""
        self._scenario, self._server, self._turns = scenario, server, turns
        self._tools = [
            {
                "type": "function",
                "function": tool.model_dump() | {"description": expand(tool.description, f"tool {tool.name}")},
            }
            for tool in scenario.tool_list
        ]
        self._sent: list[Message] = []
        if scenario.system is not None:
            self._sent.append({"role": "system", "content": expand(scenario.system, "system")})
        self._reply: list[Message] = []
        self._last_request: Request | None = None
        self._last_edit: edits.Place | None = None

    def requests(self) -> Iterator[tuple[Request, list[str]]]:
        """Each with notes on where it departs from its step."""
        for number, step in enumerate(self._scenario.steps, 1):
            if step.aside is not None:
                yield self._aside(step, expand(step.aside, f"{number} aside")), []
                continue
            notes: list[str] = []
            messages, place = self._sent, self._last_edit
            if step.edit:
                assert self._last_request, "the schema puts a request before every edit"
                place = edits.aim(step.edit, self._last_request, place, self._turns, self._live_server(), notes)
                messages = edits.changed(messages, place)
            elif not step.resend:
                messages = [*messages, *self._reply, *self._added(step, number)]
            if step.pad_to_context is not None and self._live_server():
                messages = self._padded(step, messages, step.pad_to_context, notes)
            request = self._chat(step, messages)
            yield request, notes
            if step.keep:
                self._sent, self._last_request, self._last_edit = messages, request, place
                self._reply = [self._assistant(step, number)]

    def _live_server(self) -> Prompter | None:
        return None if any(turn.ends_the_server for turn in self._turns) else self._server

    def _added(self, step: Step, number: int) -> list[Message]:
        if step.user is not None:
            return [{"role": "user", "content": expand(step.user, f"{number} user")}]
        assert step.tool is not None
        return [
            {"role": "tool", "tool_call_id": call["id"], "content": expand(step.tool, f"{number} tool {index}")}
            for index, call in enumerate(self._reply[0]["tool_calls"])
        ]

    def _assistant(self, step: Step, number: int) -> Message:
        turn = self._turns[-1]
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
            message["tool_calls"] = [
                {
                    "id": f"call_{number}_{index}",  # the server's are random, and runs should repeat
                    "type": "function",
                    "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
                }
                for index, call in enumerate(step.call)
            ]
        return message

    def _chat(self, step: Step, messages: list[Message]) -> Request:
        return self._request(step, {"messages": messages} | ({"tools": self._tools} if self._tools else {}))

    def _aside(self, step: Step, text: str) -> Request:
        messages = [{"role": "user", "content": text}]
        return self._request(step, {"prompt": text} if step.api == "completions" else {"messages": messages})

    def _request(self, step: Step, body: dict[str, Any]) -> Request:
        scenario = self._scenario
        limit = step.max_tokens or scenario.max_tokens
        if step.api == "ollama-chat":
            return self._server.request(body | {"stream": False, "options": {"num_predict": limit}}, step, scenario)
        # A server notices a closed connection soonest when it streams.
        stream = step.disconnect or (scenario.stream if step.stream is None else step.stream)
        body = body | {"max_tokens": limit, "stream": stream}
        if stream:
            body["stream_options"] = {"include_usage": True}
        return self._server.request(body, step, scenario)

    def _padded(self, step: Step, messages: list[Message], beyond: int, notes: list[str]) -> list[Message]:
        context = self._server.conditions.context
        bare = self._server.length(self._chat(step, messages))
        if context is None or bare is None:
            raise Unplayable("`pad_to_context` needs the server's tokenizer and context size")
        wanted, length, padding, padded = context + beyond, bare, 0, messages
        for _ in range(20):
            per_token = padding / (length - bare) if length > bare else 1
            more = max(round((wanted - length) * per_token), -padding)
            if not more:
                break
            padding += more
            padded = [*messages[:-1], messages[-1] | {"content": messages[-1]["content"] + filler(padding, "pad")}]
            length = self._server.length(self._chat(step, padded)) or wanted
        if length != wanted:
            notes.append(f"the prompt has {length:,} tokens; padding could not make it {wanted:,}")
        return padded
