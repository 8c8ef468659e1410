"""Tells a generated model, through a step's request, whether to answer or to call."""

import json
import re
from typing import Any

from turncheck.history import Request
from turncheck.history.scripts import Call
from turncheck.runtimes.llama_cpp.models import script
from turncheck.runtimes.llama_cpp.scripted_model import Voice
from turncheck.scenario.schema import Step, Tool
from turncheck.system import digests

_SCENARIOS_ID = re.compile(r"call_m?\d+(_\d+)?")


def steered(request: Request, step: Step, voice: Voice) -> Request:
    if voice.is_foreign:
        _shorten_call_ids(request.body)
    _note_intent(request, step, voice)
    return voice.steered(request)


def calls_of(step: Step) -> list[Call]:
    return [Call(each.name, json.dumps(each.arguments)) for each in step.call]


def _note_intent(request: Request, step: Step, voice: Voice) -> None:
    body = request.body
    takes_bias = request.api != "messages" and "logit_bias" not in body  # Anthropic's API passes none on
    if request.while_generating:
        request.intent, body["max_tokens"] = "endless", 2000
    elif step.call:
        request.intent, request.wanted_calls = "call", calls_of(step)
        offered = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", [])}
        # The script has one call. The scenario supplies others.
        can_call = offered.get(script.TOOL) == Tool(name=script.TOOL).parameters
        if not ((can_call or voice.knows(request)) and request.api != "messages"):
            request.intent, request.expects = "answer" if takes_bias else None, "anything"
            if can_call and step.messages is not None:
                body["tool_choice"] = "required"  # as its client must have, and only some builds obey
    elif takes_bias:
        request.intent = "answer"


def _shorten_call_ids(body: dict[str, Any]) -> None:
    """Mistral's templates refuse any id but nine letters or digits. A client's own ids are left as they are."""

    def short(holder: dict[str, Any], key: str) -> dict[str, Any]:
        if not _SCENARIOS_ID.fullmatch(str(holder.get(key))):
            return holder
        return holder | {key: digests.of_data(holder[key])[:9]}

    def with_short_ids(message: dict[str, Any]) -> dict[str, Any]:
        calls = [short(call, "id") for call in message.get("tool_calls") or []]
        return short(message, "tool_call_id") | ({"tool_calls": calls} if calls else {})

    if "messages" in body:
        body["messages"] = list(map(with_short_ids, body["messages"]))
