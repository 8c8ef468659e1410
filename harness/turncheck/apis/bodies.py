"""Reads a request body of any conversation API into one form, which holds what a scenario keeps of it."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from turncheck.errors import BadInput
from turncheck.system import redaction
from turncheck.system.printable import shortened

Json = dict[str, Any]
ConversationApi = Literal["chat", "messages", "responses"]
Hider = Callable[[bytes], bytes]
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "tool": "tool"}
_ROUTES: dict[str, ConversationApi] = {
    "/chat/completions": "chat",
    "/api/chat": "chat",
    "/messages": "messages",
    "/responses": "responses",
    "/completion": "chat",  # and a `prompt` is then read as one message
    "/completions": "chat",
}
OF_THE_CONVERSATION = frozenset(
    "messages input prompt system instructions tools previous_response_id conversation".split()
)
_OF_OTHERS = {"encoding_format", "jsonrpc", "choices", "timings"}  # of embeddings, of MCP, and of responses
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie", re.I)


@dataclass(frozen=True)
class Message:
    role: str
    content: str = ""
    reasoning: str | None = None
    calls: tuple[tuple[str, str], ...] = ()  # each a name, and its arguments as a JSON object
    images: tuple[str, ...] = field(default=(), compare=False)  # as URLs; `differences` compares attachments apart


@dataclass(frozen=True)
class Body:
    api: ConversationApi
    system: str | None
    messages: list[Message]
    tools: list[Json]
    stream: bool = False
    max_tokens: int | None = None
    model: str | None = None
    template_settings: Json = field(default_factory=dict)
    raw: Json = field(default_factory=dict, compare=False, repr=False)  # as it was sent

    @property
    def is_completion(self) -> bool:
        return _is_completion(self.raw)

    @property
    def has_stored_history(self) -> bool:
        return self.api == "responses" and bool(self.raw.get("previous_response_id") or self.raw.get("conversation"))


def api_at(path: str) -> ConversationApi | None:
    return next((api for route, api in _ROUTES.items() if path.rstrip("/").endswith(route)), None)


def is_request(data: Any) -> bool:
    """Whether it is meant for a model to answer, be it well formed or not."""
    return (
        isinstance(data, dict) and bool(data.keys() & {"messages", "input", "prompt"}) and not data.keys() & _OF_OTHERS
    )


def _is_completion(data: Json) -> bool:
    return "prompt" in data and not data.keys() & {"messages", "input"}


def hiding_credentials(headers: Mapping[str, str]) -> Hider:
    """Headers are never stored. This is for a key that also stands in the conversation, as when an agent reads it."""
    words = [word for name, value in headers.items() if _SECRET_HEADER.search(name) for word in value.split()]
    secrets = [word for word in words if len(word) >= 12]
    for name, value in headers.items():
        if name.lower() in ("authorization", "x-api-key"):
            redaction.learn_named(name, value)
    return lambda data: redaction.in_bytes(data, lambda text: redaction.blanked(text, secrets))


def as_chat(body: Body) -> Json:
    """For llama-server's /apply-template, which takes no other API."""
    if body.api == "chat":
        return {key: value for key, value in body.raw.items() if key not in ("stream", "stream_options")}
    messages: list[Json] = [] if body.system is None else [{"role": "system", "content": body.system}]
    waiting: list[str] = []  # ids of calls without a result
    for number, each in enumerate(body.messages):
        message: Json = {"role": each.role, "content": each.content}
        if each.images:
            images = [{"type": "image_url", "image_url": {"url": url}} for url in each.images]
            message["content"] = [{"type": "text", "text": each.content}] * bool(each.content) + images
        if each.reasoning:
            message["reasoning_content"] = each.reasoning
        if each.calls:
            waiting = [f"c{number:04}{index:04}" for index in range(len(each.calls))]
            message["tool_calls"] = [
                {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}
                for identifier, (name, arguments) in zip(waiting, each.calls, strict=True)
            ]
        elif each.role == "tool" and waiting:
            message["tool_call_id"] = waiting.pop(0)
        messages.append(message)
    tools = [{"type": "function", "function": each} for each in body.tools]
    return {"messages": messages, "chat_template_kwargs": body.template_settings} | ({"tools": tools} if tools else {})


def api_of(data: Any) -> ConversationApi:
    """For a body that comes without its route."""
    if not isinstance(data, dict) or "messages" not in data:
        return "responses" if isinstance(data, dict) and "input" in data else "chat"
    marks = re.search(r'"input_schema": \{|"type": "(?:tool_use|tool_result|thinking|image)"', json.dumps(data))
    return "messages" if "system" in data or marks else "chat"


