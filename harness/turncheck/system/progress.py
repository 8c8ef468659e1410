"""Progress on standard error: a bar with the time left on a terminal, and a line now and then anywhere else."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING

from turncheck.system.printable import printable

if TYPE_CHECKING:
    from rich.live import Live

LONGEST_SILENCE = 15.0  # seconds between lines, where there is no terminal
BAR_DELAY = 1.0  # shorter work needs no bar
TICK = 0.25


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


@dataclass(eq=False)
class _Work:
    label: str
    began: float
    done: int = 0
    total: int | None = None
    cost_of_the_rest: float = 1  # of one step that is left, against one that is done
    first_count: tuple[float, int] | None = None  # time and count; a rebuild does not start from nothing
    budget: float | None = None  # seconds, for work that is bounded by time and not by a count

    def update(self, done: int, total: int, cost_of_the_rest: float = 1) -> None:
        if self.first_count is None or done < self.done:
            self.first_count = monotonic(), done
        self.done, self.total, self.cost_of_the_rest = done, total, cost_of_the_rest

    def share_done(self) -> float | None:
        if self.budget:
            return (monotonic() - self.began) / self.budget
        return self.done / self.total if self.total else None

    def status(self) -> str:
        now = monotonic()
        spent = f"{duration(now - self.began)} so far"
        if self.budget is not None and (left := self.began + self.budget - now) > 0:
            return f"{spent}, up to {duration(left)} left"
        if self.total is None or self.first_count is None:
            return spent
        since, first = self.first_count
        count = f"{self.done:,} of {self.total:,}"
        if not first < self.done < self.total:
            return f"{count}, {spent}"
        left = (now - since) / (self.done - first) * (self.total - self.done) * self.cost_of_the_rest
        return f"{count}, about {duration(max(left, 1))} left"


class _Display:
    """One for the process, as there is one standard error."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.meters: list[_Work] = []
        self.watchers = 0
        self.last_said = ""
        self.said_at = self.written_at = monotonic()
        self._bar: Live | None = None

    def say(self, message: str) -> None:
        with self.lock:
            if self.watchers and message == self.last_said:  # two cases that take the same step
                return
            self._write(message)
            self.last_said, self.said_at = message, self.written_at

    def _write(self, line: str) -> None:
        self.erase_bar()
        sys.stderr.write(printable(line) + "\n")
        sys.stderr.flush()

    def erase_bar(self) -> None:
        with self.lock:
            if self._bar:
                self._bar.stop()
            self._bar, self.written_at = None, monotonic()

    def tick(self) -> None:
        with self.lock:
            work = self.meters[-1] if self.meters else _Work("still working", self.said_at)
            silence = monotonic() - self.written_at
            if not (sys.stderr.isatty() and self._can_redraw()):
                if silence >= LONGEST_SILENCE:
                    self._write(f"  {work.label}: {work.status()}")
            elif silence >= BAR_DELAY:
                self._draw(work)

    @staticmethod
    def _can_redraw() -> bool:
        from rich.console import Console

        return Console(stderr=True).is_interactive

    def _draw(self, work: _Work) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        if self._bar is None:
            console = Console(file=sys.stderr)
            self._bar = Live(
                console=console, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
            )
            self._bar.start()
        row = Table.grid(padding=(0, 1))
        share = work.share_done()
        bar = ProgressBar(None if share is None else 1, share or 0, width=24)  # with no total it pulses
        row.add_row(Text(printable(f"  {work.label}")), bar, Text(work.status()))
        self._bar.update(row, refresh=True)


_display = _Display()


def say(message: str) -> None:
    _display.say(message)


def make_way() -> None:
    """Before a result is printed on the terminal that the bar is on."""
    _display.erase_bar()


@contextmanager
def watching() -> Iterator[None]:
    """Breaks every long silence inside the block, whatever the work is. Blocks may be nested."""
    ended = threading.Event()

    def keep_ticking() -> None:
        with suppress(OSError):  # a full disk under standard error is the work's to report
            while not ended.wait(TICK):
                _display.tick()

    ticker = threading.Thread(target=keep_ticking, daemon=True)
    with _display.lock:
        _display.watchers += 1
        is_outermost = _display.watchers == 1
        if is_outermost:
            _display.last_said = ""
            _display.said_at = _display.written_at = monotonic()
            ticker.start()
    try:
        yield
    finally:
        with _display.lock:
            _display.watchers -= 1
        if is_outermost:
            ended.set()
            ticker.join()
            _display.erase_bar()


@contextmanager
def meter(label: str, *, seconds: float | None = None) -> Iterator[Callable[..., None]]:
    """Yields `_Work.update`, to call with (done, total). Work that has so many `seconds` need not call it."""
    work = _Work(label, monotonic(), budget=seconds)
    with watching():
        _display.meters.append(work)
        try:
            yield work.update
        finally:
            with _display.lock:
                _display.meters.remove(work)
                _display.said_at = monotonic()
