"""Builds a tree, or finds the build in the cache. The key is the tree, the recipe and the toolchain."""

import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from turncheck.builds import counters, exports, libraries, toolchains, workspace
from turncheck.builds.counters import Counted, Notes
from turncheck.builds.recipe import Recipe
from turncheck.builds.steps import Steps
from turncheck.builds.tree import Tree
from turncheck.errors import BadInput, BrokenEnvironment, BuildFailed
from turncheck.settings import Settings
from turncheck.system import containers, digests, paths, process, progress

_LAYOUT = 2  # of a cache entry; part of its key


@dataclass(frozen=True)
class Build:
    result: Path  # the recipe's result, a file or a folder, in the cache
    executable: Path
    sha256: str  # of the executable
    digest: str  # of the whole result
    engine: str
    log: Path
    image: str | None = None  # runs it, where it was built in a container
    notes: Notes | None = None  # where it counts its lines

    @property
    def target(self) -> str:
        return f"image:{self.image}" if self.image else str(libraries.starter(self.executable, self.result.parent))

    def export(self, folder: str | os.PathLike[str]) -> Path:
        folder = Path(folder).expanduser()
        exports.export([self.result, self.result.with_name(libraries.FOLDER)], folder)
        return libraries.starter(folder / self.executable.relative_to(self.result.parent), folder)


def refuse_unless_contained(label: str, settings: Settings) -> None:
    """For untrusted code, which runs natively only where the user chose that engine. A cached build runs too."""
    if settings.engine != "native" and not containers.wanted(settings.engine):
        raise BadInput(
            f"{label} is untrusted code, and no container engine answers. Start Docker or Podman; or read the code, "
            "and give --engine native to build and run it with your rights"
        )


def build(
    tree: Tree,
    recipe: Recipe,
    settings: Settings,
    label: str,
    log: Path,
    trusted_base: Tree | None = None,
    counted: Counted | None = None,
) -> Build:
    """`trusted_base` marks `tree` as untrusted: the image, which is built as root, then comes from the base."""
    if trusted_base:
        refuse_unless_contained(label, settings)
    toolchain: toolchains.Toolchain
    if containers.wanted(settings.engine):
        toolchain = toolchains.Container(recipe, trusted_base or tree, log, afresh=settings.rebuild)
    else:
        toolchain = toolchains.Native(recipe, is_trusted=trusted_base is None)
        if trusted_base:
            progress.say(f"Warning: {label} is untrusted code, and is built and run natively, with your rights.")
    toolchain.jobs = settings.jobs or toolchain.jobs
    helpers = Tree.read(recipe.shipped_folder) if recipe.shipped_folder else Tree({})
    arguments = {} if recipe.shipped_folder else recipe.arguments
    family = digests.of_data(recipe.command, recipe.result, arguments, helpers.digest, toolchain.fingerprint)
    key = [_LAYOUT, family, tree.digest, recipe.incremental, *([counted.files, counted.units] if counted else [])]
    entry = paths.cache_folder("builds") / digests.of_data(*key)[:24]
    how = "in a container" if toolchain.name == "container" else "natively"
    if toolchain.name == "native" and settings.engine == "auto":
        how += " (no container engine answers)"

    with paths.locked(entry):
        if _is_intact(entry) and not settings.rebuild:
            progress.say(f"Using the cached build of {label}, made {how}")
            if recipe.incremental:
                workspace.spare(family[:16])
            if not recipe.shipped_folder:
                progress.say("Your recipe was not run again. If it reads anything outside the source, add --rebuild.")
        else:
            progress.say(f"Building {label} {how}, {toolchain.jobs} jobs. A first build takes minutes. Log: {log}")
            if settings.rebuild and recipe.incremental:
                workspace.forget(family[:16])
            # A native build could write anywhere, and a copy at another path would recompile everything.
            as_copy = trusted_base is not None and toolchain.name == "container"
            place = workspace.kept(family[:16], tree, as_copy=as_copy) if recipe.incremental else workspace.empty(tree)
            with place as folder:
                _update_helpers(helpers, folder / "recipe")
                if recipe.shipped_folder:
                    counters.ask_for(counted, folder)
                result = _compile(recipe, toolchain, folder, label, log)
                with paths.replacing_folder(entry) as draft:
                    is_native = toolchain.name == "native"
                    if counted:
                        counters.keep(counted, folder, str(folder.resolve()) if is_native else toolchains.WORK, draft)
                    _store(result, recipe, draft, log, folder if is_native else None)
        result = next(each for each in (entry / "result").iterdir() if each.name != libraries.FOLDER)
        executable = _executables(result, recipe.executable)[0]
        image = (
            _image(entry, executable, recipe, toolchain, log) if isinstance(toolchain, toolchains.Container) else None
        )
        notes, digest = counters.kept_in(entry), (entry / "digest").read_text()
    return Build(
        result, executable, digests.of_file(executable), digest, toolchain.name, entry / "build.log", image, notes
    )


