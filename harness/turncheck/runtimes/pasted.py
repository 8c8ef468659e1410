"""What the readers of a whole log share: finding a server's lines behind any prefix, and queueing its requests."""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import ClassVar, NamedTuple

from turncheck.history.causes import Cause
from turncheck.history.logged import LoggedRequest, Memory, Notice
from turncheck.runtimes import faults

MAX_WAITING = 500  # requests kept back for an earlier one that has not ended
MAX_KEPT = 600  # checkpoints or notices of one request
_ALWAYS_WAITING = 8  # late timings, or a crash, may yet be laid to these
_MAX_SHAPES = 8_000
_LONGEST_REMEMBERED = 1_000
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")
_GAP = re.compile(r"[> ]*(?:```|~~~|[\[(<]? ?(?:\.\.\.|…|snip))")
# A request's or a reply's text may imitate any line.
_SOMEONES_TEXT = re.compile(r'"(?:content|text|prompt|arguments|reasoning_content|description|output)\\?" ?:')
NOWHERE = (0, 0)

Span = tuple[int, int]
Values = tuple[str, ...]
Handler = Callable[[str, int, str, Values], None]  # takes a line's kind, number and text, and its values


class Block(NamedTuple):
    """Some of a log's lines, with their numbers in the file."""

    numbers: Sequence[int]
    lines: list[str]


class Reading(NamedTuple):
    """How to read every line of one shape. The first two values are always its server and its own text."""

    handler: Handler
    kind: str
    values: Callable[[str], Values]


def form(text: str) -> re.Pattern[str]:
    """A pattern in which `#` is a count, `%` is a decimal, and a space is any number of spaces, as pastes have."""
    count = r"([0-9]{1,12})(?![0-9]*[>…])"  # not one that a pager has cut short
    return re.compile(text.replace(" ", " *").replace("#", count).replace("%", r"([0-9]{1,12}(?:[.,][0-9]{1,6})?)"))


def decimal(text: str) -> float:
    return float(text.replace(",", "."))  # some builds print in the user's locale


def reading(handler: Handler, kind: str, line: str, start: int, spans: Sequence[Span] = ()) -> Reading | None:
    """For a line whose server wrote it from `start` on."""
    if _SOMEONES_TEXT.search(line, 0, start):
        return None
    places = [faults.source_in(line[:start]), (start, len(line)), *spans]
    return Reading(handler, kind, itemgetter(*(slice(max(0, begin), max(0, end)) for begin, end in places)))


