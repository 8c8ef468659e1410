"""How a request makes a generated model answer or call: by its script, or in a real template's language."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from turncheck.history import Request
from turncheck.history.scripts import Cue, Language, Phrase, Script
from turncheck.runtimes.llama_cpp.models import script
from turncheck.runtimes.llama_cpp.models.canned_replies import MAX_PIECES, Phrasebook
from turncheck.runtimes.llama_cpp.templates import cues, reply_syntax

_USUAL_BIASES = {"call": script.CALL_BIAS, "endless": script.ENDLESS_BIAS}
# Any other field may change what is generated, or how it is parsed.
_PLAIN_FIELDS = frozenset(
    "messages tools model chat_template_kwargs stream stream_options max_tokens temperature seed n_probs logit_bias "
    "id_slot cache_prompt".split()
)
_FOR_EVER = dict.fromkeys(script.ENDLESS_BIAS, 1000)


class Voice:
    """The script, which suits turncheck's own template."""

    language: Language | None = None
    is_foreign = False  # the server has a template that the script does not suit

    def model(self, family: str) -> Path | None:
        """None: the usual one."""
        return None

    def knows(self, request: Request) -> bool:
        """Whether it can make the very calls that the request's step names, whatever their tools."""
        return False

    def steered(self, request: Request) -> Request:
        """May be done again, for a side whose model is another."""
        bias, says = self._steering(request)
        if request.intent is None:
            return request.model_copy(update={"script": says and replace(says, understood=False)})
        body = {key: value for key, value in request.body.items() if key != "logit_bias"}
        return request.model_copy(update={"body": body | ({"logit_bias": bias} if bias else {}), "script": says})

    def doubts(self, request: Request, prompt: str | None) -> bool:
        """Whether the prompt shows that the reply was learnt for another place."""
        return False

    def _steering(self, request: Request) -> tuple[Mapping[str, int], Script | None]:
        return _USUAL_BIASES.get(request.intent or "", {}), None


class Babble(Voice):
    """The script under a template that it does not suit, for a scenario that needs it all the same."""

    is_foreign = True

    def _steering(self, request: Request) -> tuple[Mapping[str, int], Script | None]:
        return script.ENDLESS_BIAS if request.intent == "endless" else {}, Script()


class WithVocabulary(Voice):
    def __init__(self, model: Path, biases: Mapping[str, Mapping[str, int]]) -> None:
        self._model, self._biases = model, biases

    def model(self, family: str) -> Path:
        return self._model

    def _steering(self, request: Request) -> tuple[Mapping[str, int], Script | None]:
        return self._biases.get(request.intent or "", {}), None


class InLanguage(Voice):
    is_foreign = True

    def __init__(self, language: Language, *, is_same_template: bool) -> None:
        self._is_same_template = is_same_template
        self._phrases = {each.cue: each for each in language.phrases}
        self._book = Phrasebook([each.script.text for each in language.phrases], language.openers)

    def model(self, family: str) -> Path:
        return reply_syntax.model_of(self._book, family)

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
        answer = Cue(thinking, cues.after_of(request.body))
        # Failing the step's own calls, as where a template has no way to spell two, any to a tool that it calls.
        names = {each.name for each in request.wanted_calls}
        alike = [cue.calls for cue in self._phrases if cue.calls and {each.name for each in cue.calls} <= names]
        calls = [tuple(request.wanted_calls), cues.LOOKUP, *alike] if request.intent == "call" else []
        wanted = [*(replace(answer, calls=each) for each in calls), answer]
        return next((self._phrases[each] for each in wanted if each in self._phrases), None)

    def _steering(self, request: Request) -> tuple[Mapping[str, int], Script | None]:
        if request.intent == "endless":
            return _FOR_EVER, Script()
        if request.api == "completions":  # no parser reads it
            return {}, None
        if request.intent is None or (phrase := self._phrase(request)) is None:
            return {}, Script()
        body = request.body
        is_streamed = bool(body.get("stream"))
        has_room = (body.get("max_tokens") or MAX_PIECES + 1) > MAX_PIECES
        bias = self._book.bias(phrase.script.text, in_pieces=is_streamed and has_room)
        is_as_learnt = request.api == "chat" and body["messages"][-1]["role"] in ("user", "tool")
        is_plain = body.keys() <= _PLAIN_FIELDS and not body.get("temperature")
        offered = {tool["function"]["name"] for tool in body.get("tools", [])}
        is_allowed = all(each.name in offered for each in phrase.cue.calls)
        is_sure = is_as_learnt and is_plain and is_allowed and not (is_streamed and phrase.stream_problem)
        return bias, replace(phrase.script, understood=phrase.script.understood and is_sure)
