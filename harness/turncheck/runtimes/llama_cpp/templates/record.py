"""What `turncheck templates` found. Its JSON has these fields."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from turncheck.runtimes.llama_cpp.templates.options import Option
from turncheck.runtimes.llama_cpp.templates.rewrites import Place
from turncheck.runtimes.llama_cpp.templates.situations import When


@dataclass(frozen=True)
class Rewrite:
    when: When
    reasoning_sent: bool
    place: Place
    tokens_lost: int  # processed again by an attention model
    tokens_lost_hybrid: int | None  # None: not measured
    shared: str  # the text just before the parting
    was: str
    now: str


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
    option_needs_reasoning: bool = False  # but only for a client that sends reasoning back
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
