"""Reads a patch file as people save it, and finds its hunks."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from harness import documents
from harness.errors import BadInput

_HEADER = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_NOT_OF_A_HUNK = re.compile(rb"--- |-- ?\r?$|\s*$")  # the next file, or a mail's signature


@dataclass(frozen=True)
class Hunk:
    file: str  # as the patch names it
    number: int  # within that file
    start: int
    new_start: int
    header: str
    has_context: bool
    anchored: bool  # some line of it must match the source
    lines: range  # of the patch, from its header on
    growth: int  # lines added, less lines removed

    def __str__(self) -> str:
        return f"hunk {self.number} ({self.header})"


@dataclass(frozen=True)
class Patch:
    path: Path
    saved: bytes
    text: bytes
    hunks: list[Hunk]


def read(path: Path) -> Patch:
    return parse(path, documents.read_bytes(path))


def parse(path: Path, saved: bytes) -> Patch:
    if saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInput(f"{path}: saved as UTF-16, as PowerShell's `>` does; save it as UTF-8")
    text = saved.removeprefix(codecs.BOM_UTF8)
    # No diff program ends its own header lines in CRLF: an editor or a mailer did that to every line.
    if re.search(rb"^\+\+\+ .*\r\n", text, re.M):
        text = text.replace(b"\r\n", b"\n")
    if re.search(rb"^\x1b\[[0-9;]*m(?:---|@@) ", text, re.M):
        raise BadInput(f"{path}: it has a terminal's colour codes; make it with `git diff --no-color`")
    if re.search(rb"^@@ .*@@ +$", text, re.M) or re.search(rb"^\+\+\+ [^\t\n]* $", text, re.M):
        raise BadInput(f"{path}: its lines end in added spaces, as text copied from a terminal does")
    text = text if text.endswith(b"\n") else text + b"\n"
    hunks = _hunks(path, text.split(b"\n")[:-1])
    if not hunks and not re.search(rb"^diff --git ", text, re.M):
        raise BadInput(f"{path}: no diff in it; expected the output of git diff, git format-patch or diff -u")
    return Patch(path, saved, text, hunks)


def _hunks(path: Path, lines: list[bytes]) -> list[Hunk]:
    """Also checks each header's counts: git drops the lines past them without a word."""
    hunks: list[Hunk] = []
    file, number, index = "", 0, 0
    while index < len(lines):
        line = lines[index]
        index += 1
        if line.startswith(b"+++ ") and index > 1:
            named = lines[index - 2] if line.startswith(b"+++ /dev/null") else line
            file, number = named[4:].split(b"\t")[0].decode(errors="replace").strip(), 0
        elif header := _HEADER.match(line):
            number, first = number + 1, index - 1
            old, new, marks = int(header[2] or 1), int(header[4] or 1), set()
            while (old > 0 or new > 0) and index < len(lines) and lines[index][:1] in b" +-\\":
                mark = lines[index][:1] or b" "  # editors strip the space of an empty context line
                old, new = old - (mark in b" -"), new - (mark in b" +")
                marks.add(mark)
                index += 1
            index += lines[index : index + 1] != [] and lines[index].startswith(b"\\ ")  # "No newline at end of file"
            anchored = bool(marks & {b" ", b"-"}) or int(header[1]) == 0
            hunk = Hunk(
                file,
                number,
                int(header[1]),
                int(header[3]),
                header[0].decode(),
                b" " in marks,
                anchored,
                range(first, index),
                int(header[4] or 1) - int(header[2] or 1),
            )
            following = lines[index] if index < len(lines) else b""
            if old or new or (following[:1] in b" +-" and not _NOT_OF_A_HUNK.match(following)):
                raise BadInput(
                    f"{path}:{index + 1}: {hunk} of {file} does not have the lines that its header counts"
                    + (documents.typing_hint(following.decode(errors="replace")[:1]) or "; make the diff again")
                )
            hunks.append(hunk)
    return hunks
