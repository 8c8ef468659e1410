"""Says of each changed line whether it ran, from the changed build's counters.

gcov has a count for only some lines of a statement, and for no declaration or removal. Such a line is judged by the
counted lines that run whenever it takes effect.
"""

import contextlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath

from turncheck.builds.counters import Counted, Notes, are_whole, line_counts
from turncheck.builds.coverage import c_text
from turncheck.builds.coverage.c_text import Block, CText
from turncheck.builds.coverage.changes import ChangedFile, text_of
from turncheck.builds.coverage.places import Counts
from turncheck.builds.coverage.record import Coverage, FileCoverage
from turncheck.builds.tree import Tree
from turncheck.errors import BrokenEnvironment
from turncheck.system.container_pool import KeptContainers

MAX_DIFF_ROWS = 5_000
Lines = set[tuple[str, int]]

_JUMP = re.compile(r"(?:break|continue|return|goto)\b")


@dataclass(frozen=True)
class Reading:
    coverage: Coverage
    lines_that_ran: Lines  # all of the counted files, changed or not


@dataclass(frozen=True)
class Meter:
    tree: Tree
    changed: Sequence[ChangedFile]
    cache_code: Sequence[str]  # patterns of file names
    counted: Counted | None  # None: no line of C or C++ changed
    notes: Notes | None = None  # known once the change is built
    image: str | None = None
    kept: KeptContainers | None = None

    def whole_counts(self, counters: Path) -> dict[str, dict[int, int]] | None:
        """Of one server. None if it wrote none, or damaged ones."""
        if self.notes and are_whole(self.notes, counters):
            with contextlib.suppress(BrokenEnvironment):
                return line_counts(self.notes, counters, self.image, self.kept)
        return None

    def read(self, counters: Path, beside: Mapping[str, Counts] | None = None) -> Reading:
        """`beside` are counts that were read from other folders."""
        counts = line_counts(self.notes, counters, self.image, self.kept) if self.notes else {}
        for name, lines in (beside or {}).items():
            own = counts.setdefault(name, {})
            own |= {line: own.get(line, 0) + count for line, count in lines.items()}
        classifier = _LineClassifier(counts, self._texts, self.notes.compiled if self.notes else ())
        files = [classifier.of_file(each) for each in self.changed]
        for each in files:
            each.is_cache_code = any(fnmatchcase(each.file, pattern) for pattern in self.cache_code)
        ran = {(name, line) for name in self._texts for line, count in counts.get(name, {}).items() if count}
        return Reading(Coverage(files=[each for each in files if each.ran or each.unreached or each.not_compiled]), ran)

    def with_diffs(self, coverage: Coverage) -> Coverage:
        """For the report, as far as the limit goes: the cache code first, and then files with unreached lines."""
        changed, room = {each.name: each for each in self.changed}, MAX_DIFF_ROWS
        for each in sorted(coverage.files, key=lambda each: (not each.is_cache_code, not each.unreached)):
            if room and (each.ran or each.unreached):
                each.diff = changed[each.file].diff()[:room]
                room -= len(each.diff)
        return coverage

    @cached_property
    def _texts(self) -> dict[str, CText]:
        return {name: CText(text_of(self.tree.files[name])) for name in (self.counted.files if self.counted else ())}


class Reach(Enum):
    RAN = auto()
    UNREACHED = auto()
    NOT_COMPILED = auto()
    DECLARATION = auto()  # there is nothing to run


