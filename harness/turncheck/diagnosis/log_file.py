"""Opens a log file: finds out whose it is, and undoes what terminals, loggers and editors did to its lines."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from turncheck.diagnosis.spool import Spool
from turncheck.errors import TurncheckError
from turncheck.history import LoggedTurn
from turncheck.runtimes import faults, registry
from turncheck.runtimes.log_parser import Block, LogParser
from turncheck.runtimes.log_patterns import OLLAMA, other_server_in
from turncheck.runtimes.logs import MAX_LINE_BYTES
from turncheck.system import loaders

_SEARCHED_FOR_OTHERS = 8  # blocks
_COLOUR = re.compile(r"\[[0-9;]{1,20}m")  # a paste often loses the ESC byte before it
_ESCAPES = ("\x1b", "#033", "^[", "\u241b", "\u2190", "\\x1b", "\\033")  # as terminals and syslog show that byte
_RECORD = re.compile(r'([^{"]{0,200})(\{ ?".*\}),?\s*$')
_PRETTY_RECORD = re.compile(r"^\{\n(?:\t.*\n)+?\}$", re.M)  # of `journalctl -o json-pretty`
_TEXT_KEYS = ("MESSAGE", "msg", "log", "message", "line")
_NARROWEST, _WIDEST = 40, 400
_PADDING = 12  # the most spaces in a row that servers put before a value
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)
_CLOCK = re.compile(r"\d\d:\d\d:\d\d(?:[.,]\d+)?|\b\d+\.\d\d\.\d{3}\.\d{3}|\[ *\d+\.\d{6}\]")
_OPENING = 8  # characters by which the start of a line is known


@dataclass
class LogFile:
    runtime: str
    parser: LogParser
    blocks: Iterable[Block]
    other_server: str | None  # a server that turncheck does not read, of which it has lines too

    def turns(self) -> Iterator[LoggedTurn]:
        for block in self.blocks:
            self.parser.read(block)
            yield from self.parser.ready()
        yield from self.parser.ready(at_end=True)


def open_log(file: str, name: str, parsers: Mapping[str, LogParser]) -> LogFile:
    """The runtime is the one with the most lines in the first block that has any."""
    blocks, other, is_binary = plain_blocks(loaders.pieces(file)), None, False
    for index, block in enumerate(blocks):
        if index < _SEARCHED_FOR_OTHERS:
            text = "\n".join(block.lines)
            other, is_binary = other or other_server_in(text), is_binary or "\0" in text
        counts = {runtime: _own_lines(block, each) for runtime, each in parsers.items()}
        runtime = max(counts, key=counts.__getitem__)
        if not counts[runtime] and index == 0:  # in a narrow terminal, no line may have stayed whole
            runtime = next((key for key, each in parsers.items() if _wrapping_of(block, each)), runtime)
            counts[runtime] = bool(_wrapping_of(block, parsers[runtime]))
        if counts[runtime]:
            if other == OLLAMA and _has_more_than_faults(block, parsers[runtime]):
                other = None
            return LogFile(runtime, parsers[runtime], _in_order(block, blocks, parsers[runtime]), other)
    if other:
        raise not_read(name, other)
    hint = "; it is not text, or is UTF-16 without a byte-order mark" if is_binary else ""
    raise TurncheckError(f"{name}: no line of a request to {' or '.join(parsers)} is in it{hint}")


def not_read(name: str, server: str) -> TurncheckError:
    read = " and ".join(each.log_parser.programs for each in registry.RUNTIMES.values() if each.log_parser)
    return TurncheckError(
        f"{name}: this is a log of {server}, which turncheck does not read; it reads those of {read}. "
        "`turncheck record` explains cache misses with any server"
    )


def _in_order(first: Block, rest: Iterator[Block], parser: LogParser) -> Iterator[Block]:
    blocks: Iterator[Block] = itertools.chain([first], rest)
    if wrapping := _wrapping_of(first, parser):
        blocks = _unwrapped(blocks, wrapping, parser)
        first = next(blocks)
        blocks = itertools.chain([first], blocks)
    return _oldest_first(blocks) if _is_newest_first(first, parser) else blocks


def plain_blocks(pieces: Iterable[str]) -> Iterator[Block]:
    """Without colours, and out of JSON records."""
    first = 1
    for text in _whole_lines(pieces):
        has_records = "{" in text and any(f'"{key}"' in text for key in _TEXT_KEYS)
        if has_records:
            text = _PRETTY_RECORD.sub(
                lambda found: found[0].replace("\n\t", "").replace("\n", "") + _blank(found[0]), text
            )
        lines = (text if has_records else _plain(text)).split("\n")
        block = Block(range(first, first + len(lines)), lines)
        first += len(lines)
        yield _out_of_records(block) if has_records else block


def _blank(text: str) -> str:
    return "\n" * text.count("\n")


def _whole_lines(pieces: Iterable[str]) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        text = rest + piece
        held_back = "\r" if text.endswith("\r") else ""  # a line feed may follow
        if "\r" in text:
            text = re.sub(r"\r+\n?", "\n", text.removesuffix(held_back))
        whole, newline, rest = text.rpartition("\n")
        rest = rest[:MAX_LINE_BYTES] + held_back
        if newline:
            yield whole
    if rest:
        yield rest.removesuffix("\r")


def _plain(text: str) -> str:
    if "[" in text and _COLOUR.search(text):
        for escape in _ESCAPES:
            text = text.replace(f"{escape}[", "[") if escape[0] in text else text
        text = _COLOUR.sub("", text)
    return text.replace("\xa0", " ").replace("\t", " ")


def _out_of_records(block: Block) -> Block:
    """A server's own JSON lines, Docker's log files and journalctl's JSON."""
    numbers, lines = [], []
    for number, line in zip(*block, strict=True):
        record = _RECORD.match(line) if "{" in line else None
        inside = _inside(record[1], record[2]) if record else None
        for each in [line] if inside is None else inside:
            numbers.append(number)
            lines.append(each)
    return Block(numbers, _plain("\n".join(lines)).split("\n") if lines else [])


