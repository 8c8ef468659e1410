"""`record` and `import`: a real client's requests become a scenario."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness import documents, masking, progress
from harness.capture import bodies
from harness.capture.bodies import Body, ConversationApi
from harness.capture.session import Captured, Session
from harness.errors import BadInput
from harness.history import Counts, Request
from harness.printable import without_credentials
from harness.runtimes.target import Target, is_url
from harness.scenario.files import SUFFIXES
from harness.wire import responses, shapes
from harness.wire.client import Raw

MAX_IMPORT_BYTES = 128 << 20
_ROUTES: dict[str, ConversationApi] = {
    "/chat/completions": "chat",
    "/api/chat": "chat",
    "/messages": "messages",
    "/responses": "responses",
}
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie", re.I)


@dataclass(frozen=True)
class Capture:
    requests: list[Captured]
    saved: list[Path]
    not_saved: list[str]  # why, for each request that the scenario lacks

    @property
    def exit_code(self) -> int:
        return 0 if self.saved and not self.not_saved else 3


def _session(out: Path | None, redact: bool, allowance: int) -> Session:
    file = out if out and out.suffix.lower() in SUFFIXES else (out or Path()) / "recording.yaml"
    return Session(file, redact=redact, allowance=allowance)


def import_requests(
    files: Sequence[Path], out: Path | None, *, redact: bool, allowance: int, api: ConversationApi | None = None
) -> Capture:
    for _ in _bodies(files, api):  # nothing is written unless all of it can be read
        pass
    session = _session(out, redact, allowance)
    with contextlib.closing(session.writer):
        for where, body in _bodies(files, api):
            try:
                session.begin(body)
            except BadInput as error:
                raise BadInput(f"{where}: {error}") from None
        session.writer.save()
    return Capture(session.requests, session.writer.saved, [])


def _bodies(files: Sequence[Path], api: ConversationApi | None) -> Iterator[tuple[str, Body]]:
    for path in files:
        where = str(path)
        for number, (line, data) in enumerate(_values(path), 1):
            where = f"{path}:{line}: request {number}"
            try:
                yield where, bodies.read(data, api or bodies.api_of(data))
            except BadInput as error:
                raise BadInput(f"{where}: {error}") from None
        if where == str(path):
            raise BadInput(f"{path}: no request in it; expected bodies as JSON or JSON Lines")


def _values(path: Path) -> Iterator[tuple[int, Any]]:
    """One JSON value after another, which JSON Lines are too. A list stands for its items."""
    text, end, line, space = masking.blanked(documents.read_text(path, MAX_IMPORT_BYTES)), 0, 1, re.compile(r"\S")
    start = 0
    while following := space.search(text, end):
        line, start = line + text.count("\n", start, following.start()), following.start()
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            place = getattr(error, "pos", start)
            raise BadInput(f"{path}: not valid JSON: {error}{documents.typing_hint(text[place : place + 3])}") from None
        yield from ((line, each) for each in (value if isinstance(value, list) else [value]))


def record(
    url: str, port: int, out: Path | None, *, redact: bool, allowance: int, show: Callable[[Captured], None]
) -> Capture:
    from harness.capture import proxy

    if not is_url(url):
        raise BadInput(f"{url}: expected the server's address, such as http://127.0.0.1:8080")
    upstream = Target.parse(url).value
    if re.match(rf"http://(?:127\.0\.0\.1|localhost):{port}\b", upstream):
        raise BadInput(f"--port {port}: that is the server's own port")
    session, not_saved = _session(out, redact, allowance), list[str]()
    unwritten: list[str] = []

    def save() -> None:
        """The client's work must go on, whatever happens to the recording."""
        try:
            session.writer.save()
            unwritten.clear()
        except OSError as error:
            unwritten[:] = [f"{session.writer.path} could not be written: {error.strerror}"]
            progress.say(f"Warning: {unwritten[0]}")

    def listener(path: str, headers: Mapping[str, str], body: bytes) -> Callable[[Raw], None]:
        api = next((api for route, api in _ROUTES.items() if path.endswith(route)), None)
        if api is None or not body:
            return lambda _: None
        hide = _hiding_credentials(headers)
        try:
            exchange = session.begin(bodies.read(json.loads(hide(body)), api))
        except (BadInput, ValueError, RecursionError, OSError) as error:
            not_saved.append(f"a request to {path} was passed on, and not saved: {error}")
            progress.say(f"Warning: {not_saved[-1]}")
            return lambda _: None
        save()

        def end(raw: Raw) -> None:
            request = Request(api=api, body={"stream": raw.is_stream})
            session.end(exchange, responses.read(request, replace(raw, body=hide(raw.body)), _ANY_SERVER))
            save()
            show(exchange.captured)

        return end

    def on_ready(address: str) -> None:
        progress.say(f"Point your client at {address}, which stands for {without_credentials(upstream)}.")
        progress.say(f"Writing {session.writer.path}. Ctrl-C ends the recording.")

    with contextlib.closing(session.writer):
        proxy.serve(upstream, port, listener, on_ready)
    return Capture(session.requests, session.writer.saved, not_saved + unwritten)


def _hiding_credentials(headers: Mapping[str, str]) -> Callable[[bytes], bytes]:
    """Headers are never stored. This is for a key that also stands in the conversation, as when an agent reads it."""
    words = [word for name, value in headers.items() if _SECRET_HEADER.search(name) for word in value.split()]
    secrets = [word for word in words if len(word) >= 12]
    for name in ("Authorization", "x-api-key"):
        masking.learn_named(name, headers.get(name, ""))
    return lambda data: masking.in_bytes(data, lambda text: masking.blanked(text, secrets))


def _counts(usage: shapes.Usage, timings: shapes.Timings) -> Counts:
    if timings.prompt_n is None or timings.cache_n is None:
        return responses.counts_in_usage(usage, timings)
    return Counts(prompt=timings.prompt_n + timings.cache_n, prefilled=timings.prompt_n, cached=timings.cache_n)


_ANY_SERVER = responses.Dialect(_counts, too_long="context")
