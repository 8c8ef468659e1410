"""How commands end: text or one JSON document on standard output, then the exit code."""

import sys
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from turncheck.system import progress
from turncheck.system.printable import printable

if TYPE_CHECKING:
    from turncheck.store.outcome import Outcome

Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Print every turn and finding, not one screen.")]
_ABOUT_OUTPUT = ("--out", "--json", "--github", "--verbose", "-v")

wants_json = False  # so that an error is a JSON document too


def remember_json(asked: bool) -> bool:
    global wants_json
    wants_json = asked
    return asked


def print_json(data: dict[str, Any]) -> None:
    from turncheck.reports import json_document

    progress.make_way()
    sys.stdout.write(json_document.dumps(data))


def print_lines(*lines: str) -> None:
    progress.make_way()
    print("\n".join(map(printable, lines)), flush=True)


def command_line() -> list[str]:
    """Without the flags that only say where output goes."""
    words = sys.argv[1:]
    return ["turncheck"] + [
        word
        for previous, word in zip(["", *words], words, strict=False)
        if previous != "--out" and (previous.endswith("-arg") or word.partition("=")[0] not in _ABOUT_OUTPUT)
    ]


def finish(outcome: "Outcome", *, for_github: bool, verbose: bool = False) -> NoReturn:
    from turncheck.reports import github, json_document, terminal

    if wants_json:
        print_json(json_document.document(outcome))
    else:
        terminal.show(outcome, verbose=verbose)
    if for_github:
        github.append_summary(outcome)
        for line in github.annotations(outcome):
            print(line, file=sys.stderr if wants_json else sys.stdout)
    raise typer.Exit(outcome.exit_code)
