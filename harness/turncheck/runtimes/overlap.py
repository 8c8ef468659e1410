"""Sends overlapping requests, each at its moment of the one before, and tells where each really fell."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from turncheck.history import Event, Request, Turn, arrivals
from turncheck.history.arrivals import Arrival, Moment
from turncheck.http.client import Client, Raw

_PAUSE = 0.002  # seconds between two looks at the server
_MOST_HELD = 2  # requests that lack their last byte, each of which takes one of a server's few threads


class Task(NamedTuple):
    """What a slot works on, or did last."""

    is_running: bool
    generated: int


class Scheduler(Protocol):
    """A view of a server's work that disturbs none of it."""

    def tasks(self) -> dict[int, Task] | None:
        """By id. None if the server does not say."""

    def queued(self) -> int:
        """How many are seen to wait for a slot."""


@dataclass(eq=False)
class _Sent:
    number: int
    request: Request
    go: threading.Event = field(default_factory=threading.Event)
    hang_up: threading.Event = field(default_factory=threading.Event)
    is_over: bool = False
    task: int | None = None
    first_count: int = 0  # of its tokens; until its prefill ends, some builds show that of the slot's last request
    follows_a_start: bool = True  # the request before had its slot when this one was sent
    was_due: bool = False  # the request before was seen to reach the moment
    queued: bool = False
    seen_on_time: bool = False  # the server had it, and the request before was still at the moment


class Overlap:
    """A moment may last only milliseconds. So each request is sent beforehand but for its last byte, and no response
    is parsed until all have arrived."""

    def __init__(self, requests: Sequence[tuple[int, Request]], scheduler: Scheduler, client: Client) -> None:
        self._requests = [_Sent(*each) for each in requests]
        self._scheduler, self._client = scheduler, client
        self._tasks = scheduler.tasks() or {}  # as last seen
        self._known = set(self._tasks)
        self._have_arrived = threading.Event()

    def send(self, exchange: Callable[[int, Request], Turn]) -> list[Turn]:
        """`exchange` does the slot action, and calls `answer`. A client hangs up only once the next has arrived."""

        def in_its_thread(index: int) -> Turn:
            sent = self._requests[index]
            try:
                if sent.request.slot_actions:
                    sent.go.wait()
                elif index >= _MOST_HELD:
                    self._requests[index - _MOST_HELD].go.wait()
                return exchange(sent.number, sent.request)
            finally:
                sent.is_over = True

        with ThreadPoolExecutor(len(self._requests)) as pool:
            try:
                turns = pool.map(in_its_thread, range(len(self._requests)))
                for index, sent in enumerate(self._requests):
                    self._let_arrive(sent, self._requests[:index])
                    if index:
                        self._hang_up(self._requests[index - 1])
                self._hang_up(self._requests[-1])
            finally:
                for each in self._requests:
                    each.go.set()
                    each.hang_up.set()
                self._have_arrived.set()
            return list(turns)

    def answer(self, number: int) -> Raw:
        sent = next(each for each in self._requests if each.number == number)

        def until_told(is_refused: Callable[[], bool]) -> None:
            while not (sent.hang_up.wait(_PAUSE) or is_refused()):
                pass

        if sent.request.disconnect:
            raw = self._client.abandon(sent.request.model_copy(update={"while_generating": False}), until_told, sent.go)
        else:
            raw = self._client.send(sent.request, sent.go)
        sent.is_over = True
        self._have_arrived.wait()
        return raw

    def add_arrivals(self, turns: Sequence[Turn], events: Sequence[Event]) -> None:
        """The log is written by the thread that gives out the slots, so its order is the true one."""
        spans = arrivals.spans(events)
        if spans is None or len(spans) != len(turns) or not all(each.follows_a_start for each in self._requests):
            return
        for index, (turn, sent, span) in enumerate(zip(turns, self._requests, spans, strict=True)):
            moment = sent.request.arrives
            started_on_time = moment is not None and spans[index - 1].holds(span.started, moment)
            turn.arrival = Arrival(
                busy=[turns[at].number for at in range(index) if spans[at].finished > span.started],
                ended=sum(each.finished < span.finished for each in spans),
                queued=sent.queued,
                on_time=moment is None or (sent.was_due and (started_on_time or sent.seen_on_time)),
            )

    def _let_arrive(self, sent: _Sent, earlier: Sequence[_Sent]) -> None:
        """Returns when the server has the request, in a slot or in its queue."""
        before, moment = earlier[-1] if earlier else None, sent.request.arrives
        if before and moment is not None:
            sent.was_due = self._wait(before, lambda: self._has_reached(before, moment))
        in_queue = sum(each.task is None and not each.is_over for each in earlier)
        at_work = [each for each in earlier if not each.is_over]
        sent.follows_a_start = not in_queue
        sent.go.set()

        def has_arrived() -> bool:
            sent.queued = bool(at_work) and sent.task is None and self._scheduler.queued() > in_queue
            return sent.queued or sent.task is not None

        if self._wait(sent, has_arrived) and before and moment is not None:
            waited_for_it = sent.queued and moment != "prefill" and at_work == [before]
            sent.seen_on_time = waited_for_it or self._is_still_at(before, moment)

    def _hang_up(self, sent: _Sent) -> None:
        if sent.request.disconnect:
            self._wait(sent, lambda: self._has_reached(sent, 1 if sent.request.while_generating else "prefill"))
            sent.hang_up.set()

    def _has_reached(self, sent: _Sent, moment: Moment) -> bool:
        if sent.task is None:
            return False
        task = self._tasks.get(sent.task)
        if moment == "prefill" or task is None or not task.is_running:
            return True
        return task.generated >= moment and task.generated != sent.first_count

    def _is_still_at(self, sent: _Sent, moment: Moment) -> bool:
        self._look()
        task = None if sent.task is None else self._tasks.get(sent.task)
        return task is not None and task.is_running and (moment != "prefill" or not task.generated)

    def _look(self) -> None:
        """New tasks belong to the requests that have none, in their order."""
        self._tasks = self._scheduler.tasks() or {}
        waiting = (each for each in self._requests if each.go.is_set() and each.task is None and not each.is_over)
        for task, sent in zip(sorted(self._tasks.keys() - self._known), waiting, strict=False):
            sent.task, sent.first_count = task, self._tasks[task].generated
        self._known |= self._tasks.keys()

    def _wait(self, sent: _Sent, has_come: Callable[[], bool]) -> bool:
        """No longer than the request lasts."""
        deadline = time.monotonic() + self._client.timeout
        while not has_come():
            was_over = sent.is_over
            time.sleep(_PAUSE)
            self._look()
            if was_over or time.monotonic() > deadline:
                return has_come()
        return True
