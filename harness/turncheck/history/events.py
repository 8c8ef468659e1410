"""What a server's log says: of its cache, of its faults, and of a request that is known from the log alone."""

from dataclasses import dataclass
from typing import Literal, NewType

from pydantic import BaseModel, Field

from turncheck.history.causes import Cause

EventKind = Literal[
    "started",  # the server took a request
    "prompt",  # its whole length
    "prefilled",  # tokens processed; a request may log several parts
    "created",
    "restored",
    "erased",
    "cleared",  # every checkpoint is gone
    "emptied",  # a slot has lost its tokens too
    "swapped",  # the cache was replaced or moved; with no variant and not from RAM, the log does not say how
    "stored",  # a prompt of that many tokens goes to the RAM cache, or in a log file is there
    "saved",  # what the RAM cache holds in all
    "slept",  # the server unloaded its model, and every cache with it
    "cut",  # a context shift dropped that many tokens
    "shifted",  # cached tokens were moved to other positions, which is approximate by design
    "evicted",  # the RAM cache dropped a prompt, or had no room for one
    "restore-failed",
    "unmatched",  # the server says that no message of the request is in its cache
    "reprocess",  # whatever was reused is given up
    "refused",
    "cancelled",
    "finished",  # the last line of a request
    "unread",  # a line about the cache, in words that the reader does not know
    # A live run knows the rest by other means.
    "loaded",  # a process, or a model
    "ram-cache",  # there is one
    "compared",  # a checkpoint, with the prompt
    "gap",  # lines were left out
]
FeatureEventKind = NewType("FeatureEventKind", str)  # a feature's own, which the cache model passes over

Variant = Literal[
    "invalidated",  # erased, because the prompt diverges before it
    "dropped",  # erased, to make room for another
    "superseded",  # erased for another at the same token
    "adapter",  # cleared for other adapters
    "purged",  # swapped: a slot was emptied to make room
    "slot-file",  # swapped: a slot was saved, restored or erased
    "idle",  # swapped: a slot goes to the RAM cache, and may then be emptied
    "choice",  # started, swapped: a slot is taken for a further answer to the same request
    "duplicate",  # stored: the RAM cache has that prompt already, and keeps its own copy
    "too-large",  # evicted: it never got into the RAM cache
    "off",  # ram-cache: there is none
]
Sanitizer = Literal["address", "thread", "undefined"]  # as -fsanitize names them


class Event(BaseModel):
    kind: EventKind | FeatureEventKind
    line: str
    variant: Variant | None = None
    tokens: int | None = None
    slot: int = 0
    task: int | None = None  # the server's own number for the request
    order: int = 0  # among the lines of requests that overlap
    held: int | None = None  # checkpoints, after `created` or from a slot file
    prompts: int | None = None  # after `saved`
    resumed_at: int | None = None  # after `restored`: where prefill goes on, if the log says
    whole_context: bool = False  # after `created`: it holds all that was processed so far
    spans: bool = False  # after `created`: it holds a sliding window, and so can be cut shorter
    from_ram: bool = False  # after `swapped`: a prompt came back from the RAM cache
    similarity: float | None = None  # with that: the share of the new prompt that it has
    keep: float | None = None  # and the share of its own tokens that those are
    mebibytes: float | None = None  # of a checkpoint, of a prompt in the RAM cache, or after `saved` of all of those
    limit: float | None = None  # the server's own: of checkpoints after `created`, else of MiB in the RAM cache
    kept: int | None = None  # after `cut`: the tokens before those that were dropped
    filled: int | None = None  # after `cut`: all that the context held
    is_reworded: bool = False  # it was read by its keys and stems
    line_number: int = Field(default=0, exclude=True)  # in a log file


class SanitizerReport(BaseModel):
    sanitizer: Sanitizer
    fault: str  # such as heap-use-after-free
    place: str  # a function and its file, without the line, which any patch may move
    quoted: list[str]  # the report, with its stacks

    @property
    def name(self) -> str:
        return f"{self.fault} in {self.place}"


@dataclass
class Fault:
    """A crash, a lack of memory or a driver's error."""

    cause: Cause
    lines: list[str]
    is_fatal: bool
    is_certain: bool  # of its cause
    telling_line: str  # the one that names that

    @property
    def is_suspected(self) -> bool:
        """Only a lost connection or a new start tells of it."""
        return not (self.is_fatal or self.is_certain)

    @property
    def description(self) -> str:
        """A fatal one's reads after "the server", as an exit status does."""
        lacks_memory = self.cause == Cause.OUT_OF_MEMORY
        if self.is_suspected:
            return "the server was lost while it had a request"
        if not self.is_fatal:
            return "memory could not be had" if lacks_memory else "the device's runtime gave an error"
        return "was killed" if not self.is_certain else "ran out of memory" if lacks_memory else "crashed"


@dataclass(slots=True)
class LogFacts:
    """What only a log tells of a request. Its lines may have gaps, so None always means that the log does not say."""

    line: int  # where it starts in the log
    server: str = ""  # tells apart the servers of a mixed log
    slot: int = 0
    task: int | None = None
    order: int = 0  # how many requests had begun, with this one
    ended: int = 0  # and how many when it ended

    chosen_by: Literal["similarity", "age", "id"] | None = None  # how it got its slot
    similarity: float | None = None  # the share of its prompt that the slot held
    keep: float | None = None  # the share of the slot's tokens that those were
    threshold: float | None = None  # the least similarity that draws a request to a slot
    swapped: bool = False  # its slot's prompt was replaced by one from the RAM cache
    matched: bool | None = None  # the server says that it continues the last conversation
    by_messages: bool = False  # the server compares whole messages, not tokens
    messages: int | None = None

    prefilled_at_least: int | None = None  # where only its progress is logged
    shared_margin: int = 0  # how many more tokens than `Prompt.shared` the cache may have had
    wasted_at_least: int = 0  # where the prompt's length is not known
    given_up_at_least: int = 0  # of what its slot held, by the checkpoints that were erased
    in_cache: int | None = None  # before it
    left_in_cache: int | None = None
    context: int | None = None
    prefill_ms: float | None = None
    is_exact: bool = True  # False where the server counts the cache's tokens and the prompt's apart

    held: tuple[Event, ...] = ()  # checkpoints that its own lines show to be there at its start
    searched: bool = False  # the server is seen to look for a checkpoint

    mismatch: tuple[str, str] | None = None  # the cache's text and the prompt's, around where they part
    crowded_out: bool = False  # for want of room in the cache that all slots share
    fault: Fault | None = None


@dataclass
class Memory:
    """Sizes in MiB, each the largest that a log shows."""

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
