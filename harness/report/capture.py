"""What `record` and `import` show of a client's requests."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from harness.capture.differences import NOTHING
from harness.capture.session import Captured
from harness.printable import counted


def request_lines(request: Captured) -> Iterator[str]:
    counts = request.counts
    parts = [f"request {request.number} ({request.api})"]
    if counts.prefilled is not None and counts.prompt is not None:
        parts.append(f"prefilled {counts.prefilled:,} of {counts.prompt:,} tokens")
    parts += [request.error] if request.error else []
    if request.miss:
        parts.append(f"{'cache miss' if counts.cached is not None else 'likely cache miss'}, cause: {request.cause}")
    elif request.cause == NOTHING:
        parts.append(f"{NOTHING} would cause a miss")
    yield ": ".join(parts[:2]) + "".join(f"; {part}" for part in parts[2:])
    if request.miss and not request.differences:
        yield "  the request only adds to the one before, so look to the chat template or the server"
    for each in request.differences if request.miss else ():
        yield f"  {each.cause}: {each.where}"
        if each.was is not None:
            yield f"    was {each.was!r}"
            yield f"    now {each.now!r}"


def closing_lines(requests: list[Captured], saved: list[Path]) -> Iterator[str]:
    misses = sum(bool(each.miss) for each in requests)
    yield f"{counted(len(requests), 'request')}, {misses:,} with a cache miss" if saved else "No request was saved."
    yield from (f"Replay it: {shlex.join(['turncheck', 'run', 'TARGET', str(path)])}" for path in saved)


def document(requests: list[Captured], saved: list[Path], not_saved: list[str]) -> dict[str, Any]:
    return {
        "version": 1,
        "saved": list(map(str, saved)),
        "not_saved": not_saved,
        "requests": [
            {
                "number": each.number,
                "api": each.api,
                **each.counts.model_dump(include={"prompt", "prefilled", "cached"}),
                "error": each.error,
                "miss": each.miss,
                "cause": each.cause,
                "differences": list(map(asdict, each.differences)),
            }
            for each in requests
        ],
    }
