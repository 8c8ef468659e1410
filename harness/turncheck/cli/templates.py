from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from turncheck.cli import options, output
from turncheck.settings import Settings

_FLAGS = {
    "model": Annotated[str | None, Option(metavar="NAME", help="At a URL that serves several models: which one.")],
    "server_args": options.SERVING["server_args"],
    "timeout": Annotated[
        float | None, Option(metavar="SECONDS", min=0.1, max=1e6, help="When a request counts as a hang. [default: 60]")
    ],
    "workers": options.RUNNING["workers"],
    "out": options.Out,
}


@options.with_settings(_FLAGS, options.BUILDING)
def templates(
    settings: Settings,
    target: Annotated[str, Argument(metavar="TARGET", help="An executable, image:NAME, http://host:port or source.")],
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE]...", help="Jinja, tokenizer_config.json or GGUF. By default the TARGET's own."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Tell whether chat templates keep a conversation's prefix, and whether their tool calls are parsed.

    \b
    Examples:
      turncheck templates ./llama-server my-model.gguf
      turncheck templates http://127.0.0.1:8080
      turncheck templates pypi:llama-cpp-python==0.3.38
    """
    from turncheck.commands import templates as command
    from turncheck.reports import templates as report
    from turncheck.reports import terminal

    survey = command.templates(target, files or [], settings, output.command_line())
    if json:
        output.print_json(report.document(survey))
    else:
        terminal.print_lines(report.lines(survey))
    raise typer.Exit(survey.exit_code)
