"""Finds the level at which a build logs what the checks read. A patch may move any line to the debug level."""

import contextlib
import re
import tempfile
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from turncheck.errors import BrokenEnvironment, Unsupported
from turncheck.history import Event
from turncheck.runtimes.llama_cpp.log_patterns import Reader
from turncheck.runtimes.llama_cpp.templates.reply_syntax import Start
from turncheck.runtimes.target import Target

DEBUG = ("--log-verbosity", "5")
_IS_DEBUG = re.compile(r"D (?:slot|srv) ")  # not at the start: some lines lack their line break
_FLAGS = (*DEBUG, "--log-prefix", "--cache-ram", "1", "--ctx-checkpoints", "2", "--ubatch-size", "32")
# A chat that goes on, has its last token edited and then its middle, gives way to another, and comes back.
_PROMPTS = ("a" * 120, "a" * 160, "a" * 200, "a" * 199 + "b", "a" * 100 + "c" * 60, "d" * 120, "a" * 100 + "c" * 90)
_PATIENCE = 10.0


class LogLevels:
    """The debug level has a dozen lines for each token, so only a build that needs it is started there."""

    def __init__(self) -> None:
        self._flags: dict[Target, tuple[str, ...]] = {}
        self._lock = threading.Lock()

    def flags_for(self, target: Target, model: Path, starter: Callable[[Path], Start]) -> tuple[str, ...]:
        """`starter` takes the file for the log."""
        with self._lock:
            if target not in self._flags:
                self._flags[target] = DEBUG if hides_events(_sample(model, starter)) else ()
            return self._flags[target]


def hides_events(lines: Iterable[str]) -> bool:
    """Whether some kind of event is logged only at the debug level."""
    reader = Reader()
    kinds: dict[bool, set[tuple[str, str | None]]] = {False: set(), True: set()}
    for line in lines:
        if isinstance(event := reader.read(line), Event) and event.kind != "unread":
            kinds[bool(_IS_DEBUG.search(line))].add((event.kind, event.variant))
    return bool(kinds[True] - kinds[False])


def _sample(model: Path, starter: Callable[[Path], Start]) -> list[str]:
    """A server that fails here is left for the scenarios to judge."""
    with tempfile.TemporaryDirectory() as folder:
        (log := Path(folder, "server.log")).touch()
        with contextlib.suppress(BrokenEnvironment, Unsupported), starter(log)(model, _FLAGS) as client:
            for prompt in _PROMPTS:
                if not client.ask("/completion", {"prompt": prompt, "n_predict": 1}, _PATIENCE):
                    break
        return log.read_text(errors="replace").splitlines()
