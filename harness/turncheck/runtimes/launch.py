"""Starts a target's program, natively or in its image, and waits until it serves."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from turncheck.errors import BrokenEnvironment, DidNotStart
from turncheck.runtimes import sanitizer_log
from turncheck.runtimes.target import Target
from turncheck.system import containers, environment, machine, paths, process
from turncheck.system.container_pool import KeptContainers

Started = TypeVar("Started")


@dataclass
class Launch:
    """Collects the files that a command line names, so that a container gets those and no others."""

    target: Target
    executable: str  # for an image that has no entry point
    kept: KeptContainers | None = None  # None: each program gets a new container
    mounts: dict[str, Path] = field(default_factory=dict)
    outputs: dict[str, Path] = field(default_factory=dict)
    _copies: Mapping[str, Path] = field(default_factory=dict)  # the mount that kept containers have in common

    @property
    def in_container(self) -> bool:
        return self.target.kind == "image"

    @property
    def address(self) -> str:
        """A published port reaches only the container's outer interface; the host's side is loopback."""
        return "0.0.0.0" if self.in_container and containers.has_bridge() else "127.0.0.1"

    def inherited(self, *patterns: str) -> dict[str, str]:
        """The user's variables that a native program gets. `patterns` name the runtime's own.

        What turncheck built may be a stranger's code, also where it is named again by its path in the cache.
        """
        is_built = self.target.source or Path(self.target.value).resolve().is_relative_to(paths.cache_root())
        return environment.for_server(*patterns) if is_built else dict(os.environ)

    def shared(self, path: Path, *beside: Path) -> str:
        """The path by which the program can read `path`, with `beside` in the same folder."""
        if not self.in_container:
            return str(path.absolute())
        if self.kept and not beside and path.resolve().is_relative_to(paths.cache_root()):
            inside, self._copies = self.kept.copy_for(self.target.value, path.resolve())
            return inside
        folder = f"/inputs/{len(self.mounts)}"
        self.mounts |= {f"{folder}/{each.name}": each.resolve() for each in (path, *beside)}
        return f"{folder}/{path.name}"

    def writable(self, stack: contextlib.ExitStack) -> tuple[Path, str]:
        """An empty folder for the program to write, and the path by which it can."""
        # In the cache, because an engine in a virtual machine, such as Colima, shares only the home folder.
        folder = stack.enter_context(paths.scratch_beside(paths.cache_folder("work") / "output"))
        if not self.in_container:
            return folder, str(folder)
        containers.hand_over(folder)
        inside = f"/outputs/{len(self.outputs)}"
        self.outputs[inside] = folder
        return folder, inside

    def scratch(self, stack: contextlib.ExitStack) -> Path:
        """An empty folder whose path is short enough for a socket's, to be mounted at the same path."""
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="turncheck-")))
        if self.in_container:
            containers.hand_over(folder)
        return folder

    def entry_point(self) -> list[str]:
        if not self.in_container:
            return [self.target.value]
        describe = self.kept.image if self.kept else containers.require_image
        return list(describe(self.target.value)["Config"].get("Entrypoint") or [self.executable])

    def output_of(self, arguments: Sequence[str], env: Mapping[str, str]) -> str:
        command = [*self.entry_point(), *arguments]
        if self.in_container:
            return containers.output_of(self.target.value, command)[1]
        return process.output_of(command, env)[1]

    def exit_code_of(self, command: Sequence[str], env: Mapping[str, str]) -> int:
        if self.in_container:
            access = containers.Access(read_only={**self._copies, **self.mounts})
            return containers.output_of(self.target.value, command, access)[0]
        return process.output_of(command, env)[0]

    @contextlib.contextmanager
    def start(
        self, command: Sequence[str], log: Path, native_env: Mapping[str, str], access: containers.Access
    ) -> Iterator[process.Program]:
        """`access.env` applies in both cases; `native_env` never reaches a container."""
        access = self._with_own_files(access)
        if self.in_container:
            started = containers.start(self.target.value, command, log, access)
        else:
            started = process.start(command, log, {**native_env, **access.env}, log.parent)
        with started as running:
            yield running

    @contextlib.contextmanager
    def start_server(
        self,
        command: Callable[[int], Sequence[str]],
        log: Path,
        native_env: Mapping[str, str],
        access: containers.Access,
    ) -> Iterator[tuple[process.Program, int]]:
        """Also gives its port, since a kept container on a bridge has one already."""
        port = access.port
        assert port
        if self.in_container and self.kept and not (self.mounts or self.outputs):
            access = self._with_own_files(access)
            with self.kept.borrowed(self.target.value, access) as container:
                port = container.published_port or port
                with container.run(command(port), access.env, log) as running:
                    yield running, port
        else:
            with self.start(command(port), log, native_env, access) as running:
                yield running, port

    def _with_own_files(self, access: containers.Access) -> containers.Access:
        access = replace(access, env={**access.env, **sanitizer_log.options({} if self.in_container else os.environ)})
        access = replace(access, env={**access.env, **dict(self.target.env)})
        if counters := self.target.counters:
            # With the folder above it mounted, one kept container serves all of a build's counters.
            place = "/counters" if self.in_container else str(counters.parent)
            env = {**access.env, "GCOV_PREFIX": f"{place}/{counters.name}", "GCOV_PREFIX_STRIP": "0"}
            access = replace(access, env=env, writable={**access.writable, place: counters.parent})
        read_only = {**access.read_only, **self._copies, **self.mounts}
        return replace(access, read_only=read_only, writable={**access.writable, **self.outputs})


def on_a_free_port(start: Callable[[int], Started]) -> Started:
    """Another program may take the port between its choice and the server's start."""
    for attempt in range(3):
        port = machine.free_port()
        try:
            return start(port)
        except BrokenEnvironment as error:
            # That program may have gone again, so a server that gave up of itself gets a second try.
            may_be_the_port = attempt == 0 and isinstance(error, DidNotStart) and error.code == 1
            if machine.is_free(port) and not may_be_the_port:
                raise
            quoted = error.quoted
    raise BrokenEnvironment(f"the server did not start: its port was taken each time, the last being {port}", quoted)


def wait_until_ready(running: process.Program, is_ready: Callable[[], bool], log: Path, seconds: float) -> None:
    began = time.monotonic()
    while not is_ready():
        waited = time.monotonic() - began
        time.sleep(min(0.01 + waited / 10, 0.5))  # asking often would slow a start that is slow already
        code = running.wait(0)
        if code is not None or waited > seconds:
            what = f"did not answer within {seconds:g} s" if code is None else process.describe_exit(code)
            failure = f"the server did not start: it {what}. The whole log is {log}", process.lines_that_matter(log)
            raise BrokenEnvironment(*failure) if code is None else DidNotStart(*failure, code)
    running.wait(0)  # brings the log up to date, so that no line of the start is taken for a request's
