"""The checks of a pair. Both sides got the same requests, so every difference is the change's doing."""

from collections.abc import Callable, Sequence

from turncheck.checks.findings import Judgement, Result
from turncheck.checks.pair import answer, answered, cost, memory, prompt, routes
from turncheck.checks.pair.evidence import PairEvidence

PAIR_CHECKS: dict[str, Callable[[PairEvidence], Judgement | None]] = {
    "answered": answered.check,
    "cost": cost.check,
    "prompt": prompt.check,
    "answer": answer.check,
    "memory": memory.check,
    "routes": routes.check,
}


def judge_pair(turns: Sequence[PairEvidence]) -> list[Result]:
    return [
        Result.of(said, name, evidence.after.history.scenario, evidence.number)
        for evidence in turns
        for name, check in PAIR_CHECKS.items()
        if (said := check(evidence)) is not None
    ]
