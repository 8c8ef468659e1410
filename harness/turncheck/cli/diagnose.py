import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from turncheck.cli import options
from turncheck.settings import Settings


def diagnose(
    log: Annotated[str, Argument(metavar="LOG", help="A llama.cpp or FLM log, in any form; - is standard input.")],
    runtime: Annotated[str | None, Option(metavar="NAME", help="llama.cpp or flm. [default: as the log shows]")] = None,
    allowance: options.Allowance = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where the scenario goes. [default: the cache]")] = None,
    server: options.AskedServer = None,
    json: options.Json = False,
) -> None:
    """Judge a server's log, and name the likely cause of each cache miss.

    \b
    Examples:
      turncheck diagnose server.log
      journalctl -u llama-server | turncheck diagnose - --out repro
    """
    from turncheck.commands import diagnose as command
    from turncheck.reports import diagnosis, terminal

    settings = Settings(runtime=runtime, allowance=allowance, out=out)
    found = command.diagnose(log, settings, server)
    if json:
        sys.stdout.writelines(diagnosis.as_json(found))
    else:
        terminal.print_lines(diagnosis.lines(found))
    raise typer.Exit(found.exit_code)