class _LineClassifier:
    def __init__(self, counts: Mapping[str, Counts], texts: Mapping[str, CText], compiled: Collection[str]) -> None:
        """`texts` are those of the counted files, and `compiled` is every file that the compiler read."""
        self._counts, self._texts, self._compiled = counts, texts, compiled

    def of_file(self, file: ChangedFile) -> FileCoverage:
        if _is_build_script(file.name):
            return FileCoverage(file=file.name)
        if file.name not in self._compiled or file.name not in self._texts:
            return FileCoverage(file=file.name, not_compiled=len(file.written) + len(file.removals))
        code, counts = self._texts[file.name], self._counts.get(file.name, {})
        reach = {line: self._of_line(code, counts, line) for line in _without_fences(code, file.written)}
        reach |= {line: _of_removal(code, counts, line) for line in file.removals}

        def lines(wanted: Reach) -> list[int]:
            return sorted(line for line, found in reach.items() if found is wanted)

        return FileCoverage(
            file=file.name,
            ran=lines(Reach.RAN),
            unreached=lines(Reach.UNREACHED),
            not_compiled=len(lines(Reach.NOT_COMPILED)),
        )

    def _of_line(self, code: CText, counts: Counts, line: int) -> Reach:
        if line in counts:
            return _by(counts, [line])
        statement = code.statement(line)
        if counted := [each for each in statement if each in counts]:
            # An argument runs with its call, but the body of an `if` without braces need not run with its test.
            return _by(counts, [min(counted, key=lambda each: (abs(each - line), -each))])
        block = code.block_after(statement[-1])
        if not (block and block.function) or "define" in code.lines[statement[0]].replace("#", " ").split()[:1]:
            return self._of_declaration(code, statement)
        return _of_place(code, counts, block, line, runs_on=not _JUMP.match(code.lines[line]))

    def _of_declaration(self, code: CText, statement: range) -> Reach:
        if not (names := c_text.names_defined_in(" ".join(code.lines[statement.start : statement.stop]))):
            return Reach.DECLARATION
        use = re.compile(rf"\b(?:{'|'.join(names)})\b")
        found = {
            self._of_line(text, self._counts.get(name, {}), line)
            for name, text in self._texts.items()
            if name in self._compiled
            for line, written in enumerate(text.lines)
            if use.search(written) and _is_in_a_function(text, line)
        }
        return next((each for each in Reach if each in found), Reach.DECLARATION)


def _without_fences(code: CText, written: Sequence[int]) -> list[int]:
    """An #if around nothing but new lines is no change of its own. One around older lines turns them on or off."""
    new = set(written)
    fences = {line for line in new if re.match(r"#\s*endif", code.lines[line])}
    fences |= {each.start - 1 for each in code.branches if all(line in new or not code.lines[line] for line in each)}
    return [line for line in written if line not in fences]


def _is_in_a_function(code: CText, line: int) -> bool:
    if line in code.directives:
        return False
    block = code.block_after(code.statement(line)[-1])
    return bool(block and block.function)


def _of_removal(code: CText, counts: Counts, following: int) -> Reach:
    block = code.block_after(following - 1)
    if not (block and block.function):
        return Reach.DECLARATION
    # Where the end of a branch was removed, the next line belongs to another.
    ends_a_branch = code.lines[following].startswith(("}", "case ", "default:", "#el", "#endif"))
    place = following - 1 if ends_a_branch else following
    return _of_place(code, counts, block, place, runs_on=not ends_a_branch)


def _of_place(code: CText, counts: Counts, block: Block, line: int, *, runs_on: bool) -> Reach:
    """By the next counted line of its block, or else by the last statement before it."""
    assert block.function
    function = range(block.function.first, block.function.last + 1)
    branch = next((each for each in code.branches if line in each), function)
    if not (_counted(counts, function) and _counted(counts, branch)):
        return Reach.NOT_COMPILED
    inside = _counted(counts, range(block.first + 1, block.last))
    later = [each for each in inside if each >= line][:1] if runs_on else []
    earlier = [each for each in inside if each <= line and code.block_after(code.statement(each)[0] - 1) is block][-1:]
    entry = _counted(counts, [block.first, block.last]) if block is block.function else []
    return _by(counts, later or earlier or entry)


def _counted(counts: Counts, lines: Iterable[int]) -> list[int]:
    return [line for line in lines if line in counts]


def _by(counts: Counts, lines: Sequence[int]) -> Reach:
    return Reach.RAN if any(counts[line] for line in lines) else Reach.UNREACHED


def _is_build_script(name: str) -> bool:
    path = PurePosixPath(name)
    return path.name == "CMakeLists.txt" or path.suffix == ".cmake"
