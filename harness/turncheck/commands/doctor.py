"""`doctor`: what this machine can do, and how to fix what it cannot."""

import os
import shutil
from collections.abc import Iterator

from turncheck.commands.clean import cache_size
from turncheck.errors import BrokenEnvironment
from turncheck.runtimes import registry
from turncheck.system import cache, containers, machine, paths, process
from turncheck.system.machine import Requirement

ROOM_FOR_A_BUILD = 3 << 30


def requirements() -> Iterator[Requirement]:
    git = _version(["git"])
    yield Requirement("git", bool(git), git or "not found", "install git, which applies patches")
    compiler = _version(["sh", "-c", '${CXX:-c++} "$0"'])
    remedy = "install g++ or clang++, or use a container engine"
    yield Requirement("compiler", bool(compiler), compiler or "no C++ compiler answers", remedy)
    try:
        engine = containers.info()
        network = "a bridge" if containers.has_bridge() else "host networking"
        yield Requirement("engine", True, f"version {engine.get('ServerVersion')}, with {network}", "")
    except BrokenEnvironment as error:
        denied = "Permission denied" in "".join(error.quoted)
        remedy = "join the docker group" if denied else "start Docker or Podman, or set DOCKER_HOST"
        yield Requirement("engine", False, "none answers, so builds are native, and refused for pull requests", remedy)
    memory, cores = machine.available_memory(), machine.cores()
    found = f"{size_in_words(memory)} free and {cores} cores, for {machine.compile_jobs(cores, memory)} compile jobs"
    yield Requirement("memory", memory >= machine.BYTES_PER_COMPILER, found, "free 1.5 GiB for the compiler")
    for runtime in registry.RUNTIMES.values():
        yield from runtime.requirements()
    root = paths.cache_root()
    existing = next(each for each in (root, *root.parents) if each.exists())
    free = shutil.disk_usage(existing).free
    writable = existing.is_dir() and os.access(existing, os.W_OK)
    found = f"{size_in_words(cache_size())} in {root}, {size_in_words(free) + ' free' if writable else 'not writable'}"
    limit = size_in_words(cache.limit())
    remedy = f"`turncheck clean` empties it, TURNCHECK_CACHE moves it, and TURNCHECK_CACHE_SIZE limits it ({limit})"
    yield Requirement("cache", writable and free >= ROOM_FOR_A_BUILD, found, remedy)


def can_verify(found: list[Requirement]) -> bool:
    ok = {each.name for each in found if each.ok}
    return {"git", "cache"} <= ok and bool({"compiler", "engine"} & ok)


def _version(command: list[str]) -> str | None:
    try:
        code, output = process.output_of([*command, "--version"], os.environ)
    except BrokenEnvironment:
        return None
    return None if code else output.partition("\n")[0]


def size_in_words(size: int) -> str:
    return f"{size / (1 << 30):.1f} GiB" if size >= 1 << 30 else f"{size / (1 << 20):.0f} MiB"
