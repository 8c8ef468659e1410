"""Ends what turncheck started, even when turncheck itself is killed.

A helper process is told of each process group and container. Its input closes when turncheck
ends, however that happens, and it then removes those that are left.
"""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Literal

_lock = threading.Lock()
_helper: subprocess.Popen[bytes] | None = None


@contextlib.contextmanager
def watching(kind: Literal["group", "container"], name: str, end: Callable[[], object]) -> Iterator[None]:
    """Calls `end` after the block. Should that be cut short, the helper does it."""
    _tell(f"+ {kind} {name}")
    try:
        yield
    finally:
        end()
        _tell(f"- {kind} {name}")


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
            if kind == "group":
                os.killpg(int(name), signal.SIGKILL)
            else:
                import docker

                docker.from_env().api.remove_container(name, force=True, v=True)


if __name__ == "__main__":
    _reap_at_end_of_input()
else:
    atexit.register(reap_now)
