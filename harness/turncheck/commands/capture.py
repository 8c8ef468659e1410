"""`record` and `import`: a real client's requests become a scenario."""

import contextlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from turncheck.apis import bodies
from turncheck.apis.bodies import ConversationApi
from turncheck.commands.templates import inspector_at, required_inspector
from turncheck.diagnosis.capture import saved_requests
from turncheck.diagnosis.capture.session import Captured, Exchange, Session
from turncheck.errors import BadInput
from turncheck.history import Counts, Request, Response
from turncheck.http import responses
from turncheck.http.client import Raw
from turncheck.runtimes.target import Target, is_url
from turncheck.runtimes.templates import Inspector
from turncheck.scenario.files import SUFFIXES
from turncheck.system import progress
from turncheck.system.printable import without_credentials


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
    files: Sequence[Path],
    out: Path | None,
    *,
    redact: bool,
    allowance: int,
    api: ConversationApi | None = None,
    server: str | None = None,
) -> Capture:
    ordered = saved_requests.in_order(files)
    if ordered != list(files):
        progress.say("Taking the files in the order of their numbers.")
    for _ in saved_requests.read(ordered, api):  # nothing is written unless all of it can be read
        pass
    inspector = required_inspector(server) if server else None
    session = _session(out, redact, allowance)
    with contextlib.closing(session.writer):
        for where, body, response in saved_requests.read(ordered, api):
            try:
                exchange = session.begin(body)
            except BadInput as error:
                raise BadInput(f"{where}: {error}") from None
            if response:
                session.end(exchange, _reply(body.api, response))
            session.explain(exchange, inspector)
        session.writer.save()
    return Capture(session.requests, session.writer.saved, [])


def record(
    url: str, port: int, out: Path | None, *, redact: bool, allowance: int, show: Callable[[Captured], None]
) -> Capture:
    from turncheck.diagnosis.capture import proxy

    if not is_url(url):
        raise BadInput(f"{url}: expected the server's address, such as http://127.0.0.1:8080")
    upstream = Target.parse(url).value
    if re.match(rf"http://(?:127\.0\.0\.1|localhost):{port}\b", upstream):
        raise BadInput(f"--port {port}: that is the server's own port")
    session, not_saved = _session(out, redact, allowance), list[str]()
    unwritten: list[str] = []
    inspectors: dict[str, Inspector] = {}  # by the client's key, which the server wants for these questions too
    beside, explained = ThreadPoolExecutor(1), list[Future[None]]()  # so that the client never waits for them

    def save() -> None:
        """The client's work must go on, whatever happens to the recording."""
        try:
            session.writer.save()
            unwritten.clear()
        except OSError as error:
            unwritten[:] = [f"{session.writer.path} could not be written: {error.strerror}"]
            progress.say(f"Warning: {unwritten[0]}")

    def explain(exchange: Exchange, key: str) -> None:
        if key not in inspectors:
            inspectors[key] = inspector_at(upstream, key if key.isascii() and key.isprintable() else "")
        session.explain(exchange, inspectors[key])
        show(exchange.captured)

    def listener(path: str, headers: Mapping[str, str], body: bytes) -> Callable[[Raw], None]:
        api = bodies.api_at(path)
        if api is None or not body:
            return lambda _: None
        hide, key = bodies.hiding_credentials(headers), _key_in(headers)
        try:
            exchange = session.begin(bodies.read(json.loads(hide(body)), api))
        except (BadInput, ValueError, RecursionError, OSError) as error:
            not_saved.append(f"a request to {path} was passed on, and not saved: {error}")
            progress.say(f"Warning: {not_saved[-1]}")
            return lambda _: None
        save()

        def end(raw: Raw) -> None:
            session.end(exchange, _reply(api, replace(raw, body=hide(raw.body))))
            save()
            explained.append(beside.submit(explain, exchange, key))

        return end

    def on_ready(address: str) -> None:
        progress.say(f"Point your client at {address}, which stands for {without_credentials(upstream)}.")
        progress.say(f"Writing {session.writer.path}. Ctrl-C ends the recording.")

    with contextlib.closing(session.writer), beside:
        proxy.serve(upstream, port, listener, on_ready)
    for each in explained:
        each.result()
    return Capture(session.requests, session.writer.saved, not_saved + unwritten)


def _key_in(headers: Mapping[str, str]) -> str:
    return headers.get("x-api-key") or headers.get("Authorization", "").removeprefix("Bearer ")


def _reply(api: ConversationApi, raw: Raw) -> Response:
    return responses.read(Request(api=api, body={"stream": raw.is_stream}), raw, _ANY_SERVER)


def _counts(usage: responses.Usage, timings: responses.Timings) -> Counts:
    if timings.prompt_n is None or timings.cache_n is None:
        return responses.counts_in_usage(usage, timings)
    return Counts(prompt=timings.prompt_n + timings.cache_n, prefilled=timings.prompt_n, cached=timings.cache_n)


_ANY_SERVER = responses.Dialect(_counts, too_long="context")
