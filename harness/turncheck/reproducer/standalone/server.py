"""Starts a llama-server on loopback, talks to it, and stops it."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import re
import select
import signal
import socket
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import replies
from .log import Event, event_in
from .plan import CannotTell, Json

Flags = list[list[str]]
# The first name that a build offers is used.
_RENAMED = (
    ("--spec-draft-n-max", "--draft-max"),
    ("--checkpoint-min-step", "--checkpoint-every-n-tokens"),
)
_TROUBLE = re.compile(r"(?i)assert|abort|error|fail|exception|terminate|fatal|invalid arg|unknown \w|\.(c|cpp|h):\d+: ")
_STACK_FRAME = re.compile(r"#\d+ +0x|\S*\(\S*\) ?\[0x")
_HEADERS = {"Content-Type": "application/json"}
PATIENCE = 10  # seconds, for a line to reach the log and for a dying server to end


class Server:
    def __init__(self, process: subprocess.Popen[bytes], port: int, log: Path, timeout: float) -> None:
        self.process, self.port, self.log, self.timeout = process, port, log, timeout
        self._read_up_to = 0

    def send(self, route: str, body: Json) -> replies.Reply:
        try:
            return replies.read(route, *self._exchange(route, body))
        except socket.timeout:  # noqa: UP041 (it is no TimeoutError in Python 3.9)
            return replies.Reply(ended="timeout", error=f"no whole response within {self.timeout:g} s")
        except (OSError, http.client.HTTPException) as error:
            return replies.Reply(ended="cut", error=str(error) or type(error).__name__)

    def ask(self, route: str, body: Json | None = None) -> Json:
        """Empty unless a JSON object came back with HTTP 200."""
        with contextlib.suppress(OSError, http.client.HTTPException, ValueError):
            status, text = self._exchange(route, body)
            if status == 200 and isinstance(answer := json.loads(text), dict):
                return answer
        return {}

    def fetch(self, route: str, body: Any) -> tuple[int | None, Any]:
        """The status, and the answer as plain data. Without a body, the request is a GET."""
        try:
            status, text = self._exchange(route, body)
        except (OSError, http.client.HTTPException):
            return None, None
        return status, replies.as_data(route, status, text)

    def hang_up(self, route: str, body: Json, until: Callable[[Callable[[], bool]], object] | None) -> replies.Reply:
        """When `until` returns, or without it, at the response's first byte. It has a status only if it was refused.
        `until` gets a function that says whether it was."""
        try:
            with self._requesting(route, body) as connection:
                if until:
                    until(lambda: _refusal(connection.sock) is not None)
                    status = _refusal(connection.sock)
                else:
                    with connection.getresponse() as response:
                        response.read(1)
                        status = None if response.status == 200 else response.status
        except (OSError, http.client.HTTPException) as error:
            return replies.Reply(ended="cut", error=str(error))
        return replies.Reply(status, ended="abandoned")

    def _exchange(self, route: str, body: Json | None) -> tuple[int, str]:
        deadline, data = time.monotonic() + self.timeout, bytearray()
        with self._requesting(route, body) as connection, connection.getresponse() as response:
            while chunk := response.read1(1 << 16):
                data += chunk
                if time.monotonic() > deadline:
                    raise socket.timeout  # noqa: UP041
            if response.length:
                raise http.client.IncompleteRead(bytes(data))
            return response.status, data.decode(errors="replace")

    @contextlib.contextmanager
    def _requesting(self, route: str, body: Json | None) -> Iterator[http.client.HTTPConnection]:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=self.timeout)) as connection:
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, route, data, _HEADERS)
            yield connection

    def new_events(self) -> list[Event]:
        with self.log.open("rb") as file:
            file.seek(self._read_up_to)
            whole_lines, newline, _ = file.read().rpartition(b"\n")
        self._read_up_to += len(whole_lines + newline)
        return [event for line in _lines(whole_lines) if (event := event_in(line))]

    def death(self, seconds: float = 0) -> str | None:
        """How it ended, if it has."""
        try:
            code = self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        return f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"

    def last_words(self) -> list[str]:
        lines = [line for line in _lines(self.log.read_bytes()[-20_000:]) if line.strip()]
        return [line for line in lines if _TROUBLE.search(line) and not _STACK_FRAME.match(line)][-4:] or lines[-4:]


Start = Callable[[Flags, Path], contextlib.AbstractContextManager[Server]]  # by flags and log, in the log's folder


def _refusal(connection: socket.socket) -> int | None:
    """The status of an error that has come back already."""
    start = connection.recv(len(b"HTTP/1.1 400"), socket.MSG_PEEK) if select.select([connection], [], [], 0)[0] else b""
    found = re.search(rb" ([45]\d\d)", start)
    return int(found[1]) if found else None


def _lines(data: bytes) -> list[str]:
    return re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", data.decode(errors="replace")).split("\n")


def environment() -> dict[str, str]:
    """Without the variables and the configuration file that would change the server's settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    return {**kept, "XDG_CONFIG_HOME": os.devnull}


def help_of(program: str) -> str:
    try:
        done = subprocess.run(
            [program, "--help"], env=environment(), stdin=subprocess.DEVNULL, capture_output=True, timeout=120
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CannotTell(f"the server cannot be run: {error}") from None
    return (done.stdout + done.stderr).decode(errors="replace")


def words_for(flags: Flags, help_text: str) -> list[str]:
    """In the spelling of this build."""
    offered, words = set(re.findall(r"[\w-]+", help_text)), []
    kinds = [group[-1] for group in flags if group[0] == "--spec-type"]  # each kind now has sizes of its own
    sizes = [(f"--spec-{kind}-size-{size}", f"--spec-ngram-size-{size}") for kind in kinds for size in "nm"]
    for name, *values in flags:
        if values != ["draft-simple"] or "draft-simple" in offered:  # older builds draft without being told to
            names = next((each for each in (*_RENAMED, *sizes) if name in each), ())
            words += [next((each for each in names if each in offered), name), *values]
    # Level 4 shows checkpoints on newer builds. On older ones, it floods the log.
    return [*words, "--log-verbosity", "4"] if "4: trace" in help_text else words


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def started(command: list[str], log: Path, timeout: float) -> Iterator[Server]:
    # The name proves that whatever answers on the port is this process.
    port, alias = free_port(), f"reproduce-{uuid.uuid4().hex[:8]}"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port), "--alias", alias],
            cwd=log.parent,
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # so that a wrapper script's children can be stopped with it
        )
    try:
        server, deadline = Server(process, port, log, timeout), time.monotonic() + max(timeout, 120)
        while server.ask("/props").get("model_alias") != alias:
            if (death := server.death(0.02)) or time.monotonic() > deadline:
                raise CannotTell(f"the server did not start: it {death or 'never answered'}", *server.last_words())
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS denies it for one that has ended
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
