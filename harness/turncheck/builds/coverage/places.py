"""Where a change lies: for each hunk, the block that a server must enter before the hunk can have any effect.

A changed line's own count would not do. A removed `case` or `else` alters runs that never come to the new text.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from turncheck.builds.counters import UNITS
from turncheck.builds.coverage import c_text
from turncheck.builds.coverage.c_text import Block, CText
from turncheck.builds.coverage.changes import ChangedFile, Hunk, hunks

Counts = Mapping[int, int]  # by line, for the lines that have a counter

_NEAR = 12  # lines
_OPENS_STATEMENTS = re.compile(r"(?:\) |\b(?:else|do|try) ?|: |^)\{$")
_STARTS_A_STATEMENT = re.compile(r"\s*(?!(?:else|catch|while|case|default)\b)[A-Za-z_]")
_RUNS_IN_THE_COMPILER = re.compile(r"(?<!if )\bconst(?:expr|eval)\b")


class Place(NamedTuple):
    """A hunk in one version of its file."""

    line: int
    blocks: list[range]  # from the rest of the innermost block that holds it, out to its whole function

    def is_entered(self, counts: Counts) -> bool:
        """By the innermost block that has a counter. With none, nothing shows that it was not."""
        counted = ([counts[line] for line in block if line in counts] for block in self.blocks)
        return any(next(filter(None, counted), [1]))

    def is_in_a_function_that_ran(self, counts: Counts) -> bool:
        return any(counts.get(line) for line in self.blocks[-1])


@dataclass(frozen=True)
class Places:
    """Of a file whose changes all lie inside functions."""

    file: ChangedFile
    old: list[Place]
    new: list[Place]
    hunks: list[Hunk]

    def by_old_lines(self, counts: Counts) -> dict[int, int]:
        """The changed build's counts, for the lines that both versions have."""
        found: dict[int, int] = {}
        old = new = 0
        for gone, added in [*self.hunks, (range(0), range(max(counts, default=0), 0))]:
            found |= {line + old - new: counts[line] for line in range(new + 1, added.start + 1) if line in counts}
            old, new = gone.stop, added.stop
        return found


def of(file: ChangedFile) -> Places | None:
    """None where the change can take effect anywhere, as that of a header, a constant or a declaration can."""
    versions = CText(file.old), file.code
    # Braces that differ between the branches of an #if leave the blocks unknown.
    if not file.name.endswith(UNITS) or any(each.block_after(len(each.lines) - 1) for each in versions):
        return None
    lines = [list(map(str.rstrip, c_text.without_comments(each.text).split("\n"))) for each in versions]
    places = Places(file, [], [], hunks(*lines))
    for hunk in places.hunks:
        around = [list(_around(code, part.start)) for code, part in zip(versions, hunk, strict=True)]
        if not any(around) and not any(text[index] for text, part in zip(lines, hunk, strict=True) for index in part):
            continue  # comments between functions
        closed = max(sum(each.last <= part.stop for each in blocks) for blocks, part in zip(around, hunk, strict=True))
        starts = [_statement_at(code, part.start + 1) for code, part in zip(versions, hunk, strict=True)]
        for code, part, blocks, start, found in zip(
            versions, hunk, around, starts, (places.old, places.new), strict=True
        ):
            if len(blocks) <= closed or any(index + 1 in code.directives for index in part):
                return None
            if _RUNS_IN_THE_COMPILER.search(" ".join(_heading(code, each) for each in blocks)):
                return None
            inside = [range(each.first + 1, each.last) for each in blocks[closed:-1] if _is_plain(code, each)]
            # A run that leaves the block before this statement is not affected.
            if start and all(starts) and not closed and (len(blocks) == 1 or _is_plain(code, blocks[0])):
                inside.insert(0, range(start, blocks[0].last))
            found.append(Place(part.start + 1, [*inside, range(blocks[-1].first, blocks[-1].last + 1)]))
    return places


def _statement_at(code: CText, line: int) -> int | None:
    """Its first line. None if it may go on with the one before."""
    lines = code.statement(min(line, len(code.lines) - 1))
    return lines.start if _STARTS_A_STATEMENT.match(" ".join(code.lines[lines.start : lines.stop])) else None


def _around(code: CText, line: int) -> Iterator[Block]:
    block = code.block_after(line)
    while block and block.function:
        yield block
        block = block.parent


def _heading(code: CText, block: Block) -> str:
    return " ".join(code.lines[code.statement(block.first).start : block.first + 1])


def _is_plain(code: CText, block: Block) -> bool:
    """Whether a line of it runs whenever it is entered. None of a `switch` need, nor of an initialiser."""
    is_switch = re.search(r"\bswitch\b", _heading(code, block))
    return block.kind == "code" and not is_switch and bool(_OPENS_STATEMENTS.search(code.lines[block.first]))


def around(places: Sequence[Place], counts: Counts) -> Counts:
    """As much of the counts as `rarity` reads."""
    lines = (line for place in places for line in range(place.line - _NEAR, place.line + _NEAR + 1))
    return {line: counts[line] for line in lines if line in counts}


def rarity(places: Sequence[Place], scenarios: Sequence[Counts]) -> list[float]:
    """For each scenario, how many lines near the change it runs that few others do."""
    scores = [0.0] * len(scenarios)
    for place in places:
        for line in range(place.line - _NEAR, place.line + _NEAR + 1):
            running = [index for index, counts in enumerate(scenarios) if counts.get(line)]
            for index in running:
                scores[index] += 1 / len(running) / (1 + abs(line - place.line))
    return scores
