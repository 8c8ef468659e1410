"""Fits a text to one screen. Each part of it offers several forms, and the screen takes the fullest that it can."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from turncheck.system.printable import counted, printable

HEIGHT = 40
LABEL_WIDTH = 12
GAP = "   "  # between a heading and its details
_MOST_ITEMS = 60  # in one list


class Worth(IntEnum):
    """The order in which forms get room."""

    ALWAYS = 0
    ANSWER = 1
    REASON = 2
    CONTEXT = 3
    EXTRA = 4


@dataclass(frozen=True)
class Line:
    """It may take several rows."""

    text: str = ""
    style: str = ""
    styled: int | None = None  # how many characters have the style; by default all
    indent: int = 2  # of the rows after the first
    is_unbroken: bool = False  # a command or a path, which is left to the terminal to wrap so that it can be copied
    breaks_at_gap: bool = False


Form = tuple[Worth, list[Line]]
Part = list[Form]  # shortest first; the first is always shown


class Screen:
    def __init__(self, width: int) -> None:
        self.width = width
        self._console = Console(width=width)

    def rows(self, line: Line) -> list[str]:
        text = printable(line.text)
        if line.is_unbroken or cell_len(text) <= self.width:
            return [text]
        head, gap, tail = text.partition(GAP)
        if line.breaks_at_gap and gap and cell_len(head) <= self.width:
            return [head, *self.rows(Line(" " * line.indent + tail, indent=line.indent))]
        start, rest = text[: line.indent], Text(text[line.indent :])
        room = self.width - max(line.indent, cell_len(start))
        first, *others = (each.plain.rstrip() for each in rest.wrap(self._console, room))
        return [start + first, *(" " * line.indent + each for each in others)]

    def height(self, lines: Iterable[Line]) -> int:
        return sum(max(1, -(-cell_len(row) // self.width)) for line in lines for row in self.rows(line))

    def clipped(self, line: Line, rows: int) -> Line:
        text = printable(line.text)  # before it is cut, since half a secret would not be recognised

        def with_length(length: int) -> Line:
            return replace(line, text=text if length == len(text) else f"{text[:length].rstrip()}...")

        return self._longest(with_length, min(len(text), rows * self.width), rows)

    def heading(self, title: str, details: str, rows: int, style: str) -> Line:
        return self.clipped(Line(f"{title}{GAP}{details}".rstrip(), style, len(title), breaks_at_gap=True), rows)

    def labelled(self, label: str, text: str, rows: int, style: str = "bold") -> Line:
        return self.clipped(with_label(label, text, style), rows)

    def listing(
        self, label: str, total: str, items: Sequence[str], rows: int, style: str = "bold", noun: str = ""
    ) -> Line:
        """As many whole items as fit, behind `total`. `noun` names an item, where `total` counts something else."""

        def with_count(count: int) -> Line:
            left = len(items) - count
            more = [f"and {counted(left, f'more {noun}') if noun else f'{left:,} more'}"] if left else []
            listed = f": {'; '.join([*items[:count], *more])}" if count else ""
            return with_label(label, f"{total}{listed}", style)

        line = self._longest(with_count, min(len(items), _MOST_ITEMS), rows)
        if len(items) == 1 and line == with_count(0):
            return self.labelled(label, f"{total}: {items[0]}", rows, style)
        return line

    def _longest(self, make: Callable[[int], Line], most: int, rows: int) -> Line:
        if self.height([whole := make(most)]) <= rows:
            return whole
        return make(max(0, bisect_right(range(most), rows, key=lambda size: self.height([make(size)])) - 1))

    def least_height(self, parts: Iterable[Part]) -> int:
        return sum(self.height(part[0][1]) for part in parts)

    def fill(self, parts: Sequence[Part]) -> Iterator[Line]:
        chosen = [part[0][1] for part in parts]
        room = HEIGHT - self.least_height(parts)
        for worth in list(Worth)[1:]:
            for index, part in enumerate(parts):
                for lines in (lines for its_worth, lines in part if its_worth == worth):
                    if (growth := self.height(lines) - self.height(chosen[index])) <= room:
                        chosen[index], room = lines, room - growth
        return (line for lines in chosen for line in lines)


def with_label(label: str, text: str, style: str = "bold", *, is_unbroken: bool = False) -> Line:
    return Line(f"{label:<{LABEL_WIDTH}}{text}", style, len(label), LABEL_WIDTH, is_unbroken)


def always(*lines: Line) -> Part:
    return [(Worth.ALWAYS, list(lines))]


def if_room(worth: Worth, lines: list[Line]) -> Part:
    return [(Worth.ALWAYS, []), (worth, lines)]
