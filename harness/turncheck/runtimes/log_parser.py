"""What the parsers of log files share: finding a server's lines behind any prefix, and making turns of them."""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import ClassVar, NamedTuple

from turncheck.apis import Api
from turncheck.history import Counts, Event, EventKind, LoggedTurn, Prompt, Request, Response
from turncheck.history.causes import Cause
from turncheck.history.events import LogFacts, Memory
from turncheck.runtimes import faults
from turncheck.runtimes.log_patterns import LogPattern, Span, Values

MAX_WAITING = 500  # requests kept back for an earlier one that has not ended
MAX_KEPT = 600  # events of one request
_ALWAYS_WAITING = 8  # late timings, or a crash, may yet be laid to these
_MAX_SHAPES = 8_000
_LONGEST_REMEMBERED = 1_000
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")
_GAP = re.compile(r"[> ]*(?:```|~~~|[\[(<]? ?(?:\.\.\.|…|snip))")
# A request's or a reply's text may imitate any line.
_SOMEONES_TEXT = re.compile(r'"(?:content|text|prompt|arguments|reasoning_content|description|output)\\?" ?:')
_GAP_LINE, _FAULT_LINE = LogPattern("", "gap", name="gap"), LogPattern("", name="fault")
# Copying these is quicker than making new ones.
_BLANK, _ANSWER = LoggedTurn(number=0, request=Request(body={}), from_log=LogFacts(0)), Response()

Handler = Callable[[LogPattern, int, str, Values], None]  # takes a line's pattern, number and text, and its values


@dataclass(slots=True)
class OpenRequest(LogFacts):
    """While its lines are being read."""

    api: Api = "chat"
    before: tuple[Event, ...] = ()  # what happened to the server since the request before
    events: list[Event] = field(default_factory=list)
    kinds: set[str] = field(default_factory=set)  # of those
    prompt: int | None = None
    prefilled: int | None = None
    reused: int | None = None
    shared: int | None = None
    finished: bool = False
    error: str | None = None
    too_long: bool = False
    advice: str | None = None

    def add(self, event: Event) -> None:
        if len(self.events) < MAX_KEPT or event.kind not in self.kinds:
            self.events.append(event)
            self.kinds.add(event.kind)

    def add_first(self, event: Event) -> None:
        if event.kind not in self.kinds:
            self.add(event)

    def last(self, kind: EventKind) -> Event | None:
        """Of those with a length."""
        events = reversed(self.events) if kind in self.kinds else ()
        return next((each for each in events if each.kind == kind and each.tokens is not None), None)

    def as_turn(self, number: int) -> LoggedTurn:
        counts = Counts(prefilled=self.prefilled, cached=self.reused)
        fatal = self.fault if self.fault and self.fault.is_fatal else None
        fields = {
            "number": number,
            "request": _BLANK.request if self.api == "chat" else Request(api=self.api, body={}),
            "response": _ANSWER.model_copy(update={"error": self.error, "too_long": self.too_long, "counts": counts}),
            "exit_status": fatal and fatal.description,
            "last_words": self.fault.lines if self.fault else [],
            "events": [*self.before, *self.events],
            "prompt": Prompt(length=self.prompt, shared=self.shared),
            "advice": self.advice,
            "from_log": self,
        }
        return _BLANK.model_copy(update=fields)


class Block(NamedTuple):
    """Some of a log's lines, with their numbers in the file."""

    numbers: Sequence[int]
    lines: list[str]


class LineLayout(NamedTuple):
    """How to read every line of one shape. The first two values are always its server and its own text."""

    handler: Handler
    pattern: LogPattern
    values: Callable[[str], Values]


def layout_of(
    handler: Handler, pattern: LogPattern, line: str, start: int, spans: Sequence[Span] = ()
) -> LineLayout | None:
    """For a line whose server wrote it from `start` on."""
    if _SOMEONES_TEXT.search(line, 0, start):
        return None
    places = [faults.source_in(line[:start]), (start, len(line)), *spans]
    return LineLayout(handler, pattern, itemgetter(*(slice(max(0, begin), max(0, end)) for begin, end in places)))


