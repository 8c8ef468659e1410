"""Works out what a model of a template would write.

One short-lived server renders replies in a history, which gives drafts. On another, a generated model writes those
drafts, which shows whether the server's parser reads them.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from turncheck.checks.reply import misreading
from turncheck.history import Counts, Request, Response
from turncheck.history.scripts import Cue, Phrase, Script
from turncheck.http import responses
from turncheck.http.client import Client
from turncheck.runtimes.llama_cpp.models import canned_replies, generated, script
from turncheck.runtimes.llama_cpp.models.canned_replies import MARKER, MAX_PIECES, CannedReplies
from turncheck.runtimes.llama_cpp.templates import conversations
from turncheck.runtimes.llama_cpp.templates.conversations import QUESTION, RESULT, THOUGHT, Tools
from turncheck.runtimes.llama_cpp.templates.renderer import (
    OPEN_THOUGHT,
    Message,
    Renderer,
    common_length,
    with_messages,
    without_generation_prompt,
)
from turncheck.runtimes.templates import Body
from turncheck.system import digests, paths

# For a template that offers tools and never spells a call. The server may have a parser of its own for it.
COMMON_CALLS = (
    '<tool_call>\n{"name": "lookup", "arguments": {"q": "7"}}\n</tool_call>',
    '<|tool_call_start|>[lookup(q="7")]<|tool_call_end|>',
)
_MOST_DRAFTS = 8  # of one spelling
_LONGEST_OPENER, _LONGEST_TURN = 60, 8000  # characters


@dataclass(frozen=True)
class Drafter:
    """Its server must not continue a last assistant message: see --no-prefill-assistant."""

    renderer: Renderer
    tools: Tools = ()

    def drafts(self, cue: Cue) -> list[str]:
        """The likeliest first."""
        if self.renderer.prompt_or_none(conversations.request_for(cue, self.tools)) is None:
            return []
        spellings = [
            [body for turn in self._without_endings(cue, whole) for body in _bodies(self.opening(cue), turn)]
            for whole in self._turns(cue)
        ]
        found = [each for spelling in spellings for each in spelling[:_MOST_DRAFTS] if _last_words(cue) in each]
        # Jinja prints Python's spelling, which a model need not share.
        found[1:1] = [each.replace("True", "true") for each in found[:1]]
        if cue.after == "tool":  # some templates render a second round more carelessly than a first
            found += self.drafts(replace(cue, after="user"))
        return list(dict.fromkeys(found))

    def opening(self, cue: Cue) -> str:
        """All that the prompt has after the last message's text."""
        return self._rendered(cue, [])

    def opener(self, cue: Cue) -> str:
        """The end of the generation prompt that the history does not keep, once the user has spoken again."""
        asked, turn = (
            self.opening(cue),
            self._rendered(cue, [conversations.reply_for(cue), {"role": "user", "content": "Thanks."}]),
        )
        tail = asked[_shared_length(asked, turn) :]
        return tail if MARKER.match(tail) and len(tail) <= _LONGEST_OPENER else ""

    def turn(self, cue: Cue, reply: Message) -> str:
        """As the history spells it, with all that stands between it and the message before."""
        return self._rendered(cue, [reply])

    def _rendered(self, cue: Cue, added: list[Message]) -> str:
        body = with_messages(conversations.request_for(cue, self.tools), added)
        is_closed = body["messages"][-1]["role"] == "assistant"
        prompt = self.renderer.prompt_or_none(without_generation_prompt(body) if is_closed else body) or ""
        return prompt.rpartition(RESULT if cue.after == "tool" and RESULT in prompt else QUESTION)[2]

    def _turns(self, cue: Cue) -> list[str]:
        reply = conversations.reply_for(cue)
        replies = [reply | {"reasoning_content": THOUGHT}, reply] if cue.thinking else [reply]
        turns = dict.fromkeys(self.turn(cue, each) for each in replies)
        return [each for each in turns if _last_words(cue) in each and len(each) <= _LONGEST_TURN]

    def _without_endings(self, cue: Cue, turn: str) -> list[str]:
        """The token that ends a turn is not the parser's to read. It is likely where answers and calls agree again."""
        other = replace(cue, calls=() if cue.calls else conversations.LOOKUP)
        counterpart = next(iter(self._turns(other)), "")
        words_end = turn.index(_last_words(cue)) + len(_last_words(cue))
        shared_from = len(turn) - common_length(turn[::-1], counterpart[::-1])
        markers = [each.start() for each in MARKER.finditer(turn, words_end)]
        answer_ending = (
            counterpart.partition(conversations.content_for(other))[2] if cue.calls else turn[words_end:]
        ).strip()
        unshared = markers[-1] if markers and answer_ending else len(turn)
        likeliest = next((at for at in markers if at >= shared_from), unshared)
        earlier = [at for at in reversed(markers) if at < likeliest][:2]
        return [
            turn[:end]
            for end in dict.fromkeys([likeliest, *earlier, max(words_end, shared_from), words_end, len(turn)])
        ]


def _last_words(cue: Cue) -> str:
    """What every draft must hold."""
    return cue.calls[-1].name if cue.calls else conversations.content_for(cue)


def _shared_length(asked: str, turn: str) -> int:
    """Less the part of a marker."""
    at = common_length(asked, turn)
    markers = [marker for text in (asked, turn) for marker in MARKER.finditer(text)] if at < len(asked) else []
    return min([at, *(each.start() for each in markers if each.start() < at < each.end())])


