"""A request's `logit_bias` makes a generated model answer or call: by its script, or in a real template's syntax."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from turncheck.history import Request
from turncheck.history.scripts import Call, Cue, Language, Phrase, Script
from turncheck.http.client import Client
from turncheck.runtimes.llama_cpp.models import script
from turncheck.runtimes.llama_cpp.models.canned_replies import MAX_PIECES, CannedReplies
from turncheck.runtimes.llama_cpp.templates import conversations, reply_syntax
from turncheck.scenario.schema import Step, Tool
from turncheck.system import digests

_USUAL_BIASES = {"call": script.CALL_BIAS, "endless": script.ENDLESS_BIAS}
# Any other field may change what is generated, or how it is parsed.
_PLAIN_FIELDS = frozenset(
    "messages tools model chat_template_kwargs stream stream_options max_tokens temperature seed n_probs logit_bias "
    "id_slot cache_prompt".split()
)
_FOR_EVER = dict.fromkeys(script.ENDLESS_BIAS, 1000)


class ScriptedModel:
    """The script, which suits turncheck's own template."""

    language: Language | None = None
    is_foreign = False  # the server has a template that the script does not suit

    def file(self, family: str) -> Path | None:
        """None: the usual one."""
        return None

    def served_by(self, client: Client) -> None:
        """Is called once its server has started."""

    def for_step(self, request: Request, step: Step) -> Request:
        _note_intent(request, step, self)
        return self.biased(request)

    def knows(self, request: Request) -> bool:
        """Whether it can make the very calls that the request's step names, whatever their tools."""
        return False

    def biased(self, request: Request) -> Request:
        """May be done again, for a side whose model is another."""
        bias, expected = self._bias(request)
        if request.intent is None:
            return request.model_copy(update={"script": expected and replace(expected, understood=False)})
        body = {key: value for key, value in request.body.items() if key != "logit_bias"}
        return request.model_copy(update={"body": body | ({"logit_bias": bias} if bias else {}), "script": expected})

    def doubts(self, request: Request, prompt: str | None) -> bool:
        """Whether the prompt shows that the reply was learnt for another place."""
        return False

    def _bias(self, request: Request) -> tuple[Mapping[str, int], Script | None]:
        return _USUAL_BIASES.get(request.intent or "", {}), None


class MismatchedModel(ScriptedModel):
    """The script under a template that it does not suit, for a scenario that needs it all the same."""

    is_foreign = True

    def _bias(self, request: Request) -> tuple[Mapping[str, int], Script | None]:
        return script.ENDLESS_BIAS if request.intent == "endless" else {}, Script()


class RealVocabularyModel(ScriptedModel):
    def __init__(self, model: Path, biases: Mapping[str, Mapping[str, int]]) -> None:
        self._model, self._biases = model, biases

    def file(self, family: str) -> Path:
        return self._model

    def _bias(self, request: Request) -> tuple[Mapping[str, int], Script | None]:
        return self._biases.get(request.intent or "", {}), None


class TemplateModel(ScriptedModel):
    is_foreign = True

    def __init__(self, language: Language, *, is_same_template: bool) -> None:
        self._is_same_template = is_same_template
        self._phrases = {each.cue: each for each in language.phrases}
        self._canned = CannedReplies([each.script.text for each in language.phrases], language.openers)

    def file(self, family: str) -> Path:
        return reply_syntax.model_of(self._canned, family)

    def knows(self, request: Request) -> bool:
        phrase = self._phrase(request)
        return phrase is not None and phrase.cue.calls == tuple(request.wanted_calls)

    def doubts(self, request: Request, prompt: str | None) -> bool:
        """A changed template gets no such benefit: the model would still write what it has learnt."""
        phrase = self._phrase(request)
        return self._is_same_template and not (phrase and prompt and prompt.endswith(phrase.opening))

    def _phrase(self, request: Request) -> Phrase | None:
        if "messages" not in request.body:
            return None
        options = request.body.get("chat_template_kwargs")
        thinking = not isinstance(options, dict) or options.get("enable_thinking") is not False
        answer = Cue(thinking, conversations.after_of(request.body))
        # Failing the step's own calls, as where a template has no way to spell two, any to a tool that it calls.
        names = {each.name for each in request.wanted_calls}
        alike = [cue.calls for cue in self._phrases if cue.calls and {each.name for each in cue.calls} <= names]
        calls = [tuple(request.wanted_calls), conversations.LOOKUP, *alike] if request.intent == "call" else []
        wanted = [*(replace(answer, calls=each) for each in calls), answer]
        return next((self._phrases[each] for each in wanted if each in self._phrases), None)

    def _bias(self, request: Request) -> tuple[Mapping[str, int], Script | None]:
        if request.intent == "endless":
            return _FOR_EVER, Script()
        if request.api == "completions":  # no parser reads it
            return {}, None
        if request.intent is None or (phrase := self._phrase(request)) is None:
            return {}, Script()
        body = request.body
        is_streamed = bool(body.get("stream"))
        has_room = (body.get("max_tokens") or MAX_PIECES + 1) > MAX_PIECES
        bias = self._canned.bias(phrase.script.text, in_pieces=is_streamed and has_room)
        is_as_learnt = request.api == "chat" and body["messages"][-1]["role"] in ("user", "tool")
        is_plain = body.keys() <= _PLAIN_FIELDS and not body.get("temperature")
        offered = {tool["function"]["name"] for tool in body.get("tools", [])}
        is_allowed = all(each.name in offered for each in phrase.cue.calls)
        is_sure = is_as_learnt and is_plain and is_allowed and not (is_streamed and phrase.stream_problem)
        return bias, replace(phrase.script, understood=phrase.script.understood and is_sure)


_SCENARIOS_ID = re.compile(r"call_m?\d+(_\d+)?")


def for_step(request: Request, step: Step, scripted: ScriptedModel) -> Request:
    if scripted.is_foreign:
        _shorten_call_ids(request.body)
    return scripted.for_step(request, step)


def calls_of(step: Step) -> list[Call]:
    return [Call(each.name, json.dumps(each.arguments)) for each in step.call]


def _note_intent(request: Request, step: Step, scripted: ScriptedModel) -> None:
    body = request.body
    takes_bias = request.api != "messages" and "logit_bias" not in body  # Anthropic's API passes none on
    if request.while_generating:
        request.intent, body["max_tokens"] = "endless", 2000
    elif step.call:
        request.intent, request.wanted_calls = "call", calls_of(step)
        offered = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", [])}
        # The script has one call. The scenario supplies others.
        can_call = offered.get(script.TOOL) == Tool(name=script.TOOL).parameters
        if not ((can_call or scripted.knows(request)) and request.api != "messages"):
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
