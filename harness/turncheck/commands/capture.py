"""`record` and `import`: a real client's requests become a scenario."""

import contextlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from turncheck.apis import bodies
from turncheck.apis.bodies import Body, ConversationApi
from turncheck.commands.templates import inspector_at, required_inspector
from turncheck.diagnosis.capture import saved_requests
from turncheck.diagnosis.capture.saved_requests import CommandLine, Saved, Skipped, SlotAction, Wait
from turncheck.diagnosis.capture.session import Captured, Exchange, Session
from turncheck.errors import BadInput
from turncheck.history import Counts, Request, Response
from turncheck.http import responses
from turncheck.http.client import Raw
from turncheck.runtimes import setups
from turncheck.runtimes.target import Target, is_url
from turncheck.runtimes.templates import Inspector, Setup
from turncheck.scenario.files import SUFFIXES
from turncheck.system import progress
from turncheck.system.printable import without_credentials


@dataclass(frozen=True)
class Capture:
    requests: list[Captured]
    saved: list[Path]
    not_saved: list[str]  # why, for each request that the scenario lacks
    left_out: list[str]  # what else it lacks
    family: str | None  # of the generated model, where the name of the user's own suggests one

    @classmethod
    def of(cls, session: Session, not_saved: list[str]) -> "Capture":
        writer = session.writer
        last = ["a slot action that no request follows"] if writer.ends_in_an_action else []
        left_out = [*writer.setup.left_out, *session.left_out, *last]
        return cls(session.requests, writer.saved, not_saved, left_out, writer.setup.family)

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
    setup, model, count = None, None, 0
    not_saved, left_out = list[str](), list[str]()
    for item in saved_requests.read(ordered, api):  # nothing is written unless all of it can be read
        if isinstance(item, Saved):
            model, count = model or item.body.model, count + 1
        elif isinstance(item, Skipped):
            (not_saved if item.is_request else left_out).append(item.text)
        elif isinstance(item, CommandLine) and (own := setups.of_command_line(item.text, with_text=not redact)):
            left_out += [f"{item.where}, a further command line"] if setup and own.flags != setup.flags else []
            setup = setup or own
    if not count:
        raise BadInput(not_saved[0] if not_saved else f"{ordered[0]}: {saved_requests.NO_REQUEST}")
    inspector = required_inspector(server) if server else None
    if inspector and (told := inspector.setup(model)):
        setup = replace(setup, template=told.template) if setup else told
    session = _session(out, redact, allowance)
    setup = setup or Setup()
    session.take_setup(replace(setup, family=setup.family or setups.family_of(model or "")))
    session.left_out |= dict.fromkeys(left_out)
    with contextlib.closing(session.writer):
        for item in saved_requests.read(ordered, api):
            if isinstance(item, SlotAction):
                session.act_on_slot(*item)
            elif isinstance(item, Wait) and session.requests:
                session.writer.add_prelude({"wait": item.seconds})
            elif isinstance(item, Saved):
                _take(session, item, inspector)
        session.writer.save()
    return Capture.of(session, not_saved)


def _take(session: Session, saved: Saved, inspector: Inspector | None) -> None:
    try:
        exchange = session.begin(saved.body)
    except BadInput as error:
        raise BadInput(f"{saved.where}: {error}") from None
    if saved.response:
        session.end(exchange, _reply(saved.body, saved.response))
    session.explain(exchange, inspector)


def record(
    url: str, port: int, out: Path | None, *, redact: bool, allowance: int, show: Callable[[Captured], None]
) -> Capture:
    from turncheck.diagnosis.capture import proxy

    if not is_url(url):
        raise BadInput(f"{url}: expected the server's address, such as http://127.0.0.1:8080")
    upstream = Target.parse(url).value
    if re.match(rf"http://(?:127\.0\.0\.1|localhost):{port}\b", upstream):
        raise BadInput(f"--port {port}: that is the server's own port")
    recorder = Recorder(upstream, out, redact=redact, allowance=allowance, show=show)

    def on_ready(address: str) -> None:
        progress.say(f"Point your client at {address}, which stands for {without_credentials(upstream)}.")
        progress.say(f"Writing {recorder.session.writer.path}. Ctrl-C ends the recording.")

    with contextlib.closing(recorder):
        proxy.serve(upstream, port, recorder.listen, on_ready)
    return recorder.capture()


