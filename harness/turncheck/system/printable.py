"""Makes anyone's text safe to show on one line of a terminal or a CI log."""

import re

from turncheck.system.redaction import COLOUR, masked, masked_slice

# Control characters, line separators, direction overrides, and what XML or UTF-8 cannot carry.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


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
