"""Follows a server's log, and ties lines to a request by its first and last line, never by time."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, Protocol

from turncheck.history import Event, EventKind
from turncheck.system import redaction
from turncheck.system.printable import shape, shortened

MAX_LINE_BYTES = 1 << 16
MAX_LOG_BYTES = 512 << 20
MAX_EVENTS = 10_000
MAX_OTHER_LINES = 200
PATIENCE = 10.0  # seconds that a log may lag behind its response


class LogReader(Protocol):
    def read(self, line: str) -> Event | str | None:
        """An event; or the text of a line of the server's own that is none; or None for anything else."""


class LogFollower:
    def __init__(self, file: BinaryIO, reader: LogReader, copy: Path | None = None) -> None:
        """Starts at the end of `file`. `copy` receives what is read."""
        self._file, self._reader, self._copy = file, reader, copy
        self._file.seek(0, 2)
        self._partial = b""
        self._pending: list[Event] = []
        self._in_step = True
        self.other_lines: dict[str, str] = {}
        self.last_task = -1  # that has ended

    def begin_turn(self) -> None:
        self._read_on()
        if self._has("started"):  # someone else's request, which changed the cache unseen
            last = [each for each in self._pending if each.kind in ("started", "finished")][-1]
            self._in_step = last.kind == "finished" and self._in_step
            self._pending = [Event(kind="swapped", line=last.line)]
        self._pending = [each for each in self._pending if each.kind != "finished"]

    def wait_for(
        self, kinds: tuple[EventKind, ...], seconds: float, is_running: Callable[[], bool], count: int = 1
    ) -> bool:
        deadline, pause = time.monotonic() + seconds, 0.0005
        while True:
            running = is_running()
            self._read_on()
            has_come = sum(each.kind in kinds for each in self._pending) >= count
            if has_come or not running or time.monotonic() > deadline:
                return has_come
            time.sleep(pause)
            pause = min(pause * 2, 0.02)

    def end_turn(self, seconds: float, is_running: Callable[[], bool], tasks: int = 1) -> list[Event] | None:
        """After one turn whose lines could not be told, later lines might be its own, so none is trusted."""
        finished = self.wait_for(("finished",), seconds if self._in_step else 0, is_running)
        if finished and tasks > 1:  # each of its answers has a slot, unless it was refused before that
            finished = self.wait_for(
                ("finished",), seconds, is_running, sum(each.kind == "started" for each in self._pending)
            )
        events, self._pending = self._pending, []
        starts = sum(each.kind == "started" for each in events)
        self._in_step = (
            self._in_step and 1 <= starts <= tasks and len(events) < MAX_EVENTS and (finished or not is_running())
        )
        return events if self._in_step else None

    def end_unstarted_turn(self) -> list[Event] | None:
        """Its lines may still be on their way, and so all that are pending go to the next turn."""
        return [] if self._in_step else None

    def end_turns(self, count: int, is_running: Callable[[], bool]) -> list[Event] | None:
        """The lines of requests that ran at the same time, in the log's order."""
        events: list[Event] = []
        while count > 0 and self._in_step:
            self._in_step = self.wait_for(("finished",), PATIENCE, is_running)
            count -= sum(each.kind == "finished" for each in self._pending)
            events += self._pending
            self._pending = []
        return events if self._in_step and len(events) < MAX_EVENTS else None

    def _has(self, *kinds: EventKind) -> bool:
        return any(each.kind in kinds for each in self._pending)

    def _read_on(self) -> None:
        # Bounded, so that a server that floods its log cannot hold this loop.
        for _ in range(256):
            if not (data := self._file.read(1 << 18)):
                return
            *lines, partial = (self._partial + data).split(b"\n")
            self._partial = partial[:MAX_LINE_BYTES]
            if self._copy:
                with self._copy.open("ab") as copy:
                    copy.write(redaction.in_bytes(b"\n".join([*lines, b""])))
            for line in lines:
                self._take(line[:MAX_LINE_BYTES].decode(errors="replace"))

    def _take(self, line: str) -> None:
        read = self._reader.read(line)
        if isinstance(read, Event) and len(self._pending) < MAX_EVENTS:
            self._pending.append(read)
            if read.kind == "finished" and read.task is not None:
                self.last_task = max(self.last_task, read.task)
        elif isinstance(read, str) and len(self.other_lines) < MAX_OTHER_LINES:
            kind = shape(read)
            if kind not in self.other_lines:
                self.other_lines[kind] = shortened(read)
