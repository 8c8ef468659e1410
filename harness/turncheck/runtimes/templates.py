"""What a runtime can be asked about chat templates, and its answers. `templates --json` has the records' fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from turncheck.builds.sources import Source
from turncheck.http.client import Client
from turncheck.runtimes.target import Target

When = Literal["plain-chat", "tool-loop", "user-after-tool-loop", "thinking-off"]
Place = Literal["earlier-turns", "last-reply"]
Option = Mapping[str, bool | str]  # of `chat_template_kwargs`
Body = Mapping[str, Any]  # of a chat request


@dataclass(frozen=True)
class Template:
    name: str
    text: str


@dataclass(frozen=True)
class Line:
    number: int
    text: str


@dataclass(frozen=True)
class Rewrite:
    when: When
    reasoning_sent: bool
    place: Place
    tokens_lost: int  # processed again by an attention model
    tokens_lost_hybrid: int | None  # None: not measured
    shared: str  # the text just before the divergence
    was: str
    now: str
    lines: list[Line]  # of the template, that wrote what `was`


@dataclass(frozen=True)
class Tried:
    when: When
    reasoning_sent: bool
    keeps_prefix: bool | None
    reason: str | None = None  # why that is not known


@dataclass(frozen=True)
class Calls:
    status: Literal["parsed", "not-parsed", "no-tools", "unknown"]
    reason: str | None = None
    written: str | None = None  # by the generated model
    unstreamed: bool | None = None
    streamed: bool | None = None
    replayed_as_written: bool | None = None
    replayed: str | None = None  # how it renders, where that is otherwise


@dataclass(frozen=True)
class TemplateRow:
    name: str
    rewrites_history: bool | None = None
    rewrites: list[Rewrite] = field(default_factory=list)
    tried: list[Tried] = field(default_factory=list)
    option: Option | None = None  # keeps the prefix
    option_flag: str | None = None  # sets it for every request
    option_needs_reasoning: bool = False  # but only for a client that sends reasoning back
    option_needs_thinking: bool = False  # or only with thinking on
    tells_time: bool = False
    calls: Calls = Calls("unknown")
    refused: str | None = None
    quoted: list[str] = field(default_factory=list)  # from the server's log

    @property
    def tool_calls(self) -> bool | None:
        """Whether a call comes back as `tool_calls`, streamed and not. None if none could be tried."""
        return {"parsed": True, "not-parsed": False}.get(self.calls.status)


@dataclass(frozen=True)
class Survey:
    target: str
    templates: list[TemplateRow]
    byte_tokens: bool  # False: counted by the tokenizer of a server's own model
    command: list[str]
    folder: Path

    @property
    def exit_code(self) -> int:
        """A template that rewrites is no fault of the server, and so no finding."""
        judged = any(each.rewrites_history is not None or each.tool_calls is not None for each in self.templates)
        return 0 if judged else 3


class Examination(NamedTuple):
    rewrites_history: bool | None
    remedy: str  # if it does


class Rendered(NamedTuple):
    """Two requests as the server's template renders them."""

    kept: int  # tokens that the later prompt starts with
    changed: int  # tokens of the earlier prompt, and of its reply, past those
    remedy: str | None  # set if the template would have diverged there had the client only appended


@dataclass
class Setup:
    """What a report or a running server tells of itself."""

    family: str | None = None  # of the generated model that is most like its own
    slots: int | None = None
    flags: list[str] = field(default_factory=list)
    template: str | None = None
    left_out: list[str] = field(default_factory=list)
    own: dict[str, Any] = field(default_factory=dict)  # a scenario's keys, where turncheck itself started the server


class Inspector(Protocol):
    """Asks a running server about its own template, and leaves its cache alone."""

    def require_server(self) -> None:
        """Raises `BrokenEnvironment` unless a server of this runtime answers."""

    def survey(self) -> TemplateRow: ...

    def examine(self) -> Examination: ...

    def setup(self, model: str | None) -> Setup | None:
        """None if the server does not tell."""

    def compare(self, earlier: Body, later: Body, model: str | None, allowance: int) -> Rendered | None:
        """None if the server will not render them."""


class Templates(Protocol):
    def read(self, given: Sequence[Path]) -> list[Template]: ...

    def of_source(self, source: Source) -> list[Template]:
        """Raises `BadInput` if it ships none."""

    def require_start(self, target: Target) -> None:
        """Raises `BrokenEnvironment` if the target does not start even with a template that is known to be good."""

    def survey(self, target: Target, template: Template) -> TemplateRow: ...

    def inspector(self, client: Client, model: str | None = None) -> Inspector:
        """`model` picks one of a router's models."""
