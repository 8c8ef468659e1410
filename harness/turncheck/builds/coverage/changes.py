"""The difference between two trees, in lines of code."""

import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from turncheck.builds import git
from turncheck.builds.coverage import c_text
from turncheck.builds.coverage.c_text import CText
from turncheck.builds.coverage.record import DiffRow
from turncheck.builds.tree import File, Tree
from turncheck.errors import BrokenEnvironment
from turncheck.system.printable import shortened

CONTEXT = 3
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.M)
_ONLY_STRUCTURE = re.compile(r"(?:[{}();,\s]|\belse\b)*")

Hunk = tuple[range, range]  # indexes of the old lines, and of the new ones


@dataclass(frozen=True)
class ChangedFile:
    name: str
    old: str
    new: str

    @cached_property
    def code(self) -> CText:
        return CText(self.new)

    @cached_property
    def _places(self) -> tuple[list[int], list[int]]:
        old, new = self._lines_of_code(self.old), self._lines_of_code(self.new)
        if c_text.is_c(self.name):
            old, new = _without_shared_functions((old, CText(self.old)), (new, self.code))
        numbers, texts = list(new), list(new.values())
        written: list[int] = []
        removals: list[int] = []
        for gone, added in hunks(list(old.values()), texts):
            telling = [index for index in added if not _ONLY_STRUCTURE.fullmatch(texts[index])]
            if telling or (added and not gone):
                written += [numbers[index] for index in telling or added[:1]]
            elif numbers:
                removals.append(numbers[min(added.start, len(numbers) - 1)])
        return written, [line for line in dict.fromkeys(removals) if line not in written]

    @property
    def written(self) -> list[int]:
        """New or changed lines. Comments, blank lines, indentation and moved functions are no change of C or C++."""
        return self._places[0]

    @property
    def removals(self) -> list[int]:
        """For each removal that nothing replaces, the line that follows it."""
        return self._places[1]

    def _lines_of_code(self, text: str) -> dict[int, str]:
        code = c_text.without_comments(text) if c_text.is_c(self.name) else text
        return {number: line.strip() for number, line in enumerate(code.split("\n"), 1) if line.strip()}

    def diff(self) -> list[DiffRow]:
        old, new = self.old.split("\n"), self.new.split("\n")
        parts = hunks(old, new)
        removed = {added.start: gone for gone, added in parts}
        is_new = {index for _, added in parts for index in added}
        near = {index for _, added in parts for index in range(added.start - CONTEXT, added.stop + CONTEXT)}
        shown = {index for index in near | {line - 1 for line in self.removals} if 0 <= index < len(new)}
        rows: list[DiffRow] = []
        for index in sorted(shown):
            if rows and index - 1 not in shown:
                rows.append(DiffRow(mark="@", line=index + 1))
            rows += [DiffRow(mark="-", line=index + 1, text=shortened(old[each])) for each in removed.get(index, ())]
            rows.append(DiffRow(mark="+" if index in is_new else " ", line=index + 1, text=shortened(new[index])))
        return rows


def _without_shared_functions(*versions: tuple[dict[int, str], CText]) -> list[dict[int, str]]:
    """Each version's lines, less those of the functions that both have word for word."""
    functions = [
        {span: tuple(lines[each] for each in span if each in lines) for span in code.functions}
        for lines, code in versions
    ]
    old, new = (Counter(each.values()) for each in functions)
    shared = [{line for span, text in each.items() if old[text] == new[text] for line in span} for each in functions]
    return [
        {number: text for number, text in lines.items() if number not in own}
        for (lines, _), own in zip(versions, shared, strict=True)
    ]


def changed_names(before: Tree, after: Tree) -> list[str]:
    return sorted({name for name, _ in before.manifest.items() ^ after.manifest.items()})


def changed_files(before: Tree, after: Tree) -> list[ChangedFile]:
    """Those that the changed tree has. A file that only moved has no changed line."""
    names = changed_names(before, after)
    gone = {PurePosixPath(name).name: before.files[name] for name in names if name not in after.files}
    gone_by_digest = {file.digest: file for file in gone.values()}

    def earlier(name: str) -> File | None:
        moved = gone_by_digest.get(after.files[name].digest) or gone.get(PurePosixPath(name).name)
        return before.files.get(name, moved)

    return [
        ChangedFile(name, text_of(earlier(name)), text_of(after.files[name])) for name in names if name in after.files
    ]


def text_of(file: File | None) -> str:
    return "" if file is None or file.path.is_symlink() else file.path.read_text(encoding="utf-8", errors="replace")


def hunks(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """By git, whose alignment is the one that authors see, and which is quick on large files."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, lines in (("old", old), ("new", new)):
            Path(scratch, name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        arguments = ["diff", "--no-index", "--no-ext-diff", "--text", "--unified=0", "old", "new"]
        done = git.run_alone(arguments, b"", Path(scratch))
    if done.returncode not in (0, 1):
        raise BrokenEnvironment(
            "git could not compare the two trees", done.stderr.decode(errors="replace").splitlines()
        )
    found = _HUNK.findall(done.stdout.decode(errors="replace"))
    return [(_indexes(*each[:2]), _indexes(*each[2:])) for each in found]


def _indexes(start: str, count: str) -> range:
    """An empty side of a hunk names the line before it."""
    length = int(count or 1)
    first = int(start) - 1 if length else int(start)
    return range(first, first + length)
