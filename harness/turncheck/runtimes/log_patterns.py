"""The form of a runtime's table of log patterns. A live server's log and a log file are read from the same table."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from turncheck.history.events import Event, EventKind, FeatureEventKind

Values = tuple[str, ...]  # a pattern's groups, each empty where the line lacks it
Fields = dict[str, Any]


class LogPattern(NamedTuple):
    words: str  # for `compiled`; they are matched at the start of a line's message
    event: EventKind | FeatureEventKind | None = None
    fields: Callable[..., Fields] | None = None  # of that event, from the groups
    name: str = ""  # by which the parser of a log file knows it; that passes over one with no name
    is_distinctive: bool = False  # the words count in a file that has lost what the server prints before them
    is_live: bool = True  # False where a live run knows of the event by other means

    def event_of(self, line: str, values: Values, slot: int = 0) -> Event:
        assert self.event
        return Event(kind=self.event, line=line, slot=slot, **(self.fields(*values) if self.fields else {}))


class Table:
    """The first pattern that fits a message counts."""

    def __init__(self, patterns: Iterable[LogPattern]) -> None:
        self.patterns = tuple(patterns)
        self._expressions = [compiled(each.words) for each in self.patterns]

    def match(self, line: str, start: int = 0) -> tuple[LogPattern, re.Match[str]] | None:
        for pattern, expression in zip(self.patterns, self._expressions, strict=True):
            if found := expression.match(line, start):
                return pattern, found
        return None


def compiled(words: str) -> re.Pattern[str]:
    """A regular expression in which `#` is a count, `%` is a decimal, and a space is any number of spaces."""
    count = r"([0-9]{1,12})(?![0-9]*[>…])"  # not one that a pager has cut short
    return re.compile(words.replace(" ", " *").replace("#", count).replace("%", r"([0-9]{1,12}(?:[.,][0-9]{1,6})?)"))


def decimal(text: str) -> float:
    return float(text.replace(",", "."))  # some builds print in the user's locale
