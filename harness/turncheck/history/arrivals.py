"""Where a request fell among others that the server was working on."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from turncheck.history.events import Event, FeatureEventKind

Moment = Literal["prefill"] | int  # of a request: during its prefill, or after it has written so many tokens
PREFILL_ENDED = FeatureEventKind("prefill-ended")


class Arrival(BaseModel):
    """Requests that have one got their slots in the order of their turns."""

    busy: list[int] = []  # the turns that were still at work when it got its slot
    ended: int = 0  # how many of the overlapping requests ended before it
    queued: bool = False  # it, or its slot action, was seen to wait
    on_time: bool = True  # it reached the server at the moment that its step names


class Span(BaseModel):
    """A request's places among a log's events."""

    started: int
    prefilled: int | None = None  # some builds do not log it
    finished: int

    def holds(self, place: int, moment: Moment) -> bool:
        if moment == "prefill":
            return self.prefilled is not None and self.started < place < self.prefilled
        return (self.prefilled or self.started) < place < self.finished


def spans(events: Sequence[Event]) -> list[Span] | None:
    """In the order of their starts. None unless each start has its end."""
    found = []
    for started, start in enumerate(events):
        if start.kind != "started":
            continue
        own = [(at, each.kind) for at, each in enumerate(events) if at > started and each.slot == start.slot]
        finished, kind = next((each for each in own if each[1] in ("started", "finished")), (0, None))
        if kind != "finished":
            return None
        prefilled = next((at for at, kind in own if kind == PREFILL_ENDED and at < finished), None)
        found.append(Span(started=started, prefilled=prefilled, finished=finished))
    return found
