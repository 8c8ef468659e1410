"""Where a recipe's command runs: on this machine, or in a container."""

import os
import platform
import re
import shlex
import shutil
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

import cmake
import ninja

from turncheck.builds.recipe import Recipe
from turncheck.builds.tree import Tree
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.system import containers, digests, environment, loaders, machine, process, progress

WORK = "/work"
_COMPILER_SETTINGS = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "LIBRARY_PATH", "SDKROOT")
_VERSIONS = "${CC:-cc} --version; ${CXX:-c++} --version; cmake --version; ninja --version; ldd --version"


class Native:
    name = "native"

    def __init__(self, recipe: Recipe, *, is_trusted: bool) -> None:
        if recipe.shipped_folder:
            self.env = environment.matching("HOME", "TMPDIR", "DEVELOPER_DIR", "LD_LIBRARY_PATH", *_COMPILER_SETTINGS)
            self.env["PATH"] = os.pathsep.join([cmake.CMAKE_BIN_DIR, ninja.BIN_DIR, *os.get_exec_path()])
            if not shutil.which(shlex.split(self.env.get("CXX") or "c++")[0]):
                raise BrokenEnvironment("no C++ compiler; install g++ or clang++, or start a container engine")
        else:
            named = re.findall(r"\$\{?(\w+)", recipe.command)
            self.env = environment.for_build() | environment.matching(*named)
        if not is_trusted:
            self.env = environment.without_secrets(self.env)
        self.env |= recipe.arguments
        _, versions = process.output_of(["sh", "-c", _VERSIONS], self.env | {"LC_ALL": "C"})
        chosen = [self.env.get(name) for name in _COMPILER_SETTINGS]
        self.fingerprint = digests.of_data(self.name, platform.system(), platform.machine(), versions, chosen)
        self.jobs = machine.compile_jobs(machine.cores(), machine.available_memory())

    def start(self, command: str, folder: Path, log: Path) -> AbstractContextManager[process.Program]:
        env = self.env | _build_settings(self.jobs, str(folder))
        return process.start(["sh", "-c", command], log, env, folder / "src")


class Container:
    name = "container"

    def __init__(self, recipe: Recipe, tree: Tree, log: Path, *, afresh: bool = False) -> None:
        self.offline = recipe.shipped_folder is not None
        self.image = _toolchain_image(recipe, tree, log, afresh)
        identity = self.image
        if recipe.shipped_folder:
            # By its packages, since each CI runner builds this image anew and must still hit the cache.
            code, identity = containers.output_of(self.image, ["dpkg-query", "--show"])
            if code:
                raise BrokenEnvironment("the toolchain's container does not run", identity.splitlines()[-6:])
        engine = containers.info()
        self.fingerprint = digests.of_data(self.name, engine["Architecture"], identity)
        self.jobs = machine.compile_jobs(engine["NCPU"], min(engine["MemTotal"], machine.available_memory()))

    def start(self, command: str, folder: Path, log: Path) -> AbstractContextManager[process.Program]:
        containers.hand_over(folder)
        access = containers.Access(
            writable={WORK: folder}, env=_build_settings(self.jobs, WORK), network=not self.offline
        )
        return containers.start(self.image, ["sh", "-c", command], log, access, f"{WORK}/src")


Toolchain = Native | Container


def _build_settings(jobs: int, folder: str) -> dict[str, str]:
    # The ceiling keeps a build from stamping itself with the commit of a repository around the cache.
    return {"JOBS": str(jobs), "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs), "GIT_CEILING_DIRECTORIES": folder}


def _toolchain_image(recipe: Recipe, tree: Tree, log: Path, afresh: bool) -> str:
    """Returns the image's id."""
    own = tree.files.get("Dockerfile") or tree.files.get("Containerfile")
    containerfile = recipe.containerfile or (own.path if own else None)
    if containerfile is None:
        raise BadInput("this source has no Dockerfile at its root; give --containerfile FILE, or --engine native")
    text = loaders.read_text(containerfile)
    context = tree if re.search(r"^\s*(COPY|ADD)\s", text, re.I | re.M) else Tree({})
    base = None
    if recipe.shipped_folder:
        base = containers.require_image(recipe.arguments["BASE_IMAGE"], "; --base-image names another")["Id"]
    tag = "turncheck-toolchain:" + digests.of_data(text, recipe.arguments, context.digest, base)[:16]
    # The engine's layer cache notices when a user's base image changed, so theirs is always built.
    if base is None or containers.inspect_image(tag) is None:
        progress.say(f"Preparing the toolchain image from {containerfile} (minutes, the first time)")
        with tempfile.TemporaryDirectory() as scratch:
            context.copy_to(Path(scratch))
            (Path(scratch) / ".turncheck.Containerfile").write_text(text, encoding="utf-8")
            containers.build_image(Path(scratch), ".turncheck.Containerfile", tag, recipe.arguments, log, afresh=afresh)
    return str(containers.require_image(tag)["Id"])
