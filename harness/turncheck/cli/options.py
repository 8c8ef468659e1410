"""Flags that several commands share. Each has the name of its field in `Settings`."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from turncheck.apis import ConversationApi
from turncheck.cli.output import remember_json
from turncheck.errors import BadInput
from turncheck.settings import (
    DEFAULT_ALLOWANCE,
    DEFAULT_BASE_IMAGE,
    DEFAULT_SEARCH,
    DEFAULT_TIMEOUT,
    Engine,
    FailOn,
    Settings,
)

Command = Callable[..., None]


class Section(StrEnum):
    """Of a command's help, in order. A flag that names none is an everyday one, and comes first."""

    EVERYDAY = "Options"
    OUTPUT = "Output"
    SCENARIOS = "Which conversations are run"
    JUDGING = "How they are judged"
    SIDES = "One side alone"
    SERVER = "The server"
    PULL_REQUESTS = "Pull requests"
    BUILDING = "Building"
    RECIPE = "Your own build recipe"


def _flag(section: Section, kind: Any, metavar: str, text: str, *names: str, **limits: Any) -> Any:
    """One whose value is None unless it is given."""
    option = Option(*names, metavar=metavar or None, help=text, show_default=False, rich_help_panel=section, **limits)
    return Annotated[kind | None, option]


def _unused_folder(path: Path | None) -> Path | None:
    if path and path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise BadInput(f"--artifact {path}: name a new or empty folder")
    return path


_everyday = functools.partial(_flag, Section.EVERYDAY)
_scenarios = functools.partial(_flag, Section.SCENARIOS)
_judging = functools.partial(_flag, Section.JUDGING)
_server = functools.partial(_flag, Section.SERVER)
_building = functools.partial(_flag, Section.BUILDING)
_recipe = functools.partial(_flag, Section.RECIPE)
_output = functools.partial(Option, rich_help_panel=Section.OUTPUT)

AskedServer = Annotated[
    str | None, Option("--server", metavar="URL", help="A running llama-server, to ask if its template is the cause.")
]
Out = Annotated[Path | None, _output(metavar="DIR", help="The run's folder. [default: a new one in the cache]")]
Verbose = Annotated[bool, _output("--verbose", "-v", help="Print every turn and finding, not only examples.")]
Json = Annotated[
    bool,
    _output(
        "--json",
        callback=remember_json,
        is_eager=True,
        help="Print one JSON document; progress goes to standard error.",
    ),
]
Github = Annotated[bool, _output("--github", help="Also write GitHub Actions annotations and the job summary.")]
Artifact = Annotated[
    Path | None,
    _output(metavar="DIR", callback=_unused_folder, help="Copy the run there to upload it, without private text."),
]
Quote = Annotated[
    bool | None, _output("--quote", help="Let the files that get posted hold text of your own conversations.")
]
Accept = Annotated[
    list[str] | None,
    Option(
        metavar="CHECK:SCENARIO",
        help="Waive a regression or a difference, visibly; * stands for any.",
        rich_help_panel=Section.JUDGING,
    ),
]
Allowance = Annotated[
    int | None,
    Option(
        min=0,
        metavar="N",
        help=f"Cached tokens that a turn may re-process. [default: {DEFAULT_ALLOWANCE}; 0 if a change only loses]",
        rich_help_panel=Section.JUDGING,
    ),
]
FailingVerdict = Annotated[
    FailOn | None,
    Option(
        help="With regressed, inconclusive is only a warning. [default: inconclusive]", rich_help_panel=Section.JUDGING
    ),
]
Patches = Annotated[list[Path] | None, Option("--patch", metavar="FILE", help="A patch; repeat it for a series.")]
MoreScenarios = Annotated[
    list[str] | None, Option("--scenario", metavar="NAME_OR_FILE", help="A SCENARIO, given as a flag.")
]
Export = Annotated[Path | None, _output(metavar="DIR", help="Copy the (changed) build there.")]

