from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from turncheck.cli import options, output
from turncheck.settings import DEFAULT_BUDGET, Settings

_SEARCHING = {name: flag for name, flag in options.PLAYING.items() if name not in ("generate", "shard")}


@options.with_settings(_SEARCHING, options.SERVING, options.BUILDING)
def fuzz(
    settings: Settings,
    target: Annotated[str, Argument(metavar="TARGET", help="An executable, image:NAME, http://host:port or source.")],
    budget: Annotated[
        float, Option(min=0.1, max=1e7, metavar="SECONDS", help="For searching and shrinking.")
    ] = DEFAULT_BUDGET,
    requests: Annotated[int | None, Option(min=1, metavar="N", help="Stop searching after about this many.")] = None,
    known: Annotated[
        list[str] | None, Option(metavar="CHECK:CODE", help="Count these, and do not report them.")
    ] = None,
    first: Annotated[bool, Option("--first", help="Stop at the first finding.")] = False,
    learn: Annotated[
        bool, Option("--learn/--no-learn", help="On a source, build on conversations that reach new lines.")
    ] = True,
    corpus: Annotated[
        Path | None, Option(metavar="DIR", help="Where those are kept between runs. [default: in the cache]")
    ] = None,
    log: Annotated[Path | None, Option(metavar="FILE", help="The log of the server at that URL.")] = None,
    verbose: output.Verbose = False,
    json: options.Json = False,
    github: options.Github = False,
) -> None:
    """Search for conversations that a server gets wrong, and save each as a short scenario.

    \b
    Examples:
      turncheck fuzz ./llama-server --seed 1 --budget 300
      turncheck fuzz ~/llama.cpp --family sliding --requests 2000
      turncheck fuzz ~/llama.cpp --corpus corpus --sanitize address,undefined
    """
    from turncheck.commands import fuzz as job

    limits = job.Limits(budget=budget, requests=requests, known=known or (), first=first, learn=learn, corpus=corpus)
    output.finish(job.fuzz(target, settings, limits, log, output.command_line()), for_github=github, verbose=verbose)
