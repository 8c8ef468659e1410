"""The parts of a request's body that a scenario may give as they are."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, JsonValue, ValidationError

from turncheck.apis import WRITTEN, bodies
from turncheck.errors import BadInput
from turncheck.system.strict import as_list

Json = dict[str, Any]

_HAVE_KEYS = {"messages": "request", "prompt": "aside", "tools": "tools", "stream": "stream"}
_ON_PURPOSE = "; to send a malformed body on purpose, put it under `then`"
_OF_MESSAGES = ("messages", "input", "system", "instructions")


def _addresses(value: Any) -> Iterator[Any]:
    """What a server would load for a part of a message."""
    if isinstance(value, dict):
        for key, each in value.items():
            if key == "arguments" or (key == "input" and value.get("type") == "tool_use"):  # of a call
                continue
            if key == "url" or (key.endswith("_url") and not isinstance(each, dict)):
                yield each
            if key.startswith("input_") and isinstance(each, dict) and ":" in str(each.get("data")):
                yield each["data"]
            yield from _addresses(each)
    elif isinstance(value, list):
        for each in value:
            yield from _addresses(each)


def _only_settings(body: Json) -> Json:
    for key in sorted(body.keys() & _HAVE_KEYS.keys()):
        raise ValueError(f"`{key}` cannot be a body field; use the key `{_HAVE_KEYS[key]}`")
    for key in sorted(body.keys() & {"input", "system", "multimodal_data", WRITTEN}):
        raise ValueError(f"`{key}` cannot be a body field, since it is a part of the conversation")
    return _with_plain_numbers(body)


def _with_plain_numbers(body: Json) -> Json:
    for key in ("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict", "n", "id_slot"):
        if not isinstance(body.get(key, 0), int | None):
            raise ValueError(f"`{key}` must be a whole number")
    return {key: value for key, value in body.items() if value is not None}


class _Function(BaseModel):
    name: str


class _Tool(BaseModel):
    function: _Function


class _Message(BaseModel):
    role: str
    content: str | list[dict[str, JsonValue]] | None = None
    tool_calls: list[_Tool] | None = None


class _ChatBody(BaseModel):
    messages: list[_Message] = Field(min_length=1)
    tools: list[_Tool] = []
    stream: bool = False


def mistake_in(body: Json, api: bodies.ConversationApi) -> str | None:
    """Of a whole request."""
    try:
        if api == "chat":
            _ChatBody.model_validate(body, strict=True)
        else:
            bodies.read(body, api)
    except ValidationError as error:
        first = error.errors()[0]
        return f"not a chat request: {'.'.join(map(str, first['loc']))}: {first['msg']}{_ON_PURPOSE}"
    except BadInput as error:
        return f"{error}{_ON_PURPOSE}"
    if any(not str(each).startswith("data:") for each in _addresses([body.get(key) for key in _OF_MESSAGES])):
        return "a message names a file or a web address for the server to load; give it as a data: URL"
    return None


LAST_IMAGE, MOST_IMAGES = 9999, 16
Images = Annotated[
    list[Annotated[int, Field(ge=0, le=LAST_IMAGE)]],
    BeforeValidator(as_list, json_schema_input_type=list[int] | int),
    Field(max_length=MOST_IMAGES),
]
Fields = Annotated[dict[str, JsonValue], AfterValidator(_only_settings)]
WholeRequest = Annotated[dict[str, JsonValue], AfterValidator(_with_plain_numbers)]
