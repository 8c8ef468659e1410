"""What every runtime and every running server offers."""

import contextlib
import shlex
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path
from typing import ClassVar, NamedTuple

from turncheck.builds.recipe import Recipe
from turncheck.builds.sources import Upstream
from turncheck.errors import BadInput, Unsupported
from turncheck.history import Conditions, History, Request, Response, Turn
from turncheck.http import responses
from turncheck.http.client import Client, Raw
from turncheck.runtimes import cold_runs, log_tasks, logs, sanitizer_log
from turncheck.runtimes.feature import Feature
from turncheck.runtimes.log_parser import LogParser
from turncheck.runtimes.overlap import Overlap, Scheduler
from turncheck.runtimes.reproducer import Kit
from turncheck.runtimes.target import Target
from turncheck.runtimes.templates import Templates
from turncheck.scenario.schema import Ability, Family, Scenario, Step
from turncheck.settings import Settings
from turncheck.system import process
from turncheck.system.container_pool import KeptContainers
from turncheck.system.machine import Requirement


class Prompter:
    """What writing a conversation's requests asks of a server. This plain one stands for none."""

    conditions = Conditions()

    def adapted(self, request: Request, step: Step, scenario: Scenario) -> Request:
        """Adds to a step's plain request what this runtime and its model need."""
        return request

    def readapted(self, request: Request) -> Request:
        """For one that was written for the other side of a change."""
        return request

    def length(self, request: Request) -> int | None:
        """The prompt's length, where a tokenizer is on offer."""
        return None

    def places_of(self, request: Request, tokens: Sequence[int]) -> list[tuple[int, int] | None]:
        """For each token of the prompt, the message and the character where it starts, if it is in a message's text."""
        return [None] * len(tokens)


