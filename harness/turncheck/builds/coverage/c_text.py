"""As much of C and C++ as it takes to tell code from comments, and to find a line's statement and block."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Literal

from turncheck.builds.counters import UNITS

SUFFIXES = (*UNITS, ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".def", ".cu", ".cuh", ".m", ".mm", ".metal")

_COMMENT_OR_LITERAL = re.compile(
    r"""(?P<comment>//(?:\\\n|[^\n])*|/\*.*?\*/)
    |R"(?P<fence>[^\s()\\]{0,16})\(.*?\)(?P=fence)"
    |"(?:\\.|[^"\\\n])*"
    |(?:(?<![0-9A-Fa-f])|(?<=\bu8))'(?:\\.|[^'\\\n])+'""",
    re.S | re.X,
)
_OPENS_A_SCOPE = re.compile(r"\b(?:namespace|struct|class|union|enum|extern)\b[^()=]*$")
_OPENS_CODE = re.compile(r"(?:\)[^=(),]*|\b(?:else|do|try)|\]|:|^)\s*$")
_DIRECTIVE = re.compile(r"\s*#\s*(\w*)")


def is_c(name: str) -> bool:
    return PurePosixPath(name).suffix in SUFFIXES


def without_comments(text: str) -> str:
    """Every line keeps its number."""
    return _COMMENT_OR_LITERAL.sub(lambda found: " " + _line_ends(found[0]) if found["comment"] else found[0], text)


def _line_ends(text: str) -> str:
    return "\n" * text.count("\n")


@dataclass(eq=False)
class Block:
    kind: Literal["scope", "code", "data"]  # a class or a namespace; statements; an initialiser
    parent: "Block | None"
    first: int  # the line of its opening brace
    last: int = 0

    @property
    def function(self) -> "Block | None":
        """The outermost code around it."""
        outer = self.parent.function if self.parent else None
        return outer or (self if self.kind == "code" else None)


@dataclass
class CText:
    """Lines count from 1."""

    text: str
    _blocks: dict[int, Block | None] = field(default_factory=dict)

    @cached_property
    def lines(self) -> list[str]:
        """With neither comments nor the insides of literals."""

        def emptied(found: re.Match[str]) -> str:
            return (" " if found["comment"] else '""') + _line_ends(found[0])

        return ["", *(line.strip() for line in _COMMENT_OR_LITERAL.sub(emptied, self.text).split("\n"))]

    @cached_property
    def directives(self) -> dict[int, int]:
        """Each line of a preprocessor directive, with the line where that starts."""
        starts: dict[int, int] = {}
        for number, line in enumerate(self.lines):
            if number - 1 in starts and self.lines[number - 1].endswith("\\"):
                starts[number] = starts[number - 1]
            elif line.startswith("#"):
                starts[number] = number
        return starts

    def block_after(self, line: int) -> Block | None:
        """The innermost block of statements, or else scope, that is open at the end of that line."""
        if not self._blocks:
            self._find_blocks()
        block = self._blocks.get(line)
        while block and block.kind == "data":
            block = block.parent
        return block

    @property
    def functions(self) -> list[range]:
        """The lines of each that has several, with its heading."""
        blocks = (self.block_after(line) for line in range(len(self.lines)))
        found = dict.fromkeys(each for each in blocks if each and each.function is each)
        return [range(self.statement(each.first).start, each.last + 1) for each in found]

    def _find_blocks(self) -> None:
        block: Block | None = None
        heading = ""
        for number, line in enumerate(self.lines):
            for part in [] if number in self.directives else re.split(r"([;{}])", f" {line}"):
                if part == "{":
                    block = Block(_kind_of(heading.strip(), block), block, number, len(self.lines) - 1)
                elif part == "}" and block:
                    block.last, block = number, block.parent
                heading = "" if part in (";", "{", "}") else heading + part
            self._blocks[number] = block

    def statement(self, line: int) -> range:
        """The lines of the statement or directive that this one is part of."""
        if line in self.directives:
            same = [number for number, start in self.directives.items() if start == self.directives[line]]
            return range(same[0], same[-1] + 1)
        first = last = line
        while first > 1 and not self._ends_a_statement(first - 1):
            first -= 1
        while last < len(self.lines) - 1 and not self._ends_a_statement(last):
            last += 1
        return range(first, last + 1)

    def _ends_a_statement(self, line: int) -> bool:
        self.block_after(line)
        if line in self.directives:
            return True
        is_in_data = (block := self._blocks[line]) is not None and block.kind == "data"
        return not is_in_data and self.lines[line].endswith((";", "{", "}", ":"))

    @cached_property
    def branches(self) -> list[range]:
        """The lines between each #if, #else and #endif, the innermost first."""
        found: list[range] = []
        opened: list[int] = []
        for number in sorted(set(self.directives.values())):
            word = match[1] if (match := _DIRECTIVE.match(self.lines[number])) else ""
            if word.startswith(("el", "endif")) and opened:
                found.append(range(opened.pop() + 1, number))
            if word.startswith(("if", "el")):
                opened.append(number)
        return found


def _kind_of(heading: str, parent: Block | None) -> Literal["scope", "code", "data"]:
    if _OPENS_A_SCOPE.search(heading):
        return "scope"
    if not heading and parent and parent.kind == "data":
        return "data"
    return "code" if _OPENS_CODE.search(heading) else "data"


def names_defined_in(statement: str) -> set[str]:
    """Macros, constants and defaults. They never run, but the lines that use them do."""
    macros = re.findall(r"#\s*define\s+(\w+)", statement)
    return set(macros or re.findall(r"([A-Za-z_]\w*)\s*(?:\[[^\]]*\]\s*)*(?:=(?!=)|\{)", statement)[:1])
