"""Containers that run one server after another, because a new container costs more than a short scenario.

A container is used again only for the same image with the same mounts, so two builds never meet in one.
"""

import contextlib
import functools
import re
import shlex
import shutil
import tempfile
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from docker.utils.socket import SocketError, frames_iter

from turncheck.system import containers, digests, paths, process
from turncheck.system.redaction import MaskedLog

_COPIES = "/copies"
# For a shell that reads its commands from turncheck. Each program gets an empty home, and what it leaves running is
# ended. Only in a process namespace of its own is the shell process 1.
_RUN = """{{
export HOME=/tmp/{mark} TMPDIR=/tmp/{mark} {env}
mkdir $HOME
(exec {command}) 2>&1 &
child=$!
trap 'kill -TERM $child' TERM
while wait $child; code=$?; kill -0 $child; do :; done
if [ $$ = 1 ]; then kill -KILL -1; fi
echo "{mark} $code"
}} 2> /dev/null &
"""
_STOP = "kill -TERM $! 2> /dev/null\n"
_LONGEST_MARK = 64  # bytes


class _Guest:
    """One program in a kept container. Its output ends with a mark and its exit status."""

    def __init__(self, container: str, log: MaskedLog) -> None:
        self.mark = f"turncheck-{uuid.uuid4().hex}"
        self.code: int | None = None  # stays None if the container ends first
        self.ended = threading.Event()
        self._container, self._log = container, log
        self._last_line = re.compile(rf"{self.mark} (\d+)\n".encode())
        self._held_back = b""
        self._log_error: OSError | None = None

    def take(self, output: bytes) -> None:
        """No output means that the container has ended."""
        if self.ended.is_set():
            return
        data = self._held_back + output
        if found := self._last_line.search(data):
            self.code, end = containers.as_natively(int(found[1])), found.start()
        else:
            end = max(data.rfind(b"\n") + 1, len(data) - _LONGEST_MARK) if output else len(data)
        self._held_back = data[end:]
        try:
            self._log.write(data[:end])
            if found or not output:
                self._log.end_line()
        except OSError as error:  # such as a full disk, which must not look like a server that hangs
            self._log_error = error
        if found or not output:
            self.ended.set()

    def wait(self, seconds: float) -> int | None:
        has_ended = self.ended.wait(seconds)
        if self._log_error:
            raise self._log_error
        return containers.exit_code(self._container) if has_ended and self.code is None else self.code

    def kill(self) -> None:
        if not self.ended.is_set():  # by then the container may be another's
            containers.kill(self._container)

    def resident_bytes(self) -> int | None:
        return containers.resident_bytes(self._container)

    def footprint(self) -> process.Footprint | None:
        return containers.footprint(self._container)

    def arguments(self) -> list[str]:
        return []


class KeptContainer:
    def __init__(self, image: str, access: containers.Access) -> None:
        self.published_port = access.port if containers.has_bridge() else None
        self.is_usable = True
        self._key = _key(image, access)
        self._writable = list(access.writable.values())
        self._guest: _Guest | None = None
        self._lock = threading.Lock()
        with contextlib.ExitStack() as stack, containers.explained("start a container"):
            api = containers.client().api
            self._name = stack.enter_context(containers.created(image, ["-s"], replace(access, env={}), has_input=True))
            self._stream: Any = api.attach_socket(self._name, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
            stack.callback(self._stream._response.close)
            api.start(self._name)
            self._cleanup = stack.pop_all()
        self._copier = threading.Thread(target=self._copy, daemon=True)
        self._copier.start()

    def suits(self, image: str, access: containers.Access) -> bool:
        return self._key == _key(image, access)

    @property
    def is_worth_keeping(self) -> bool:
        return self.is_usable and all(folder.exists() for folder in self._writable)

    @contextlib.contextmanager
    def run(self, command: Sequence[str], env: Mapping[str, str], log: Path) -> Iterator[process.Program]:
        with contextlib.closing(MaskedLog(log)) as output:
            guest = _Guest(self._name, output)
            with self._lock:
                self._guest = guest
                if not self.is_usable:
                    guest.take(b"")
            variables = shlex.join(f"{name}={value}" for name, value in env.items())
            try:
                self._send(_RUN.format(mark=guest.mark, env=variables, command=shlex.join(command)))
                yield guest
            finally:
                if not guest.ended.is_set():
                    self._send(_STOP)  # it may have files to write
                    guest.ended.wait(containers.GRACE)
                with self._lock:
                    self._guest = None
                    self.is_usable = self.is_usable and guest.code is not None

    def close(self) -> None:
        containers.kill(self._name)
        self._copier.join(containers.GRACE)
        self._cleanup.close()

    def _send(self, script: str) -> None:
        """If the container has gone, its output ends, and `wait` tells why."""
        with contextlib.suppress(OSError):
            # The library gives a plain connection as a file that cannot be written.
            getattr(self._stream, "_sock", self._stream).sendall(script.encode(errors="surrogateescape"))

    def _copy(self) -> None:
        with contextlib.suppress(*containers.FAILURES, SocketError, ValueError):
            for _, output in frames_iter(self._stream, tty=False):  # type: ignore[no-untyped-call]
                with self._lock:
                    if self._guest:
                        self._guest.take(output)
        with self._lock:
            self.is_usable = False
            if self._guest:
                self._guest.take(b"")


def _key(image: str, access: containers.Access) -> tuple[str, containers.Access]:
    return image, replace(access, env={}, port=None)


class KeptContainers:
    def __init__(self) -> None:
        self.image = functools.cache(containers.require_image)
        self._lock = threading.Lock()
        self._idle: list[KeptContainer] = []
        self._copies: dict[str, Path] = {}  # by image
        self._folders = contextlib.ExitStack()

    def copy_for(self, image: str, file: Path) -> tuple[str, Mapping[str, Path]]:
        """Its path in that image's containers, and the mount that they need. One that runs can get no new mount."""
        name = Path(digests.of_file(file)[:12], file.name)
        with self._lock:
            if image not in self._copies:
                folder = self._folders.enter_context(paths.scratch_beside(paths.cache_folder("work") / "copies"))
                folder.chmod(0o755)
                self._copies[image] = folder
            if not (copy := self._copies[image] / name).exists():
                copy.parent.mkdir(exist_ok=True)
                copy.parent.chmod(0o755)
                shutil.copyfile(file, copy).chmod(0o644)
        return f"{_COPIES}/{name}", {_COPIES: self._copies[image]}

    @contextlib.contextmanager
    def borrowed(self, image: str, access: containers.Access) -> Iterator[KeptContainer]:
        """Nothing else runs in it during the block."""
        with self._lock:
            spent = [each for each in self._idle if not each.is_worth_keeping]
            container = next((each for each in self._idle if each not in spent and each.suits(image, access)), None)
            self._idle = [each for each in self._idle if each not in spent and each is not container]
        for each in spent:
            each.close()
        container = container or KeptContainer(image, access)
        try:
            yield container
        finally:
            if container.is_usable:
                with self._lock:
                    self._idle.append(container)
            else:
                container.close()

    def output_of(self, image: str, command: Sequence[str], access: containers.Access) -> tuple[int, str]:
        with tempfile.NamedTemporaryFile() as log, self.borrowed(image, access) as container:
            with container.run(command, access.env, Path(log.name)) as running:
                code = process.wait_for(running)
            return code, log.read().decode(errors="replace")

    def close(self) -> None:
        with self._folders, ThreadPoolExecutor() as pool:
            list(pool.map(KeptContainer.close, self._idle))
