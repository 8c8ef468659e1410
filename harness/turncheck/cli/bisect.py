from typing import Annotated

import typer
from typer import Argument, Option

from turncheck.cli import options, output
from turncheck.settings import Settings

_PLAYING = {name: options.PLAYING[name] for name in ("context", "api", "families", "state", "allowance", "out")}


@options.with_settings(_PLAYING, options.SERVING, options.BUILDING)
def bisect(
    settings: Settings,
    source: Annotated[str, Option("--source", metavar="REPO", help="A git folder or URL. It is only read.")],
    good: Annotated[str, Option(metavar="REF", help="Where the scenario passes. If it is the newer, a fix is sought.")],
    bad: Annotated[str, Option(metavar="REF", help="Where it fails.")],
    scenarios: Annotated[list[str] | None, Argument(metavar="SCENARIO...", help="Names or files.")] = None,
    more: options.MoreScenarios = None,
    json: options.Json = False,
) -> None:
    """Find the first commit at which a scenario fails, or is fixed. Run it again to resume.

    \b
    Examples:
      turncheck bisect --source ~/llama.cpp --good b8900 --bad master from-log.yaml
      turncheck bisect --source ~/llama.cpp --bad b8900 --good master short-chat
    """
    from turncheck.commands import bisect as job
    from turncheck.reports import json_document, text

    found = job.bisect(source, good, bad, [*(scenarios or ()), *(more or ())], settings)
    kind = "fixed" if found.seeks_fix else "bad"
    if json:
        output.print_json(
            {
                "version": 1,
                "first_bad": found.commit,
                "sought": kind,
                "candidates": list(found.candidates),
                "findings": list(map(json_document.finding, found.findings)),
                "steps": list(map(vars, found.steps)),
            }
        )
    else:
        output.print_lines(
            *(f"At the bad end: {text.heading(each)}: {each.message}" for each in found.findings[:5]),
            *(f"{each.commit[:12]} {each.state:<7} {each.why}: {each.evidence}" for each in found.steps),
            f"The first {kind} commit:" if found.commit else f"Commits were skipped; the first {kind} one is among:",
            *(f"{commit} {subject}" for commit, subject in found.candidates.items()),
        )
    raise typer.Exit(found.exit_code)
