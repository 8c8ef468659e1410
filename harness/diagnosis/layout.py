"""Mends the layout of a paste: lines that a terminal wrapped, and a log that runs from newest to oldest."""

import itertools
import re
from collections.abc import Iterable, Iterator

from harness.diagnosis.spool import Spool
from harness.runtimes import faults
from harness.runtimes.pasted import Assembler, Block

_NARROWEST = 40
_CLOCK = re.compile(r"\d\d:\d\d:\d\d(?:[.,]\d+)?|\b\d+\.\d\d\.\d{3}\.\d{3}|\[ *\d+\.\d{6}\]")
_OPENING = 8  # characters by which the start of a line is known


def own_lines(block: Block, assembler: Assembler) -> int:
    readings = zip(block.lines, assembler.readings(block.lines), strict=True)
    return sum(assembler.is_own(found, line) for line, found in readings if found)


def wrapped_at(block: Block, assembler: Assembler) -> int | None:
    """The width, if more can be read of the log once its lines are joined again."""
    width = max((len(line) for line in block.lines if assembler.opening.search(line)), default=0)
    if width < _NARROWEST:
        return None
    (joined,) = unwrapped([block], width, assembler)
    return width if _characters_read(joined, assembler) > _characters_read(block, assembler) else None


def _characters_read(block: Block, assembler: Assembler) -> int:
    readings = zip(block.lines, assembler.readings(block.lines), strict=True)
    return sum(1 + sum(map(len, found.values(line)[2:])) for line, found in readings if found and found.kind != "other")


def unwrapped(blocks: Iterable[Block], width: int, assembler: Assembler) -> Iterator[Block]:
    """A line goes on if its next word had no room on it, unless what follows starts as the log's lines do."""
    openings: set[str] = set()
    joined, length = Block([], []), 0  # of the last piece
    for block, following in itertools.pairwise(itertools.chain(blocks, [None])):
        assert block is not None
        numbers, lines = list(joined.numbers), joined.lines
        for number, line in zip(*block, strict=True):
            opening = re.sub(r"\d", "0", line[:_OPENING])
            is_full = lines and line.strip() and width >= length >= width - len(line.split(None, 1)[0]) - _indent(line)
            if not is_full:
                if len(openings) < 64 and assembler.opening.search(line) and len(line) >= _OPENING:
                    openings.add(opening)
            elif opening not in openings and not _starts_anew(line, lines[-1], assembler) and len(lines[-1]) < 4000:
                is_inside_a_word = length == width or (lines[-1][-1:] + line[0]).isdigit()
                lines[-1] += line if is_inside_a_word else f" {line}"
                length = len(line)
                continue
            numbers.append(number)
            lines.append(line)
            length = len(line)
        joined = Block(numbers[-1:], lines[-1:])  # it may go on in the next block
        yield Block(numbers, lines) if following is None else Block(numbers[:-1], lines[:-1])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _starts_anew(line: str, last: str, assembler: Assembler) -> bool:
    if not assembler.opening.search(last):
        return False
    own = assembler.opening.search(line)
    # A slot's line may have the words that open a line of timings in its middle.
    is_own = own is not None and (not own[0].endswith("=") or " ms" in last or last.rstrip().endswith("|"))
    return is_own or faults.start_in(line) is not None


def is_newest_first(block: Block, assembler: Assembler) -> bool:
    """By its clock, and by the order of each request's lines."""
    times, stages = [], []
    for line, found in zip(block.lines, assembler.readings(block.lines), strict=True):
        if found and assembler.is_own(found, line):
            values = found.values(line)
            if clock := _CLOCK.search(line.removesuffix(values[1])):
                times.append(("", [int(each) for each in re.findall(r"\d{1,12}", clock[0])]))
            if found.kind in assembler.stages:
                stages.append((assembler.task_of(values), [assembler.stages.index(found.kind)]))
    steps = [
        later > earlier
        for series in (times, stages)
        for (one, earlier), (other, later) in itertools.pairwise(series)
        if one == other and earlier != later
    ]
    return steps.count(False) > max(1, 2 * steps.count(True))


def oldest_first(blocks: Iterable[Block]) -> Iterator[Block]:
    spool = Spool[Block](batch=1)
    for block in blocks:
        spool.append(block)
    return (Block(block.numbers[::-1], block.lines[::-1]) for block in reversed(spool))
