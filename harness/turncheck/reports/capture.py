"""What `record` and `import` show of a client's requests."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from turncheck.diagnosis.capture.differences import Change
from turncheck.diagnosis.capture.session import Captured
from turncheck.history.attribution import Attribution
from turncheck.history.causes import MEANINGS, WHOSE, Cause, whose
from turncheck.reports import causes
from turncheck.system.printable import counted

_MOST_LEFT_OUT = 10


def request_lines(request: Captured) -> Iterator[str]:
    counts = request.counts
    parts = [f"request {request.number} ({request.api})"]
    if counts.prefilled is not None and counts.prompt is not None:
        parts.append(f"prefilled {counts.prefilled:,} of {counts.prompt:,} tokens")
    parts += [request.error] if request.error else []
    if request.miss:
        is_the_clients = not request.attribution or WHOSE[request.attribution.cause] not in ("template", "server")
        cause = request.cause if is_the_clients or not request.attribution else MEANINGS[request.attribution.cause].text
        parts.append(f"{'cache miss' if counts.cached is not None else 'likely cache miss'}, cause: {cause}")
    elif request.likely_cause == Cause.NEW_CONVERSATION:
        parts.append(str(Change.ANOTHER))
    elif request.cause == Change.NOTHING:
        parts.append(f"{Change.NOTHING} would cause a miss")
    elif request.cause == Change.STORED_HISTORY:
        parts.append(f"{Change.STORED_HISTORY}, so {request.differences[0].where}")
    yield ": ".join(parts[:2]) + "".join(f"; {part}" for part in parts[2:])
    if request.miss and request.attribution:
        yield f"  whose: {causes.whose(request.attribution.cause, request.attribution.candidates)}"
    for each in request.differences if request.miss else ():
        yield f"  {each.cause}: {each.where}"
        if each.was is not None:
            yield f"    was {each.was!r}"
            yield f"    now {each.now!r}"


def closing_lines(requests: list[Captured], saved: list[Path]) -> Iterator[str]:
    missed = sum(bool(each.miss) for each in requests)
    yield f"{counted(len(requests), 'request')}, {missed:,} with a cache miss" if saved else "No request was saved."
    for rank, (worst, found, times) in enumerate(_by_cause(requests)):
        if found.cause != Cause.NEW_CONVERSATION:
            cost = "" if worst.tokens_lost is None else f", {worst.tokens_lost:,} tokens"
            where = (
                f" ({worst.differences[0].where})" if found.cause == Cause.PREFIX_CHANGED and worst.differences else ""
            )
            start = f"The largest loss is request {worst.number}{cost}" if rank == 0 else counted(times, "request")
            yield f"{start}: {MEANINGS[found.cause].text}{where}. Next: {found.step}."
            yield from [f"There is {causes.second_cost(found.second)}."] if found.second else []


def replay_lines(saved: list[Path], left_out: list[str], family: str | None) -> Iterator[str]:
    yield from (f"Left out: {each}." for each in left_out[:_MOST_LEFT_OUT])
    yield from [f"Left out: {len(left_out) - _MOST_LEFT_OUT:,} more."] * (len(left_out) > _MOST_LEFT_OUT)
    if saved:
        model = f"on the {family} model" if family else "with --family for your model's cache"
        yield from (f"Replay it, {model}: {shlex.join(['turncheck', 'run', 'TARGET', str(path)])}" for path in saved)


def _by_cause(requests: list[Captured]) -> list[tuple[Captured, Attribution, int]]:
    """For each cause, its costliest request and how many have it. The costliest of all comes first."""
    times, worst = Counter(each.likely_cause for each in requests), dict[Cause, tuple[Captured, Attribution, int]]()
    for each in sorted(requests, key=lambda each: (not each.miss, -(each.tokens_lost or 0), -each.characters_lost)):
        if found := each.attribution:
            worst.setdefault(found.cause, (each, found, times[found.cause]))
    return list(worst.values())


def document(
    requests: list[Captured], saved: list[Path], not_saved: list[str], left_out: Sequence[str] = ()
) -> dict[str, Any]:
    return {
        "version": 1,
        "saved": list(map(str, saved)),
        "not_saved": not_saved,
        "left_out": list(left_out),
        "causes": [
            causes.entry(each.cause, times, each.candidates, each.step, each.second)
            for _, each, times in _by_cause(requests)
        ],
        "requests": [
            {
                "number": each.number,
                "api": each.api,
                **each.counts.model_dump(include={"prompt", "prefilled", "cached"}),
                "error": each.error,
                "miss": each.miss,
                "tokens_lost": each.tokens_lost,
                "cause": each.cause,
                "likely_cause": each.likely_cause,
                "whose": whose(each.attribution.cause, each.attribution.candidates) if each.attribution else None,
                "differences": list(map(asdict, each.differences)),
            }
            for each in requests
        ],
    }
