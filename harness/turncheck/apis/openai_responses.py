"""OpenAI's Responses API."""

from turncheck.apis.base import Endpoint, Json, Translation, chat_document, token_usage, tool_call


def _responses_body(chat: Json) -> Json:
    items: list[Json] = []
    messages, instructions = chat["messages"], None
    # Streaming clients such as Codex send the system message apart.
    if chat.get("stream") and len(messages) > 1 and messages[0]["role"] == "system" and messages[0]["content"]:
        instructions, messages = messages[0]["content"], messages[1:]
    for message in messages:
        role, text = message["role"], message["content"]
        parts = list(map(_input, text)) if isinstance(text, list) else text
        if role == "tool":
            items.append({"type": "function_call_output", "call_id": message["tool_call_id"], "output": parts})
        elif role != "assistant":
            items.append({"role": role, "content": parts})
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
    return {"instructions": instructions, "input": items, "tools": tools, "max_output_tokens": chat["max_tokens"]}


def _input(part: Json) -> Json:
    if "image_url" in part:
        return {"type": "input_image", "image_url": part["image_url"]["url"]}
    return {"type": "input_text", "text": part["text"]}


def _responses_as_chat(events: list[Json]) -> Json:
    last = events[-1]
    response = last.get("response", last)
    if response.get("error") or last.get("type") == "error":
        return {"error": response.get("error") or last}
    if response["status"] not in ("completed", "incomplete"):
        raise ValueError("the response does not end as completed or incomplete")
    if "response" in last and events[0]["type"] != "response.created":
        raise ValueError("the stream does not begin with response.created")

    def text_of(kind: str) -> str:
        return "".join(
            part["text"] for item in response["output"] if item["type"] == kind for part in item.get("content") or []
        )

    calls = [
        tool_call(each["call_id"], each["name"], each["arguments"])
        for each in response["output"]
        if each["type"] == "function_call"
    ]
    finish = "length" if response["status"] == "incomplete" else "tool_calls" if calls else "stop"
    usage = response["usage"]
    cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
    return chat_document(
        text_of("message"),
        text_of("reasoning"),
        calls,
        finish,
        token_usage(usage["input_tokens"], cached, usage.get("output_tokens")),
    )


ENDPOINT = Endpoint("/v1/responses", translation=Translation(_responses_body, _responses_as_chat, "max_output_tokens"))