class Server(Prompter, ABC):
    dialect: ClassVar[responses.Dialect]
    reader: ClassVar[type[logs.LogReader]]

    cold: cold_runs.ColdRuns | None = None  # where they are made over OpenAI's API
    has_features = False  # it was started with those that its scenario asks for
    can_start_again = False  # a new one can take its place, should a request miss its moment

    def __init__(self, client: Client, conditions: Conditions, running: process.Program | None, log: Path) -> None:
        self.client = client
        self.conditions = conditions
        self.pieces: dict[int, str] = {}  # of the tokens in its prompts, where it offers a tokenizer
        self.sanitizer_log = sanitizer_log.Watcher(log)
        self._running = running
        self._log = log
        self._flooded = False
        self._follower: logs.LogFollower | None = None
        self._overlap: Overlap | None = None  # while several requests are under way

    @abstractmethod
    def observe(self, turn: Turn, earlier: Sequence[Turn]) -> None:
        """Adds what can be found out about a turn without disturbing the cache."""

    @abstractmethod
    def run_cold(self, history: History) -> None:
        """Adds what takes a run with an empty cache. Called after the last turn."""

    @property
    def url(self) -> str:
        return self.client.url

    @property
    def other_lines(self) -> list[str]:
        return list(self._follower.other_lines.values()) if self._follower else []

    @contextlib.contextmanager
    def following(self, log: Path | None) -> Iterator[None]:
        if log is None:
            yield
            return
        with log.open("rb") as file:
            self._follower = logs.LogFollower(file, self.reader(), copy=None if log == self._log else self._log)
            done = threading.Event()
            threading.Thread(target=self._stop_a_flood, args=[log, done], daemon=True).start()
            try:
                yield
            finally:
                done.set()

    def _stop_a_flood(self, log: Path, done: threading.Event) -> None:
        """Before it fills the disk. A server at a URL is not turncheck's to stop."""
        while self._running and not self._flooded and not done.wait(0.25):
            with contextlib.suppress(FileNotFoundError):
                self._flooded = log.stat().st_size > logs.MAX_LOG_BYTES
            if self._flooded:
                self._running.kill()

    def exchange(self, number: int, request: Request) -> Turn:
        if self._overlap:
            return self._turn(number, request, self._overlap.answer(number))
        follower = self._follower
        if follower:
            follower.begin_turn()
        raw = self.client.abandon(request, self._until_prefill) if request.disconnect else self.client.send(request)
        turn = self._turn(number, request, raw)
        if follower and self._never_got_a_slot(raw, follower.last_task):
            turn.events = follower.end_unstarted_turn()
        elif follower:
            self.mark_end_in_log(request)
            # An abandoned request takes its time to end, unless it was refused and never started.
            goes_on = raw.ended == "abandoned" and follower.wait_for(("started",), logs.PATIENCE, self.is_running)
            patience = self.client.timeout if goes_on else {"abandoned": 0, "timeout": 0}.get(raw.ended, logs.PATIENCE)
            turn.events = follower.end_turn(patience, self.is_running, request.choices)
        if raw.ended == "abandoned":
            self._note_death(turn, 0)
        return turn

    def _never_got_a_slot(self, raw: Raw, last_task: int) -> bool:
        """No line will then tell of its start or its end."""
        scheduler = self.scheduler() if raw.ended == "whole" and raw.status != HTTPStatus.OK else None
        tasks = scheduler.tasks() if scheduler else None
        return tasks is not None and max(tasks, default=-1) <= last_task

    def ask(self, request: Request) -> Response | None:
        """For a request that is no turn of the conversation."""
        return self.exchange(0, request).response

    def exchange_together(self, requests: Sequence[tuple[int, Request]]) -> list[Turn]:
        """In their order, where the server shows what it is working on. Otherwise all at once."""
        if self._follower:
            self._follower.begin_turn()
        scheduler = self.scheduler()
        if scheduler and scheduler.tasks() is not None:
            self._overlap = Overlap(requests, scheduler, self.client)
            turns = self._overlap.send(self.exchange)
        elif any(request.arrives is not None for _, request in requests):
            raise Unsupported("`arrives` takes a server that shows its slots")
        else:
            with ThreadPoolExecutor(len(requests)) as pool:
                raws = list(pool.map(self.client.send, [request for _, request in requests]))
            turns = [self._turn(*numbered, raw) for numbered, raw in zip(requests, raws, strict=True)]
        overlap, self._overlap = self._overlap, None
        tasks = sum(turn.request.choices if turn.answered else 1 for turn in turns)
        events = self._follower.end_turns(tasks, self.is_running) if self._follower else None
        for turn in turns:
            turn.overlapped = True
            self._note_death(turn, 0)
        if overlap and events:
            overlap.add_arrivals(turns, events)
        log_tasks.tie(events, turns)
        return turns

    def scheduler(self) -> Scheduler | None:
        return None

    def _turn(self, number: int, request: Request, raw: Raw) -> Turn:
        turn = Turn(number=number, request=request, response=responses.read(request, raw, self.dialect))
        # A dying server closes its sockets some time before its end can be seen.
        self._note_death(turn, logs.PATIENCE if raw.ended == "broken" else 0)
        if raw.ended == "broken" and self._running is None and not self.client.accepts_connections():
            turn.exit_status = "no longer accepts connections"
        if turn.ends_the_server and self._log.exists():
            turn.last_words = process.lines_that_matter(self._log, 6)
        return turn

    def _note_death(self, turn: Turn, seconds: float) -> None:
        if self._running and (code := self._running.wait(seconds)) is not None:
            flood = f"flooded its log, and was stopped at the limit of {logs.MAX_LOG_BYTES >> 20:,} MiB"
            turn.exit_status = flood if self._flooded else process.describe_exit(code)
            turn.last_words = process.lines_that_matter(self._log, 6)

    def mark_end_in_log(self, request: Request) -> None:
        """For requests whose end the server does not log by itself."""

    def footprint(self) -> process.Footprint | None:
        return self._running.footprint() if self._running else None

    def is_running(self) -> bool:
        return self._running is None or self._running.wait(0) is None

    def _until_prefill(self, is_refused: Callable[[], bool]) -> None:
        if self._follower:
            self._follower.wait_for(
                ("prompt", "prefilled", "finished"), self.client.timeout, lambda: self.is_running() and not is_refused()
            )
        else:
            time.sleep(0.5)


class WrittenList(NamedTuple):
    """The user's own copy of a runtime's model list."""

    path: Path
    tag: str  # of the model that was changed
    backup: Path | None
    exports: list[str]  # shell lines that make the server use it


