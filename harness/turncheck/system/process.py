"""A running program, native or in a container, whose output goes to a log file."""

import contextlib
import os
import re
import selectors
import signal
import subprocess
import tempfile
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, Protocol

import psutil

from turncheck.errors import BrokenEnvironment
from turncheck.system import reaper
from turncheck.system.printable import shortened, without_colours
from turncheck.system.redaction import MaskedLog, masked

_READ_AT_MOST = 8 << 20  # bytes, from a log's end
_PIPE_BYTES = 1 << 20  # the most that a pipe holds
_TRICKLE_BYTES, _TRICKLE_PAUSE = 4096, 0.05
_TROUBLE = re.compile(
    r"(?i)\berror\b|\bfatal\b|FAILED|undefined reference|not found|n.t bind|Killed|assert|abort|No space left"
)
# An abort that names its file and line may use none of those words. Its folders would push its message off the screen.
_ABORT = re.compile(r"(?:\S*/)?([^\s/]+\.(?:c|cpp|h):\d+: .*)")
_STACK_FRAME = re.compile(r"#\d+ +0x|\S*\(\S*\) ?\[0x")  # as gdb and glibc print one


class Footprint(NamedTuple):
    peak_bytes: int
    descriptors: int


def footprint(pid: int) -> Footprint | None:
    """Of a process and its descendants. Only Linux tells these, and only to the process's own user."""
    try:
        pids = [pid, *(each.pid for each in psutil.Process(pid).children(recursive=True))]
        status = "".join(Path(f"/proc/{each}/status").read_text() for each in pids)
        descriptors = sum(psutil.Process(each).num_fds() for each in pids)
    except (OSError, psutil.Error):
        return None
    return Footprint(sum(int(each) << 10 for each in re.findall(r"^VmHWM:\s*(\d+) kB", status, re.M)), descriptors)


class Program(Protocol):
    def wait(self, seconds: float) -> int | None:
        """The exit code, negative for a signal, or None if it still runs after that long."""

    def kill(self) -> None: ...

    def resident_bytes(self) -> int | None:
        """Its own memory, without the files that it maps."""

    def footprint(self) -> Footprint | None: ...

    def arguments(self) -> list[str]:
        """Of the server itself, to which a script that starts it may have added some. Empty if they are not known."""


class _Native:
    """Copies a process's output to its log."""

    def __init__(self, process: subprocess.Popen[bytes], log: MaskedLog, end_marked: Callable[[int], None]) -> None:
        assert process.stdout is not None
        self._process, self._pipe, self._log = process, process.stdout, log
        self._end_marked = end_marked
        self._lock = threading.Lock()
        self._log_error: OSError | None = None
        os.set_blocking(self._pipe.fileno(), False)
        selector = selectors.DefaultSelector()
        selector.register(self._pipe, selectors.EVENT_READ)
        threading.Thread(target=self._follow, args=[selector], daemon=True).start()

    def wait(self, seconds: float) -> int | None:
        """When this returns, the log has every line written so far, however busy the other thread is."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            if seconds:
                self._process.wait(seconds)
        code = self._process.poll()
        self._copy(is_last=code is not None)
        if self._log_error:
            raise self._log_error
        return code

    def kill(self) -> None:
        self._end_marked(self._process.pid)  # the group gets time to end by itself
        _end(self._process)

    def resident_bytes(self) -> int | None:
        try:
            sizes = [each.memory_info() for each in self._with_children()]
        except psutil.Error:
            return None
        return sum(each.rss - getattr(each, "shared", 0) for each in sizes)

    def footprint(self) -> Footprint | None:
        return footprint(self._process.pid)

    def arguments(self) -> list[str]:
        try:
            return self._with_children()[-1].cmdline()
        except psutil.Error:
            return []

    def _with_children(self) -> list[psutil.Process]:
        process = psutil.Process(self._process.pid)
        return [process, *process.children(recursive=True)]

    def close(self) -> None:
        self._copy(is_last=True)
        with self._lock:
            self._pipe.close()

    def _follow(self, selector: selectors.BaseSelector) -> None:
        with selector:
            while (data := self._copy()) != b"":
                if len(data or b"") < _TRICKLE_BYTES:
                    time.sleep(_TRICKLE_PAUSE)  # to wake for each line would cost a tenth of turncheck's time
                selector.select(1)

    def _copy(self, *, is_last: bool = False) -> bytes | None:
        """Returns what it copied: None if there is nothing yet, and no bytes at the end."""
        with self._lock:
            if self._pipe.closed:
                return b""
            data = None
            with contextlib.suppress(BlockingIOError):
                data = os.read(self._pipe.fileno(), _PIPE_BYTES)
            try:
                self._log.write(data or b"")
                if is_last:
                    self._log.end_line()
            except OSError as error:  # such as a full disk, which must not look like a server that hangs
                self._log_error = error
            return data


@contextlib.contextmanager
def start(command: Sequence[str], log: Path, env: Mapping[str, str], cwd: Path | None = None) -> Iterator[Program]:
    """Whatever the program starts ends with it."""
    mark = f"TURNCHECK_STARTED_{uuid.uuid4().hex}"
    end_marked = partial(reaper.end_marked, mark, older=set(psutil.pids()))
    with (
        contextlib.closing(MaskedLog(log)) as output,
        reaper.watching("mark", mark, end_marked),
        _process(command, subprocess.PIPE, {**env, mark: "1"}, cwd) as process,
    ):
        running = _Native(process, output, end_marked)
        try:
            yield running
        finally:
            running.kill()  # first, since it may write as it ends
            running.close()


@contextlib.contextmanager
def _process(
    command: Sequence[str], output: int | IO[bytes], env: Mapping[str, str], cwd: Path | None
) -> Iterator[subprocess.Popen[bytes]]:
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=env,
            cwd=cwd,
            start_new_session=True,
        )
    except OSError as error:
        raise BrokenEnvironment(f"could not start {command[0]}: {error.strerror}") from None
    with reaper.watching("group", str(process.pid), lambda: _end(process)):
        yield process


def _end(process: subprocess.Popen[bytes]) -> None:
    for sign in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(process.pid, sign)
            process.wait(2)


def output_of(command: Sequence[str], env: Mapping[str, str], cwd: Path | None = None) -> tuple[int, str]:
    """Not masked, since it is for turncheck to read."""
    with tempfile.TemporaryFile() as output, _process(command, output, env, cwd) as process:
        code = process.wait()
        output.seek(0)
        return code, output.read().decode(errors="replace")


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
            line = masked(without_colours(line)).rstrip()
            abort = _ABORT.match(line)
            if line := shortened(abort[1] if abort else line):
                last.append(line)
                if len(trouble) < limit and (abort or _TROUBLE.search(line)) and not _STACK_FRAME.match(line):
                    trouble.append(line)
    return trouble or list(last)
