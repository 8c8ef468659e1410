"""Anthropic's Messages API."""

import json
from typing import Any

from turncheck.apis.base import Endpoint, Json, Translation, chat_document, token_usage, tool_call

_STOP_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls", "max_tokens": "length"}


def _messages_body(chat: Json) -> Json:
    def either_form(text: Any) -> Any:
        """Streaming clients such as Claude Code send blocks where others send a string."""
        return [{"type": "text", "text": text}] if chat.get("stream") and isinstance(text, str) and text else text

    system, messages = None, list[Json]()
    for message in chat["messages"]:
        role, text = message["role"], message["content"]
        if role == "system" and system is None and not messages:
            system = either_form(text)
        elif role == "tool":
            content = list(map(_block, text)) if isinstance(text, list) else either_form(text)
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}
            if not messages or messages[-1]["role"] != "user":
                messages.append({"role": "user", "content": []})
            messages[-1]["content"].append(result)
        else:
            thought = message.get("reasoning_content")
            blocks: list[Json] = [{"type": "thinking", "thinking": thought, "signature": ""}] if thought else []
            if isinstance(text, list):
                blocks += map(_block, text)
            elif text or "tool_calls" not in message:
                blocks.append({"type": "text", "text": text})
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
        "stop_sequences": [stop] if isinstance(stop := chat.get("stop"), str) else stop,
        "max_tokens": chat["max_tokens"],
    }


def _block(part: Json) -> Json:
    if "image_url" not in part:
        return part
    media_type, _, data = part["image_url"]["url"].removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _messages_as_chat(events: list[Json]) -> Json:
    if failed := [each for each in events if each.get("error")]:
        return failed[0]
    if "code" in events[-1]:  # llama-server ends a stream with the error itself, which Anthropic would wrap
        return {"error": events[-1]}
    message = events[0] if events[0]["type"] == "message" else _streamed_message(events)
    blocks, usage = message["content"], message["usage"]
    cached = usage.get("cache_read_input_tokens")
    # `input_tokens` leaves out what was read from the cache or written to it.
    prompt = usage["input_tokens"] + (cached or 0) + (usage.get("cache_creation_input_tokens") or 0)
    return chat_document(
        "".join(each.get("text", "") for each in blocks),
        "".join(each.get("thinking", "") for each in blocks),
        [
            tool_call(each["id"], each["name"], each.get("partial_json") or each.get("input", {}))
            for each in blocks
            if each["type"] == "tool_use"
        ],
        _STOP_REASONS.get(message["stop_reason"], message["stop_reason"]),
        token_usage(prompt, cached, usage.get("output_tokens")),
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


ENDPOINT = Endpoint("/v1/messages", translation=Translation(_messages_body, _messages_as_chat))