BUILDING = {
    "runtime": _everyday(str, "NAME", "The kind of server: llama.cpp, flm or openai. [default: llama.cpp]"),
    "engine": _building(
        Engine, "", "Where to build. auto: in a container if an engine answers. [default: TURNCHECK_ENGINE, or auto]"
    ),
    "base_image": _building(
        str, "IMAGE", f"For shipped toolchains; also TURNCHECK_BASE_IMAGE. [default: {DEFAULT_BASE_IMAGE}]"
    ),
    "repo": _building(str, "URL", "Where pull requests are. [default: the runtime's upstream]"),
    "jobs": _building(int, "N", "Compile jobs. [default: by cores and memory]", min=1),
    "rebuild": _building(bool, "", "Build from scratch, whatever the cache holds.", "--rebuild"),
    "sanitize": _building(str, "NAMES", "Use sanitizers, such as address,undefined. Their reports are findings."),
    "project": _recipe(Path, "FILE", "A project's settings. [default: the source's turncheck.yaml]"),
    "recipe": _recipe(Path, "FILE", "A YAML file with the settings below."),
    "containerfile": _recipe(Path, "FILE", "The toolchain. [default: the source's Dockerfile]"),
    "build_args": _recipe(
        list[str],
        "NAME[=VALUE]",
        "An argument of that Containerfile, or a native build's variable. NAME alone passes on yours.",
        "--build-arg",
    ),
    "build_command": _recipe(str, "COMMAND", "What builds the server, run by sh in the source's root."),
    "build_result": _recipe(str, "PATH", "The executable, or a folder with it, from the source's root."),
    "incremental": _recipe(bool, "", "Trust that command to rebuild what changed.", "--incremental"),
}
SERVING = {
    "model": _everyday(str, "FILE_OR_TAG", "A GGUF file, or an installed FLM model. [default: a tiny generated one]"),
    "server_args": _everyday(list[str], "FLAGS", 'More flags for the server, such as "-ub 64".', "--server-arg"),
    "chat_template": _server(Path, "FILE", "A Jinja chat template for llama-server."),
    "other_model": _server(str, "TAG", "A second FLM model, for scenarios that switch models."),
    "null_npu": _server(bool, "", "Run FLM without an NPU. [default: where there is none]", "--null-npu/--no-null-npu"),
    "timeout": _server(
        float,
        "SECONDS",
        f"When a turn counts as a hang. [default: {DEFAULT_TIMEOUT:g}; 60 for a generated model]",
        min=0.1,
        max=1e6,
    ),
}
RUNNING = {
    "families": _scenarios(
        list[str],
        "NAME",
        "The generated model: hybrid, recurrent, sliding, attention or a rarer one; may be repeated.",
        "--family",
    ),
    "api": _scenarios(ConversationApi, "", "The API for every scenario. [default: each one's own]"),
    "seeds": _scenarios(list[int], "N", "Generate conversations from this seed; may be repeated.", "--seed", min=0),
    "generate": _scenarios(int, "N", "How many conversations to generate from each seed.", min=0, max=500),
    "shard": _scenarios(str, "I/N", "Run only this share of them; `report` merges the shares."),
    "context": _server(int, "N", "The context for every scenario, or that of a running FLM.", min=256, max=1 << 24),
    "workers": _server(int, "N", "Generated-model servers to run at once. [default: by cores]", min=1, max=256),
    "state": _judging(
        bool, "", "Compare each answer with one from an empty cache. [default: yes]", "--state/--no-state"
    ),
    "allowance": Allowance,
    "out": Out,
    "quote": Quote,
}
COMPARING = {
    "accept": Accept,
    "fail_on": FailingVerdict,
    "fail_fast": _judging(bool, "", "Stop at the first scenario that shows a regression.", "--fail-fast"),
    "thorough": _judging(bool, "", "Run every scenario live on both sides, with its cold runs.", "--thorough"),
    "min_coverage": _judging(float, "PERCENT", "How many of the changed lines must have run.", min=0, max=100),
    "search": _scenarios(
        int, "N", f"Conversations to try while changed lines have not run. [default: {DEFAULT_SEARCH}]", min=0, max=5000
    ),
}


def with_settings(*groups: dict[str, Any]) -> Callable[[Command], Command]:
    """Gives a command those flags, and hands it their values as its `settings` argument."""
    flags = {name: annotation for group in groups for name, annotation in group.items()}
    assert flags.keys() <= {each.name for each in dataclasses.fields(Settings)}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def collecting(**arguments: Any) -> None:
            given = {name: value for name in flags if (value := arguments.pop(name)) is not None}
            command(settings=Settings(**given), **arguments)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "settings"]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in flags.items()
        ]
        collecting.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        collecting.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
        return collecting

    return decorate
