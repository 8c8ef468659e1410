"""Reads a patch file as people save it. A part that git would pass over without a word is refused."""

import codecs
import re
from pathlib import Path

from turncheck.builds import diff_names, mails
from turncheck.builds.changes import Commit, FileChange, Hunk, Patch
from turncheck.errors import BadInput
from turncheck.system import loaders

__all__ = ["Patch", "parse", "read"]

_HUNK = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_GIT_FACT = re.compile(
    rb"((?:old|new|new file|deleted file) mode|(?:rename|copy) (?:from|to)|(?:dis)?similarity index|index) (.+)"
)
_EMPTY_BLOBS = (b"e69de29bb2d1d643", b"473a0f4c3be8a936")  # how the empty file's SHA-1 and SHA-256 names start
# Indented text below these is a commit's message or a note for reviewers, and may quote a diff.
_COMMENTARY = re.compile(rb"commit [0-9a-f]{7,}|Notes(?: \(.+\))?:$|(?:Interdiff|Range-diff)(?: against .+)?:$")
_END_OF_DIFF = re.compile(rb"-- ?$|```|~~~")  # a mail's signature, or a Markdown fence
_INDENTED = re.compile(rb"(?:[ \t>]|\xc2\xa0|\xef\xbb\xbf)++(?:diff --git |@@ -\d|\+\+\+ \S)")
_UNIFIED = "make it with `diff -u` or `git diff`"
_NOT_APPLICABLE = [
    (re.compile(pattern), reason)
    for pattern, reason in {
        rb"diff --(?:cc|combined) |@@@+ -\d": "a merge's combined diff cannot be applied; diff against one parent",
        rb"@@": "this hunk needs a header with line numbers, such as `@@ -7,3 +7,4 @@`, directly below "
        "its file's `---` and `+++` lines or the hunk before",
        rb"\*\*\* \d+(?:,\d+)? \*\*\*\*$": f"this part is a context diff; {_UNIFIED}",
        rb"\d+(?:,\d+)?[acd]\d+(?:,\d+)?$": f"this part is a diff without context; {_UNIFIED}",
        rb"\*\*\* (?:Add|Update|Delete) File: ": f"this part is no unified diff; {_UNIFIED}",
        rb"Only in .+: ": "the patch names this file but lacks its content; make it with `diff -ruN`",
        rb"(?:Binary files|Files|Symbolic links) .+ differ$|Binary file .+ has changed$|File .+ while file "
        rb"|Cannot display: |Property changes on: |GIT binary patch$": "the patch names this change but lacks "
        "its content; make it with `git diff --binary`",
        rb"Submodule .+ (?:[0-9a-f]+\.\.+[0-9a-f]+|contains )": "a patch cannot change a submodule",
        rb"\* Unmerged path ": "the patch was made during an unfinished merge",
        rb"(?:(?:old|new|new file|deleted file) mode \d+$|\+\+\+ \S)": "this line belongs to a file's heading "
        "that is not whole",
    }.items()
]


def read(path: Path) -> Patch:
    return parse(path, loaders.read_bytes(path))


def parse(path: Path, saved: bytes) -> Patch:
    if saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInput(f"{path}: saved as UTF-16, as PowerShell's `>` does; save it as UTF-8")
    if re.search(rb"^\x1b\[[0-9;]*m(?:---|@@|diff) ", saved, re.M):
        raise BadInput(f"{path}: it has a terminal's colour codes; make it with `git diff --no-color`")
    if b"\r" in saved and b"\n" not in saved:
        raise BadInput(f"{path}: its lines end in CR alone; save it with LF line ends")
    commits, lines_before = [], 0
    for piece in mails.split(saved.removeprefix(codecs.BOM_UTF8)):
        if changes := _changes_in(path, _with_plain_line_ends(piece), lines_before):
            commits.append(Commit(changes, changes))
        lines_before += piece.count(b"\n")
    if not commits:
        raise BadInput(f"{path}: no diff in it; expected the output of git diff, git format-patch or diff -u")
    return Patch(path, saved, tuple(commits))


