"""Reads a patch file, as people save it, into commits, their changes to single files, and hunks.

git applies the result. It would pass over a malformed part without a word, so such a part is refused here.
"""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path

from turncheck.builds import git
from turncheck.errors import BadInput
from turncheck.system import loaders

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

_NEXT_MAIL = re.compile(rb"^(?=From \S+ .{0,40}\d\d:\d\d:\d\d .{0,20}\d{4})", re.M)

_QUOTED = re.compile(rb'"((?:[^"\\]|\\[abfnrtv"\\]|\\[0-3][0-7]{2})*)"')
_DATE_AFTER_SPACES = re.compile(rb"(?<! ) +\d{4}-\d\d-\d\d \d\d:\d\d:\d\d.*")
_MOST_SPACES = 200  # in one heading; each is a place where the two names may part


@dataclass(frozen=True, eq=False, kw_only=True)
class Hunk:
    file: str  # as the patch names it
    number: int  # within that file
    start: int
    new_start: int
    growth: int  # lines added, less lines removed
    header: str
    body: tuple[bytes, ...]

    @property
    def has_context(self) -> bool:
        return any(line[:1] in (b" ", b"") for line in self.body)

    @property
    def anchored(self) -> bool:
        """Something shows where it belongs: a line that must match, or the start of the file."""
        return self.start == 0 or self.has_context or any(line.startswith(b"-") for line in self.body)

    @property
    def lines(self) -> list[bytes]:
        return [re.sub(r"\+\d+", f"+{self.new_start}", self.header).encode(), *self.body]

    def __str__(self) -> str:
        return f"hunk {self.number} ({self.header})"


@dataclass(frozen=True, kw_only=True)
class FileChange:
    old: str | None  # with its leading folders, such as a/; None for /dev/null
    new: str | None
    heading: tuple[bytes, ...]  # all that is no hunk, binary data included
    hunks: tuple[Hunk, ...] = ()
    by_git: bool = False
    adds: bool = False
    deletes: bool = False
    moved: tuple[str, str] | None = None  # the names in the lines that announce a rename or a copy
    copies: bool = False

    @property
    def name(self) -> str:
        return self.new or self.old or ""

    @property
    def needs_its_file(self) -> bool:
        """A plain diff that starts from no lines makes the file if it is missing, as svn writes a new one."""
        from_nothing = len(self.hunks) == 1 and self.hunks[0].start == 0
        return not self.adds and (self.by_git or not from_nothing)

    @property
    def text(self) -> bytes:
        return b"\n".join([*self.heading, *(line for hunk in self.hunks for line in hunk.lines), b""])


@dataclass(frozen=True)
class Commit:
    """Changes that are applied together: one mail, or a whole plain diff."""

    changes: tuple[FileChange, ...]
    whole: tuple[FileChange, ...]  # before any hunk was left out


@dataclass(frozen=True)
class Patch:
    path: Path
    saved: bytes
    commits: tuple[Commit, ...]

    @property
    def hunks(self) -> list[Hunk]:
        return [hunk for commit in self.commits for change in commit.changes for hunk in change.hunks]


def read(path: Path) -> Patch:
    return parse(path, loaders.read_bytes(path))


