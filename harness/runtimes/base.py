"""What every runtime and every running server offers."""

import contextlib
import shlex
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from harness.build.recipe import Recipe
from harness.errors import BadInput
from harness.history import Conditions, History, Request, Turn
from harness.host import program
from harness.runtimes import logs
from harness.runtimes.target import Target
from harness.scenario.schema import Scenario, Step
from harness.settings import Settings
from harness.wire import responses
from harness.wire.client import Client


class Prompter:
    """What writing a conversation's requests asks of a server. This plain one stands for none."""

    conditions = Conditions()

    def request(self, body: dict[str, Any], step: Step, scenario: Scenario) -> Request:
        """Adds to a step's plain body what this runtime and its model need."""
        return Request(api=step.api, body=body)

    def length(self, request: Request) -> int | None:
        """The prompt's length, where a tokenizer is on offer."""
        return None

    def place_of(self, request: Request, token: int) -> tuple[int, int] | None:
        """The message and the character where a token of the prompt starts, if it is in a message's text."""
        return None


class Server(Prompter, ABC):
    dialect: ClassVar[responses.Dialect]
    reader: ClassVar[type[logs.LogReader]]

    def __init__(self, client: Client, conditions: Conditions, running: program.Program | None, log: Path) -> None:
        self.client = client
        self.conditions = conditions
        self._running = running
        self._log = log
        self._follower: logs.LogFollower | None = None

    @abstractmethod
    def observe(self, turn: Turn, earlier: Sequence[Turn]) -> None:
        """Adds what can be learnt about a turn without disturbing the cache."""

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
            yield

    def exchange(self, number: int, request: Request) -> Turn:
        follower = self._follower
        if follower:
            follower.begin_turn()
        raw = self.client.abandon(request, self._until_prefill) if request.disconnect else self.client.send(request)
        turn = Turn(number=number, request=request, response=responses.read(request, raw, self.dialect))
        # A dying server closes its sockets some time before its end can be seen.
        code = self._running.wait(logs.PATIENCE if raw.ended == "cut" else 0) if self._running else None
        if follower:
            self.mark_end_in_log(request)
            patience = {"abandoned": self.client.timeout, "timeout": 0}.get(raw.ended, logs.PATIENCE)
            turn.events = follower.end_turn(patience, self.is_running)
        if code is not None:
            turn.exit_status = program.describe_exit(code)
        elif raw.ended == "cut" and self._running is None and not self.client.accepts_connections():
            turn.exit_status = "no longer accepts connections"
        if (turn.exit_status or raw.ended == "timeout") and self._log.exists():
            turn.last_words = program.lines_that_matter(self._log, 6)
        return turn

    def mark_end_in_log(self, request: Request) -> None:
        """For requests whose end the server does not log by itself."""

    def is_running(self) -> bool:
        return self._running is None or self._running.wait(0) is None

    def _until_prefill(self) -> None:
        if self._follower:
            self._follower.wait_for(("prompt", "prefilled", "finished"), self.client.timeout, self.is_running)
        else:
            time.sleep(0.5)


class Runtime(ABC):
    name: ClassVar[str]
    executable: ClassVar[str]
    repository: ClassVar[str]  # where its pull requests are
    scenario_folder: ClassVar[str]  # its shipped scenarios, under scenarios/
    generates: ClassVar[int]  # conversations for each seed, by default

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        try:
            self.server_args = [word for each in settings.server_args for word in shlex.split(each)]
        except ValueError as error:
            raise BadInput(f"--server-arg: {error}") from None

    def recipe(self) -> Recipe | None:
        """None where users must bring their own."""
        return None

    @abstractmethod
    def prepare(self, attached: Sequence[bool], log_folder: Path) -> dict[str, str]:
        """Checks and makes what servers will need, before anything is built. Returns the inputs, for the record."""

    @abstractmethod
    def not_covered(self) -> list[str]: ...

    @abstractmethod
    def workers(self) -> int:
        """How many of its servers may run at once."""

    @abstractmethod
    def serve(self, target: Target, scenario: Scenario, folder: Path) -> contextlib.AbstractContextManager[Server]:
        """A server with an empty cache, unless the target is a URL. Its logs go to `folder`."""
