"""The same requests as curl lines, and as a plan for the script."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from turncheck.apis import ROUTES, TRANSLATED
from turncheck.checks.assertions import NO_SURPLUS, Assertion
from turncheck.errors import BadInput
from turncheck.history import History, Turn
from turncheck.runtimes.reproducer import Claim, Contents, Origin, Step, render
from turncheck.settings import DEFAULT_TIMEOUT

_HERE = Path(__file__).parent
# None of them depends on the tokenizer, which may be another on the server that gets the requests.
_MEASURED = ("alive", "status", "answered", "too_long", "surplus", "cold_distance")


@dataclass
class UrlKit:
    too_long: str  # as in the runtime's dialect
    pause: Callable[[Turn], float] = lambda _: 0  # seconds that the server needs after a turn
    executable: str = ""
    driver: Path = _HERE / "driver.py"

    def source_of(self, build: str) -> None:
        return None

    def can_measure(self, turn: Turn, assertion: Assertion) -> bool:
        if turn.number == 1 and assertion.reads("cold_distance"):
            return False  # what was in the cache then came from requests that the script does not have
        return assertion.subject in _MEASURED and turn.request.api not in TRANSLATED

    def contents(self, history: History, steps: Sequence[Step], origin: Origin) -> Contents:
        if any(step.turn.overlapped or step.turn.request.disconnect for step in steps):
            raise BadInput("a script for a URL can time neither a disconnect nor simultaneous requests")
        bodies, own_keys = {}, []
        for step in steps:
            turn = step.turn
            step.claims = [each for each in step.claims if self.can_measure(turn, each.assertion)]
            bodies[step.file] = turn.request.body
            # Another tokenizer or context may leave room for a stale restore. A stream's counts then still show it.
            if turn.too_long and turn.logged("restored") and step.asserts("answered"):
                step.claims.append(Claim(NO_SURPLUS, step.claims[-1].check))
                bodies[step.file] = turn.request.body | {"stream": True}
            keys = {"route": ROUTES[turn.request.api], "cold": step.needs_cold_run, "pause": self.pause(turn)}
            own_keys.append({key: value for key, value in keys.items() if value})
        urls = ["URL", "COLD_URL"] if any(step.needs_cold_run for step in steps) else ["URL"]
        page = render(_HERE, "README.md.jinja", steps=zip(steps, own_keys, strict=True), seen=history.conditions)
        plan = {"urls": urls, "timeout": DEFAULT_TIMEOUT, "too_long": self.too_long}
        return Contents(plan, own_keys, bodies, files={}, tests=[], page=page, notes=[], version=None)
