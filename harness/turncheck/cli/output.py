"""How commands end: text or one JSON document on standard output, then the exit code."""

import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

import typer

from turncheck.system import progress
from turncheck.system.printable import printable

if TYPE_CHECKING:
    from turncheck.store.outcome import Outcome

_DESTINATIONS = ("--out", "--artifact", "--pr-event")
_ABOUT_OUTPUT = (*_DESTINATIONS, "--json", "--github", "--verbose", "-v")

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
    """Without the flags that only say where output goes, or name a file that only this job has."""
    words = sys.argv[1:]
    return ["turncheck"] + [
        word
        for previous, word in zip(["", *words], words, strict=False)
        if previous not in _DESTINATIONS and (previous.endswith("-arg") or word.partition("=")[0] not in _ABOUT_OUTPUT)
    ]


def finish(outcome: "Outcome", *, for_github: bool, verbose: bool = False, artifact: Path | None = None) -> NoReturn:
    from turncheck.reports import POSTED, github, json_document, terminal
    from turncheck.store import privacy

    if artifact:
        privacy.copy_for_posting(outcome, artifact, POSTED)
    # On a runner, the output is the job's log, which everyone who can read its summary can read too.
    is_posted = for_github and os.environ.get("GITHUB_ACTIONS") == "true"
    shown = privacy.for_posting(outcome) if is_posted else outcome
    if wants_json:
        print_json(json_document.document(shown))
    else:
        terminal.show(shown, verbose=verbose)
    if for_github:
        github.append_summary(outcome)
        for line in github.annotations(outcome):
            print(line, file=sys.stderr if wants_json else sys.stdout)
    raise typer.Exit(outcome.exit_code)


class _Unread(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def outliving_its_reader(stream: TextIO | None) -> TextIO:
    """Drops what nobody reads any more, so that the command still ends with its own exit code."""
    if stream is None:  # closed before the start
        return io.TextIOWrapper(io.FileIO(os.devnull, "w"), errors="backslashreplace")
    buffer = io.BufferedWriter(_Unread(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, errors="backslashreplace", line_buffering=True)