def _with_plain_line_ends(text: bytes) -> bytes:
    # No diff program ends its own lines in CRLF: an editor or a mailer did that to every line.
    if re.search(rb"^(?:diff --git |@@ -\d|From [0-9a-f]{40} ).*\r\n", text, re.M):
        text = text.replace(b"\r\n", b"\n")
    return text if text.endswith(b"\n") else text + b"\n"


def _changes_in(path: Path, piece: bytes, lines_before: int) -> tuple[FileChange, ...]:
    if not mails.is_mail(piece):
        return _Reader(path, piece, lines_before, is_mail=False).changes()
    message, diff = mails.message_and_diff(path, piece)
    message_lines = max(0, piece.count(b"\n") - diff.count(b"\n"))
    changes = _Reader(path, _with_plain_line_ends(diff), lines_before + message_lines, is_mail=True).changes()
    if not changes and any(map(_INDENTED.match, message.split(b"\n"))):
        raise BadInput(f"{path}:{lines_before + 1}: this mail's only diff is indented or quoted")
    return changes


class _Reader:
    def __init__(self, path: Path, text: bytes, lines_before: int, *, is_mail: bool) -> None:
        self._path, self._lines_before, self._is_mail = path, lines_before, is_mail
        self._lines = text.split(b"\n")[:-1]
        self._index = 0

    def changes(self) -> tuple[FileChange, ...]:
        found: list[FileChange] = []
        in_commentary = below_hunks = False
        while self._index < len(self._lines):
            line = self._peek()
            if line.startswith(b"diff --git ") or self._at_sides():
                found.append(self._git_change() if line.startswith(b"diff") else self._plain_change())
                in_commentary, below_hunks = False, True
                continue
            if _COMMENTARY.match(line):
                in_commentary, below_hunks = True, False
            elif _END_OF_DIFF.match(line):
                below_hunks = False
            elif line == b"---" and self._is_mail and found:
                raise self._error("the commit's message above holds a diff, which git would apply too; indent it")
            self._refuse_if_part_of_a_diff(line, in_commentary=in_commentary)
            if below_hunks and line.startswith(b"+"):
                raise self._error("this added line is outside any hunk; make the diff again")
            self._index += 1
        return tuple(found)

    def _peek(self, ahead: int = 0) -> bytes:
        index = self._index + ahead
        return self._lines[index] if index < len(self._lines) else b""

    def _error(self, message: str) -> BadInput:
        return BadInput(f"{self._path}:{self._lines_before + self._index + 1}: {message}")

    def _refuse_if_part_of_a_diff(self, line: bytes, *, in_commentary: bool) -> None:
        if _INDENTED.match(line) and not in_commentary:
            raise self._error("this part of the diff is indented or quoted, so git would leave it out")
        for pattern, reason in _NOT_APPLICABLE:
            if pattern.match(line):
                raise self._error(reason)

    def _at_sides(self) -> bool:
        return self._peek().startswith(b"--- ") and self._peek(1).startswith(b"+++ ")

    def _sides(self) -> tuple[str | None, str | None]:
        if self._peek(1).endswith(b" ") and b"\t" not in self._peek(1):
            raise self._error("its lines end in added spaces, as text copied from a terminal does")
        self._index += 2
        return diff_names.of_side(self._peek(-2)), diff_names.of_side(self._peek(-1))

    def _plain_change(self) -> FileChange:
        heading = (self._peek(), self._peek(1))
        old, new = self._sides()
        return FileChange(
            old=old,
            new=new,
            heading=heading,
            hunks=self._hunks(new or old or ""),
            adds=old is None or diff_names.is_dated_1970(heading[0]),
            deletes=new is None or diff_names.is_dated_1970(heading[1]),
        )

    def _git_change(self) -> FileChange:
        first, facts = self._index, {}
        self._index += 1
        while fact := _GIT_FACT.fullmatch(self._peek()):
            facts[fact[1].decode()] = fact[2]
            self._index += 1
        if any(value.endswith(b"160000") for name, value in facts.items() if name == "index" or "mode" in name):
            raise self._error("a patch cannot change a submodule")
        verb = "copy" if "copy from" in facts else "rename"
        source, target = (diff_names.unquoted(facts.get(f"{verb} {end}", b"")) for end in ("from", "to"))
        has_sides, is_binary = self._at_sides(), self._peek() == b"GIT binary patch"
        sides = self._sides() if has_sides else (source, target)
        old, new = diff_names.of_git_heading(self._lines[first], sides[0] or "", sides[1] or "")
        if is_binary:
            self._pass_binary_data()
        elif not has_sides and not _needs_no_content(facts):
            self._refuse_if_part_of_a_diff(self._peek(), in_commentary=False)
            raise self._error(f"the change to {new} has a heading but no content; make the diff again")
        heading = tuple(self._lines[first : self._index])
        return FileChange(
            old=old,
            new=new,
            heading=heading,
            hunks=self._hunks(new) if has_sides else (),
            by_git=True,
            adds="new file mode" in facts or sides[0] is None,
            deletes="deleted file mode" in facts or sides[1] is None,
            moved=(source, target) if source else None,
            copies=verb == "copy",
        )

    def _pass_binary_data(self) -> None:
        self._index += 1
        while self._peek().startswith((b"literal ", b"delta ")):
            while self._peek():
                self._index += 1
            if self._index == len(self._lines):
                raise self._error("the patch ends inside binary data, which must be followed by an empty line")
            self._index += 1

    def _hunks(self, file: str) -> tuple[Hunk, ...]:
        hunks: list[Hunk] = []
        while header := _HUNK.match(self._peek()):
            hunks.append(self._hunk(header, file, len(hunks) + 1))
        if not hunks:
            self._refuse_if_part_of_a_diff(self._peek(), in_commentary=False)
            raise self._error(f"the change to {file} has a heading but no hunk; make the diff again")
        return tuple(hunks)

    def _hunk(self, header: re.Match[bytes], file: str, number: int) -> Hunk:
        """Also checks the header's counts: git drops the lines past them without a word."""
        if self._peek()[header.end() :].startswith(b"  ") and not self._peek()[header.end() :].strip():
            raise self._error("its lines end in added spaces, as text copied from a terminal does")
        old, new = int(header[2] or 1), int(header[4] or 1)
        growth = new - old
        self._index += 1
        first = self._index
        while (old > 0 or new > 0) and self._index < len(self._lines) and self._peek()[:1] in b" +-\\":
            mark = self._peek()[:1] or b" "  # editors strip the space of an empty context line
            old, new = old - (mark in b" -"), new - (mark in b" +")
            self._index += 1
        if self._peek().startswith(b"\\ "):  # "No newline at end of file"
            self._index += 1
        hunk = Hunk(
            file=file,
            number=number,
            start=int(header[1]),
            new_start=int(header[3]),
            growth=growth,
            header=header[0].decode(),
            body=tuple(self._lines[first : self._index]),
        )
        if old or new or self._hunk_goes_on():
            hint = loaders.typing_hint(self._peek().decode(errors="replace")[:1]) or "; make the diff again"
            raise self._error(f"{hunk} of {file} does not have the lines that its header counts{hint}")
        return hunk

    def _hunk_goes_on(self) -> bool:
        ahead = 0
        while self._index + ahead < len(self._lines) and not self._peek(ahead).strip():
            ahead += 1
        line = self._peek(ahead)
        if line.startswith(b"--- ") and self._peek(ahead + 1).startswith(b"+++ "):
            return False
        if _END_OF_DIFF.match(line) or _INDENTED.match(line) or (self._is_mail and line == b"---"):
            return False
        return line.startswith((b" ", b"+", b"-"))


def _needs_no_content(facts: dict[str, bytes]) -> bool:
    """True for a plain rename, copy or change of mode, and for an empty file."""
    blobs = facts.get("index", b"").split(b" ")[0].split(b"..")
    is_empty = all(not blob.strip(b"0") or any(each.startswith(blob[:16]) for each in _EMPTY_BLOBS) for blob in blobs)
    return is_empty and bool(facts.keys() - {"index"})
