"""Progress on standard error: a bar on a terminal, plain lines anywhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.display.printable import printable


def say(message: str) -> None:
    sys.stderr.write(printable(message) + "\n")
    sys.stderr.flush()


@contextmanager
def meter(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with (done, total)."""
    if not sys.stderr.isatty():
        tenths_shown = 0

        def print_each_tenth(done: int, total: int) -> None:
            nonlocal tenths_shown
            if total >= 10 and done * 10 // total > tenths_shown:
                tenths_shown = done * 10 // total
                say(f"  {label}: {done} of {total}")

        yield print_each_tenth
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("  {task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task(printable(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
