"""The checks. Each is a pure function of one turn in its history, and returns None where it does not apply."""

from collections.abc import Callable, Iterable, Iterator

from harness.checks import alive, checkpoint_log, counters, errors, prefill, protocol, state
from harness.checks.evidence import Evidence, each_turn
from harness.findings import Judgement, Result, unknown
from harness.history import History
from harness.settings import DEFAULT_ALLOWANCE

CHECKS: dict[str, Callable[[Evidence], Judgement | None]] = {
    "alive": alive.check,
    "errors": errors.check,
    "prefill": prefill.check,
    "checkpoint-log": checkpoint_log.check,
    "counters": counters.check,
    "state": state.check,
    "protocol": protocol.check,
}


def judge(history: History, allowance: int = DEFAULT_ALLOWANCE) -> list[Result]:
    return [result for evidence in each_turn(history, allowance) for result in judge_turn(evidence, CHECKS)]


def judge_turn(evidence: Evidence, names: Iterable[str]) -> Iterator[Result]:
    turn, scenario = evidence.turn, evidence.history.scenario
    for name in names:
        said = CHECKS[name](evidence) if turn.response else unknown("the turn was never reached")
        if said is not None:
            advice = turn.advice if said.status == "fail" and name in ("errors", "prefill") else None
            yield Result(name, scenario, turn.number, said.status, said.message, tuple(said.log), advice)
