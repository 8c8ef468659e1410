"""Logs as people paste them: takes off what surrounds a server's lines, and sorts them into requests."""

import json
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from harness.logged import LoggedRequest
from harness.printable import shortened, without_colours
from harness.runtimes.logs import MAX_LINE_BYTES

MAX_WAITING = 500  # requests kept back for an earlier one that has not ended
MAX_LINES_KEPT = 600  # of one request
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_WRAPPER = re.compile(
    r"(?:> ?"  # a Markdown quote
    rf"|(?:\w{{3,4}}\.? \d\d? |\d{{4}}-\d\d-\d\d[T ]){_CLOCK}(?:Z|[+-]\d\d:?\d\d)? ?"
    r"(?:(?:[\w.-]{1,64} )?[\w.@-]{1,64}(?:\[\d{1,9}\])?: ?|\[\w{3,7}\] \(\w{1,20}\) )?"  # journald, Lemonade
    r"|(?P<service>[\w.-]{1,64}) \| "  # docker compose
    r"|\[ ?(?P<port>\d{1,5})\] "  # llama.cpp's router
    r"){0,4}"
)
_CRASH = re.compile(
    r"[^\"]{0,300}?(?:GGML_ASSERT\(|\w\.(?:c|cpp|cu|h):\d+: (?!warning|note)|terminate called|Segmentation fault"
    r"|core dumped|code=dumped|exited with code 13[49]|(?:free|malloc)\(\): |double free)"
)


class Line(NamedTuple):
    number: int
    server: str
    text: str


def lines(file: TextIO) -> Iterator[Line]:
    number, is_rest = 0, False
    while raw := file.readline(MAX_LINE_BYTES):
        if not is_rest:
            number += 1
            for part in _inside_json(raw) if raw.startswith('{"') else [raw]:
                text = " ".join(without_colours(part).split())
                wrapper = _WRAPPER.match(text)
                assert wrapper is not None
                yield Line(number, wrapper["port"] or wrapper["service"] or "", text[wrapper.end() :])
        is_rest = not raw.endswith("\n")


def _inside_json(raw: str) -> list[str]:
    """llama.cpp's --log-jsonl, Docker's log files and journalctl's JSON."""
    try:
        record = json.loads(raw)
    except (ValueError, RecursionError):
        return []
    return str(record.get("msg") or record.get("log") or record.get("MESSAGE") or "").splitlines()


class Assembler(ABC):
    """Gives requests out in the order in which they began."""

    more_detail = ""  # what makes this runtime's log say more

    def __init__(self) -> None:
        self._waiting: deque[LoggedRequest] = deque()

    @abstractmethod
    def read(self, line: Line) -> None: ...

    @abstractmethod
    def _completed(self, request: LoggedRequest) -> LoggedRequest:
        """Works out what its lines imply."""

    @property
    def newest(self) -> LoggedRequest | None:
        return self._waiting[-1] if self._waiting else None

    def ready(self, *, at_end: bool = False) -> Iterator[LoggedRequest]:
        waiting = self._waiting
        # The newest stays, because a crash may yet be laid to it.
        while waiting and (at_end or len(waiting) > MAX_WAITING or (len(waiting) > 1 and self._is_settled(waiting[0]))):
            yield self._completed(waiting.popleft())

    def _is_settled(self, request: LoggedRequest) -> bool:
        """Whether no later line can change it."""
        return request.finished

    def _note_crash(self, line: Line) -> None:
        if self.newest and len(self.newest.crash) < 4 and _CRASH.match(line.text):
            self.newest.crash.append(shortened(line.text))


def finish(request: LoggedRequest) -> None:
    request.finished, request.crash = True, []  # what looked like a crash was someone's text
