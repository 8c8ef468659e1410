"""Talks to one server. A broken connection is recorded, never raised."""

import base64
import contextlib
import functools
import http.client
import json
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import httpx

from turncheck.apis import ROUTES, body_of, streams
from turncheck.errors import BadInput
from turncheck.history import FollowUp, Request, RouteAnswer

KEY_VARIABLE = "TURNCHECK_API_KEY"
MAX_RESPONSE_BYTES = 32 << 20


@dataclass(frozen=True)
class Raw:
    status: int | None = None
    content_type: str = ""
    body: bytes = b""
    ended: Literal["whole", "broken", "timeout", "abandoned"] = "whole"
    problem: str | None = None
    seconds: float = 0

    @property
    def is_stream(self) -> bool:
        return streams.CONTENT_TYPE in self.content_type


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Client:
    def __init__(self, url: str, timeout: float, unix_socket: Path | None = None, key: str | None = None) -> None:
        self.url = url.rstrip("/").removesuffix("/v1")
        self.timeout, self.key = timeout, key
        self.was_denied = False  # a side question got HTTP 401
        self.last_status: int | None = None  # of the last side question, if it was answered
        self._unix_socket = unix_socket
        self._headers = {"Content-Type": "application/json"}
        if key := (key or "").strip():
            if not (key.isascii() and key.isprintable()):
                raise BadInput("the API key in the environment has characters that no HTTP header can carry")
            self._headers |= {"Authorization": f"Bearer {key}", "x-api-key": key}
        self.http = httpx.Client(
            base_url=self.url,
            timeout=timeout,
            headers=self._headers,
            trust_env=False,  # a proxy would be judged in the server's place
            transport=httpx.HTTPTransport(
                uds=str(unix_socket) if unix_socket else None,
                verify=_tls(),
                # llama-server may close a connection after a stream, just as the next request goes out on it.
                limits=httpx.Limits(max_keepalive_connections=0),
            ),
        )

    def ask(self, route: str, body: dict[str, Any] | None = None, timeout: float | None = None) -> dict[str, Any]:
        """For side questions. Empty unless a JSON object came back with HTTP 200."""
        answer = self._ask(route, body, timeout)
        return answer if isinstance(answer, dict) else {}

    def ask_for_list(self, route: str) -> list[dict[str, Any]]:
        answer = self._ask(route, None, None)
        return [each for each in answer if isinstance(each, dict)] if isinstance(answer, list) else []

    def _ask(self, route: str, body: dict[str, Any] | None, timeout: float | None) -> Any:
        try:
            return json.loads(self.ask_for_bytes(route, body, timeout))
        except (ValueError, RecursionError):
            return None

    def ask_for_bytes(self, route: str, body: dict[str, Any] | None = None, timeout: float | None = None) -> bytes:
        self.last_status = None
        try:
            with self._sent(route, body, timeout or self.timeout) as connection, connection.getresponse() as response:
                self.last_status = response.status
                self.was_denied |= response.status == 401
                text = response.read()
                return text if response.status == 200 else b""
        except (OSError, http.client.HTTPException, ValueError):
            return b""

    @contextlib.contextmanager
    def _sent(
        self, route: str, body: dict[str, Any] | None, timeout: float, go: threading.Event | None = None
    ) -> Iterator[http.client.HTTPConnection]:
        """Without httpx, which spends more time on a side question than the server does."""
        url, headers = self.http.base_url, self._headers
        host = url.raw_host.decode()
        if url.userinfo:
            credentials = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            headers = headers | {"Authorization": f"Basic {credentials}"}
        connection: http.client.HTTPConnection
        if url.scheme == "https":
            connection = http.client.HTTPSConnection(host, url.port or 443, timeout=timeout, context=_tls())
        else:
            connection = http.client.HTTPConnection(host, url.port or 80, timeout=timeout)
        with contextlib.closing(connection):
            if self._unix_socket:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.settimeout(timeout)
                connection.sock.connect(str(self._unix_socket))
            path = url.raw_path.decode().rstrip("/") + route
            if body is None:
                connection.request("GET", path, headers=headers)
            else:
                content, length = _encoded(body, go)
                connection.request("POST", path, content, headers | length)
            yield connection

    def accepts_connections(self) -> bool:
        try:
            self.http.get("/v1/models", timeout=10)
        except httpx.HTTPError as error:
            return not isinstance(error, httpx.ConnectError)
        return True

    def send(self, request: Request, go: threading.Event | None = None) -> Raw:
        """With `go`, the last byte is held back until that is set."""
        return self.exchange(ROUTES[request.api], body_of(request.api, request.body), go)

    def exchange(self, route: str, sent: Any, go: threading.Event | None = None) -> Raw:
        """A GET if there is nothing to send. The timeout is for the whole response, since pings may go on for ever."""
        deadline = time.monotonic() + self.timeout
        content, length = (None, {}) if sent is None else _encoded(sent, go)
        status, content_type, body = None, "", bytearray()
        try:
            with self.http.stream(
                "GET" if sent is None else "POST", route, content=content, headers=length
            ) as response:
                status = response.status_code
                content_type = response.headers.get("content-type", "")
                for chunk in response.iter_bytes():
                    body += chunk
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
                    if len(body) > MAX_RESPONSE_BYTES:
                        raise httpx.ReadError(f"it passed the limit of {MAX_RESPONSE_BYTES >> 20} MiB")
        except httpx.TimeoutException:
            problem = f"no whole response within {self.timeout:g} s (--timeout)"
            return Raw(status, content_type, bytes(body), "timeout", problem)
        except httpx.HTTPError as error:
            return Raw(status, content_type, bytes(body), "broken", str(error) or type(error).__name__)
        return Raw(status, content_type, bytes(body), seconds=response.elapsed.total_seconds())

    def abandon(
        self, request: Request, wait: Callable[[Callable[[], bool]], None], go: threading.Event | None = None
    ) -> Raw:
        """Hangs up when `wait` returns. httpx cannot, because it blocks until the response's headers come.
        `wait` gets a function that says whether the server has refused the request."""
        try:
            with self._sent(ROUTES[request.api], body_of(request.api, request.body), self.timeout, go) as connection:
                if request.while_generating:
                    with connection.getresponse() as response:
                        response.read(1)
                else:
                    wait(functools.partial(_has_an_error_status, connection.sock))
        except (OSError, http.client.HTTPException) as error:
            return Raw(ended="broken", problem=str(error))
        return Raw(ended="abandoned")


