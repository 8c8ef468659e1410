"""How a tree is built: a runtime's shipped recipe, or the user's own."""

import os
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal

from turncheck.errors import BadInput
from turncheck.settings import Settings
from turncheck.system import loaders, redaction
from turncheck.system.paths import shipped
from turncheck.system.strict import Strict


@dataclass(frozen=True, kw_only=True)
class Recipe:
    command: str  # for `sh -c`, in the source's root
    result: str  # a file or folder, from the source's root
    executable: str  # its name, where the result is a folder
    containerfile: Path | None = None  # None: the source tree's own
    arguments: dict[str, str] = field(default_factory=dict)
    incremental: bool = False
    shipped_folder: Path | None = None  # seen by the command as ../recipe
    costs: dict[str, float] = field(default_factory=dict)  # of the objects that match a pattern, where others cost 1


def shipped_recipe(name: str, result: str, executable: str, settings: Settings) -> Recipe:
    folder = shipped("containers") / name
    return Recipe(
        command="sh ../recipe/build.sh",
        result=result,
        executable=executable,
        containerfile=folder / "Containerfile",
        arguments={"BASE_IMAGE": settings.base_image},
        incremental=True,
        shipped_folder=folder,
    )


class RecipeFile(Strict):
    version: Literal[1]
    containerfile: Path | None = None
    build_args: dict[str, str] = {}
    build_command: str | None = None
    build_result: str | None = None
    incremental: bool = False


def _build_argument(given: str) -> tuple[str, str]:
    """A name alone takes its value from the environment, as with `docker build`."""
    name, has_value, value = given.partition("=")
    if not name or not (has_value or name in os.environ):
        raise BadInput(f"--build-arg {given}: expected NAME=VALUE, or the name of a variable that is set")
    return name, value if has_value else os.environ[name]


def users_recipe(settings: Settings, executable: str) -> Recipe | None:
    """Flags win over the settings file."""
    flags = (settings.containerfile, settings.build_args, settings.build_command, settings.build_result)
    if not settings.recipe and not any(flags):
        return None
    saved = loaders.load(settings.recipe, RecipeFile) if settings.recipe else RecipeFile(version=1)
    command = settings.build_command or saved.build_command
    result = settings.build_result or saved.build_result
    if not command or not result:
        raise BadInput("a recipe needs both --build-command and --build-result, as flags or in --recipe FILE")
    if PurePosixPath(result).is_absolute() or os.path.normpath(result).split("/")[0] == "..":
        raise BadInput(f"--build-result {result}: give a path inside the source tree, from its root")
    containerfile = settings.containerfile
    if containerfile is None and settings.recipe and saved.containerfile:
        containerfile = settings.recipe.parent / saved.containerfile.expanduser()
    if containerfile and not containerfile.is_file():
        raise BadInput(f"{containerfile}: no such Containerfile")
    arguments = saved.build_args | dict(map(_build_argument, settings.build_args))
    redaction.learn([command])
    for name, value in arguments.items():
        redaction.learn_named(name, value)
        redaction.learn([value])
    return Recipe(
        command=command,
        result=os.path.normpath(result),
        executable=executable,
        containerfile=containerfile,
        arguments=arguments,
        incremental=settings.incremental or saved.incremental,
    )
