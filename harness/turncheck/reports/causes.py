"""The causes of cache misses, as every command says them."""

from collections.abc import Iterator, Sequence
from typing import Any

from turncheck.history import attribution, causes
from turncheck.history.attribution import Miss
from turncheck.history.causes import MEANINGS, WHOSE, Cause
from turncheck.store.outcome import CaseOutcome
from turncheck.system.printable import counted

_PARTIES = {"client": "the client's", "template": "the chat template's", "server": "the server's", "nobody": "nobody's"}
_NOT_THE_SERVERS = {Cause.PREFIX_CHANGED, Cause.TEMPLATE_REWRITE, Cause.NEW_CONVERSATION, Cause.ADAPTER_CHANGED}


def whose(cause: Cause, candidates: Sequence[Cause] = ()) -> str:
    party = causes.whose(cause, candidates)
    if not candidates:
        return _PARTIES.get(party, "not known")
    if Cause.UNKNOWN in candidates:
        return f"{_PARTIES[WHOSE[cause]]}, if it is a miss at all"
    if party != "unknown":
        return f"{_PARTIES[party]}: either {', or '.join(MEANINGS[each].text for each in candidates)}"
    listed = ", or ".join(f"{MEANINGS[each].text} ({_PARTIES.get(WHOSE[each], 'not known')})" for each in candidates)
    return (
        f"not the server's: either {listed}" if set(candidates) <= _NOT_THE_SERVERS else f"not certain: either {listed}"
    )


def entry(cause: Cause, requests: int, candidates: Sequence[Cause], step: str) -> dict[str, Any]:
    """One item of `causes` in a JSON document."""
    return {
        "cause": cause,
        "requests": requests,
        "text": MEANINGS[cause].text,
        "whose": causes.whose(cause, candidates),
        "candidates": list(candidates),
        "next_step": step,
    }


def _by_cause(case: CaseOutcome) -> dict[Cause, list[tuple[str, Miss]]]:
    """Each with its scenario. A comparison is about what changed, and has none."""
    found: dict[Cause, list[tuple[str, Miss]]] = {}
    for scenario in case.scenarios:
        history, name = scenario.histories.get("target"), scenario.record.name
        for miss in attribution.misses(history, case.allowance) if history else ():
            found.setdefault(miss.cause, []).append((name, miss))
    return dict(sorted(found.items(), key=lambda item: -sum(miss.tokens_lost for _, miss in item[1])))


def lines_of_run(case: CaseOutcome) -> Iterator[str]:
    for cause, found in _by_cause(case).items():
        name, first = found[0]
        where = f"{counted(len(found), 'turn')}, first {name}, turn {first.turn}"
        yield f"Cache miss on {where}: {MEANINGS[cause].text} ({whose(cause)}). Next: {first.step}"


def entries_of_run(case: CaseOutcome) -> list[dict[str, Any]]:
    return [
        entry(cause, len(found), (), found[0][1].step)
        | {"turns": [{"scenario": name, "turn": miss.turn, "tokens_lost": miss.tokens_lost} for name, miss in found]}
        for cause, found in _by_cause(case).items()
    ]
