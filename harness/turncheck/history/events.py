"""What a server's log says of its cache."""

from typing import Literal, NewType

from pydantic import BaseModel

EventKind = Literal[
    "started",  # the server took a request
    "prompt",  # its whole length
    "prefilled",  # tokens processed; a request may log several parts
    "created",
    "restored",
    "erased",
    "cleared",  # every checkpoint is gone
    "swapped",  # the cache was replaced or moved by means that the log does not detail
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
]
FeatureEventKind = NewType("FeatureEventKind", str)  # a feature's own, which the cache model passes over


class Event(BaseModel):
    kind: EventKind | FeatureEventKind
    line: str
    tokens: int | None = None
    slot: int = 0
    held: int | None = None  # after `created`: how many checkpoints the server says it has
    resumed_at: int | None = None  # after `restored`: where prefill goes on, if the log says
    whole_context: bool = False  # after `created`: it holds all that was processed so far
    spans: bool = False  # after `created`: it holds a sliding window, and so can be cut shorter
    from_ram: bool = False  # after `swapped`: a prompt came back from the RAM cache
    mebibytes: float | None = None  # after `created` and `saved`
    limit: float | None = None  # the server's own: of checkpoints after `created`, of MiB after `saved`
    kept: int | None = None  # after `cut`: the tokens before those that were dropped
    filled: int | None = None  # after `cut`: all that the context held
