"""Ends what turncheck started, even when turncheck itself is killed.

A helper process is told of each process group, mark and container. Its input closes when turncheck
ends, however that happens, and it then removes those that are left.
"""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from typing import Literal

import psutil

_ROUNDS = 20  # since a process may start another while it is being killed
_lock = threading.Lock()
_helper: subprocess.Popen[bytes] | None = None


@contextlib.contextmanager
def watching(kind: Literal["mark", "group", "container"], name: str, end: Callable[[], object]) -> Iterator[None]:
    """Calls `end` after the block. Should that be cut short, the helper does it."""
    _tell(f"+ {kind} {name}")
    try:
        yield
    finally:
        end()
        _tell(f"- {kind} {name}")


def end_marked(mark: str, spared_group: int | None = None, older: Collection[int] = ()) -> None:
    """Kills the processes that have the variable `mark`, and their descendants. `setsid` does not hide them.

    `older` are the processes from before the mark. To read all of their variables would take long.
    """
    for _ in range(_ROUNDS):
        found = [each for pid in psutil.pids() if pid not in older and (each := _with_variable(pid, mark))]
        is_done = True
        for process in {*found, *(child for each in found for child in _descendants(each))}:
            with contextlib.suppress(psutil.Error, OSError):
                if os.getpgid(process.pid) != spared_group and process.status() != psutil.STATUS_ZOMBIE:
                    process.kill()
                    is_done = False
        if is_done:
            return


def _with_variable(pid: int, name: str) -> psutil.Process | None:
    try:
        process = psutil.Process(pid)
        return process if name in process.environ() else None
    except (psutil.Error, OSError):
        return None


def _descendants(process: psutil.Process) -> list[psutil.Process]:
    try:
        return process.children(recursive=True)
    except psutil.Error:
        return []


def reap_now() -> None:
    """Also unblocks every thread that is waiting for one of those programs."""
    global _helper
    with _lock:
        if _helper is not None:
            _helper.communicate()
            _helper = None


def _tell(line: str) -> None:
    global _helper
    with _lock:
        if _helper is None:
            # A session of its own keeps Ctrl-C from reaching it.
            _helper = subprocess.Popen(
                [sys.executable, "-P", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                bufsize=0,
            )
        assert _helper.stdin is not None
        _helper.stdin.write(f"{line}\n".encode())


def _reap_at_end_of_input() -> None:
    left: set[tuple[str, str]] = set()
    for line in sys.stdin:
        sign, kind, name = line.split()
        (left.add if sign == "+" else left.discard)((kind, name))
    for kind, name in sorted(left, reverse=True):
        with contextlib.suppress(Exception):  # one that is already gone must not spare the rest
            if kind == "mark":  # first, while parents still lead to their children
                end_marked(name)
            elif kind == "group":
                os.killpg(int(name), signal.SIGKILL)
            else:
                import docker

                docker.from_env().api.remove_container(name, force=True, v=True)


if __name__ == "__main__":
    _reap_at_end_of_input()
else:
    atexit.register(reap_now)
