"""Spells a scenario's replies in a template's syntax, and has the parrot model say them.

A short-lived server shows how the template frames a plain reply, and whether its parser reads that. Any other reply
is then put into the same frame.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from turncheck.checks.reply import misreading, parsed_arguments
from turncheck.history import Counts, Expectation, Request
from turncheck.history.scripts import After, Call, Cue, Language, Script, Vocabulary, without_cues
from turncheck.http import responses
from turncheck.http.client import Client
from turncheck.runtimes.llama_cpp.features.any_reply import Reply, Slip, StepKeys
from turncheck.runtimes.llama_cpp.features.own_fields import OwnFields
from turncheck.runtimes.llama_cpp.models import parrot
from turncheck.runtimes.llama_cpp.models.canned_replies import MARKER
from turncheck.runtimes.llama_cpp.scripted_model import ScriptedModel, calls_of
from turncheck.runtimes.llama_cpp.templates import conversations, reply_syntax
from turncheck.runtimes.llama_cpp.templates.conversations import LOOKUP, THOUGHT, TOOL
from turncheck.runtimes.llama_cpp.templates.renderer import Message, Renderer
from turncheck.runtimes.llama_cpp.templates.reply_syntax import Drafter
from turncheck.runtimes.templates import Body
from turncheck.scenario.schema import Scenario, Step, Tools, tool_list
from turncheck.system import digests, loaders

Pieces = list[tuple[int, bytes]]  # tokens, each with its text

_PROBING_LAG = 384
_SPARE = 32  # tokens, by which the end of a prompt may grow on the other side of a change
_RUN_ON = 8  # tokens that a model may add to its reply, where a grammar will not let it end
_NO_CHARACTER = [(byte, bytes([byte])) for byte in (0xE6, 0xFF)]  # half of one, and a byte that UTF-8 never has
_SPACE, _OF_JSON = (ord(" "), b" "), (b",", b":", b"]", b"}")
_WEIGHT_OF_A_MARKER = 4  # as a place for a slip, against other punctuation
_TWO_CALLS = (*LOOKUP, Call(TOOL, '{"q": "8"}'))
_NOT_IN_A_PROMPT = ("stream", "stream_options", "max_tokens")
_DIALECT = replace(reply_syntax.DIALECT, counts=lambda usage, _: Counts(generated=usage.completion_tokens))
_HERE = parrot.cues([0])  # a cue, which stands for them all while a prompt is measured


class _Prompts:
    """A server's prompts, as tokens."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._tails: dict[str, int | None] = {}

    def tokens(self, text: str) -> list[int]:
        return list(self._client.ask("/tokenize", {"content": text, "parse_special": True}).get("tokens") or [])

    def pieces(self, text: str) -> Pieces:
        found = self._client.ask("/tokenize", {"content": text, "parse_special": True, "with_pieces": True})
        pieces = [(each["id"], each["piece"]) for each in found.get("tokens") or []]
        return [(token, piece.encode() if isinstance(piece, str) else bytes(piece)) for token, piece in pieces]

    def of(self, body: Body) -> str:
        return str(self._client.ask("/apply-template", dict(body)).get("prompt") or "")

    def tail(self, body: Body) -> int | None:
        """Tokens after the last message's text. None if the template refuses the request, or leaves that text out."""
        marked = _with_last_text(body, _HERE)
        key = json.dumps({name: value for name, value in marked.items() if name not in _NOT_IN_A_PROMPT})
        if key not in self._tails:
            _, found, tail = self.of(marked).rpartition(_HERE)
            self._tails[key] = len(self.tokens(tail)) if found else None
        return self._tails[key]

    def dictating(self, body: Body, cues: str, lag: int) -> Body | None:
        """With the cues at the end of its last message, just where the model will look for them."""
        if (tail := self.tail(body)) is None or len(cues) + tail >= lag:
            return None
        text = without_cues(body["messages"][-1]["content"])
        return _with_last_text(body, text + parrot.padded(cues, lag - tail))


def _with_last_text(body: Body, text: str) -> Body:
    *earlier, last = body["messages"]
    return {**body, "messages": [*earlier, last | {"content": text}]}


