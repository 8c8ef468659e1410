"""Finds the level at which a build logs what the checks read. A patch may move any line to a quieter one."""

import contextlib
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from turncheck.errors import BrokenEnvironment, Unsupported
from turncheck.history import Event
from turncheck.history.arrivals import PREFILL_ENDED
from turncheck.runtimes.llama_cpp.log_patterns import Reader
from turncheck.runtimes.llama_cpp.templates.reply_syntax import Start
from turncheck.runtimes.target import Target

Flags = tuple[str, ...]

_LEVELS: tuple[Flags, ...] = ((), ("--log-verbosity", "4"), ("--log-verbosity", "5"))
_FLAGS = ("--cache-ram", "1", "--ctx-checkpoints", "1")
# A chat that goes on, has its last token edited and then its middle, gives way to another, and comes back.
_PROMPTS = ("a" * 80, "a" * 160, "a" * 159 + "b", "a" * 90 + "c" * 70, "d" * 80, "a" * 90 + "c" * 90)
_EXPECTED = {
    *("started", "prompt", PREFILL_ENDED, "prefilled", "finished", "stored", "saved", "swapped"),
    *("created", "restored", "invalidated", "dropped", "reprocess"),
}
_PATIENCE = 10.0


class LogLevels:
    """The debug level has a dozen lines for each token, so a build gets the lowest one that shows the most."""

    def __init__(self) -> None:
        self._flags: dict[Target, Flags] = {}
        self._lock = threading.Lock()

    def flags_for(self, target: Target, model: Path, starter: Callable[[Path], Start]) -> Flags:
        """`starter` takes the file for the log."""
        with self._lock:
            if target not in self._flags:
                shown: dict[Flags, set[str]] = {}
                with contextlib.suppress(BrokenEnvironment, Unsupported):  # that is left for the scenarios to judge
                    for level in _LEVELS:
                        shown[level] = _sample(model, starter, level)
                        if shown[level] == _EXPECTED:
                            break
                self._flags[target] = max(shown, key=lambda level: len(shown[level]), default=())
            return self._flags[target]


def _sample(model: Path, starter: Callable[[Path], Start], level: Flags) -> set[str]:
    """The kinds of event in the log of a short conversation."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "server.log")
        with starter(log)(model, (*_FLAGS, *level)) as client:
            for prompt in _PROMPTS:
                if not client.ask("/completion", {"prompt": prompt, "n_predict": 1}, _PATIENCE):
                    break
        events = map(Reader().read, log.read_text(errors="replace").splitlines())
        return {str(each.variant or each.kind) for each in events if isinstance(each, Event)} & _EXPECTED
