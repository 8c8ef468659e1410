from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from turncheck.cli import options, output
from turncheck.settings import Settings


@options.with_settings(options.PLAYING, options.SERVING, options.BUILDING)
def run(
    settings: Settings,
    target: Annotated[str, Argument(metavar="TARGET", help="An executable, image:NAME, http://host:port or source.")],
    scenarios: Annotated[
        list[str] | None,
        Argument(metavar="[SCENARIO]...", help="Names, files or folders. By default all shipped ones."),
    ] = None,
    more: options.MoreScenarios = None,
    log: Annotated[Path | None, Option(metavar="FILE", help="The log of the server at that URL.")] = None,
    verbose: output.Verbose = False,
    json: options.Json = False,
    github: options.Github = False,
) -> None:
    """Judge one server.

    \b
    Examples:
      turncheck run ./llama-server
      turncheck run pypi:llama-cpp-python==0.3.38 short-chat my-scenario.yaml
      turncheck run http://127.0.0.1:52625 --runtime flm --model qwen3.6-moe:35b-a3b --log flm.log
    """
    from turncheck.commands import run as job
    from turncheck.scenario import files

    chosen = files.find([*(scenarios or ()), *(more or ())])
    output.finish(job.run(target, chosen, settings, log, output.command_line()), for_github=github, verbose=verbose)
