"""A log's diagnosis, for the terminal and as JSON."""

import dataclasses
import itertools
import json
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from turncheck.diagnosis.record import Diagnosis, Row
from turncheck.history.causes import MEANINGS, Cause
from turncheck.reports import answer, causes, json_document, terminal
from turncheck.reports import text as wording
from turncheck.system.printable import counted

SHOWN_ROWS = 60
SHOWN_FINDINGS = 25
_COLUMNS = ("request", "line", "slot", "prompt", "shared", "restored", "prefilled", "time lost")
_KEYS = [each.name for each in dataclasses.fields(Row)]
_CAUSE = _KEYS.index("cause")


def lines(diagnosis: Diagnosis) -> Iterator[terminal.Line]:
    said = answer.answer(diagnosis)
    for word, text in said.items():
        yield f"{word.title() + ':':<7}{text.removesuffix('.')}.", "bold" if word == "what" else ""
    yield "", ""
    yield from _table(diagnosis)
    for finding in itertools.islice(diagnosis.findings, SHOWN_FINDINGS):
        yield "", ""
        yield f"FAIL {finding.check}  request {finding.turn}", "red"
        yield from ((f"  {line}", "") for line in wording.grounds(finding))
    yield "", ""
    for cause, tally in answer.ranked(diagnosis)[1:]:
        step = answer.next_step(diagnosis, cause)
        yield f"{counted(tally.requests, 'request')}: {MEANINGS[cause].text}. Next: {step}.", ""
    if (memory := "; ".join(answer.memory_parts(diagnosis.memory))) and not any(
        memory in each for each in said.values()
    ):
        yield f"Memory: {memory}.", "dim"
    if diagnosis.unknown:
        checks = ", ".join(f"{check} on {times:,}" for check, times in diagnosis.unknown.items())
        yield f"Unknown: {checks}. To see more, {diagnosis.more_detail}.", "dim"
    yield "Not covered: a log does not show `state`, `counters` or `protocol`.", "dim"
    if diagnosis.scenario:
        flags = [] if diagnosis.runtime == "llama.cpp" else ["--runtime", diagnosis.runtime]
        command = shlex.join(["turncheck", "run", "TARGET", str(diagnosis.scenario), *flags])
        yield f"A scenario of the same shape: {command}", ""
    without_findings = "no findings" if diagnosis.anything_judged else "nothing could be judged"
    status = counted(len(diagnosis.findings), "finding") if diagnosis.findings else without_findings
    yield status, terminal.STYLES[diagnosis.exit_code]


def _table(diagnosis: Diagnosis) -> Iterator[terminal.Line]:
    count = len(diagnosis.requests)
    yield f"{diagnosis.runtime} log, {counted(count, 'request')}. A ? is what the log does not say.", "bold"
    if count:
        yield _cells(*_COLUMNS) + "  likely cause", "bold"
    rows = (Row(*each) for each in diagnosis.requests.values if each[_CAUSE] or count <= SHOWN_ROWS)
    for row in itertools.islice(rows, SHOWN_ROWS if diagnosis.tallies or count <= SHOWN_ROWS else 0):
        yield _row(row), "yellow" if row.cause else ""
    if count > SHOWN_ROWS:
        yield f"Only requests with a cause are shown, {SHOWN_ROWS} at most; --json has all.", "dim"


def _cells(*cells: str) -> str:
    return "".join(f"{cell:>{max(len(title), 7) + 2}}" for cell, title in zip(cells, _COLUMNS, strict=True))[2:]


def _row(row: Row) -> str:
    counts = [
        "?" if each is None else f"{each:,}"
        for each in (row.number, row.line, row.slot, row.prompt, row.shared, row.restored, row.prefilled)
    ]
    if row.prefilled_at_least:
        counts[-1] = f"{row.prefilled_at_least:,}+"
    time = "?" if row.seconds_lost is None else answer.duration(row.seconds_lost)
    said = filter(None, [row.cause and MEANINGS[Cause(row.cause)].text, row.detail])
    return f"{_cells(*counts, time if row.cause else '')}  {': '.join(said)}".rstrip()


def as_json(diagnosis: Diagnosis) -> Iterator[str]:
    """One document, in pieces, so that its lists are never in memory."""
    head = {
        "version": 1,
        "runtime": diagnosis.runtime,
        "live": False,
        "exit_code": diagnosis.exit_code,
        "answer": answer.answer(diagnosis),
        "tokens_lost": diagnosis.tokens_lost,
        "seconds_lost": round(diagnosis.seconds_lost, 3),
        "causes": [
            causes.entry(cause, tally.requests, list(tally.candidates), answer.next_step(diagnosis, cause))
            for cause, tally in answer.ranked(diagnosis)
        ],
        "memory": dataclasses.asdict(diagnosis.memory),
        "unknown": diagnosis.unknown,
        "more_detail": diagnosis.more_detail if diagnosis.unknown else None,
        "scenario": diagnosis.scenario and str(diagnosis.scenario),
    }
    yield json_document.dumps(head).removesuffix("\n}\n")
    yield from _list("findings", (list(map(json_document.finding, each)) for each in diagnosis.findings.batches()))
    rows = diagnosis.requests.values.batches()
    yield from _list("requests", ([dict(zip(_KEYS, each, strict=True)) for each in batch] for batch in rows))
    yield "\n}\n"


def _list(key: str, batches: Iterable[list[dict[str, Any]]]) -> Iterator[str]:
    """An item on each line. The log's text in them was masked as it was taken, and CI runners obey `##[`."""
    yield f',\n  "{key}": ['
    for index, batch in enumerate(batches):
        text = json.dumps(batch, check_circular=False).replace("##[", "#\\u0023[")
        first_key = json.dumps(next(iter(batch[0])))
        yield ("," if index else "") + "\n    " + text[1:-1].replace(f"}}, {{{first_key}:", f"}},\n    {{{first_key}:")
    yield "\n  ]"