def _bodies(asked: str, turn: str) -> Iterator[str]:
    """What follows the generation prompt, which may have opened a thought that the history leaves out."""
    at = _shared_length(asked, turn)
    body = turn[at:]
    if opened := OPEN_THOUGHT.search(asked):
        closer = f"{opened[1][0]}/{opened[1][1:]}"
        if body.lstrip().startswith(closer):
            yield THOUGHT + body
        elif closer not in body and THOUGHT not in body:
            yield THOUGHT + closer + body
    yield body
    if at < len(asked) and (own_opener := MARKER.match(body.lstrip())):
        yield body.lstrip()[own_opener.end() :].lstrip()


# Starts the target with the template, on this model and with these flags.
Start = Callable[[Path, Sequence[str]], contextlib.AbstractContextManager[Client]]
DIALECT = responses.Dialect(lambda _, timings: Counts(cached=timings.cache_n), too_long="exceed_context_size_error")


@dataclass(frozen=True)
class Drafts:
    texts: Mapping[Cue, Sequence[str]]
    openings: Mapping[Cue, str]
    openers: Sequence[str]
    tools: conversations.Tools

    @classmethod
    def of(cls, drafter: Drafter, wanted: Sequence[Cue]) -> "Drafts":
        texts = {cue: drafter.drafts(cue) for cue in wanted}
        openers = [drafter.opener(cue) for cue in wanted if not cue.calls]
        # A call's id, which some templates put after its result, differs in every conversation.
        openings = {cue: drafter.opening(cue).rpartition(conversations.EARLIER_CALL["id"])[2] for cue in wanted}
        return cls(texts, openings, openers, drafter.tools)

    @property
    def are_built_in(self) -> bool:
        """Whether the usual generated model writes this syntax already."""
        calls = [texts for cue, texts in self.texts.items() if cue.calls == conversations.LOOKUP]
        opens_alike = all(text.endswith(script.OPENINGS[cue.thinking]) for cue, text in self.openings.items())
        return (
            opens_alike
            and bool(calls)
            and all(texts and _tight(texts[0]).endswith(_tight(script.CALL)) for texts in calls)
        )


@dataclass(frozen=True)
class ParserProbe:
    """A running server whose hybrid model can write the drafts."""

    client: Client
    canned: CannedReplies
    drafts: Drafts

    def generate(self, body: Body, text: str, **more: Any) -> Response:
        bias = self.canned.bias(text, in_pieces=bool(more.get("stream")))
        request = Request(body={**body, "temperature": 0, "max_tokens": MAX_PIECES + 1, "logit_bias": bias, **more})
        return responses.read(request, self.client.send(request), DIALECT)

    def phrases(self) -> list[Phrase]:
        """For each cue that has drafts: the first that the parser reads as it was meant, or else the likeliest.

        Some builds die of a reply that their grammar does not expect. The list then ends before that one.
        """
        found = []
        for cue in sorted(self.drafts.texts, key=lambda cue: bool(cue.calls)):
            if texts := self.drafts.texts[cue]:
                phrase = self._best(cue, texts)
                if (phrase.problem or phrase.stream_problem) and not self.is_alive:
                    break
                found.append(phrase)
        return found

    @property
    def is_alive(self) -> bool:
        return bool(self.client.ask("/props"))

    def _best(self, cue: Cue, texts: Sequence[str]) -> Phrase:
        text, problem = texts[0], self._problem(cue, texts[0], stream=False)
        if problem and (
            other := next((each for each in texts[1:] if not self._problem(cue, each, stream=False)), None)
        ):
            text, problem = other, None
        meaning = meaning_of(cue, text, understood=problem is None)
        return Phrase(cue, self.drafts.openings.get(cue, ""), meaning, problem, self._problem(cue, text, stream=True))

    def _problem(self, cue: Cue, text: str, *, stream: bool) -> str | None:
        response = self.generate(conversations.request_for(cue, self.drafts.tools), text, stream=stream)
        if response.error is not None:
            return f"HTTP {response.status}: {response.error}" if response.status else response.error
        return next(iter(response.malformed), None) or misreading(meaning_of(cue, text), response)


def _tight(text: str) -> str:
    return text.replace(" ", "")


def meaning_of(cue: Cue, text: str, *, understood: bool = False) -> Script:
    """A template may leave out the reasoning, and the words before a call."""
    content, reasoning = (
        words if words in text else "" for words in (conversations.content_for(cue), conversations.THOUGHT)
    )
    return Script(text, content, reasoning, cue.calls, understood)


def model_of(canned: CannedReplies, family: str) -> Path:
    key = [digests.of_file(Path(canned_replies.__file__)), digests.of_data(canned.openers, canned.replies)]
    return generated.path(family, canned.lexicon, key)


@contextlib.contextmanager
def rendering(start: Start) -> Iterator[Renderer]:
    with start(model_of(CannedReplies([]), "attention"), ["--no-prefill-assistant"]) as client:
        yield Renderer(client)


@contextlib.contextmanager
def probing(start: Start, drafts: Drafts) -> Iterator[ParserProbe]:
    canned = CannedReplies([text for texts in drafts.texts.values() for text in texts], drafts.openers)
    with scratch_folder() as scratch:
        generated.write("hybrid", scratch / "drafts.gguf", canned.lexicon())
        (scratch / "drafts.gguf").chmod(0o644)
        with start(scratch / "drafts.gguf", []) as client:
            yield ParserProbe(client, canned, drafts)


def scratch_folder() -> contextlib.AbstractContextManager[Path]:
    """In the cache, which a container engine in a virtual machine can share."""
    return paths.scratch_beside(paths.cache_folder("work") / "template")
