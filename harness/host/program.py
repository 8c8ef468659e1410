"""A running program, native or in a container, whose output goes to a log file."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from harness.errors import BrokenEnvironment
from harness.host import reaper
from harness.printable import shortened, without_colours

_READ_AT_MOST = 8 << 20  # bytes, from a log's end
_TROUBLE = re.compile(
    r"\berror\b|\bfatal\b|FAILED|undefined reference|not found|n.t bind|Killed|assert|abort|No space left", re.I
)


class Program(Protocol):
    def wait(self, seconds: float) -> int | None:
        """The exit code, negative for a signal, or None if it still runs after that long."""

    def kill(self) -> None: ...


class _Native:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def wait(self, seconds: float) -> int | None:
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def kill(self) -> None:
        _end(self._process)


@contextlib.contextmanager
def start(command: Sequence[str], log: Path, env: Mapping[str, str], cwd: Path | None = None) -> Iterator[Program]:
    with log.open("ab") as output:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        except OSError as error:
            raise BrokenEnvironment(f"could not start {command[0]}: {error.strerror}") from None
    with reaper.watching("group", str(process.pid), lambda: _end(process)):
        yield _Native(process)


def _end(process: subprocess.Popen[bytes]) -> None:
    for sign in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(process.pid, sign)
            process.wait(2)


def output_of(command: Sequence[str], env: Mapping[str, str], cwd: Path | None = None) -> tuple[int, str]:
    with tempfile.NamedTemporaryFile() as log, start(command, Path(log.name), env, cwd) as program:
        code = wait_for(program)
        return code, log.read().decode(errors="replace")


def wait_for(program: Program) -> int:
    while (code := program.wait(1)) is None:
        pass
    return code


def describe_exit(code: int) -> str:
    if -code in signal.valid_signals() and -code < 32:
        return f"was ended by {signal.Signals(-code).name}"
    return f"exited with code {code}"


def lines_that_matter(log: Path, limit: int = 12) -> list[str]:
    """The first lines that report trouble, or else the last ones."""
    trouble: list[str] = []
    last: deque[str] = deque(maxlen=limit)
    with log.open(errors="replace") as file:
        file.seek(max(0, log.stat().st_size - _READ_AT_MOST))
        while line := file.readline(1 << 16):
            if line := shortened(without_colours(line).rstrip()):
                last.append(line)
                if len(trouble) < limit and _TROUBLE.search(line):
                    trouble.append(line)
    return trouble or list(last)
