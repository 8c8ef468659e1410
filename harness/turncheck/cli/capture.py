"""`record`, `import` and `serve`, which differ in where the requests come from and go to."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer
from typer import Argument, Option

from turncheck.cli import options, output
from turncheck.errors import BadInput
from turncheck.settings import DEFAULT_ALLOWANCE, Settings
from turncheck.system import progress

if TYPE_CHECKING:
    from turncheck.commands.capture import Capture
    from turncheck.diagnosis.capture.session import Captured

_Out = Annotated[
    Path | None, Option(metavar="FILE_OR_DIR", help="Never overwritten, but numbered. [default: recording.yaml]")
]
_Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="On 127.0.0.1; 0 takes a free one.")]
_Redact = Annotated[bool, Option("--redact", help="Replace all text, and keep its lengths and shared prefixes.")]


def record(
    url: Annotated[str, Argument(metavar="URL", help="The server, such as http://127.0.0.1:8080.")],
    port: _Port = 8081,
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
        list[Path],
        Argument(metavar="FILE...", help="Bodies as JSON or JSON Lines, HAR files, or a report with curl lines."),
    ],
    out: _Out = None,
    redact: _Redact = False,
    api: Annotated[
        Literal["chat", "messages", "responses"] | None, Option(help="Their API. [default: as each body shows]")
    ] = None,
    server: options.AskedServer = None,
    json: options.Json = False,
) -> None:
    """Turn saved requests or a report into a scenario, and show where each differs from the one before.

    \b
    Examples:
      turncheck import requests.jsonl --redact
      turncheck import issue.md
      turncheck import turn-1.json turn-2.json --out two-turns.yaml
    """
    from turncheck.commands import capture as command

    capture = command.import_requests(files, out, redact=redact, allowance=DEFAULT_ALLOWANCE, api=api, server=server)
    for request in () if json else capture.requests:
        _show(request)
    _finish(capture)


@options.with_settings(
    {"families": options.RUNNING["families"], "server_args": options.SERVING["server_args"]}, options.BUILDING
)
def serve(
    settings: Settings,
    target: Annotated[str, Argument(metavar="TARGET", help="An executable, image:NAME or source.")],
    scenario: Annotated[
        str | None,
        Argument(metavar="[SCENARIO]", help="Gives the model and the server's settings. [default: upstream's]"),
    ] = None,
    port: _Port = 8081,
    record: Annotated[bool, Option("--record", help="Also explain each miss, and save a scenario.")] = False,
    call: Annotated[
        list[str] | None,
        Option(metavar="NAME[=JSON]", help="A tool for the client to really run. [default: one that only reads]"),
    ] = None,
    out: _Out = None,
    redact: _Redact = False,
    json: options.Json = False,
) -> None:
    """Start a server on a generated model that calls a client's tools, and print its URL.

    \b
    Examples:
      turncheck serve ./llama-server --record
    """
    from turncheck.commands import serve as command
    from turncheck.commands.capture import Recorder

    if (out or redact or json) and not record:
        raise BadInput("--out, --redact and --json go with --record")

    def announce(url: str) -> None:
        (progress.say if json else functools.partial(print, flush=True))(url)

    recorder_of = functools.partial(Recorder, out=out, redact=redact, allowance=DEFAULT_ALLOWANCE, show=_show)
    if recorder := command.serve(
        target, scenario, settings, port, call or [], announce, recorder_of if record else None
    ):
        _finish(recorder.capture())


def _show(request: "Captured") -> None:
    from turncheck.reports import capture

    for line in capture.request_lines(request):
        (progress.say if output.wants_json else output.print_lines)(line)


def _finish(found: "Capture") -> NoReturn:
    from turncheck.reports import capture

    if output.wants_json:
        output.print_json(capture.document(found.requests, found.saved, found.not_saved, found.left_out))
    else:
        output.print_lines(
            *(f"Not saved: {each}" for each in found.not_saved),
            *capture.closing_lines(found.requests, found.saved),
            *capture.replay_lines(found.saved, found.left_out, found.family),
        )
    raise typer.Exit(found.exit_code)
