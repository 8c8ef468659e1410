"""Measures one change's coverage, from the changed build's counters."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from turncheck.builds.counters import Counted, Notes
from turncheck.builds.coverage import gcov
from turncheck.builds.coverage.c_text import CText
from turncheck.builds.coverage.changes import ChangedFile, text_of
from turncheck.builds.coverage.reach import Reacher
from turncheck.builds.coverage.record import Coverage
from turncheck.builds.tree import Tree

MAX_DIFF_ROWS = 5_000
Lines = set[tuple[str, int]]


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

    def read(self, counters: Path) -> Reading:
        counts = gcov.line_counts(self.notes, counters, self.image) if self.notes else {}
        reacher = Reacher(counts, self._texts, self.notes.compiled if self.notes else ())
        files = [reacher.of_file(each) for each in self.changed]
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
