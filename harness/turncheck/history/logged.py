"""What a log alone tells of requests and of their server. None always means that the log does not say."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from turncheck.apis import Api
from turncheck.history.causes import Cause

Mark = Literal[
    "created",  # a checkpoint
    "restored",
    "restore-failed",
    "reprocess",  # whatever was shared is given up
    "unmatched",  # the server says that no message of the request is in its cache
    "cleared",  # the model was loaded again for it
    "adapter",  # the cache was cleared for other adapters
    "shifted",  # tokens were cut out of the context
    "refused",
    "cancelled",
]
NoticeKind = Literal[
    "started",  # a process, or a model
    "slept",
    "ram-cache-off",
    "ram-cache-on",
    "saved",  # a prompt went into the RAM cache, or is listed as being there
    "evicted",  # the RAM cache dropped a prompt
    "too-large",  # for the RAM cache
    "purged",  # a slot was emptied to make room
    "slot-file",  # a slot was saved, restored or erased; `tokens` counts the checkpoints that came with it
    "gap",  # lines were left out
]


class Notice(NamedTuple):
    """Something that happened to the server, apart from any request."""

    kind: NoticeKind
    line: int
    slot: int | None = None
    tokens: int | None = None
    mib: float | None = None


class HeldCheckpoint(NamedTuple):
    tokens: int
    spans: bool  # it holds a sliding window, and so can be cut shorter
    line: str


@dataclass
class Fault:
    cause: Cause
    lines: list[str]
    is_fatal: bool
    is_certain: bool  # of its cause
    telling_line: str  # the one that names that


@dataclass(slots=True)
class LoggedRequest:
    line: int  # where it starts in the log
    server: str = ""  # tells apart the servers of a mixed log
    slot: int = 0
    task: int | None = None
    api: Api = "chat"
    order: int = 0  # how many requests had begun, with this one
    ended: int = 0  # and how many when it ended
    notices: tuple[Notice, ...] = ()  # since the request before
    marks: dict[Mark, str] = field(default_factory=dict)  # each with its line

    chosen_by: Literal["similarity", "age", "id"] | None = None  # how it got its slot
    similarity: float | None = None  # the share of its prompt that the slot held
    keep: float | None = None  # the share of the slot's tokens that those were
    threshold: float | None = None  # the least similarity that draws a request to a slot
    swapped: bool = False  # its slot's prompt was replaced by one from the RAM cache
    appends: bool | None = None  # the server says that it continues the last conversation
    by_messages: bool = False  # the server compares whole messages, not tokens
    messages: int | None = None

    prompt: int | None = None
    prefilled: int | None = None
    prefilled_at_least: int | None = None  # where only its progress is logged
    reused: int | None = None
    shared: int | None = None  # leading tokens in common with the cache, at least
    shared_margin: int = 0  # how many more it may be
    wasted_at_least: int = 0  # where the prompt's length is not known
    given_up_at_least: int = 0  # of what its slot held, by the checkpoints that were erased
    in_cache: int | None = None  # before it
    left_in_cache: int | None = None
    context: int | None = None
    prefill_ms: float | None = None
    searched: bool = False  # the server is seen to look for a checkpoint
    is_exact: bool = True  # False where the server counts the cache's tokens and the prompt's apart

    held: tuple[HeldCheckpoint, ...] = ()  # that its own lines show to be there at its start
    restored_from: HeldCheckpoint | None = None
    resumed_at: int | None = None  # after that restore
    created: int | None = None  # tokens in its last checkpoint
    dropped: tuple[int, ...] = ()  # checkpoints that made room for others
    checkpoint_limit: int | None = None
    has_window: bool = False

    finished: bool = False
    error: str | None = None
    too_long: bool = False
    crowded_out: bool = False  # for want of room in the cache that all slots share
    fault: Fault | None = None
    advice: str | None = None

    def quoted(self, *marks: Mark) -> list[str]:
        return [self.marks[each] for each in marks if each in self.marks]

    @property
    def restored(self) -> int | None:
        if self.restored_from:
            return self.restored_from.tokens
        return 0 if self.reused == 0 or "restore-failed" in self.marks else None

    @property
    def to_prefill(self) -> int | None:
        """Settled once the server has chosen what to reuse, even where the log ends before the prefill does."""
        if self.prefilled or self.prompt is None or self.reused is None:
            return self.prefilled
        return self.prompt - self.reused


@dataclass
class Memory:
    """Sizes in MiB, each the largest that the log shows."""

    prompt_cache: float | None = None
    prompt_cache_entries: int | None = None
    prompt_cache_limit: float | None = None  # 0: it has none
    saved_prompts: int = 0
    saved_in_all: float = 0
    evictions: int = 0
    evicted_in_all: float = 0
    checkpoint: float | None = None
    checkpoint_limit: int | None = None  # in one slot
    checkpoints_at_once: float | None = None  # in all slots
    slots: int | None = None