def _inside(prefix: str, text: str) -> list[str] | None:
    try:
        record: dict[str, Any] = json.loads(text)
        message = next(record[key] for key in _TEXT_KEYS if isinstance(record.get(key), str | list))
        if isinstance(message, list):  # journald gives a line that has control characters as its bytes
            message = bytes(message).decode(errors="replace")
    except (ValueError, TypeError, RecursionError, StopIteration):
        return None
    if program := record.get("SYSLOG_IDENTIFIER") or record.get("_COMM"):
        prefix = f"{program}[{record.get('_PID') or 0}]: "
    elif "function" in record and "tid" in record:  # put as that server would print it
        fields = " ".join(f"{key}={json.dumps(value)}" for key, value in record.items() if key != "msg")
        message = f"INFO [{record['function']}] {message} | {fields}"
    return [" ".join(prefix.splitlines()) + each for each in message.splitlines()]


def _own_lines(block: Block, parser: LogParser) -> int:
    layouts = zip(block.lines, parser.layouts(block.lines), strict=True)
    return sum(parser.is_own(found, line) for line, found in layouts if found)


def _has_more_than_faults(block: Block, parser: LogParser) -> bool:
    """Any program that is built on ggml can have those."""
    layouts = zip(block.lines, parser.layouts(block.lines), strict=True)
    return any(found.pattern.name != "fault" and parser.is_own(found, line) for line, found in layouts if found)


class _Wrapping(NamedTuple):
    width: int
    between_words: bool  # as PowerShell wraps; a terminal cuts anywhere


