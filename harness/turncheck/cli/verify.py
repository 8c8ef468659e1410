from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from turncheck.cli import options, output
from turncheck.settings import Settings


@options.with_settings(options.PLAYING, options.COMPARING, options.SERVING, options.BUILDING)
def verify(
    settings: Settings,
    cases: Annotated[
        list[str] | None, Argument(metavar="[CASE]...", help="A shipped case, or a case's folder.")
    ] = None,
    all_cases: Annotated[
        bool, Option("--all", help="Judge every shipped case, not only the four founding ones.")
    ] = False,
    source: Annotated[
        str | None,
        Option("--source", metavar="SOURCE", help="A directory, git+URL@REF, pr:N or pypi:llama-cpp-python==V."),
    ] = None,
    patches: options.Patches = None,
    before: Annotated[str | None, Option(metavar="TARGET", help="An executable, image:NAME, URL or source.")] = None,
    after: Annotated[str | None, Option(metavar="TARGET", help="The same, with the change.")] = None,
    before_log: Annotated[Path | None, Option(metavar="FILE", help="The log of the server at --before's URL.")] = None,
    after_log: Annotated[Path | None, Option(metavar="FILE", help="The log of the server at --after's URL.")] = None,
    before_args: Annotated[
        list[str] | None, Option("--before-arg", metavar="FLAGS", help="Server flags for the unchanged side alone.")
    ] = None,
    after_args: Annotated[
        list[str] | None, Option("--after-arg", metavar="FLAGS", help="Server flags for the changed side alone.")
    ] = None,
    before_template: Annotated[Path | None, Option(metavar="FILE", help="The unchanged side's chat template.")] = None,
    after_template: Annotated[Path | None, Option(metavar="FILE", help="The changed side's chat template.")] = None,
    pr: Annotated[int | None, Option(min=1, metavar="N", help="A pull request's head against its merge base.")] = None,
    pr_commits: Annotated[
        str | None, Option(metavar="BASE...HEAD", help="With --pr: these commits, whatever was pushed since.")
    ] = None,
    untrusted: Annotated[
        bool, Option("--untrusted", help="Treat the changed side as a pull request is treated.")
    ] = False,
    scenarios: Annotated[
        list[str] | None, Option("--scenario", metavar="NAME_OR_FILE", help="Play only these.")
    ] = None,
    fixes: Annotated[list[str] | None, Option(metavar="SCENARIO", help="Must fail before and pass after.")] = None,
    each_hunk: Annotated[bool, Option("--each-hunk", help="Also show what each hunk fixes and breaks.")] = False,
    export: options.Export = None,
    verbose: output.Verbose = False,
    json: options.Json = False,
    github: options.Github = False,
) -> None:
    """Judge a change: the same conversations before and after it.

    \b
    Examples:
      turncheck verify                                  the four founding cases
      turncheck verify --all                            every shipped case
      turncheck verify --source ~/llama.cpp --patch fix.patch --fixes short-chat
      turncheck verify --before old/llama-server --after new/llama-server
      turncheck verify --before ./llama-server --after-arg "--cache-ram 0"
      turncheck verify --pr 1234
      turncheck verify restore-failure --source ~/FastFlowLM --recipe my-recipe.yaml
    """
    from turncheck.commands import verify as job

    change = job.Change(
        cases=cases or (),
        all_cases=all_cases,
        source=source,
        patches=patches or (),
        before=before,
        after=after,
        before_log=before_log,
        after_log=after_log,
        before_args=before_args or (),
        after_args=after_args or (),
        before_template=before_template,
        after_template=after_template,
        pr=pr,
        pr_commits=pr_commits,
        untrusted=untrusted,
        scenarios=scenarios or (),
        fixes=fixes or (),
        each_hunk=each_hunk,
        export=export,
    )
    output.finish(job.verify(change, settings, output.command_line()), for_github=github, verbose=verbose)
