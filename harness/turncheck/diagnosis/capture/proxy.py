"""A loopback proxy. It passes every byte and every disconnect on, and shows conversations to a listener."""

import asyncio
import re
import signal
from collections.abc import Callable, Mapping
from typing import Protocol

import aiohttp
from aiohttp import web
from yarl import URL

from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.http.client import MAX_RESPONSE_BYTES, Raw
from turncheck.system.printable import without_credentials

MAX_REQUEST_BYTES = 256 << 20
_OF_ONE_CONNECTION = {"connection", "keep-alive", "transfer-encoding", "te", "upgrade", "host", "expect"}
_LAST_EVENT = re.compile(
    rb"(?:^|\n)(?:data: ?\[DONE\]\s+|event: ?(?:message_stop|response\.(?:in)?completed?)\r?\n.*\r?\n\r?\n)\Z"
)


class Listener(Protocol):
    def __call__(self, path: str, headers: Mapping[str, str], body: bytes) -> Callable[[Raw], None]:
        """Gets a request, and returns what is to get its response."""


Rewrite = Callable[[str, bytes], bytes]  # of a body, by its path


def serve(
    upstream: str,
    port: int,
    listener: Listener,
    on_ready: Callable[[str], None],
    rewrite: Rewrite = lambda _, body: body,
) -> None:
    """Until Ctrl-C. The listener gets each body as the client sent it."""
    asyncio.run(_Proxy(upstream, listener, rewrite).run(port, on_ready))


class _Proxy:
    def __init__(self, upstream: str, listener: Listener, rewrite: Rewrite) -> None:
        self._upstream, self._listener = upstream.rstrip("/").removesuffix("/v1"), listener
        self._rewrite, self._stop = rewrite, asyncio.Event()

    async def run(self, port: int, on_ready: Callable[[str], None]) -> None:
        for sign in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(sign, self._stop.set)
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(
            app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1, auto_decompress=False
        )
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=True, limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        ) as self._client:
            await runner.setup()
            try:
                await web.TCPSite(runner, "127.0.0.1", port).start()
            except OSError as error:
                raise BrokenEnvironment(
                    f"cannot listen on port {port}; choose another with --port", [str(error)]
                ) from None
            on_ready(f"http://127.0.0.1:{runner.addresses[0][1]}")
            await self._stop.wait()
            await runner.cleanup()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        body = await request.read()
        try:
            sent = self._rewrite(request.path, body)
        except (BadInput, ValueError, RecursionError) as error:
            return web.json_response({"error": {"message": f"turncheck: {error}"}}, status=400)
        tell: Callable[[Raw], None] | None = self._listener(request.path_qs, request.headers, body)
        response, kept = web.StreamResponse(), bytearray()

        def end(raw: Raw) -> None:
            nonlocal tell
            if tell:
                tell(raw)
            tell = None

        try:
            async with self._client.request(
                request.method,
                URL(self._upstream + request.rel_url.raw_path_qs, encoded=True),
                headers=[each for each in _passed_on(request.headers) if each[0].lower() != "content-length"],
                data=sent or None,
                allow_redirects=False,
            ) as answer:
                response = web.StreamResponse(
                    status=answer.status, reason=answer.reason, headers=_passed_on(answer.headers)
                )
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    kept += chunk if len(kept) < MAX_RESPONSE_BYTES else b""
                    # First, because a client goes on, or hangs up, as soon as it has the last event.
                    if answer.content.at_eof() or _LAST_EVENT.search(kept, max(0, kept.rfind(b"\n\n", 0, -4))):
                        end(Raw(answer.status, answer.content_type, bytes(kept)))
                    await response.write(chunk)
                end(Raw(answer.status, answer.content_type, bytes(kept)))
        except (asyncio.CancelledError, aiohttp.ClientError, ConnectionError, ValueError) as error:
            left = request.transport is None or request.transport.is_closing()
            problem = without_credentials(f"no whole answer from {self._upstream}: {error or 'stopped'}")
            gone = left and not self._stop.is_set()
            end(Raw(body=bytes(kept), ended="abandoned") if gone else Raw(ended="broken", problem=problem))
            if isinstance(error, asyncio.CancelledError):
                raise
            if not response.prepared:
                return web.json_response({"error": {"message": f"turncheck: {problem}"}}, status=502)
            if request.transport:
                request.transport.close()  # half a stream must not end as a whole one
        return response


def _passed_on(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _OF_ONE_CONNECTION]
