"""What a patch is made of: commits, their changes to single files, and hunks."""

import re
from dataclasses import dataclass
from pathlib import Path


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
