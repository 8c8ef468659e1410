"""A log's diagnosis, for the terminal and as JSON."""

import itertools
import shlex
from collections.abc import Iterator

from harness.diagnosis.explaining import CAUSES
from harness.diagnosis.record import Diagnosis, Row
from harness.printable import counted
from harness.report import json_document, terminal, wording

SHOWN_ROWS = 60
_COLUMNS = ("request", "line", "prompt", "shared", "restored", "prefilled", "time lost")

SHOWN_FINDINGS = 25


def lines(diagnosis: Diagnosis) -> Iterator[terminal.Line]:
    count = len(diagnosis.requests)
    yield f"{diagnosis.runtime} log, {counted(count, 'request')}. A ? is what the log does not say.", "bold"
    yield "", ""
    yield _cells(*_COLUMNS) + "  likely cause", "bold"
    rows = (each for each in diagnosis.requests if each.cause or count <= SHOWN_ROWS)
    for row in itertools.islice(rows, SHOWN_ROWS):
        yield _row(row), "yellow" if row.cause else ""
    if count > SHOWN_ROWS:
        yield f"Only requests with a cause are shown, {SHOWN_ROWS} at most; --json has all.", "dim"
    for finding in itertools.islice(diagnosis.findings, SHOWN_FINDINGS):
        yield "", ""
        yield f"FAIL {finding.check}  request {finding.turn}", "red"
        yield from ((f"  {line}", "") for line in wording.grounds(finding))
    yield "", ""
    for cause, times in diagnosis.causes.most_common():
        yield f"{counted(times, 'request')}: {CAUSES[cause][0]}. Next: {_next_step(diagnosis, cause)}.", ""
    if diagnosis.unknown:
        checks = ", ".join(f"{check} on {times:,}" for check, times in diagnosis.unknown.items())
        yield f"Unknown: {checks}. To see more, {diagnosis.more_detail}.", "dim"
    yield "Not covered: a log does not show `state`, `counters` or `protocol`.", "dim"
    if diagnosis.scenario:
        flags = [] if diagnosis.runtime == "llama.cpp" else ["--runtime", diagnosis.runtime]
        command = shlex.join(["turncheck", "run", "TARGET", str(diagnosis.scenario), *flags])
        yield f"A scenario of the same shape: {command}", ""
    found = len(diagnosis.findings)
    status = (
        counted(found, "finding")
        if found
        else "no findings"
        if diagnosis.anything_judged
        else "nothing could be judged"
    )
    time = f", in about {_time(diagnosis.seconds_lost)}" if diagnosis.seconds_lost else ""
    lost = f"; {diagnosis.tokens_lost:,} tokens processed again{time}" if diagnosis.tokens_lost else ""
    yield status + lost, terminal.STYLES[diagnosis.exit_code]


def _next_step(diagnosis: Diagnosis, cause: str) -> str:
    return diagnosis.more_detail if cause == "unknown" else CAUSES[cause][1]


def _time(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def _cells(*cells: str) -> str:
    return "".join(f"{cell:>{max(len(title), 7) + 2}}" for cell, title in zip(cells, _COLUMNS, strict=True))[2:]


def _row(row: Row) -> str:
    counts = (row.number, row.line, row.prompt, row.shared, row.restored, row.prefilled)
    time = "?" if row.seconds_lost is None else _time(row.seconds_lost)
    cells = _cells(*("?" if each is None else f"{each:,}" for each in counts), time if row.cause else "")
    return f"{cells}  {CAUSES[row.cause][0]}{f': {row.detail}' if row.detail else ''}" if row.cause else cells.rstrip()


def as_json(diagnosis: Diagnosis) -> Iterator[str]:
    """One document, in pieces, so that its lists are never in memory."""
    head = {
        "version": 1,
        "runtime": diagnosis.runtime,
        "live": False,
        "exit_code": diagnosis.exit_code,
        "tokens_lost": diagnosis.tokens_lost,
        "seconds_lost": round(diagnosis.seconds_lost, 3),
        "causes": [
            {"cause": cause, "requests": times, "text": CAUSES[cause][0], "next_step": _next_step(diagnosis, cause)}
            for cause, times in diagnosis.causes.most_common()
        ],
        "unknown": diagnosis.unknown,
        "more_detail": diagnosis.more_detail if diagnosis.unknown else None,
        "scenario": diagnosis.scenario and str(diagnosis.scenario),
    }
    yield json_document.dumps(head).removesuffix("\n}\n")
    for key, items in (
        ("findings", map(json_document.finding, diagnosis.findings)),
        ("requests", map(vars, diagnosis.requests)),
    ):
        yield f',\n  "{key}": ['
        for index, item in enumerate(items):
            yield f"{',' * bool(index)}\n    {json_document.dumps(item, indent=None).rstrip()}"
        yield "\n  ]"
    yield "\n}\n"
