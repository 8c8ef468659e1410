"""The causes of cache misses, as every command says them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from turncheck.history import Turn, attribution, causes
from turncheck.history.attribution import Miss, SecondCost
from turncheck.history.causes import MEANINGS, WHOSE, Cause
from turncheck.store.outcome import CaseOutcome
from turncheck.system.printable import counted

_ALIKE = 0.2  # of a prompt, by which reuse may differ between a recording and its replay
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


def second_cost(second: SecondCost) -> str:
    meaning = MEANINGS[second.cause]
    return (
        f"a second cost: {second.tokens:,} of those tokens lay before the change, and were processed again because "
        f"{meaning.text} ({whose(second.cause)}); for that, {meaning.step}"
    )


def entry(
    cause: Cause, requests: int, candidates: Sequence[Cause], step: str, second: SecondCost | None = None
) -> dict[str, Any]:
    """One item of `causes` in a JSON document."""
    return {
        "cause": cause,
        "requests": requests,
        "text": MEANINGS[cause].text,
        "whose": causes.whose(cause, candidates),
        "candidates": list(candidates),
        "next_step": step,
        "second_cost": second and {"cause": second.cause, "tokens_lost": second.tokens, "text": second_cost(second)},
    }


def _by_cause(case: CaseOutcome) -> dict[Cause, list[tuple[str, Miss]]]:
    """Each with its scenario, the costliest first. A comparison is about what changed, and has none."""
    found: dict[Cause, list[tuple[str, Miss]]] = {}
    for scenario in case.scenarios:
        history, name = scenario.histories.get("target"), scenario.record.name
        for miss in attribution.misses(history, case.allowance) if history else ():
            found.setdefault(miss.cause, []).append((name, miss))
    for each in found.values():
        each.sort(key=lambda item: -item[1].tokens_lost)
    return dict(sorted(found.items(), key=lambda item: -sum(miss.tokens_lost for _, miss in item[1])))


def headlines(case: CaseOutcome) -> list[str]:
    """The largest loss, and whether the run is unlike its recording."""
    return [*itertools.islice(_lines_of_misses(case), 1), *_line_of_recording(case)]


def lines_of_run(case: CaseOutcome) -> list[str]:
    return [*_lines_of_misses(case), *_line_of_recording(case)]


def _lines_of_misses(case: CaseOutcome) -> Iterator[str]:
    for cause, found in _by_cause(case).items():
        name, worst = found[0]
        where = f"{counted(len(found), 'turn')}, at most {worst.tokens_lost:,} tokens in {name}, turn {worst.turn}"
        second = f". There is {second_cost(worst.second)}" if worst.second else ""
        yield f"Cache miss on {where}: {MEANINGS[cause].text} ({whose(cause)}). Next: {worst.step}{second}"


def _line_of_recording(case: CaseOutcome) -> Iterator[str]:
    for name, turn, share in itertools.islice(_unlike_the_recording(case), 1):
        yield (
            f"Unlike its recording: {name}, turn {turn.number} reused {share:.0%} of its prompt, and "
            f"{turn.request.recorded_reuse:.0%} live. Give that server's flags with --server-arg, and --family"
        )


def _unlike_the_recording(case: CaseOutcome) -> Iterator[tuple[str, Turn, float]]:
    """Shares are compared, since the two models' tokens differ."""
    for scenario in case.scenarios:
        for turn in history.turns if (history := scenario.histories.get("target")) else ():
            if turn.request.recorded_reuse is not None and turn.length and turn.reused is not None:
                share = turn.reused / turn.length
                if abs(share - turn.request.recorded_reuse) > max(_ALIKE, case.allowance / turn.length):
                    yield scenario.record.name, turn, share


def entries_of_run(case: CaseOutcome) -> list[dict[str, Any]]:
    return [
        entry(cause, len(found), (), found[0][1].step, found[0][1].second)
        | {"turns": [{"scenario": name, "turn": miss.turn, "tokens_lost": miss.tokens_lost} for name, miss in found]}
        for cause, found in _by_cause(case).items()
    ]
