"""Two short-lived servers teach a generated model a template: one renders drafts, and one hears the model say them."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turncheck.checks.reply import misreading
from turncheck.history import Counts, Request, Response
from turncheck.history.scripts import Cue, Phrase, Script
from turncheck.http import responses
from turncheck.http.client import Client
from turncheck.runtimes.llama_cpp.models import canned_replies, generated, script
from turncheck.runtimes.llama_cpp.models.canned_replies import MAX_PIECES, Phrasebook
from turncheck.runtimes.llama_cpp.templates import cues
from turncheck.runtimes.llama_cpp.templates.renderer import Renderer
from turncheck.runtimes.llama_cpp.templates.reply_drafts import Drafter
from turncheck.runtimes.templates import Body
from turncheck.system import digests, paths

# Starts the target with the template, on this model and with these flags.
Start = Callable[[Path, Sequence[str]], contextlib.AbstractContextManager[Client]]
_DIALECT = responses.Dialect(lambda _, timings: Counts(cached=timings.cache_n), too_long="exceed_context_size_error")


@dataclass(frozen=True)
class Drafts:
    texts: Mapping[Cue, Sequence[str]]
    openings: Mapping[Cue, str]
    openers: Sequence[str]
    tools: cues.Tools

    @classmethod
    def of(cls, drafter: Drafter, wanted: Sequence[Cue]) -> "Drafts":
        texts = {cue: drafter.drafts(cue) for cue in wanted}
        openers = [drafter.opener(cue) for cue in wanted if not cue.calls]
        # A call's id, which some templates put after its result, differs in every conversation.
        openings = {cue: drafter.opening(cue).rpartition(cues.EARLIER_CALL["id"])[2] for cue in wanted}
        return cls(texts, openings, openers, drafter.tools)

    @property
    def are_built_in(self) -> bool:
        """Whether the usual generated model speaks this language already."""
        calls = [texts for cue, texts in self.texts.items() if cue.calls == cues.LOOKUP]
        opens_alike = all(text.endswith(script.OPENINGS[cue.thinking]) for cue, text in self.openings.items())
        return (
            opens_alike
            and bool(calls)
            and all(texts and _tight(texts[0]).endswith(_tight(script.CALL)) for texts in calls)
        )


@dataclass(frozen=True)
class Speaker:
    """A running server whose hybrid model can say the drafts."""

    client: Client
    book: Phrasebook
    drafts: Drafts

    def say(self, body: Body, text: str, **more: Any) -> Response:
        bias = self.book.bias(text, in_pieces=bool(more.get("stream")))
        request = Request(body={**body, "temperature": 0, "max_tokens": MAX_PIECES + 1, "logit_bias": bias, **more})
        return responses.read(request, self.client.send(request), _DIALECT)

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
        meaning = _meaning(cue, text, understood=problem is None)
        return Phrase(cue, self.drafts.openings.get(cue, ""), meaning, problem, self._problem(cue, text, stream=True))

    def _problem(self, cue: Cue, text: str, *, stream: bool) -> str | None:
        response = self.say(cues.request(cue, self.drafts.tools), text, stream=stream)
        if response.error is not None:
            return f"HTTP {response.status}: {response.error}" if response.status else response.error
        return next(iter(response.malformed), None) or misreading(_meaning(cue, text), response)


def _tight(text: str) -> str:
    return text.replace(" ", "")


def _meaning(cue: Cue, text: str, *, understood: bool = False) -> Script:
    """A template may leave out the reasoning, and the words before a call."""
    content, reasoning = (words if words in text else "" for words in (cues.content(cue), cues.THOUGHT))
    return Script(text, content, reasoning, cue.calls, understood)


def model_of(book: Phrasebook, family: str) -> Path:
    key = [digests.of_file(Path(canned_replies.__file__)), digests.of_data(book.openers, book.replies)]
    return generated.path(family, book.lexicon, key)


@contextlib.contextmanager
def rendering(start: Start) -> Iterator[Renderer]:
    with start(model_of(Phrasebook([]), "attention"), ["--no-prefill-assistant"]) as client:
        yield Renderer(client)


@contextlib.contextmanager
def speaking(start: Start, drafts: Drafts) -> Iterator[Speaker]:
    book = Phrasebook([text for texts in drafts.texts.values() for text in texts], drafts.openers)
    with scratch_folder() as scratch:
        generated.write("hybrid", scratch / "drafts.gguf", book.lexicon())
        (scratch / "drafts.gguf").chmod(0o644)
        with start(scratch / "drafts.gguf", []) as client:
            yield Speaker(client, book, drafts)


def scratch_folder() -> contextlib.AbstractContextManager[Path]:
    """In the cache, which a container engine in a virtual machine can share."""
    return paths.scratch_beside(paths.cache_folder("work") / "template")
