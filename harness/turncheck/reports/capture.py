"""What `record` and `import` show of a client's requests."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from turncheck.diagnosis.capture.differences import Change
from turncheck.diagnosis.capture.session import Captured
from turncheck.history.attribution import Attribution
from turncheck.history.causes import MEANINGS, WHOSE, Cause, whose
from turncheck.reports import causes
from turncheck.system.printable import counted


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
    for attribution, times in _by_cause(requests):
        if attribution.cause != Cause.NEW_CONVERSATION:
            yield f"{counted(times, 'request')}: {MEANINGS[attribution.cause].text}. Next: {attribution.step}."
    yield from (f"Replay it: {shlex.join(['turncheck', 'run', 'TARGET', str(path)])}" for path in saved)


def _by_cause(requests: list[Captured]) -> list[tuple[Attribution, int]]:
    """For each cause, the least certain of its kind, and how many requests have it."""
    found = sorted((each.attribution for each in requests if each.attribution), key=lambda each: len(each.candidates))
    examples = {each.cause: each for each in found}
    return [(examples[cause], times) for cause, times in Counter(each.cause for each in found).most_common()]


def document(requests: list[Captured], saved: list[Path], not_saved: list[str]) -> dict[str, Any]:
    return {
        "version": 1,
        "saved": list(map(str, saved)),
        "not_saved": not_saved,
        "causes": [causes.entry(each.cause, times, each.candidates, each.step) for each, times in _by_cause(requests)],
        "requests": [
            {
                "number": each.number,
                "api": each.api,
                **each.counts.model_dump(include={"prompt", "prefilled", "cached"}),
                "error": each.error,
                "miss": each.miss,
                "cause": each.cause,
                "likely_cause": each.likely_cause,
                "whose": whose(each.attribution.cause, each.attribution.candidates) if each.attribution else None,
                "differences": list(map(asdict, each.differences)),
            }
            for each in requests
        ],
    }
