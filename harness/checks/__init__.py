"""The checks. Each is a pure function of one turn in its history, and returns None where it does not apply."""

from collections.abc import Callable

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
    results = []
    for evidence in each_turn(history, allowance):
        turn = evidence.turn
        for name, check in CHECKS.items():
            said = check(evidence) if turn.response else unknown("the turn was never reached")
            if said is not None:
                advice = turn.advice if said.status == "fail" and name in ("errors", "prefill") else None
                results.append(
                    Result(name, history.scenario, turn.number, said.status, said.message, tuple(said.log), advice)
                )
    return results