class LogParser(ABC):
    """Gives requests out in the order in which they began."""

    programs: ClassVar[str]  # whose logs it reads
    more_detail: ClassVar[str]  # what makes this runtime's log say more
    names: ClassVar[re.Pattern[str]]  # of its program and its source files
    opening: ClassVar[re.Pattern[str]]  # what its lines have near their start
    stages: ClassVar[Sequence[str]]  # names of patterns, in the order in which a request has them

    def __init__(self) -> None:
        self.memory = Memory()
        self.others_faults: list[int] = []  # lines that tell of another process's end
        self._waiting: deque[OpenRequest] = deque()
        self._begun = 0
        self._given = 0
        self._faults_alone = 0  # requests that stand only for a fault
        self._pending: dict[str, tuple[Event, ...]] = {}  # by server, for its next request
        self._layouts: dict[bytes, LineLayout | None] = {}
        self._witness = faults.Witness(self.names)

    @abstractmethod
    def _layout(self, line: str) -> LineLayout | None:
        """It may not depend on which digits the line has."""

    @abstractmethod
    def _complete(self, request: OpenRequest) -> bool:
        """Works out what its lines imply. False if it was no request for the model."""

    @abstractmethod
    def _on_gap(self) -> None: ...

    @abstractmethod
    def _bare_request(self, number: int, server: str) -> OpenRequest:
        """Begins one of which nothing is known."""

    @classmethod
    def build_in(cls, text: str) -> str | None:
        """The version that the server prints as it starts."""
        return None

    @property
    def has_own_requests(self) -> bool:
        return self._begun > self._faults_alone

    def task_of(self, values: Values) -> str:
        """Tells requests apart, where lines name theirs."""
        return ""

    def layouts(self, lines: list[str]) -> list[LineLayout | None]:
        """Lines that differ only in their digits have their values in the same columns, so a shape is parsed once."""
        if not lines:
            return []
        if len(self._layouts) > _MAX_SHAPES:
            self._layouts.clear()
        shapes = "\n".join(lines).encode(errors="replace").translate(_DIGITS_AS_ZERO).split(b"\n")
        known = self._layouts
        if new := set(shapes).difference(known):
            examples = dict(zip(shapes, lines, strict=True))
            known.update((shape, self._any_layout(examples[shape])) for shape in new)
        found = list(map(known.__getitem__, shapes))
        for shape in new:
            if len(shape) > _LONGEST_REMEMBERED:
                del known[shape]
        return found

    def read(self, block: Block) -> None:
        for number, line, found in zip(block.numbers, block.lines, self.layouts(block.lines), strict=True):
            if found:
                handler, pattern, values = found
                handler(pattern, number, line, values(line))

    def ready(self, *, at_end: bool = False) -> Iterator[LoggedTurn]:
        waiting = self._waiting
        while waiting and (
            at_end or len(waiting) > MAX_WAITING or (len(waiting) > _ALWAYS_WAITING and waiting[0].finished)
        ):
            request = waiting.popleft()
            if request.fault:
                self._pass_fault_on(request)
            if self._complete(request):
                self._given += 1
                yield request.as_turn(self._given)

    def is_own(self, found: LineLayout, line: str) -> bool:
        """Whether only this runtime can have written the line."""
        if found.pattern.name == "fault":
            return bool(self.names.search(line) or (faults.names_a_server(line) and faults.fault_in(line)))
        return found.pattern.name != "gap"

    def _any_layout(self, line: str) -> LineLayout | None:
        if found := self._layout(line):
            self._witness.saw_server(line.removesuffix(found.values(line)[1]))
            return found
        if _GAP.match(line):
            return layout_of(self._gap, _GAP_LINE, line, 0)
        if (start := faults.start_in(line)) is not None:
            return layout_of(self._fault, _FAULT_LINE, line, start)
        return None

    def _begin(self, request: OpenRequest) -> None:
        self._begun += 1
        request.order = self._begun
        if self._pending:
            request.before = self._pending.pop(request.server, ())
        self._waiting.append(request)

    def _add_pending(self, server: str, event: Event) -> None:
        if len(self._pending) > MAX_WAITING:
            self._pending.clear()
        self._pending[server] = (*self._pending.get(server, ())[-MAX_KEPT:], event)

    def _gap(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        if self._waiting:
            self._add_pending(self._waiting[-1].server, pattern.event_of(line, (), 0, number))
        self._on_gap()

    def _fault(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        if (fault := faults.fault_in(line)) is None:
            return
        server = self._witness.server_of(line, {each.server for each in self._waiting})
        if server is None:
            self.others_faults = [*self.others_faults[:4], number]
            return
        request = next((each for each in reversed(self._waiting) if server in ("", each.server)), None)
        restarted = request and any(each.kind == "loaded" for each in self._pending.get(request.server, ()))
        if request is None or restarted:
            request = self._bare_request(number, server)
            self._faults_alone += 1
        request.fault = faults.joined(request.fault, fault)

    def _pass_fault_on(self, request: OpenRequest) -> None:
        later = next((each for each in self._waiting if each.server == request.server), None)
        if not (later and request.fault) or any(each.kind == "loaded" for each in later.before):
            return
        # An abort is printed at once and the log by another thread, so it can overtake its own request's lines.
        if request.ended and not later.ended and (later.task or 0) > (request.task or 0):  # a restart counts from 0
            later.fault, request.fault = later.fault or request.fault, None
        elif later.ended and request.fault.cause != Cause.DRIVER_ERROR and not request.fault.is_fatal:
            request.fault = None  # it made do with less memory, or only a connection was lost

    def _finish(self, request: OpenRequest) -> None:
        request.finished, request.ended = True, self._begun
        if request.fault and request.fault.is_fatal:
            request.fault = None  # what looked like a crash was someone's text
