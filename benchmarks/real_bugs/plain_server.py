"""Starts a llama-server on loopback and talks plain HTTP to it, with none of turncheck's checks."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

# With these, a warm answer equals a cold one. A later flag overrides an earlier one.
EXACT = "-t 1 -np 1 -c 4096 -ctk f32 -ctv f32 -fa off --no-warmup --temp 0".split()
START_SECONDS = 120


class Server(httpx.Client):
    def ask(self, route: str, **body: Any) -> Any:
        """The reply's JSON, be it an answer or an error."""
        return self.post(route, json=body).json()

    def events(self, route: str, **body: Any) -> list[Any]:
        """The JSON of each event of a streamed reply."""
        lines = self.post(route, json=body | {"stream": True}).text.split("\n")
        return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {")]


@contextmanager
def serve(executable: Path | str, model: Path | str, *flags: object) -> Iterator[Server]:
    """A request to a server that has crashed raises `httpx.TransportError`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [executable, "-m", model, "--host", "127.0.0.1", "--port", port, *EXACT, *flags]
    with (
        subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        Server(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False, verify=False) as server,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_ready(server):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise ChildProcessError(f"The server did not start: {process.args}")
                time.sleep(0.05)
            yield server
        finally:
            process.kill()


def _is_ready(server: Server) -> bool:
    with suppress(httpx.TransportError):
        return server.get("/health").is_success
    return False
