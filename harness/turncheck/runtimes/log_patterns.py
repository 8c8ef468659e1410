"""The form of a runtime's table of log patterns. A live server's log and a log file are read from the same table."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from turncheck.history.events import Event, EventKind, FeatureEventKind

Values = tuple[str, ...]  # a pattern's groups, each empty where the line lacks it
Fields = dict[str, Any]
Span = tuple[int, int]
NOWHERE = (0, 0)

OLLAMA = "Ollama's own engine"  # the same lines stand around a llama-server that Ollama runs
# Servers whose logs turncheck knows only in order to say that it does not read them.
_OTHER_SERVERS = {
    "koboldcpp": r"Welcome to KoboldCpp|CtxLimit: ?\d|Processing Prompt (?:\[\w+\] )?\(\d+ / \d+ tokens|koboldcpp_",
    OLLAMA: r"level=\w+ source=\w+\.go:\d+|\[GIN\] .*\"/(?:api|v1)/|loading cache slot",
    "vLLM": r"Avg prompt throughput|Prefix cache hit rate|vLLM API server|\(APIServer pid=",
    "SGLang": r"Prefill batch[.,] #new-seq",
    "an MLX server": r"Prompt processing progress: \d+/\d+|mlx_lm|mlx_engine|\[cache_wrapper\]",
    "LM Studio's own engine": r"Cache reuse summary: \d|Prompt tokens to decode: \d",
    "llama-box": r": rid \d+ \| |send_error: task \d+ \| error = ",
    "TabbyAPI": r"cached tokens and \d+ new tokens",
    "llama-cpp-python": r"Llama\.generate: ",
    "llama-cli or another program built on llama.cpp": r"(?:llama|common)_perf_\w*print: |llama_print_timings: ",
}


class LogPattern(NamedTuple):
    words: str  # for `compiled`; they are matched at the start of a line's message
    event: EventKind | FeatureEventKind | None = None
    fields: Callable[..., Fields] | None = None  # of that event, from the groups
    name: str = ""  # by which the parser of a log file knows it; that passes over one with no name
    is_distinctive: bool = False  # the words count in a file that has lost what the server prints before them
    is_live: bool = True  # False where a live run knows of the event by other means

    def event_of(self, line: str, values: Values, slot: int = 0, line_number: int = 0) -> Event:
        fields: Fields = {"kind": self.event, "line": line, "slot": slot, "line_number": line_number}
        return Event(**fields | (self.fields(*values) if self.fields else {}))


class Table:
    """The first pattern that fits a message counts."""

    def __init__(self, patterns: Iterable[LogPattern]) -> None:
        self.patterns = tuple(patterns)
        self._expressions = [compiled(each.words) for each in self.patterns]
        self._any = compiled("|".join(each.words for each in self.patterns))

    def match(self, line: str, start: int = 0) -> tuple[LogPattern, re.Match[str]] | None:
        if self._any.match(line, start):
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


def other_server_in(text: str) -> str | None:
    return next((name for name, words in _OTHER_SERVERS.items() if re.search(words, text)), None)