def _update_helpers(helpers: Tree, folder: Path) -> None:
    if not folder.is_dir() or Tree.read(folder).digest != helpers.digest:
        helpers.copy_to(folder)


def _compile(recipe: Recipe, toolchain: toolchains.Toolchain, folder: Path, label: str, log: Path) -> Path:
    result = Path(os.path.normpath(folder / "src" / recipe.result))
    # A command that does nothing must not pass an earlier binary off as its own.
    for earlier in _executables(result, recipe.executable):
        if earlier.parent.resolve().is_relative_to(folder):  # an earlier build may have left a link to elsewhere
            earlier.unlink()
    steps = Steps(log, folder / "build/build.ninja", recipe.costs)
    with toolchain.start(recipe.command, folder, log) as running, progress.meter("compiling") as show:
        while (code := running.wait(0.5)) is None:
            if news := steps.read():
                show(*news)
    if code:
        is_own_native = toolchain.name == "native" and not recipe.shipped_folder
        hint = ". If it missed a variable of yours, pass that on with --build-arg NAME" if is_own_native else ""
        raise BuildFailed(
            f"the build of {label} {process.describe_exit(code)}{hint}; the whole log is {log}",
            process.lines_that_matter(log),
        )
    if not result.resolve().is_relative_to(folder.resolve()) or not _executables(result, recipe.executable):
        wanted = f"{recipe.executable} under {recipe.result}" if result.is_dir() else f"file at {recipe.result}"
        raise BrokenEnvironment(f"the build of {label} left no {wanted}; check --build-result. The log is {log}")
    return result


def _executables(result: Path, name: str) -> list[Path]:
    found = sorted(result.rglob(name), key=lambda path: (len(path.parts), path)) if result.is_dir() else [result]
    return [path for path in found if path.is_file() and not (path.is_symlink() and path != result)]


def _copy(result: Path, target: Path) -> None:
    if result.is_dir():
        Tree.read(result, everything=True).copy_to(target)
    else:
        shutil.copyfile(result, target)
        target.chmod(0o755)


def _store(result: Path, recipe: Recipe, draft: Path, log: Path, native_folder: Path | None) -> None:
    (draft / "result").mkdir()
    _copy(result, stored := draft / "result" / result.name)
    if native_folder:
        libraries.keep(_executables(stored, recipe.executable)[0], stored.parent, native_folder)
    shutil.copyfile(log, draft / "build.log")
    (draft / "digest").write_text(Tree.read(draft / "result", everything=True).digest)


def _is_intact(entry: Path) -> bool:
    if not all((entry / name).exists() for name in ("digest", "result", "build.log")):
        return False
    if not counters.is_intact(entry):
        return False
    return (entry / "digest").read_text(errors="replace") == Tree.read(entry / "result", everything=True).digest


def _image(entry: Path, executable: Path, recipe: Recipe, toolchain: toolchains.Container, log: Path) -> str:
    """The toolchain plus the result, at the path where it was built, which its RPATH may name."""
    tag = "turncheck-build:" + digests.of_data((entry / "digest").read_text(), recipe.result, toolchain.image)[:16]
    if containers.inspect_image(tag) is None:
        home = Path(os.path.normpath(f"{toolchains.WORK}/src/{recipe.result}")).parent
        lines = [
            f"FROM {toolchain.image}",
            f"COPY {json.dumps(['result/', f'{home}/'])}",
            f"ENTRYPOINT {json.dumps([str(home / executable.relative_to(entry / 'result'))])}",
        ]
        with tempfile.TemporaryDirectory() as scratch:
            context = Path(scratch)
            shutil.copytree(entry / "result", context / "result", symlinks=True)
            for folder in context.rglob("*/"):
                folder.chmod(0o755)
            (context / "Containerfile").write_text("\n".join(lines), encoding="utf-8")
            containers.build_image(context, "Containerfile", tag, {}, log)
    return tag
