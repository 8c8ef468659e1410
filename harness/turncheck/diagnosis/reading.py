"""Opens a log, finds out whose it is and how it is laid out, and gives its requests."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from turncheck.diagnosis import foreign, layout, lines
from turncheck.errors import TurncheckError
from turncheck.history.logged import LoggedRequest
from turncheck.runtimes.pasted import Assembler, Block
from turncheck.system import loaders

_SEARCHED_FOR_OTHERS = 8  # blocks


@dataclass
class Log:
    runtime: str
    assembler: Assembler
    blocks: Iterable[Block]
    foreign: str | None  # a server that turncheck does not read, of which it has lines too

    def requests(self) -> Iterator[LoggedRequest]:
        for block in self.blocks:
            self.assembler.read(block)
            yield from self.assembler.ready()
        yield from self.assembler.ready(at_end=True)


def open_log(file: str, name: str, assemblers: Mapping[str, Assembler]) -> Log:
    """The runtime is the one with the most lines in the first block that has any."""
    blocks, other, is_binary = lines.blocks(loaders.pieces(file)), None, False
    for index, block in enumerate(blocks):
        if index < _SEARCHED_FOR_OTHERS:
            text = "\n".join(block.lines)
            other, is_binary = other or foreign.server_in(text), is_binary or "\0" in text
        counts = {runtime: layout.own_lines(block, each) for runtime, each in assemblers.items()}
        runtime = max(counts, key=counts.__getitem__)
        if not counts[runtime] and index == 0:  # in a narrow terminal, no line may have stayed whole
            runtime = next((key for key, each in assemblers.items() if layout.wrapping_of(block, each)), runtime)
            counts[runtime] = bool(layout.wrapping_of(block, assemblers[runtime]))
        if counts[runtime]:
            return Log(runtime, assemblers[runtime], _mended(block, blocks, assemblers[runtime]), other)
    if other:
        raise not_read(name, other)
    hint = "; it is not text, or is UTF-16 without a byte-order mark" if is_binary else ""
    raise TurncheckError(f"{name}: no line of a request to {' or '.join(assemblers)} is in it{hint}")


def not_read(name: str, server: str) -> TurncheckError:
    return TurncheckError(
        f"{name}: this is a log of {server}, which turncheck does not read; it reads those of llama-server, "
        "ik_llama.cpp and FLM. `turncheck record` explains cache misses with any server"
    )


def _mended(first: Block, rest: Iterator[Block], assembler: Assembler) -> Iterator[Block]:
    blocks: Iterator[Block] = itertools.chain([first], rest)
    if wrapping := layout.wrapping_of(first, assembler):
        blocks = layout.unwrapped(blocks, wrapping, assembler)
        first = next(blocks)
        blocks = itertools.chain([first], blocks)
    return layout.oldest_first(blocks) if layout.is_newest_first(first, assembler) else blocks