def read(data: Any, api: ConversationApi) -> Body:
    """Text parts are joined as llama-server joins them. Other parts than text and images are left out."""
    key = "input" if api == "responses" else "prompt" if isinstance(data, dict) and _is_completion(data) else "messages"
    if not isinstance(data, dict) or not data.get(key):
        raise BadInput(f"not a request body: it has no `{key}`")
    try:
        messages = list({"chat": _chat, "messages": _anthropic, "responses": _responses}[api](data))
        system = messages.pop(0).content if len(messages) > 1 and messages[0].role == "system" else None
        limit = data.get("max_tokens") or data.get("max_completion_tokens") or data.get("max_output_tokens")
        limit = limit or data.get("n_predict")
        return Body(
            api,
            system,
            messages or [Message("user")],
            [_tool(each) for each in data.get("tools") or [] if "name" in each.get("function", each)],
            data.get("stream") is True,
            limit if isinstance(limit, int) and limit > 0 else None,
            data.get("model") and _text(data["model"]),
            dict(data.get("chat_template_kwargs") or {}),
            data,
        )
    except KeyError as error:
        raise BadInput(f"not a request body of the {api} API: a part of it has no `{error.args[0]}`") from None
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        reason = f"{type(error).__name__}: {shortened(str(error), 60)}"
        raise BadInput(f"not a request body of the {api} API ({reason})") from None


def images_in(value: Any) -> tuple[str, ...]:
    """In any API's form."""
    if isinstance(value, list):
        return tuple(url for each in value for url in images_in(each))
    if not isinstance(value, dict):
        return ()
    if isinstance(source := value.get("source"), dict) and value.get("type") == "image":
        return (str(source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}"),)
    if image := value.get("image_url"):
        return (str(image.get("url") if isinstance(image, dict) else image),)
    return (*map(str, value.get("images") or []), *images_in([value.get("content"), value.get("output")]))


def _role(message: Json) -> str:
    if (role := message["role"]) not in _ROLES:
        raise BadInput(f"a message has the role {shortened(str(role), 40)!r}, which is none of {', '.join(_ROLES)}")
    return _ROLES[role]


def _text(content: Any, between: str = "\n") -> str:
    if content is not None and not isinstance(content, str):
        content = between.join(part["text"] for part in content if "text" in part)
    return (content or "").encode(errors="replace").decode()  # JSON can carry half of a surrogate pair


def _name(name: Any) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:128] or "_"


def _tool(tool: Json) -> Json:
    function = tool.get("function", tool)
    parameters = function.get("parameters") or function.get("input_schema") or {}
    return {
        "name": _name(function["name"]),
        "description": _text(function.get("description")),
        "parameters": json.loads(_object(dict(parameters))),
    }


def _object(arguments: Any) -> str:
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments or "{}")
        except ValueError:
            arguments = {"text": arguments}
    return _text(
        json.dumps(
            arguments if isinstance(arguments, dict) else {"value": arguments}, ensure_ascii=False, allow_nan=False
        )
    )


def _chat(data: Json) -> Iterator[Message]:
    if _is_completion(data) and not isinstance(data["prompt"], str):
        raise BadInput("its `prompt` is no plain text")
    for message in [{"role": "user", "content": data["prompt"]}] if _is_completion(data) else data["messages"]:
        thought = next(
            (message[key] for key in ("reasoning_content", "reasoning", "thinking") if message.get(key) is not None),
            None,
        )
        functions = [call["function"] for call in message.get("tool_calls") or []]
        yield Message(
            _role(message),
            _text(message.get("content")),
            None if thought is None else _text(thought),
            tuple((_name(each["name"]), _object(each.get("arguments", {}))) for each in functions),
            images_in(message),
        )


def _anthropic(data: Json) -> Iterator[Message]:
    if data.get("system") is not None:
        yield Message("system", _text(data["system"], ""))
    for message in data["messages"]:
        content = message["content"]
        blocks: dict[str, list[Json]] = {}
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            blocks.setdefault(block["type"], []).append(block)
        if blocks.keys() != {"tool_result"}:
            yield Message(
                _role(message),
                _text(blocks.get("text")),
                _text("".join(each["thinking"] for each in blocks["thinking"])) if "thinking" in blocks else None,
                tuple((_name(each["name"]), _object(each.get("input", {}))) for each in blocks.get("tool_use", [])),
                images_in(blocks.get("image")),
            )
        for each in blocks.get("tool_result", []):
            yield Message("tool", _text(each.get("content"), ""), images=images_in(each))


def _responses(data: Json) -> list[Message]:
    messages = [Message("system", _text(data["instructions"]))] if data.get("instructions") else []
    for item in [{"role": "user", "content": data["input"]}] if isinstance(data["input"], str) else data["input"]:
        kind = item.get("type", "message")
        if kind == "function_call_output":
            messages.append(Message("tool", _text(item["output"]), images=images_in(item)))
        elif kind == "message" and item["role"] != "assistant":
            messages.append(Message(_role(item), _text(item["content"]), images=images_in(item)))
        elif kind in ("message", "reasoning", "function_call"):  # parts of one reply
            reply = messages.pop() if messages and messages[-1].role == "assistant" else Message("assistant")
            if kind == "function_call":
                reply = replace(reply, calls=(*reply.calls, (_name(item["name"]), _object(item["arguments"]))))
            elif kind == "reasoning":
                reply = replace(reply, reasoning=_text(item.get("content")))
            else:
                reply = replace(reply, content=reply.content + _text(item["content"]))
            messages.append(reply)
    return messages
