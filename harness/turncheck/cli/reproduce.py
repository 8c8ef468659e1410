import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from turncheck.cli import options, output
from turncheck.settings import Settings
from turncheck.system.printable import counted

_WITH_A_TARGET = {name: options.SERVING[name] for name in ("model", "chat_template", "server_args")}
_RUNNING = {name: options.RUNNING[name] for name in ("api", "allowance")}


@options.with_settings(_RUNNING, _WITH_A_TARGET, options.BUILDING)
def reproduce(
    settings: Settings,
    what: Annotated[
        str, Argument(metavar="SCENARIO_OR_RUN", help="A scenario's name or file, or the folder of a run.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write it. No file there is overwritten.")],
    scenario: Annotated[
        str | None,
        Option(
            metavar="NAME", help="Take a run's finding in this scenario. [default: the first regression or finding]"
        ),
    ] = None,
    check: Annotated[str | None, Option(metavar="NAME", help="Take a finding of this check, such as state.")] = None,
    case: Annotated[str | None, Option(metavar="NAME", help="Take a finding of this case of the run.")] = None,
    target: Annotated[
        str | None,
        Option(
            "--target",
            metavar="TARGET",
            help="Run the scenario on this executable, image or source, or FLM's URL. A shipped bug needs none.",
        ),
    ] = None,
    json: options.Json = False,
) -> None:
    """Write a script that shows a bug without turncheck.

    \b
    Examples:
      turncheck reproduce llama-window-batches --out bug
      turncheck reproduce my.yaml --target ./server --out bug
      turncheck reproduce my-run --scenario short-chat --out bug
      sh bug/reproduce.sh ./llama-server
    """
    from turncheck.commands import reproduce as command

    made = command.reproduce(what, out, settings, scenario, check, target, case)
    if json:
        keys = ("check", "code", "scenario", "turn", "message")
        findings, others = (
            [{key: getattr(each, key) for key in keys} for each in listed] for listed in (made.findings, made.others)
        )
        paths = {"folder": str(made.folder), "script": str(made.script), "files": made.files}
        output.print_json({"scenario": made.scenario, "findings": findings, "others": others, **paths})
        return
    lines = [
        f"Took {each.check}/{each.code} in {each.scenario}, turn {each.turn}: {each.message}" for each in made.findings
    ]
    if not made.findings:
        lines.append(f"{made.scenario} shows no bug on this target, so the script asserts what was seen to hold.")
    if made.is_private:
        lines.append(
            "requests/ and plan.json hold the text of your conversation. Read them before you post the folder."
        )
    if made.others:
        lines.append(f"The run has {counted(len(made.others), 'other finding')}; choose with --scenario and --check.")
    usage = f"sh {shlex.quote(str(made.script))} {made.arguments}"
    output.print_lines(
        *lines,
        f"Wrote {made.folder}. Its README.md has the facts, and a test for upstream's suite.",
        "Write your report in your own words: upstream may forbid text that an AI wrote.",
        "This exits with 1 while the bug is there, and 0 once it is gone:",
        f"  {usage}",
    )