class Runtime(ABC):
    name: ClassVar[str]
    executable: ClassVar[str]
    published: ClassVar[Upstream] = Upstream()
    scenario_folder: ClassVar[str]  # its shipped scenarios, under scenarios/
    generates: ClassVar[int]  # conversations for each seed, by default
    log_parser: ClassVar[type[LogParser] | None] = None  # reads its log alone
    reproducer: ClassVar[Kit | None] = None  # None: no script can start its server
    library_prefixes: ClassVar[tuple[str, ...]] = ()  # of the shared libraries that are built from its source
    report_folder: ClassVar[str | None] = None  # its scenarios from public reports, under scenarios/
    cache_code: ClassVar[tuple[str, ...]] = ()  # patterns of the source files that decide what is cached
    variables: ClassVar[tuple[str, ...]] = ()  # patterns of those in the environment that its server reads
    has_tokenizer: ClassVar[bool] = False
    features: ClassVar[Sequence[Feature]] = ()  # of its server, that scenarios can ask for
    abilities: ClassVar[frozenset[Ability]] = frozenset()  # that generated conversations may use

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.executables: list[Path] = []  # that the user named, known before `prepare`
        self.other_sides_args: list[str] = []
        self.kept: KeptContainers | None = None
        self.cold_runs: dict[Target, cold_runs.ColdRuns] = {}  # kept, since setting them up takes many requests
        try:
            self.server_args = [word for each in settings.server_args for word in shlex.split(each)]
        except ValueError as error:
            raise BadInput(f"--server-arg: {error}") from None

    @property
    def wants_cold_runs(self) -> bool:
        return self.settings.state or not self.has_tokenizer  # without one, they also give the lengths

    @contextlib.contextmanager
    def keeping_containers(self) -> Iterator[None]:
        """Within the block, a server may start in a container that an earlier one of the same build has left."""
        with contextlib.closing(KeptContainers()) as self.kept:
            try:
                yield
            finally:
                self.kept = None

    def second_server(self, target: Target, server: Server, body: cold_runs.Body) -> cold_runs.ColdRuns:
        """The one at `target.cold`. `body` names the model, and asks for log-probabilities."""
        assert target.cold
        client = Client(target.cold, self.settings.timeout, key=server.client.key)
        return cold_runs.on_second_server(client, server.dialect, server.ask, body)

    @property
    def upstream(self) -> Upstream:
        return replace(self.published, repository=self.settings.repo or self.published.repository)

    @staticmethod
    def requirements() -> Iterator[Requirement]:
        """What it needs of this machine, for `doctor`."""
        return iter(())

    def recipe(self) -> Recipe | None:
        """None where users must bring their own."""
        return None

    @abstractmethod
    def prepare(self, attached: Sequence[bool], log_folder: Path) -> dict[str, str]:
        """Checks and makes what servers will need, before anything is built. Returns the inputs, for the record."""

    def templates(self) -> Templates:
        raise BadInput(f"--runtime {self.name}: it does not show what a template renders")

    def write_model_list(self, target: Path, tag: str, context: int, original: Path | None) -> WrittenList:
        """With `context` as that model's default."""
        raise BadInput(f"--write: {self.name} keeps no model list")

    def families(self, attached: bool) -> tuple[Family, ...]:
        """Those that it can generate, with these settings."""
        return ()

    @abstractmethod
    def not_covered(self, scenarios: Sequence[Scenario]) -> list[str]:
        """What these scenarios leave out, apart from the server's features."""

    def loads_from_source(self, path: str) -> bool:
        """Whether its server reads that file of the source as it runs, so that equal builds may still differ."""
        return False

    def follow(self, target: Target, first: History) -> None:  # noqa: B027
        """Takes note, before `target` gets the same requests, of what the other side's model was."""

    def features_in(self, history: History) -> set[str]:
        return {each.name for each in self.features if each.ran(history)}

    def gaps(self, scenarios: Sequence[Scenario], features_that_ran: Collection[str]) -> list[str]:
        return [
            *(each.name for each in self.features if each.name not in features_that_ran),
            *self.not_covered(scenarios),
        ]

    @abstractmethod
    def workers(self) -> int:
        """How many of its servers may run at once."""

    @abstractmethod
    def serve(self, target: Target, scenario: Scenario, folder: Path) -> contextlib.AbstractContextManager[Server]:
        """A server with an empty cache, unless the target is a URL. Its logs go to `folder`."""
