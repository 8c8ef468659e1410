"""The commands that run scenarios and judge them."""

import functools
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from turncheck.cli import options, output
from turncheck.cli.options import Section
from turncheck.settings import DEFAULT_BUDGET, Settings

_Target = Annotated[str, Argument(metavar="TARGET", help="An executable, image:NAME, http://host:port or source.")]
_Log = Annotated[Path | None, Option(metavar="FILE", help="The server's log, if TARGET is a URL.")]
_Cold = Annotated[
    str | None, Option(metavar="URL", help="A second server like the one at TARGET's URL, with its cache off.")
]
_one_side = functools.partial(Option, rich_help_panel=Section.SIDES)
_pull_request = functools.partial(Option, rich_help_panel=Section.PULL_REQUESTS)
_searching = functools.partial(Option, rich_help_panel=Section.SCENARIOS)

_SEARCHING = {name: flag for name, flag in options.RUNNING.items() if name not in ("generate", "shard")}
_BISECTING = {name: options.RUNNING[name] for name in ("context", "api", "families", "state", "allowance", "out")}


@options.with_settings(options.RUNNING, options.COMPARING, options.SERVING, options.BUILDING)
def verify(
    settings: Settings,
    cases: Annotated[
        list[str] | None,
        Argument(metavar="[CASE]...", help="A patch with its expected verdict: a shipped one's name, or a folder."),
    ] = None,
    all_cases: Annotated[bool, Option("--all", help="Judge every patch that turncheck ships.")] = False,
    source: Annotated[
        str | None,
        Option(
            "--source",
            metavar="SOURCE",
            help="What to patch: a directory, git+URL@REF, pr:N or pypi:llama-cpp-python==V.",
        ),
    ] = None,
    patches: options.Patches = None,
    before: Annotated[
        str | None,
        Option(metavar="TARGET", help="The server without the change: an executable, image:NAME, URL or source."),
    ] = None,
    after: Annotated[str | None, Option(metavar="TARGET", help="The server with the change.")] = None,
    before_log: Annotated[
        Path | None, _one_side(metavar="FILE", help="The log of the server at --before's URL.")
    ] = None,
    after_log: Annotated[Path | None, _one_side(metavar="FILE", help="The log of the server at --after's URL.")] = None,
    before_cold: Annotated[
        str | None, _one_side(metavar="URL", help="A second server like --before's, with its cache off.")
    ] = None,
    after_cold: Annotated[
        str | None, _one_side(metavar="URL", help="A second server like --after's, with its cache off.")
    ] = None,
    before_args: Annotated[
        list[str] | None, _one_side("--before-arg", metavar="FLAGS", help="Server flags for the unchanged side alone.")
    ] = None,
    after_args: Annotated[
        list[str] | None, _one_side("--after-arg", metavar="FLAGS", help="Server flags for the changed side alone.")
    ] = None,
    before_template: Annotated[
        Path | None, _one_side(metavar="FILE", help="The unchanged side's chat template.")
    ] = None,
    after_template: Annotated[Path | None, _one_side(metavar="FILE", help="The changed side's chat template.")] = None,
    pr: Annotated[int | None, Option(min=1, metavar="N", help="A pull request's head against its merge base.")] = None,
    pr_commits: Annotated[
        str | None, _pull_request(metavar="BASE...HEAD", help="With --pr: these commits, whatever was pushed since.")
    ] = None,
    pr_event: Annotated[
        Path | None, _pull_request(metavar="FILE", help="GitHub's event: its commits, and the waivers that it carries.")
    ] = None,
    untrusted: Annotated[
        bool, _pull_request("--untrusted", help="Treat the changed side as a stranger's code.")
    ] = False,
    scenarios: Annotated[
        list[str] | None, Option("--scenario", metavar="NAME_OR_FILE", help="Run only this scenario; may be repeated.")
    ] = None,
    fixes: Annotated[
        list[str] | None, Option(metavar="SCENARIO", help="A scenario that must fail before and pass after.")
    ] = None,
    each_hunk: Annotated[
        bool, Option("--each-hunk", help="Also show what each hunk fixes and breaks.", rich_help_panel=Section.JUDGING)
    ] = False,
    export: options.Export = None,
    artifact: options.Artifact = None,
    verbose: options.Verbose = False,
    json: options.Json = False,
    github: options.Github = False,
) -> None:
    """Judge a change: the same conversations before and after it.

    \b
    Examples:
      turncheck verify                                  a few of the patches that turncheck ships
      turncheck verify --all                            all of them
      turncheck verify --source ~/llama.cpp --patch fix.patch --fixes short-chat
      turncheck verify --before old/llama-server --after new/llama-server
      turncheck verify --before ./llama-server --after-arg "--cache-ram 0"
      turncheck verify --pr 1234
      turncheck verify stale-checkpoint --source ~/FastFlowLM --recipe my-recipe.yaml
    """
    from turncheck.commands import verify as command

    change = command.Change(
        cases=cases or (),
        all_cases=all_cases,
        source=source,
        patches=patches or (),
        before=before,
        after=after,
        before_log=before_log,
        after_log=after_log,
        before_cold=before_cold,
        after_cold=after_cold,
        before_args=before_args or (),
        after_args=after_args or (),
        before_template=before_template,
        after_template=after_template,
        pr=pr,
        pr_commits=pr_commits,
        pr_event=pr_event,
        untrusted=untrusted,
        scenarios=scenarios or (),
        fixes=fixes or (),
        each_hunk=each_hunk,
        export=export,
    )
    outcome = command.verify(change, settings, output.command_line())
    output.finish(outcome, for_github=github, verbose=verbose, artifact=artifact)


