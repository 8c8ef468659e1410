"""Makes anyone's text safe to show: on one line of a terminal or a CI log, and without this machine's paths."""

import re
from collections.abc import Iterable

from turncheck.system.redaction import COLOUR, masked, masked_slice

# Control characters, line separators, direction overrides, and what XML or UTF-8 cannot carry.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

_ROUTE = r"(?:v1|api|slots|chat)/"  # of a server's API
_QUOTED = rf"""(?<=')/(?!{_ROUTE})[^'\n]*(?=')|(?<=")/(?!{_ROUTE})[^"\n]*(?=")"""
# A slash inside a word or a web address starts no path.
_BARE = rf"""(?:(?<![\w.:/<~)\]-])|(?<=file://)|(?<=\w:))/(?!{_ROUTE})(?:[^\s/'"]+/)+[^\s/'",;)]*"""
_PATH = re.compile(f"{_QUOTED}|{_BARE}")


def printable(text: str) -> str:
    shown = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], masked(text))
    # GitHub's runner obeys "##[" anywhere in a line, and "::" at its start.
    return re.sub(r"^(\s*)::", r"\1:\\:", shown.replace("##[", "##\\["))


def excerpt(text: str, start: int = 0, end: int | None = None) -> str:
    """`text[start:end]`, with every secret of the whole text masked, even one that the slice cuts."""
    return masked_slice(text, start, end)


def shortened(text: str, limit: int = 400) -> str:
    text = masked(text)  # half a secret would no longer be recognised
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text) - limit:,} more characters)"


def without_colours(line: str) -> str:
    return COLOUR.sub("", line)


def without_credentials(text: str) -> str:
    """URLs that still work, without their user and password."""
    return re.sub(r"(https?://)[^/\s]+@", r"\1", text)


def shape(line: str) -> str:
    """A log line without its numbers, to tell lines of one kind."""
    return re.sub(r"-?\d[\d.]*", "#", " ".join(line.split()))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def without_paths(text: str) -> str:
    return _PATH.sub("", text)


def without_folders(text: str, known: Iterable[str] = ()) -> str:
    """Keeps only the last name of each path. A path with a space in it must be quoted, or among the `known`."""
    text = masked(text)  # a secret with a slash in it would not be recognised once it is cut
    for path in sorted(known, key=len, reverse=True):
        if " " in path and path.startswith("/"):
            text = text.replace(path, f"/folder/{path.rpartition('/')[2]}")
    return _PATH.sub(lambda found: _last_name(found[0]), text)


def _last_name(path: str) -> str:
    folder, _, name = path.rstrip("/").rpartition("/")
    return f".../{name}" if folder else path
