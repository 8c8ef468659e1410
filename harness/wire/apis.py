"""Anthropic's messages and OpenAI's Responses, translated from and to the chat API's shapes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.history import Request

Json = dict[str, Any]
_TRANSLATED_KEYS = ("messages", "tools", "max_tokens", "stream_options", "n_probs", "seed")
_STOP_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls", "max_tokens": "length"}


@dataclass(frozen=True)
class Translation:
    body: Callable[[Json], Json]
    as_chat: Callable[[list[Json]], Json]  # from the one document, or from a stream's events


def body_of(request: Request) -> Json:
    if request.api not in TRANSLATED:
        return request.body
    passed_on = {key: value for key, value in request.body.items() if key not in _TRANSLATED_KEYS}
    return passed_on | {key: value for key, value in TRANSLATED[request.api].body(request.body).items() if value}


def _chat_document(text: str, reasoning: str, calls: list[Json], finish: str | None, usage: Json) -> Json:
    message = {"content": text, "reasoning_content": reasoning, "tool_calls": calls}
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def _call(identifier: str, name: str, arguments: Any) -> Json:
    return {"id": identifier, "function": {"name": name, "arguments": arguments}}


def _usage(prompt: int | None, cached: int | None, generated: int | None) -> Json:
    return {"prompt_tokens": prompt, "prompt_tokens_details": {"cached_tokens": cached}, "completion_tokens": generated}


def _messages_body(chat: Json) -> Json:
    system, messages = None, list[Json]()
    for message in chat["messages"]:
        role, text = message["role"], message["content"]
        if role == "system" and system is None and not messages:
            system = text
        elif role == "tool":
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}
            if not messages or messages[-1]["role"] != "user":
                messages.append({"role": "user", "content": []})
            messages[-1]["content"].append(result)
        else:
            thought = message.get("reasoning_content")
            blocks: list[Json] = [{"type": "thinking", "thinking": thought, "signature": ""}] if thought else []
            blocks += [{"type": "text", "text": text}] if text or "tool_calls" not in message else []
            for call in message.get("tool_calls", []):
                name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
                blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
            messages.append({"role": role, "content": blocks})
    functions = [tool["function"] for tool in chat.get("tools", [])]
    tools = [
        {"name": each["name"], "description": each["description"], "input_schema": each["parameters"]}
        for each in functions
    ]
    choice = {"type": "any"} if "tool_choice" in chat else None
    return {
        "system": system,
        "messages": messages,
        "tools": tools,
        "tool_choice": choice,
        "max_tokens": chat["max_tokens"],
    }


def _messages_as_chat(events: list[Json]) -> Json:
    if failed := [each for each in events if each.get("error")]:
        return failed[0]
    message = events[0] if events[0]["type"] == "message" else _streamed_message(events)
    blocks, usage = message["content"], message["usage"]
    cached = usage.get("cache_read_input_tokens")
    # `input_tokens` leaves out what was read from the cache or written to it.
    prompt = usage["input_tokens"] + (cached or 0) + (usage.get("cache_creation_input_tokens") or 0)
    return _chat_document(
        "".join(each.get("text", "") for each in blocks),
        "".join(each.get("thinking", "") for each in blocks),
        [
            _call(each["id"], each["name"], each.get("partial_json") or each.get("input", {}))
            for each in blocks
            if each["type"] == "tool_use"
        ],
        _STOP_REASONS.get(message["stop_reason"], message["stop_reason"]),
        _usage(prompt, cached, usage.get("output_tokens")),
    )


def _streamed_message(events: list[Json]) -> Json:
    if (events[0]["type"], events[-1]["type"]) != ("message_start", "message_stop"):
        raise ValueError("the stream does not run from message_start to message_stop")
    message, blocks = events[0]["message"], dict[int, Json]()
    for event in events:
        if event["type"] == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event["type"] == "content_block_delta":
            block = blocks[event["index"]]
            block |= {key: block.get(key, "") + part for key, part in event["delta"].items() if key != "type"}
        elif event["type"] == "message_delta":
            message |= event["delta"] | {"usage": message["usage"] | event["usage"]}
    return dict(message, content=list(blocks.values()))


def _responses_body(chat: Json) -> Json:
    items: list[Json] = []
    for message in chat["messages"]:
        role, text = message["role"], message["content"]
        if role == "tool":
            items.append({"type": "function_call_output", "call_id": message["tool_call_id"], "output": text})
        elif role != "assistant":
            items.append({"role": role, "content": text})
        else:
            if thought := message.get("reasoning_content"):
                items.append(
                    {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": thought}]}
                )
            if text or "tool_calls" not in message:
                items.append({"type": "message", "role": role, "content": [{"type": "output_text", "text": text}]})
            items += [
                {"type": "function_call", "call_id": each["id"], **each["function"]}
                for each in message.get("tool_calls", [])
            ]
    tools = [{"type": "function", **tool["function"]} for tool in chat.get("tools", [])]
    return {"input": items, "tools": tools, "max_output_tokens": chat["max_tokens"]}


def _responses_as_chat(events: list[Json]) -> Json:
    last = events[-1]
    response = last.get("response", last)
    if response.get("error") or last.get("type") == "error":
        return {"error": response.get("error") or last}
    if response["status"] not in ("completed", "incomplete"):
        raise ValueError("the response does not end as completed or incomplete")

    def text_of(kind: str) -> str:
        return "".join(
            part["text"] for item in response["output"] if item["type"] == kind for part in item.get("content") or []
        )

    calls = [
        _call(each["call_id"], each["name"], each["arguments"])
        for each in response["output"]
        if each["type"] == "function_call"
    ]
    finish = "length" if response["status"] == "incomplete" else "tool_calls" if calls else "stop"
    usage = response["usage"]
    cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
    return _chat_document(
        text_of("message"),
        text_of("reasoning"),
        calls,
        finish,
        _usage(usage["input_tokens"], cached, usage.get("output_tokens")),
    )


TRANSLATED = {
    "messages": Translation(_messages_body, _messages_as_chat),
    "responses": Translation(_responses_body, _responses_as_chat),
}
