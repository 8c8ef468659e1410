"""Reads file names as git and diff write them in a patch's headings."""

import os
import re
from collections.abc import Sequence

_QUOTED = re.compile(rb'"((?:[^"\\]|\\.)*)"')
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_LETTERS = {b"a": b"\a", b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}
_DATE_AFTER_SPACES = re.compile(rb"(?<! ) +\d{4}-\d\d-\d\d \d\d:\d\d:\d\d.*")
_MOST_SPACES = 200  # in one heading; each is a place where the two names may part


def unquoted(written: bytes) -> str:
    if quoted := _QUOTED.fullmatch(written):
        written = _ESCAPE.sub(_unescaped, quoted[1])
    return os.fsdecode(written)


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else _LETTERS.get(escape[1], escape[1])


def of_side(line: bytes) -> str | None:
    """The name in a `---` or `+++` line. None for /dev/null."""
    name = unquoted(_DATE_AFTER_SPACES.sub(b"", line[4:].split(b"\t")[0]))
    return None if name == "/dev/null" else name


def is_dated_1970(line: bytes) -> bool:
    """`diff -N` gives a missing file the first moment of 1970, in the local time zone."""
    date = re.search(rb"\t(1969-12-31|1970-01-01) (\d\d):(\d\d):00(?:\.0+)? ([-+])(\d\d):?(\d\d)$", line)
    if not date:
        return False
    minutes = int(date[2]) * 60 + int(date[3]) - (24 * 60 if date[1] == b"1969-12-31" else 0)
    offset = int(date[5]) * 60 + int(date[6])
    return minutes == (offset if date[4] == b"+" else -offset)


def of_git_heading(line: bytes, old_ending: str, new_ending: str) -> tuple[str, str]:
    """Names may hold spaces, so they part where they agree best with the other lines and with each other."""
    both = line.removeprefix(b"diff --git ")
    spaces = [space.start() for space in re.finditer(b" ", both)][:_MOST_SPACES]
    pairs = [(unquoted(both[:space]), unquoted(both[space + 1 :])) for space in spaces]

    def agreement(pair: tuple[str, str]) -> tuple[bool, int]:
        old, new = pair
        return old.endswith(old_ending) and new.endswith(new_ending), shared_ending(old, new)

    return max(pairs, key=agreement, default=("", ""))


def shared_ending(one: Sequence[str], other: Sequence[str]) -> int:
    """How many items the two have in common at their ends."""
    pairs = enumerate(zip(reversed(one), reversed(other), strict=False))
    return next((count for count, (left, right) in pairs if left != right), min(len(one), len(other)))
