"""The checks. Each is a pure function of one turn in its history, and returns None where it does not apply."""

from collections.abc import Callable, Iterable, Iterator

from turncheck.checks import (
    alive,
    checkpoint_log,
    counters,
    errors,
    expected,
    memory,
    prefill,
    protocol,
    routes,
    sanitizer,
    state,
    translation,
)
from turncheck.checks.codes import ADVICE, Code
from turncheck.checks.evidence import Evidence, each_turn
from turncheck.checks.findings import Judgement, Result, unknown
from turncheck.history import History, Turn
from turncheck.settings import DEFAULT_ALLOWANCE

CHECKS: dict[str, Callable[[Evidence], Judgement | None]] = {
    "alive": alive.check,
    "sanitizer": sanitizer.check,
    "errors": errors.check,
    "prefill": prefill.check,
    "checkpoint-log": checkpoint_log.check,
    "counters": counters.check,
    "state": state.check,
    "protocol": protocol.check,
    "memory": memory.check,
    "translation": translation.check,
    "expected": expected.check,
    "routes": routes.check,
}
_OF_SOME_TURNS = ("sanitizer", "memory", "translation", "expected", "routes")


def judge(history: History, allowance: int = DEFAULT_ALLOWANCE) -> list[Result]:
    return [result for evidence in each_turn(history, allowance) for result in judge_turn(evidence, CHECKS)]


def judge_turn(evidence: Evidence, names: Iterable[str]) -> Iterator[Result]:
    turn, scenario = evidence.turn, evidence.history.scenario
    for name in names:
        if turn.response:
            said = CHECKS[name](evidence)
        else:
            said = None if name in _OF_SOME_TURNS else unknown("the turn was never reached")
        if said is not None:
            yield Result.of(said, name, scenario, turn.number, _advice(name, said.code, turn))


def _advice(check: str, code: Code | None, turn: Turn) -> str | None:
    if code is None:
        return None
    return turn.advice if turn.advice and check in ("errors", "prefill") else ADVICE.get(code)