def parse(path: Path, saved: bytes) -> Patch:
    # Bytes that are no UTF-8 pass through, since a source file may be in any encoding.
    text = loaders.decode(saved, path, "surrogateescape").encode(errors="surrogateescape")
    if re.search(rb"^\x1b\[[0-9;]*m(?:---|\+\+\+|@@|diff|index|new|old|deleted) ", text, re.M):
        raise BadInput(f"{path}: it has a terminal's colour codes; make it with `git diff --no-color`")
    if b"\r" in text and b"\n" not in text:
        raise BadInput(f"{path}: its lines end in CR alone; save it with LF line ends")
    commits, lines_before = [], 0
    for piece in filter(None, _NEXT_MAIL.split(text)):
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
    if not _is_mail(piece):
        return _Reader(path, piece, lines_before, is_mail=False).changes()
    message, diff = _message_and_diff(path, piece)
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
        hint = loaders.typing_hint("\xa0") if "\xa0".encode() in self._peek() else ""
        return BadInput(f"{self._path}:{self._lines_before + self._index + 1}: {message}{hint}")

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
        return _name_in_side(self._peek(-2)), _name_in_side(self._peek(-1))

    def _plain_change(self) -> FileChange:
        heading = (self._peek(), self._peek(1))
        old, new = self._sides()
        return FileChange(
            old=old,
            new=new,
            heading=heading,
            hunks=self._hunks(new or old or ""),
            adds=old is None or _is_dated_1970(heading[0]),
            deletes=new is None or _is_dated_1970(heading[1]),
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
        source, target = (_unquoted(facts.get(f"{verb} {end}", b"")) for end in ("from", "to"))
        has_sides, is_binary = self._at_sides(), self._peek() == b"GIT binary patch"
        sides = self._sides() if has_sides else (source, target)
        old, new = _names_in_git_heading(self._lines[first], sides[0] or "", sides[1] or "")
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
            hint = "this line lacks the space before its tab" if self._peek()[:1] == b"\t" else "make the diff again"
            raise self._error(f"{hunk} of {file} does not have the lines that its header counts; {hint}")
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


def _is_mail(piece: bytes) -> bool:
    headers = BytesHeaderParser().parsebytes(piece)
    return any(name in headers for name in ("From", "Subject", "Content-Transfer-Encoding"))


def _message_and_diff(path: Path, mail: bytes) -> tuple[bytes, bytes]:
    """As `git am` takes them: both are decoded, and the diff may have been an attachment."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        done = git.run_alone(["mailinfo", "-n", "message", "diff"], mail, folder)
        if done.returncode:
            raise BadInput(f"{path}: git cannot read this mail", done.stderr.decode(errors="replace").splitlines()[:6])
        return (folder / "message").read_bytes(), (folder / "diff").read_bytes()


def _unquoted(written: bytes) -> str:
    """git quotes a name as C does, and Python reads those escapes."""
    quoted = _QUOTED.fullmatch(written)
    return os.fsdecode(quoted[1].decode("unicode_escape").encode("latin-1") if quoted else written)


def _name_in_side(line: bytes) -> str | None:
    """The name in a `---` or `+++` line. None for /dev/null."""
    name = _unquoted(_DATE_AFTER_SPACES.sub(b"", line[4:].split(b"\t")[0]))
    return None if name == "/dev/null" else name


def _is_dated_1970(line: bytes) -> bool:
    """`diff -N` gives a missing file the first moment of 1970, in the local time zone."""
    date = re.search(rb"\t(1969-12-31|1970-01-01) (\d\d):(\d\d):00(?:\.0+)? ([-+])(\d\d):?(\d\d)$", line)
    if not date:
        return False
    minutes = int(date[2]) * 60 + int(date[3]) - (24 * 60 if date[1] == b"1969-12-31" else 0)
    offset = int(date[5]) * 60 + int(date[6])
    return minutes == (offset if date[4] == b"+" else -offset)


def _names_in_git_heading(line: bytes, old_ending: str, new_ending: str) -> tuple[str, str]:
    """Names may hold spaces, so they part where they agree best with the other lines and with each other."""
    both = line.removeprefix(b"diff --git ")
    spaces = [space.start() for space in re.finditer(b" ", both)][:_MOST_SPACES]
    pairs = [(_unquoted(both[:space]), _unquoted(both[space + 1 :])) for space in spaces]

    def agreement(pair: tuple[str, str]) -> tuple[bool, int]:
        old, new = pair
        return old.endswith(old_ending) and new.endswith(new_ending), shared_ending(old, new)

    return max(pairs, key=agreement, default=("", ""))


def shared_ending(one: Sequence[str], other: Sequence[str]) -> int:
    """How many items the two have in common at their ends."""
    pairs = enumerate(zip(reversed(one), reversed(other), strict=False))
    return next((count for count, (left, right) in pairs if left != right), min(len(one), len(other)))