@dataclass(frozen=True)
class _Frame:
    """A plain reply that the parser reads, as the model writes it."""

    cue: Cue
    text: str
    history: str  # the same, as the template spells it in a history
    has_reasoning: bool  # in the message that gave that

    def filled(self, drafter: Drafter, reply: Reply, calls: Sequence[Call]) -> Script | None:
        """The texts are put in afterwards, since a template may trim them, and a model need not."""
        words = conversations.content_for(self.cue)
        text = self._with_calls(drafter, calls) if calls else self.text
        if text is None:
            return None
        reasoning = reply.reasoning if THOUGHT in text else ""
        content = reply.text if words and words in text else ""
        fillings = {THOUGHT: reasoning} | ({words: content} if words else {})
        written = re.sub("|".join(map(re.escape, fillings)), lambda found: fillings[found[0]], text)
        return Script(written, content, reasoning, tuple(calls))

    def _with_calls(self, drafter: Drafter, calls: Sequence[Call]) -> str | None:
        """From the first call's name to the end of the turn, the model writes what the history has."""
        message = conversations.reply_for(self.cue) | ({"reasoning_content": THOUGHT} if self.has_reasoning else {})
        message["tool_calls"] = conversations.reply_for(replace(self.cue, calls=tuple(calls)))["tool_calls"]
        history = drafter.turn(self.cue, message)
        start, written = self.history.index(TOOL), self.text[self.text.index(TOOL) :]
        ending = self.history[start + len(written) :]
        if not (history.startswith(self.history[:start]) and history.endswith(ending)):
            return None
        return self.text.removesuffix(written) + history[start:].removesuffix(ending)


class _Speller:
    def __init__(self, client: Client, vocabulary: Vocabulary) -> None:
        self._client, self._vocabulary = client, vocabulary
        self._drafter, self._prompts = Drafter(Renderer(client)), _Prompts(client)
        self._frames: dict[Cue, _Frame | None] = {}
        self.longest_tail = 0

    @property
    def failures(self) -> int:
        return sum(frame is None and cue.calls != _TWO_CALLS for cue, frame in self._frames.items())

    def dictation(self, scenario: Scenario, step: Step) -> Script:
        reply = StepKeys.of(step).says
        assert reply is not None, "the schema has all steps say something"
        tools = scenario.tools if step.tools is None else step.tools
        thinking = scenario.thinking if step.thinking is None else step.thinking
        after: After = "tool" if step.user is None else "user" if tools or step.call else "user-without-tools"
        script = self._spelt(Cue(thinking, after), reply, calls_of(step))
        if script is None:  # all that is left to see is whether both sides read its text alike
            script = Script(reply.text or "Done.", reply.text or "Done.", is_sloppy=True)
        pieces = self._prompts.pieces(script.text)
        for slip in reply.slips:
            if slip.kind == "insert":
                pieces = _inserted(pieces, self._prompts.pieces(slip.text), slip.at, self._vocabulary.markers)
            else:
                pieces = _slipped(pieces, slip, self._vocabulary.markers)
        if reply.slips:
            script = replace(
                script, text=b"".join(piece for _, piece in pieces).decode(errors="replace"), is_sloppy=True
            )
        is_sure = not (script.is_sloppy or OwnFields().is_asked(scenario.model_copy(update={"steps": [step]})))
        cues = parrot.cues([token for token, _ in pieces])
        return replace(script, cues=cues, understood=is_sure and self._has_one_reading(script, tools))

    def _spelt(self, place: Cue, reply: Reply, calls: Sequence[Call]) -> Script | None:
        """A template that cannot frame several calls, or words before one, gets the first call alone."""
        shapes = [(_TWO_CALLS, calls)] if calls and (reply.text or calls[1:]) else []
        for plain, wanted in [*shapes, (LOOKUP if calls else (), calls[:1])]:
            if (cue := replace(place, calls=plain)) not in self._frames:
                self._frames[cue] = self._frame(cue)
            if (frame := self._frames[cue]) and (script := frame.filled(self._drafter, reply, wanted)):
                return script
        return None

    def _frame(self, cue: Cue) -> _Frame | None:
        body = {**conversations.request_for(cue), "temperature": 0}
        self.longest_tail = max(self.longest_tail, self._prompts.tail(body) or 0)
        corrected = None
        for text in self._drafter.drafts(cue):
            if frame := self._traced(cue, text):
                is_read, is_as_dictated = self._try(body, reply_syntax.meaning_of(cue, text))
                if is_read and is_as_dictated:
                    return frame
                corrected = corrected or (frame if is_read else None)
        return corrected

    def _traced(self, cue: Cue, text: str) -> _Frame | None:
        """Finds the history that a draft was taken from."""
        if not cue.calls:
            return _Frame(cue, text, "", has_reasoning=False)
        for origin in dict.fromkeys([cue, replace(cue, after="user")]):
            for thought in ({"reasoning_content": THOUGHT}, {}) if cue.thinking else ({},):
                history = self._drafter.turn(origin, conversations.reply_for(cue) | thought)
                if TOOL in history and history[history.index(TOOL) :].startswith(text[text.index(TOOL) :]):
                    return _Frame(origin, text, history, bool(thought))
        return None

    def _try(self, body: Body, script: Script) -> tuple[bool, bool]:
        """Whether the parser reads it, and whether the model wrote just that. A grammar may add or forbid an end."""
        cues = parrot.cues(self._prompts.tokens(script.text))
        if (dictating := self._prompts.dictating(body, cues, self._vocabulary.lag)) is None:
            return False, False
        request = Request(body={**dictating, "max_tokens": len(cues) + _RUN_ON})
        response = responses.read(request, self._client.send(request), _DIALECT)
        is_read = response.error is None and response.finish_reason != "length" and not misreading(script, response)
        return is_read, response.counts.generated in (len(cues), len(cues) + 1)  # its last token may end the turn

    def _has_one_reading(self, script: Script, tools: Tools) -> bool:
        """Not if its texts hold the syntax's own markers, or the template spelt a value as it would another."""
        values = [value for call in script.calls for value in _leaves(parsed_arguments(call.arguments))]
        texts = [script.content, script.reasoning, *(each for each in values if isinstance(each, str))]
        syntax = {*self._vocabulary.markers}
        syntax |= {marker for frame in self._frames.values() if frame for marker in MARKER.findall(frame.text)}
        if any(marker in text for marker in syntax for text in texts):
            return False
        return all(_is_spelt_plainly(value, script.text) for value in values) and not any(
            _may_be_a_string(call, tools) for call in script.calls
        )


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield value


