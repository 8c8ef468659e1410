"""Mends the layout of a paste: lines that a terminal wrapped, and a log that runs from newest to oldest."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from turncheck.diagnosis.spool import Spool
from turncheck.runtimes import faults
from turncheck.runtimes.pasted import Assembler, Block

_NARROWEST, _WIDEST = 40, 400
_PADDING = 12  # the most spaces in a row that servers put before a value
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)
_CLOCK = re.compile(r"\d\d:\d\d:\d\d(?:[.,]\d+)?|\b\d+\.\d\d\.\d{3}\.\d{3}|\[ *\d+\.\d{6}\]")
_OPENING = 8  # characters by which the start of a line is known


def own_lines(block: Block, assembler: Assembler) -> int:
    readings = zip(block.lines, assembler.readings(block.lines), strict=True)
    return sum(assembler.is_own(found, line) for line, found in readings if found)


class Wrapping(NamedTuple):
    width: int
    between_words: bool  # as PowerShell wraps; a terminal cuts anywhere


def wrapping_of(block: Block, assembler: Assembler) -> Wrapping | None:
    """None unless more can be read of the log once its lines are joined again."""
    own = [len(line) for line in block.lines if assembler.opening.search(line)] or list(map(len, block.lines[:50]))
    width = max(own, default=0)
    if not _NARROWEST <= width <= _WIDEST:
        return None
    best, most = None, _values_read(block, assembler)
    for wrapping in (Wrapping(width, False), Wrapping(width, True)):
        (joined,) = unwrapped([block], wrapping, assembler)
        if (count := _values_read(joined, assembler)) > most:
            best, most = wrapping, count
    return best


def _values_read(block: Block, assembler: Assembler) -> int:
    """In characters, so that a number that was cut in two counts for less."""
    readings = zip(block.lines, assembler.readings(block.lines), strict=True)
    return sum(
        1 + len("".join(found.values(line)[2:]).replace(" ", ""))
        for line, found in readings
        if found and found.kind != "other"
    )


def unwrapped(blocks: Iterable[Block], wrapping: Wrapping, assembler: Assembler) -> Iterator[Block]:
    """A line goes on if it is full, unless what follows starts as the log's lines do."""
    openings: set[str] = set()
    joined, piece = Block([], []), ""
    for block, following in itertools.pairwise(itertools.chain(blocks, [None])):
        assert block is not None
        numbers, lines = list(joined.numbers), joined.lines
        for number, line in zip(*block, strict=True):
            opening, is_full = line[:_OPENING].translate(_DIGITS_AS_ZERO), _is_full(piece, line, wrapping)
            if is_full and opening not in openings and not _starts_anew(line, lines[-1], assembler):
                is_cut_in_a_word = not wrapping.between_words and len(piece) == wrapping.width
                lines[-1] += line if is_cut_in_a_word else f" {line}"
            else:
                if not is_full and len(openings) < 64 and len(line) >= _OPENING and assembler.opening.search(line):
                    openings.add(opening)
                numbers.append(number)
                lines.append(line)
            piece = line
        joined = Block(numbers[-1:], lines[-1:])  # it may go on in the next block
        yield Block(numbers, lines) if following is None else Block(numbers[:-1], lines[:-1])


def _is_full(piece: str, following: str, wrapping: Wrapping) -> bool:
    words = following.split(None, 1)
    room = wrapping.width - len(piece)
    if not words or not piece or room < 0:
        return False
    lost_spaces = _PADDING if piece[-1] in "=|/(:" or following[0] == " " else 2  # a paste drops those at a line's end
    return room < lost_spaces + (len(words[0]) if wrapping.between_words else 0)


def _starts_anew(line: str, last: str, assembler: Assembler) -> bool:
    if len(last) > _WIDEST * 10:
        return True
    if not assembler.opening.search(last):
        return faults.start_in(line) == 0 and faults.start_in(last) is not None
    own = assembler.opening.search(line)
    # A slot's line may have the words that open a line of timings in its middle.
    return (own is not None and (not own[0].endswith("=") or " ms" in last)) or faults.start_in(line) is not None


def is_newest_first(block: Block, assembler: Assembler) -> bool:
    """By its clock, and by the order of each request's lines."""
    times, stages = [], []
    for line, found in zip(block.lines, assembler.readings(block.lines), strict=True):
        if found and assembler.is_own(found, line):
            values = found.values(line)
            if clocks := " ".join(_CLOCK.findall(line.removesuffix(values[1]))):
                times.append(("", [int(each) for each in re.findall(r"\d{1,12}", clocks)]))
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
