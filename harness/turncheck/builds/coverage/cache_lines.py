"""Which lines of a server's cache code a conversation ran."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from turncheck.builds.counters import UNITS, Counted, Notes, line_counts
from turncheck.builds.coverage.changes import text_of
from turncheck.builds.tree import Tree


def counted_in(tree: Tree, patterns: Sequence[str]) -> Counted | None:
    files = _source_files(tree, patterns)
    return Counted(files, files) if files else None


@dataclass(frozen=True)
class CacheLines:
    """A line is named after its text and its neighbours', so that a change elsewhere leaves its name alone."""

    tree: Tree
    patterns: Sequence[str]
    notes: Notes
    image: str | None

    def that_ran(self, counters: Path) -> frozenset[str]:
        counts = line_counts(self.notes, counters, self.image)
        return frozenset(
            names[line - 1]
            for file, names in self._names.items()
            for line, count in counts.get(file, {}).items()
            if count and line <= len(names)
        )

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        files = _source_files(self.tree, self.patterns)
        return {file: _names_of_lines(file, text_of(self.tree.files[file])) for file in files}


def _source_files(tree: Tree, patterns: Sequence[str]) -> tuple[str, ...]:
    """Headers are left out, because nearly every source file includes one of them."""
    units = (name for name in sorted(tree.files) if name.endswith(UNITS))
    return tuple(name for name in units if any(fnmatchcase(name, each) for each in patterns))


def _names_of_lines(file: str, text: str) -> list[str]:
    lines = ["", *map(str.strip, text.split("\n")), ""]
    repeats: Counter[tuple[str, ...]] = Counter()
    names = []
    for around in zip(lines, lines[1:], lines[2:], strict=False):
        repeats[around] += 1
        names.append(hashlib.sha256(ascii((file, around, repeats[around])).encode()).hexdigest()[:12])
    return names