def _encoded(body: Any, go: threading.Event | None) -> tuple[bytes | Iterator[bytes], dict[str, str]]:
    """With the header for its length, without which a body in parts would be sent in chunks."""
    content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")

    def held_back(until: threading.Event) -> Iterator[bytes]:
        yield content[:-1]
        until.wait()
        yield content[-1:]

    return content if go is None else held_back(go), {"Content-Length": str(len(content))}


def _has_an_error_status(connection: socket.socket) -> bool:
    if isinstance(connection, ssl.SSLSocket) or not select.select([connection], [], [], 0)[0]:
        return False  # TLS does not allow a peek
    return connection.recv(len(b"HTTP/1.1 4"), socket.MSG_PEEK).endswith((b" 4", b" 5"))


def send_follow_up(client: Client, follow_up: FollowUp) -> RouteAnswer:
    raw = client.exchange(follow_up.route, follow_up.body)
    return (
        RouteAnswer(status=raw.status, content=_content(raw, follow_up.route))
        if raw.ended == "whole"
        else RouteAnswer()
    )


def _content(raw: Raw, route: str) -> Any:
    text = raw.body.decode(errors="replace")
    if raw.is_stream:
        return [_data(each.data) for each in streams.events(text) if each.data != streams.DONE]
    if route == "/metrics" and raw.status == httpx.codes.OK:
        samples = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
        return {name: _data(value) for name, _, value in samples}
    return _data(text)


def _data(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