def _is_spelt_plainly(value: Any, text: str) -> bool:
    """As JSON, or as it is and not between quotes, which some templates put around a value without escaping it."""
    if any(json.dumps(value, ensure_ascii=in_ascii) in text for in_ascii in (False, True)):
        return True
    return str(value) in text and not any(f"{quote}{value}{quote}" in text for quote in "'\"")


def _may_be_a_string(call: Call, tools: Tools) -> bool:
    """Where a syntax has no quotes, nothing tells the string `None` from null, if the parameter takes both."""
    declared = next((tool.parameters.get("properties") for tool in tool_list(tools) if tool.name == call.name), None)
    for name, value in parsed_arguments(call.arguments).items():
        schema = declared.get(name) if isinstance(declared, dict) else None
        takes_both = isinstance(schema, dict) and schema.get("type") != "string" and '"string"' in _types(schema)
        if takes_both and (not isinstance(value, str) or parsed_arguments(value) is not value):
            return True
    return False


def _types(schema: dict[str, Any]) -> str:
    return json.dumps([each.get("type") for each in (schema, *schema.get("anyOf", ())) if isinstance(each, dict)])


def _inserted(pieces: Pieces, added: Pieces, share: float, markers: Sequence[str]) -> Pieces:
    """At the edge of a marker or a tag."""
    texts = [piece.decode(errors="replace") for _, piece in pieces]
    starts = {at for at, text in enumerate(texts) if text in markers or text.startswith("<")}
    ends = {at for at, text in enumerate(texts, 1) if text in markers or text.rstrip().endswith(">")}
    edges = sorted({0, *starts, *ends, len(pieces)})
    at = edges[int(share * len(edges))]
    return [*pieces[:at], *added, *pieces[at:]]


def _slipped(pieces: Pieces, slip: Slip, markers: Sequence[str]) -> Pieces:
    """Mostly at a marker, and never within a word, where a slip only changes a text."""
    at_markers = [at for at, (_, piece) in enumerate(pieces) if piece.decode(errors="replace") in markers]
    places = sorted(at_markers * _WEIGHT_OF_A_MARKER + [at for at, each in enumerate(pieces) if not each[1].isalnum()])
    places = at_markers if slip.at_marker and at_markers else places
    at, count = places[int(slip.at * len(places))] if places else 0, slip.tokens
    before, these, rest = pieces[:at], pieces[at : at + count], pieces[at + count :]
    return {
        "drop": [*before, *rest],
        "repeat": [*before, *these, *these, *rest],
        "spread": [part for each in pieces for part in ([_SPACE, each] if each[1] in _OF_JSON else [each])],
        "stray": [*pieces, *these],
        "garble": [*before, *_NO_CHARACTER, *these, *rest],
        "swap": [*before, *rest[:count], *these, *rest[count:]],
    }.get(slip.kind, [*before, *these])