class Assembler(ABC):
    """Gives requests out in the order in which they began."""

    more_detail: ClassVar[str]  # what makes this runtime's log say more
    names: ClassVar[re.Pattern[str]]  # of its program and its source files
    opening: ClassVar[re.Pattern[str]]  # what its lines have near their start
    stages: ClassVar[Sequence[str]]  # kinds of line, in the order in which a request has them

    def __init__(self) -> None:
        self.memory = Memory()
        self.others_faults: list[int] = []  # lines that tell of another process's end
        self._waiting: deque[LoggedRequest] = deque()
        self._begun = 0
        self._faults_alone = 0  # requests that stand only for a fault
        self._notices: dict[str, tuple[Notice, ...]] = {}  # by server
        self._readings: dict[bytes, Reading | None] = {}
        self._witness = faults.Witness(self.names)

    @abstractmethod
    def _reading(self, line: str) -> Reading | None:
        """It may not depend on which digits the line has."""

    @abstractmethod
    def _complete(self, request: LoggedRequest) -> None:
        """Works out what its lines imply."""

    @abstractmethod
    def _on_gap(self) -> None: ...

    @abstractmethod
    def _bare_request(self, number: int, server: str) -> LoggedRequest:
        """Begins one of which nothing is known."""

    @property
    def has_own_requests(self) -> bool:
        return self._begun > self._faults_alone

    def task_of(self, values: Values) -> str:
        """Tells requests apart, where lines name theirs."""
        return ""

    def readings(self, lines: list[str]) -> list[Reading | None]:
        """Lines that differ only in their digits have their values in the same columns, so a shape is parsed once."""
        if not lines:
            return []
        if len(self._readings) > _MAX_SHAPES:
            self._readings.clear()
        shapes = "\n".join(lines).encode(errors="replace").translate(_DIGITS_AS_ZERO).split(b"\n")
        known = self._readings
        if new := set(shapes).difference(known):
            examples = dict(zip(shapes, lines, strict=True))
            known.update((shape, self._any_reading(examples[shape])) for shape in new)
        found = list(map(known.__getitem__, shapes))
        for shape in new:
            if len(shape) > _LONGEST_REMEMBERED:
                del known[shape]
        return found

    def read(self, block: Block) -> None:
        for number, line, found in zip(block.numbers, block.lines, self.readings(block.lines), strict=True):
            if found:
                handler, kind, values = found
                handler(kind, number, line, values(line))

    def ready(self, *, at_end: bool = False) -> Iterator[LoggedRequest]:
        waiting = self._waiting
        while waiting and (
            at_end or len(waiting) > MAX_WAITING or (len(waiting) > _ALWAYS_WAITING and waiting[0].finished)
        ):
            request = waiting.popleft()
            if request.fault:
                self._pass_fault_on(request)
            self._complete(request)
            yield request

    def is_own(self, found: Reading, line: str) -> bool:
        """Whether only this runtime can have written the line."""
        return found.kind != "gap" and (found.kind != "fault" or bool(self.names.search(line)))

    def _any_reading(self, line: str) -> Reading | None:
        if found := self._reading(line):
            self._witness.saw_server(line.removesuffix(found.values(line)[1]))
            return found
        if _GAP.match(line):
            return reading(self._gap, "gap", line, 0)
        if (start := faults.start_in(line)) is not None:
            return reading(self._fault, "fault", line, start)
        return None

    def _begin(self, request: LoggedRequest) -> None:
        self._begun += 1
        request.order = self._begun
        if self._notices:
            request.notices = self._notices.pop(request.server, ())
        self._waiting.append(request)

    def _notice(self, server: str, notice: Notice) -> None:
        if len(self._notices) > MAX_WAITING:
            self._notices.clear()
        self._notices[server] = (*self._notices.get(server, ())[-MAX_KEPT:], notice)

    def _gap(self, kind: str, number: int, line: str, values: Values) -> None:
        if self._waiting:
            self._notice(self._waiting[-1].server, Notice("gap", number))
        self._on_gap()

    def _fault(self, kind: str, number: int, line: str, values: Values) -> None:
        if (fault := faults.fault_in(line)) is None:
            return
        server = self._witness.server_of(line, {each.server for each in self._waiting})
        if server is None:
            self.others_faults = [*self.others_faults[:4], number]
            return
        request = next((each for each in reversed(self._waiting) if server in ("", each.server)), None)
        restarted = request and any(each.kind == "started" for each in self._notices.get(request.server, ()))
        if request is None or restarted:
            request = self._bare_request(number, server)
            self._faults_alone += 1
        request.fault = faults.joined(request.fault, fault)

    def _pass_fault_on(self, request: LoggedRequest) -> None:
        later = next((each for each in self._waiting if each.server == request.server), None)
        if not (later and request.fault) or any(each.kind == "started" for each in later.notices):
            return
        # An abort is printed at once and the log by another thread, so it can overtake its own request's lines.
        if request.ended and not later.ended and (later.task or 0) > (request.task or 0):  # a restart counts from 0
            later.fault, request.fault = later.fault or request.fault, None
        elif later.ended and request.fault.cause == Cause.OUT_OF_MEMORY and not request.fault.is_fatal:
            request.fault = None  # it made do with less

    def _finish(self, request: LoggedRequest) -> None:
        request.finished, request.ended = True, self._begun
        if request.fault and request.fault.is_fatal:
            request.fault = None  # what looked like a crash was someone's text
