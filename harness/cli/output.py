"""How commands end: text or one JSON document on standard output, then the exit code."""

import sys
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from harness.display.printable import printable

if TYPE_CHECKING:
    from harness.runs.outcome import Outcome

wants_json = False  # so that an error is a JSON document too


def remember_json(asked: bool) -> bool:
    global wants_json
    wants_json = asked
    return asked


def print_json(data: dict[str, Any]) -> None:
    from harness.report import json_document

    sys.stdout.write(json_document.dumps(data))


def print_lines(*lines: str) -> None:
    print("\n".join(map(printable, lines)), flush=True)


def command_line() -> list[str]:
    """Without the flags that only say where output goes."""
    words = sys.argv[1:]
    return ["turncheck"] + [
        word
        for previous, word in zip(["", *words], words, strict=False)
        if previous != "--out" and word.partition("=")[0] not in ("--out", "--json", "--github")
    ]


def finish(outcome: "Outcome", *, for_github: bool) -> NoReturn:
    from harness.report import github, json_document, terminal

    if wants_json:
        print_json(json_document.document(outcome))
    else:
        terminal.show(outcome)
    if for_github:
        github.append_summary(outcome)
        for line in github.annotations(outcome):
            print(line, file=sys.stderr if wants_json else sys.stdout)
    raise typer.Exit(outcome.exit_code)
