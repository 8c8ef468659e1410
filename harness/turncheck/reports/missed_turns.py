"""The causes of a run's cache misses, from the list that `diagnose`, `record` and `import` use too."""

from collections.abc import Iterator
from typing import Any

from turncheck.checks.codes import Code
from turncheck.history import misses as missed_turns
from turncheck.history.causes import MEANINGS, Cause
from turncheck.history.misses import Miss
from turncheck.reports import causes
from turncheck.store.outcome import CaseOutcome
from turncheck.system.printable import counted

_UNUSED = (Code.CHECKPOINT_UNUSED, Code.WHOLLY_CACHED)


def _by_cause(case: CaseOutcome) -> dict[Cause, list[tuple[str, Miss]]]:
    """Each with its scenario. A comparison is about what changed, and has none."""
    unused = {(each.scenario, each.turn) for each in case.findings if each.code in _UNUSED}
    found: dict[Cause, list[tuple[str, Miss]]] = {}
    for scenario in case.scenarios:
        history, name = scenario.histories.get("target"), scenario.record.name
        for miss in missed_turns.misses(history, case.allowance) if history else ():
            if miss.cause in (Cause.NO_EARLY_CHECKPOINT, Cause.CHECKPOINT_EVICTED) and (name, miss.turn) in unused:
                miss = miss._replace(cause=Cause.CHECKPOINT_UNUSED, step=MEANINGS[Cause.CHECKPOINT_UNUSED].step)
            found.setdefault(miss.cause, []).append((name, miss))
    return dict(sorted(found.items(), key=lambda item: -sum(miss.tokens_lost for _, miss in item[1])))


def lines(case: CaseOutcome) -> Iterator[str]:
    for cause, found in _by_cause(case).items():
        name, first = found[0]
        where = f"{counted(len(found), 'turn')}, first {name}, turn {first.turn}"
        yield f"Cache miss on {where}: {MEANINGS[cause].text} ({causes.whose(cause)}). Next: {first.step}"


def document(case: CaseOutcome) -> list[dict[str, Any]]:
    return [
        causes.entry(cause, len(found), (), found[0][1].step)
        | {"turns": [{"scenario": name, "turn": miss.turn, "tokens_lost": miss.tokens_lost} for name, miss in found]}
        for cause, found in _by_cause(case).items()
    ]
