from pathlib import Path
from typing import Annotated

from typer import Argument

from turncheck.cli import options, output


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders. They are left as they are.")],
    out: options.Out = None,
    allowance: options.Allowance = None,
    accept: options.Accept = None,
    verbose: output.Verbose = False,
    json: options.Json = False,
    github: options.Github = False,
) -> None:
    """Judge saved runs again, and merge them into one.

    \b
    Examples:
      turncheck report shard-1 shard-2 shard-3 --out merged
      turncheck report my-run --allowance 600
    """
    from turncheck.commands import report as job

    output.finish(job.report(runs, out, allowance, accept or ()), for_github=github, verbose=verbose)