class Recorder:
    """Listens to a proxy. The client's work must go on, whatever happens to the recording."""

    def __init__(
        self, upstream: str, out: Path | None, *, redact: bool, allowance: int, show: Callable[[Captured], None]
    ) -> None:
        self._upstream, self._show = upstream, show
        self.session = _session(out, redact, allowance)
        self._knows_the_setup = False
        self._not_saved: list[str] = []
        self._unwritten: list[str] = []
        self._inspectors: dict[str, Inspector] = {}  # by the client's key, which the server wants for questions too
        self._beside, self._explained = ThreadPoolExecutor(1), list[Future[None]]()  # so that the client never waits

    def listen(self, path: str, headers: Mapping[str, str], body: bytes) -> Callable[[Raw], None]:
        api, hide, key = bodies.api_at(path.partition("?")[0]), bodies.hiding_credentials(headers), _key_in(headers)
        try:
            if saved_requests.slot_action(path, None):
                action = saved_requests.slot_action(path, json.loads(body or "{}"))
                return lambda raw: self.session.act_on_slot(*action) if action and raw.status == 200 else None
            if api is None or not body:
                return lambda _: None
            exchange = self.session.begin(bodies.read(json.loads(hide(body)), api))
        except (BadInput, ValueError, RecursionError, OSError) as error:
            self._not_saved.append(f"a request to {path.partition('?')[0]} was passed on, and not saved: {error}")
            progress.say(f"Warning: {self._not_saved[-1]}")
            return lambda _: None
        self._save()

        def end(raw: Raw) -> None:
            self.session.end(exchange, _reply(exchange.body, replace(raw, body=hide(raw.body))))
            self._save()
            self._explained.append(self._beside.submit(self._explain, exchange, key))

        return end

    def take_setup(self, setup: Setup) -> None:
        self.session.take_setup(setup)
        self._knows_the_setup = True

    def close(self) -> None:
        self._beside.shutdown()
        self._save()  # the server may have told its setup since
        self.session.writer.close()

    def capture(self) -> Capture:
        for each in self._explained:
            each.result()
        if self.session.requests and not self._knows_the_setup:
            self.session.left_out["the server's slots, caches and template, which it does not tell"] = None
        return Capture.of(self.session, self._not_saved + self._unwritten)

    def _save(self) -> None:
        try:
            self.session.writer.save()
            self._unwritten = []
        except OSError as error:
            self._unwritten = [f"{self.session.writer.path} could not be written: {error.strerror}"]
            progress.say(f"Warning: {self._unwritten[0]}")

    def _explain(self, exchange: Exchange, key: str) -> None:
        if key not in self._inspectors:
            self._inspectors[key] = inspector_at(self._upstream, key if key.isascii() and key.isprintable() else "")
        inspector = self._inspectors[key]
        if not (self._knows_the_setup or exchange.captured.error) and (setup := inspector.setup(exchange.body.model)):
            self.take_setup(setup)
        self.session.explain(exchange, inspector)
        self._show(exchange.captured)


def _key_in(headers: Mapping[str, str]) -> str:
    return headers.get("x-api-key") or headers.get("Authorization", "").removeprefix("Bearer ")


def _reply(body: Body, raw: Raw) -> Response:
    api = "completions" if body.is_completion else body.api
    return responses.read(Request(api=api, body={"stream": raw.is_stream}), raw, _ANY_SERVER)


def _counts(usage: responses.Usage, timings: responses.Timings) -> Counts:
    if timings.prompt_n is None or timings.cache_n is None:
        return responses.counts_in_usage(usage, timings)
    return Counts(prompt=timings.prompt_n + timings.cache_n, prefilled=timings.prompt_n, cached=timings.cache_n)


_ANY_SERVER = responses.Dialect(_counts, too_long="context")
