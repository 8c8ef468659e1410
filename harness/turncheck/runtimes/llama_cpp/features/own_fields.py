"""A scenario's own body fields, and what it expects of a step."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, JsonValue, ValidationError

from turncheck.history import Expectation, History, Request
from turncheck.runtimes.feature import Feature, Json, Keys, Pick, Written, answered
from turncheck.system.strict import Strict

_HAVE_KEYS = {"messages": "request", "prompt": "aside", "tools": "tools", "stream": "stream"}


def _addresses(value: Any) -> Iterator[Any]:
    """What a server would load for a part of a message."""
    if isinstance(value, dict):
        for key, each in value.items():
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
    for key in sorted(body.keys() & {"input", "system", "multimodal_data"}):
        raise ValueError(f"`{key}` cannot be a body field, since it is a part of the conversation")
    return _with_plain_numbers(body)


def _with_plain_numbers(body: Json) -> Json:
    for key in ("max_tokens", "max_completion_tokens", "n_predict", "n", "id_slot"):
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


def _a_chat_body(body: Json) -> Json:
    body = _with_plain_numbers(body)
    try:
        _ChatBody.model_validate(body, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"not a chat request: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    contents = [message.get("content") for message in body["messages"]]
    if any(not str(each).startswith("data:") for each in _addresses(contents)):
        raise ValueError("a message names a file or a web address for the server to load; give it as a data: URL")
    return body


Fields = Annotated[dict[str, JsonValue], AfterValidator(_only_settings)]
WholeRequest = Annotated[dict[str, JsonValue], AfterValidator(_a_chat_body)]


class Scenario(Keys):
    body: Fields = Field({}, description="More fields for every request, such as cache_prompt or temperature.")


class Step(Keys):
    body: Fields = Field({}, description="More fields for this request.")
    expect: Expectation | None = None


class OwnFields(Feature):
    name = "sampling and cache_prompt"
    scenario_keys, step_keys = Scenario, Step
    needs_own_server = False
    quick = ("request-fields",)
    deep = ("request-fields@attention", "whole-requests")
    files = ("*/server/server-schema*", "*/server/server-task*", "*/server/server-common*", "common/sampling*")
    words = r"cache_prompt"

    def shape(self, request: Request, step: Strict, scenario: Written) -> None:
        request.expectation = Step.of(step).expect
        if fields := scenario.part(Scenario).body | Step.of(step).body:
            request.body |= fields
            request.own_fields = sorted({*request.own_fields, *fields})
            request.expects = "anything"

    def vary(self, scenario: Json, pick: Pick) -> None:
        scenario["api"] = "chat"
        for step in scenario["steps"]:
            step["body"] = step.get("body", {}) | pick({}, {}, {"cache_prompt": False}, {"temperature": 0.8})

    def ran(self, history: History) -> bool:
        return any(turn.request.own_fields for turn in answered(history))