def learn(start: reply_syntax.Start, template: Path, scenario: Scenario, key: str) -> Language:
    """Markers such as <|end|> are control tokens, unless the parser reads more when they are not."""
    markers = parrot.markers_in(loaders.read_text(template))
    attempts = []
    for has_control_tokens in (True, False):
        vocabulary = Vocabulary(markers, has_control_tokens, _PROBING_LAG)
        with start(parrot.path(vocabulary), ["--no-prefill-assistant"]) as client:
            speller = _Speller(client, vocabulary)
            dictations = tuple(speller.dictation(scenario, step) for step in scenario.steps)
        lag = max(len(each.cues or "") for each in dictations) + speller.longest_tail + _SPARE
        vocabulary = replace(vocabulary, lag=-(-lag // _SPARE) * _SPARE)
        attempts.append((speller.failures, vocabulary, dictations))
        if not (speller.failures and any(map(parrot.may_be_hidden, markers))):
            break
    _, vocabulary, dictations = min(attempts, key=lambda each: each[0])
    return Language(key, digests.of_file(template), vocabulary=vocabulary, dictations=dictations)


class ParrotModel(ScriptedModel):
    """It serves one conversation, whose requests it must be given in their order."""

    is_foreign = True

    def __init__(self, language: Language, scenario: Scenario) -> None:
        assert language.vocabulary
        self.language, self._vocabulary = language, language.vocabulary
        # As text, since steps that differ only in the order of a call's arguments are equal.
        steps = (each.model_dump_json() for each in scenario.steps)
        self._dictations = dict(zip(steps, language.dictations, strict=True))
        self._sent: dict[str, Message] = {}  # by the history that it ended, as the client has that: a message with cues
        self._last: Request | None = None

    def file(self, family: str) -> Path:
        return parrot.path(self._vocabulary)

    def served_by(self, client: Client) -> None:
        self._prompts = _Prompts(client)

    def for_step(self, request: Request, step: Step) -> Request:
        script = self._dictations[step.model_dump_json()]
        reply = StepKeys.of(step).says
        is_cut = reply is not None and any(slip.kind == "cut" for slip in reply.slips)
        request.body.pop("n_probs", None)
        request.body["max_tokens"] = max(1, len(script.cues or "") + (0 if is_cut else _RUN_ON))
        return self.biased(request.model_copy(update={"script": script, "expects": "anything"}))

    def biased(self, request: Request) -> Request:
        """Where the cues must stand depends on the prompt, which each side of a change makes for itself."""
        script, messages = request.script, request.body["messages"]
        assert script
        assert script.cues is not None
        plain = [each | {"content": without_cues(each["content"])} for each in messages]
        keys = [json.dumps(plain[: end + 1]) for end in range(len(plain))]
        earlier = [self._sent.get(key, message) for key, message in zip(keys[:-1], plain, strict=False)]
        body = {**request.body, "messages": [*earlier, plain[-1]]}
        if (dictating := self._prompts.dictating(body, script.cues, self._vocabulary.lag)) is None:
            # The template refuses this history, or hides its last message. What the server makes of it still counts.
            script, dictating = replace(script, understood=False, is_sloppy=True), body
        self._sent[keys[-1]] = dictating["messages"][-1]
        request = request.model_copy(update={"body": dict(dictating), "script": script})
        request.expectation, self._last = self._reuse_of_the_last_reply(request), request
        return request

    def _reuse_of_the_last_reply(self, request: Request) -> Expectation | None:
        """Where the template would spell the reply as the model did, had the parser changed nothing in it."""
        last = self._last
        if not (last and last.script and last.script.understood and request.continues(last)):
            return None
        said, at, messages = last.script, len(last.body["messages"]), list(request.body["messages"])
        if len(messages) == at or any(each != each.strip() for each in (said.content, said.reasoning)):
            return None  # the space around a text is the parser's to keep or drop
        messages[at] = {key: value for key, value in messages[at].items() if key != "reasoning_content"}
        messages[at] |= {"content": said.content} | ({"reasoning_content": said.reasoning} if said.reasoning else {})
        cached = [*self._prompts.tokens(self._prompts.of(last.body)), *parrot.tokens_of(said.cues or "")][:-1]
        allowed = self._prompts.tokens(self._prompts.of({**request.body, "messages": messages}))
        return Expectation(least_cached=len(cached)) if cached and allowed[: len(cached)] == cached else None
