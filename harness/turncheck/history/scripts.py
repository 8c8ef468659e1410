"""What a generated model says in a real template's syntax, and what that means."""

import re
from dataclasses import dataclass
from typing import Literal

After = Literal["user", "user-without-tools", "tool"]
Intent = Literal["answer", "call", "endless"]

FIRST_CUE, PADDING = 0xE000, "~"  # cues are characters of Unicode's private area
_DICTATION = re.compile(f"[\ue000-\uf8ff][\ue000-\uf8ff{PADDING}]*\\Z")


def without_cues(text: str) -> str:
    """A message, less the dictation at its end."""
    return _DICTATION.sub("", text)


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str  # JSON


@dataclass(frozen=True)
class Cue:
    """Where a reply stands, and what it must be. A template may open the assistant's turn differently in each."""

    thinking: bool
    after: After
    calls: tuple[Call, ...] = ()  # none: an answer


@dataclass(frozen=True)
class Script:
    text: str = ""  # as the model writes it
    content: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    understood: bool = False  # a server has been seen to read it so, in such a request
    cues: str | None = None  # that dictate it to a model which says anything
    is_sloppy: bool = False  # it breaks the template's syntax, so that no reading is the right one

    @property
    def is_open_to_reading(self) -> bool:
        """It is known what the model wrote, and a server may read that in more than one way, or refuse it."""
        return self.cues is not None and not self.understood


@dataclass(frozen=True)
class Phrase:
    cue: Cue
    opening: str  # the end of the prompt that it follows
    script: Script
    problem: str | None = None  # why it was not understood
    stream_problem: str | None = None


@dataclass(frozen=True)
class Vocabulary:
    """Of a model that says anything."""

    markers: tuple[str, ...]
    has_control_tokens: bool  # the server hides markers such as <|end|> from a parser that does not ask for them
    lag: int  # tokens from a cue to what it dictates


@dataclass(frozen=True)
class Language:
    """A model's weights do not change with the server, so both sides of a change get the one that the first learnt."""

    key: str  # which template, and which cues
    template_sha256: str  # of the text that it was learnt from
    phrases: tuple[Phrase, ...] = ()
    openers: tuple[str, ...] = ()
    is_built_in: bool = False  # the template's syntax is that of turncheck's own
    vocabulary: Vocabulary | None = None
    dictations: tuple[Script, ...] = ()  # with that vocabulary: one for each of the scenario's steps
