"""What `record` and `import` show of a client's requests."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from turncheck.diagnosis.capture.attribution import Blame
from turncheck.diagnosis.capture.changes import Change
from turncheck.diagnosis.capture.session import Captured
from turncheck.history import causes as misses
from turncheck.reports import causes
from turncheck.system.printable import counted


def request_lines(request: Captured) -> Iterator[str]:
    counts = request.counts
    parts = [f"request {request.number} ({request.api})"]
    if counts.prefilled is not None and counts.prompt is not None:
        parts.append(f"prefilled {counts.prefilled:,} of {counts.prompt:,} tokens")
    parts += [request.error] if request.error else []
    if request.miss:
        is_the_clients = not request.blame or misses.WHOSE[request.blame.cause] not in ("template", "server")
        cause = request.cause if is_the_clients or not request.blame else misses.MEANINGS[request.blame.cause].text
        parts.append(f"{'cache miss' if counts.cached is not None else 'likely cache miss'}, cause: {cause}")
    elif request.cause == Change.NOTHING:
        parts.append(f"{Change.NOTHING} would cause a miss")
    elif request.cause == Change.STORED_HISTORY:
        parts.append(f"{Change.STORED_HISTORY}, so {request.differences[0].where}")
    yield ": ".join(parts[:2]) + "".join(f"; {part}" for part in parts[2:])
    if request.miss and request.blame:
        yield f"  whose: {causes.whose(request.blame.cause, request.blame.candidates)}"
    for each in request.differences if request.miss else ():
        yield f"  {each.cause}: {each.where}"
        if each.was is not None:
            yield f"    was {each.was!r}"
            yield f"    now {each.now!r}"


def closing_lines(requests: list[Captured], saved: list[Path]) -> Iterator[str]:
    missed = sum(bool(each.miss) for each in requests)
    yield f"{counted(len(requests), 'request')}, {missed:,} with a cache miss" if saved else "No request was saved."
    for blame, times in _blames(requests):
        if blame.cause != misses.Cause.NEW_CONVERSATION:
            yield f"{counted(times, 'request')}: {misses.MEANINGS[blame.cause].text}. Next: {blame.step}."
    yield from (f"Replay it: {shlex.join(['turncheck', 'run', 'TARGET', str(path)])}" for path in saved)


def _blames(requests: list[Captured]) -> list[tuple[Blame, int]]:
    """For each cause, the least certain of its kind, and how many requests have it."""
    found = sorted((each.blame for each in requests if each.blame), key=lambda each: len(each.candidates))
    examples = {each.cause: each for each in found}
    return [(examples[cause], times) for cause, times in Counter(each.cause for each in found).most_common()]


def document(requests: list[Captured], saved: list[Path], not_saved: list[str]) -> dict[str, Any]:
    return {
        "version": 1,
        "saved": list(map(str, saved)),
        "not_saved": not_saved,
        "causes": [causes.entry(each.cause, times, each.candidates, each.step) for each, times in _blames(requests)],
        "requests": [
            {
                "number": each.number,
                "api": each.api,
                **each.counts.model_dump(include={"prompt", "prefilled", "cached"}),
                "error": each.error,
                "miss": each.miss,
                "cause": each.cause,
                "likely_cause": each.likely_cause,
                "whose": misses.whose(each.blame.cause, each.blame.candidates) if each.blame else None,
                "differences": list(map(asdict, each.differences)),
            }
            for each in requests
        ],
    }
