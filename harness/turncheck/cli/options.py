"""Flags that several commands share. Each has the name of its field in `Settings`."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from turncheck.apis import ConversationApi
from turncheck.cli.output import remember_json
from turncheck.settings import DEFAULT_ALLOWANCE, DEFAULT_BASE_IMAGE, DEFAULT_SEARCH, DEFAULT_TIMEOUT, Engine, Settings

Command = Callable[..., None]

AskedServer = Annotated[
    str | None, Option("--server", metavar="URL", help="A running llama-server, to ask if its template is the cause.")
]
Json = Annotated[
    bool, Option("--json", callback=remember_json, help="Print one JSON document; progress goes to standard error.")
]
Github = Annotated[bool, Option("--github", help="Also write GitHub Actions annotations and the job summary.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The run's folder. [default: a new one in the cache]")]
Accept = Annotated[
    list[str] | None,
    Option(metavar="CHECK:SCENARIO", help="Waive a regression or a difference, visibly; * stands for any."),
]
Allowance = Annotated[
    int | None,
    Option(min=0, metavar="N", help=f"Cached tokens that a turn may re-process. [default: {DEFAULT_ALLOWANCE}]"),
]
Patches = Annotated[list[Path] | None, Option("--patch", metavar="FILE", help="A patch; repeat it for a series.")]
MoreScenarios = Annotated[list[str] | None, Option("--scenario", metavar="NAME_OR_FILE", help="The same, as a flag.")]
Export = Annotated[Path | None, Option(metavar="DIR", help="Copy the (changed) build there.")]


def _flag(kind: Any, metavar: str, text: str, *names: str, **limits: Any) -> Any:
    return Annotated[kind | None, Option(*names, metavar=metavar or None, help=text, show_default=False, **limits)]


BUILDING = {
    "runtime": _flag(str, "NAME", "llama.cpp, flm or openai. [default: llama.cpp]"),
    "engine": _flag(
        Engine, "", "Where to build. auto: in a container if an engine answers. [default: TURNCHECK_ENGINE, or auto]"
    ),
    "base_image": _flag(
        str, "IMAGE", f"For shipped toolchains; also TURNCHECK_BASE_IMAGE. [default: {DEFAULT_BASE_IMAGE}]"
    ),
    "repo": _flag(str, "URL", "Where pull requests are. [default: the runtime's upstream]"),
    "jobs": _flag(int, "N", "Compile jobs. [default: by cores and memory]", min=1),
    "recipe": _flag(Path, "FILE", "Your own build recipe: a YAML file with the next five settings."),
    "containerfile": _flag(Path, "FILE", "Its toolchain. [default: the source's Dockerfile]"),
    "build_args": _flag(list[str], "NAME=VALUE", "An argument of that Containerfile.", "--build-arg"),
    "build_command": _flag(str, "COMMAND", "What builds it, run by sh in the source's root."),
    "build_result": _flag(str, "PATH", "The executable, or a folder with it, from the source's root."),
    "incremental": _flag(bool, "", "Trust that command to rebuild what changed.", "--incremental"),
    "rebuild": _flag(bool, "", "Build from scratch, whatever the cache holds.", "--rebuild"),
    "sanitize": _flag(str, "NAMES", "Build with sanitizers, such as address,undefined. Their reports are findings."),
}
SERVING = {
    "model": _flag(str, "FILE_OR_TAG", "A GGUF file, or an installed FLM model. [default: a generated one]"),
    "other_model": _flag(str, "TAG", "A second FLM model, for scenarios that switch models."),
    "chat_template": _flag(Path, "FILE", "A Jinja chat template for llama-server."),
    "server_args": _flag(list[str], "FLAGS", 'More flags for the server, such as "-ub 64".', "--server-arg"),
    "null_npu": _flag(bool, "", "Run FLM without an NPU. [default: where there is none]", "--null-npu/--no-null-npu"),
    "timeout": _flag(
        float,
        "SECONDS",
        f"When a turn counts as a hang. [default: {DEFAULT_TIMEOUT:g}; 60 for a generated model]",
        min=0.1,
        max=1e6,
    ),
}
PLAYING = {
    "context": _flag(int, "N", "The context for every scenario, or that of an attached FLM.", min=256, max=1 << 24),
    "api": _flag(ConversationApi, "", "The API for every scenario. [default: each one's own]"),
    "families": _flag(
        list[str], "NAME", "hybrid, recurrent, sliding, attention or a rarer one; may be repeated.", "--family"
    ),
    "seeds": _flag(list[int], "N", "Generate conversations from this seed; may be repeated.", "--seed", min=0),
    "generate": _flag(int, "N", "How many conversations to generate from each seed.", min=0, max=500),
    "shard": _flag(str, "I/N", "Play only this share; `report` merges the shares."),
    "workers": _flag(int, "N", "Generated-model servers to run at once. [default: by cores]", min=1, max=256),
    "state": _flag(bool, "", "Make the cold runs that `state` needs. [default: yes]", "--state/--no-state"),
    "allowance": Allowance,
    "out": Out,
}
COMPARING = {
    "accept": Accept,
    "fail_fast": _flag(bool, "", "Stop at the first scenario that shows a regression.", "--fail-fast"),
    "min_coverage": _flag(float, "PERCENT", "How many of the changed lines must have run.", min=0, max=100),
    "search": _flag(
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
