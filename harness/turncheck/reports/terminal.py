"""The result on standard output. Text is never read as markup."""

import sys
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from turncheck.reports import brief
from turncheck.reports import verbose as in_full
from turncheck.reports.brief import STYLES as STYLES
from turncheck.reports.screen import Screen
from turncheck.store.outcome import Outcome
from turncheck.system import progress
from turncheck.system.printable import printable

USUAL_WIDTH = 80  # a pipe's reader is taken to have it, and a narrower terminal gets no less text

Line = tuple[str, str]  # text and style


def show(outcome: Outcome, *, verbose: bool = False) -> None:
    """Only a terminal gets long lines broken, so that a search of a saved output finds whole sentences."""
    console, is_terminal = _console(), sys.stdout.isatty()
    screen = Screen(max(console.width, USUAL_WIDTH) if is_terminal else USUAL_WIDTH)
    breaks_lines = is_terminal and console.width >= USUAL_WIDTH
    for line in (in_full if verbose else brief).lines(outcome, screen):
        rows = screen.rows(line) if breaks_lines else [line.text]
        text = Text("\n".join(map(printable, rows)))
        text.stylize(line.style, 0, line.styled)
        console.print(text)


def print_lines(lines: Iterable[Line]) -> None:
    console = _console()
    for text, style in lines:
        console.print(Text(printable(text), style))


def _console() -> Console:
    progress.make_way()
    return Console(soft_wrap=True, highlight=False)