@options.with_settings(options.RUNNING, options.SERVING, options.BUILDING)
def run(
    settings: Settings,
    target: _Target,
    scenarios: Annotated[
        list[str] | None,
        Argument(metavar="[SCENARIO]...", help="Names, files or folders. By default all shipped ones."),
    ] = None,
    more: options.MoreScenarios = None,
    log: _Log = None,
    cold: _Cold = None,
    artifact: options.Artifact = None,
    verbose: options.Verbose = False,
    json: options.Json = False,
    github: options.Github = False,
) -> None:
    """Judge one server.

    \b
    Examples:
      turncheck run ./llama-server
      turncheck run ./llama-server bugs     which of the known bugs it has
      turncheck run pypi:llama-cpp-python==0.3.38 short-chat my-scenario.yaml
      turncheck run http://127.0.0.1:52625 --runtime flm --model qwen3.6-moe:35b-a3b --log flm.log
      turncheck run http://127.0.0.1:8080 --runtime openai --cold http://127.0.0.1:8081
    """
    from turncheck.commands import run as command

    chosen = command.scenarios_named([*(scenarios or ()), *(more or ())], settings)
    outcome = command.run(target, chosen, settings, log, output.command_line(), cold)
    output.finish(outcome, for_github=github, verbose=verbose, artifact=artifact)


@options.with_settings(_SEARCHING, options.SERVING, options.BUILDING)
def fuzz(
    settings: Settings,
    target: _Target,
    budget: Annotated[
        float,
        Option(min=0.1, max=1e7, metavar="SECONDS", help="The time for searching, and for shortening what is found."),
    ] = DEFAULT_BUDGET,
    requests: Annotated[int | None, Option(min=1, metavar="N", help="Stop searching after about this many.")] = None,
    known: Annotated[
        list[str] | None, Option(metavar="CHECK:CODE", help="Count such findings, and do not report them.")
    ] = None,
    first: Annotated[bool, Option("--first", help="Stop at the first finding.")] = False,
    learn: Annotated[
        bool, _searching("--learn/--no-learn", help="On a source, guide the search by line coverage.")
    ] = True,
    corpus: Annotated[
        Path | None,
        _searching(metavar="DIR", help="Where conversations that reach new lines are kept. [default: in the cache]"),
    ] = None,
    log: _Log = None,
    cold: _Cold = None,
    artifact: options.Artifact = None,
    verbose: options.Verbose = False,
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
    from turncheck.commands import fuzz as command

    limits = command.Limits(
        budget=budget, requests=requests, known=known or (), first=first, learn=learn, corpus=corpus
    )
    outcome = command.fuzz(target, settings, limits, log, output.command_line(), cold)
    output.finish(outcome, for_github=github, verbose=verbose, artifact=artifact)


@options.with_settings(_BISECTING, options.SERVING, options.BUILDING)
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
    from turncheck.commands import bisect as command
    from turncheck.reports import json_document, text

    found = command.bisect(source, good, bad, [*(scenarios or ()), *(more or ())], settings)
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


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders. They are left as they are.")],
    out: options.Out = None,
    allowance: options.Allowance = None,
    accept: options.Accept = None,
    fail_on: options.FailingVerdict = None,
    quote: options.Quote = None,
    verbose: options.Verbose = False,
    json: options.Json = False,
    github: options.Github = False,
) -> None:
    """Judge saved runs again, and merge them into one.

    \b
    Examples:
      turncheck report shard-1 shard-2 shard-3 --out merged
      turncheck report my-run --allowance 600
      turncheck report my-run --quote --out quoted
    """
    from turncheck.commands import report as command

    outcome = command.report(runs, out, allowance, accept or (), bool(quote), fail_on)
    output.finish(outcome, for_github=github, verbose=verbose)