def _wrapping_of(block: Block, parser: LogParser) -> _Wrapping | None:
    """None unless more can be read of the log once its lines are joined again."""
    own = [len(line) for line in block.lines if parser.opening.search(line)] or list(map(len, block.lines[:50]))
    width = max(own, default=0)
    if not _NARROWEST <= width <= _WIDEST:
        return None
    best, most = None, _values_read(block, parser)
    for wrapping in (_Wrapping(width, False), _Wrapping(width, True)):
        (joined,) = _unwrapped([block], wrapping, parser)
        if (count := _values_read(joined, parser)) > most:
            best, most = wrapping, count
    return best


def _values_read(block: Block, parser: LogParser) -> int:
    """In characters, so that a number that was cut in two counts for less."""
    layouts = zip(block.lines, parser.layouts(block.lines), strict=True)
    return sum(
        1 + len("".join(found.values(line)[2:]).replace(" ", ""))
        for line, found in layouts
        if found and found.pattern.name != "other"
    )


def _unwrapped(blocks: Iterable[Block], wrapping: _Wrapping, parser: LogParser) -> Iterator[Block]:
    """A line goes on if it is full, unless what follows starts as the log's lines do."""
    openings: set[str] = set()
    joined, piece = Block([], []), ""
    for block, following in itertools.pairwise(itertools.chain(blocks, [None])):
        assert block is not None
        numbers, lines = list(joined.numbers), joined.lines
        for number, line in zip(*block, strict=True):
            opening, is_full = line[:_OPENING].translate(_DIGITS_AS_ZERO), _is_full(piece, line, wrapping)
            if is_full and opening not in openings and not _starts_anew(line, lines[-1], parser):
                is_cut_in_a_word = not wrapping.between_words and len(piece) == wrapping.width
                lines[-1] += line if is_cut_in_a_word else f" {line}"
            else:
                if not is_full and len(openings) < 64 and len(line) >= _OPENING and parser.opening.search(line):
                    openings.add(opening)
                numbers.append(number)
                lines.append(line)
            piece = line
        joined = Block(numbers[-1:], lines[-1:])  # it may go on in the next block
        yield Block(numbers, lines) if following is None else Block(numbers[:-1], lines[:-1])


def _is_full(piece: str, following: str, wrapping: _Wrapping) -> bool:
    words = following.split(None, 1)
    room = wrapping.width - len(piece)
    if not words or not piece or room < 0:
        return False
    lost_spaces = _PADDING if piece[-1] in "=|/(:" or following[0] == " " else 2  # a paste drops those at a line's end
    return room < lost_spaces + (len(words[0]) if wrapping.between_words else 0)


def _starts_anew(line: str, last: str, parser: LogParser) -> bool:
    if len(last) > _WIDEST * 10:
        return True
    if not parser.opening.search(last):
        return faults.start_in(line) == 0 and faults.start_in(last) is not None
    own = parser.opening.search(line)
    # A slot's line may have the words that open a line of timings in its middle.
    return (own is not None and (not own[0].endswith("=") or " ms" in last)) or faults.start_in(line) is not None


def _is_newest_first(block: Block, parser: LogParser) -> bool:
    """By its clock, and by the order of each request's lines."""
    times, stages = [], []
    for line, found in zip(block.lines, parser.layouts(block.lines), strict=True):
        if found and parser.is_own(found, line):
            values = found.values(line)
            if clocks := " ".join(_CLOCK.findall(line.removesuffix(values[1]))):
                times.append(("", [int(each) for each in re.findall(r"\d{1,12}", clocks)]))
            if found.pattern.name in parser.stages:
                stages.append((parser.task_of(values), [parser.stages.index(found.pattern.name)]))
    steps = [
        later > earlier
        for series in (times, stages)
        for (one, earlier), (other, later) in itertools.pairwise(series)
        if one == other and earlier != later
    ]
    return steps.count(False) > max(1, 2 * steps.count(True))


def _oldest_first(blocks: Iterable[Block]) -> Iterator[Block]:
    spool = Spool[Block](batch=1)
    for block in blocks:
        spool.append(block)
    return (Block(block.numbers[::-1], block.lines[::-1]) for block in reversed(spool))
