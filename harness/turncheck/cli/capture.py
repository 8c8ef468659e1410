"""`record` and `import`, which differ only in where the requests come from."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer
from typer import Argument, Option

from turncheck.cli import options, output
from turncheck.settings import DEFAULT_ALLOWANCE
from turncheck.system import progress

if TYPE_CHECKING:
    from turncheck.commands.capture import Capture
    from turncheck.diagnosis.capture.session import Captured

_Out = Annotated[
    Path | None, Option(metavar="FILE_OR_DIR", help="Never overwritten, but numbered. [default: recording.yaml]")
]
_Redact = Annotated[bool, Option("--redact", help="Replace all text, and keep its lengths and shared prefixes.")]


def record(
    url: Annotated[str, Argument(metavar="URL", help="The server, such as http://127.0.0.1:8080.")],
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="On 127.0.0.1; 0 takes a free one.")] = 8081,
    out: _Out = None,
    redact: _Redact = False,
    allowance: Annotated[
        int, Option(min=0, metavar="N", help="Tokens that a request may redo without counting as a miss.")
    ] = DEFAULT_ALLOWANCE,
    json: options.Json = False,
) -> None:
    """Stand between a client and its server, explain each cache miss, and save a scenario.

    \b
    Examples:
      turncheck record http://127.0.0.1:8080 --redact --out my-agent.yaml
    """
    from turncheck.commands import capture as command

    _finish(command.record(url, port, out, redact=redact, allowance=allowance, show=_show))


def import_(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Request bodies as JSON or JSON Lines, or HAR files.")
    ],
    out: _Out = None,
    redact: _Redact = False,
    api: Annotated[
        Literal["chat", "messages", "responses"] | None, Option(help="Their API. [default: as each body shows]")
    ] = None,
    server: options.AskedServer = None,
    json: options.Json = False,
) -> None:
    """Turn saved request bodies into a scenario, and show where each differs from the one before.

    \b
    Examples:
      turncheck import requests.jsonl --redact
      turncheck import turn-1.json turn-2.json --out two-turns.yaml
    """
    from turncheck.commands import capture as command

    capture = command.import_requests(files, out, redact=redact, allowance=DEFAULT_ALLOWANCE, api=api, server=server)
    for request in () if json else capture.requests:
        _show(request)
    _finish(capture)


def _show(request: "Captured") -> None:
    from turncheck.reports import capture

    for line in capture.request_lines(request):
        (progress.say if output.wants_json else output.print_lines)(line)


def _finish(found: "Capture") -> NoReturn:
    from turncheck.reports import capture

    if output.wants_json:
        output.print_json(capture.document(found.requests, found.saved, found.not_saved))
    else:
        output.print_lines(*found.not_saved, *capture.closing_lines(found.requests, found.saved))
    raise typer.Exit(found.exit_code)
