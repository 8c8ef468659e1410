"""The texts that changed code compares its input with. A fault there often shows only on input that holds them."""

import ast
import contextlib
import difflib
import itertools
import re
import string
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from turncheck.builds.coverage import c_text
from turncheck.builds.coverage.c_text import CText
from turncheck.builds.coverage.changes import ChangedFile, hunks

_MOST_FILES, _MOST_HUNKS = 10, 12  # in each file
_NEAR = 25  # lines
_FARTHEST_DEFINITION, _DEEPEST_DEFINITION = 300, 2
_LONGEST, _LONGEST_PHRASE = 40, 12  # characters, and literals
_PART = re.compile(r"""R"\(.*?\)"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|(?<![\w.>:])[A-Za-z_]\w*(?![\w(])""")
_NAME_OF_A_RULE = re.compile(r'(?:rule|ref)\("[\w-]*"')
_MESSAGE = re.compile(r"\w+ \w+ \w|%[\d.*lz]*[sduf]")
_SET_OF_CHARACTERS = re.compile(r"\[(?:\^.*|.*\w-\w.*|\W*)\]", re.S)


@dataclass(frozen=True)
class Literals:
    """The nearest to the change come first."""

    known: Sequence[str] = ()  # to the unchanged source
    fragments: Sequence[str] = ()  # of either version, and also several in a row as the code has them
    names: Sequence[str] = ()  # of its variables and members, which are often those of a request's fields


class _Version:
    def __init__(self, text: str) -> None:
        self._code = CText(text)
        self.lines = ["", *(each.strip() for each in c_text.without_comments(text).split("\n"))]

    def parts(self, lines: Iterable[int]) -> list[str]:
        """Literals and names."""
        own = (each for each in lines if 0 < each < len(self.lines) and each not in self._code.directives)
        return [part for each in own for part in _PART.findall(_NAME_OF_A_RULE.sub("(", self.lines[each]))]

    def names(self, line: int) -> list[str]:
        return re.findall(r"[a-z]\w+", " ".join(self._code.lines[line : line + 1]))

    def spelt(self, parts: Iterable[str], line: int, depth: int = _DEEPEST_DEFINITION) -> list[str]:
        """A name stands for the literals of its definition."""
        found: list[str] = []
        for part in parts:
            if part[-1] in "\"'":
                found += _value(part)
            elif depth and (defined := self._definition(part, line)):
                found += self.spelt(self.parts(self._code.statement(defined)), defined, depth - 1)[:_LONGEST_PHRASE]
        return found

    def _definition(self, name: str, line: int) -> int | None:
        assigns = re.compile(rf"(?<![\w.>]){name}\s*(?:\[\w*\]\s*)?=(?!=)")
        earlier = range(min(line, len(self.lines)) - 1, max(0, line - _FARTHEST_DEFINITION), -1)
        return next((each for each in earlier if assigns.search(self._code.lines[each])), None)

    def around(self, line: int) -> Iterator[int]:
        """The lines that open its blocks, and then the nearest ones of its function."""
        block = self._code.block_after(min(line, len(self.lines) - 1))
        function = block and block.function
        while block:
            yield block.first
            block = block.parent
        near = sorted(range(line - _NEAR, line + _NEAR), key=lambda each: abs(each - line))
        yield from (each for each in near if not function or function.first <= each <= function.last)


def _value(literal: str) -> list[str]:
    """Nothing for a message. A set of characters, such as [a-z], gives one of them."""
    with contextlib.suppress(SyntaxError, ValueError, re.error), warnings.catch_warnings(action="ignore"):
        text: str = literal[3:-2] if literal[0] == "R" else ast.literal_eval(literal)
        if _SET_OF_CHARACTERS.fullmatch(text):
            return re.findall(text, string.printable)[:1]
        text.encode()  # an escape may spell half of a character
        return [text] if 0 < len(text) <= _LONGEST and not _MESSAGE.search(text) else []
    return []


def of(files: Sequence[ChangedFile]) -> Literals:
    each_hunk = [found for file in files[:_MOST_FILES] if c_text.is_c(file.name) for found in _of_hunks(file)]
    return Literals(*(_in_turns(found[kind] for found in each_hunk) for kind in range(3)))


def _of_hunks(file: ChangedFile) -> Iterator[tuple[list[str], list[str], list[str]]]:
    old, new = _Version(file.old), _Version(file.new)
    for gone, added in hunks(old.lines, new.lines)[:_MOST_HUNKS]:
        was, now = old.parts(gone), new.parts(added)
        edits = [each for each in difflib.SequenceMatcher(None, was, now, False).get_opcodes() if each[0] != "equal"]
        phrases = [old.spelt(was[start:end], gone.stop) for _, start, end, _, _ in edits]
        known = [*itertools.chain(*phrases), *old.spelt(was, gone.stop)]
        known += [each for line in old.around(gone.start) for each in old.spelt(old.parts([line]), line, 1)]
        phrases += [new.spelt(now[start:end], added.stop) for _, _, _, start, end in edits]
        rows = [row for row in map("".join, phrases) if len(row) <= _LONGEST]
        names = [each for line in (*gone, *old.around(gone.start)) for each in old.names(line)]
        yield known, _in_turns([rows, [*itertools.chain(*phrases), *known]]), names


def _in_turns(lists: Iterable[list[str]]) -> list[str]:
    """So that one long hunk does not crowd out the others."""
    return list(dict.fromkeys(filter(None, itertools.chain(*itertools.zip_longest(*lists)))))
