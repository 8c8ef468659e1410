"""A log's diagnosis, for the terminal and as JSON."""

import dataclasses
import itertools
import json
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from turncheck.diagnosis.record import Diagnosis, Row, Tally
from turncheck.history.causes import MEANINGS, Cause
from turncheck.history.events import Memory
from turncheck.reports import causes, json_document, terminal
from turncheck.reports.text import grounds
from turncheck.runtimes import registry
from turncheck.system.printable import counted, shortened

SHOWN_ROWS = 60
SHOWN_FINDINGS = 25
_COLUMNS = ("request", "line", "slot", "prompt", "shared", "restored", "prefilled", "time lost")
_KEYS = [each.name for each in dataclasses.fields(Row)]
_CAUSE = _KEYS.index("cause")
_MUCH_MEMORY = 1024  # MiB
_GRAVEST_FIRST = (
    Cause.OUT_OF_MEMORY,
    Cause.DRIVER_ERROR,
    Cause.CRASH,
    Cause.STALE_RESTORE,
    Cause.FAILED_RESTORE,
    Cause.ERROR,
)
_NO_MISS = (*_GRAVEST_FIRST, Cause.OVERFLOW, Cause.CONTEXT_FULL, Cause.SHARED_CACHE_FULL)


def lines(diagnosis: Diagnosis) -> Iterator[terminal.Line]:
    parts = _answer(diagnosis)
    for word, text in parts.items():
        yield f"{word.title() + ':':<7}{text.removesuffix('.')}.", "bold" if word == "what" else ""
    yield "", ""
    yield from _table(diagnosis)
    for finding in itertools.islice(diagnosis.findings, SHOWN_FINDINGS):
        yield "", ""
        yield f"FAIL {finding.check}  request {finding.turn}", "red"
        yield from ((f"  {line}", "") for line in grounds(finding))
    yield "", ""
    for cause, tally in _ranked(diagnosis)[1:]:
        step = _next_step(diagnosis, cause)
        yield f"{counted(tally.requests, 'request')}: {MEANINGS[cause].text}. Next: {step}.", ""
    if (memory := "; ".join(_memory_parts(diagnosis.memory))) and not any(memory in each for each in parts.values()):
        yield f"Memory: {memory}.", "dim"
    if diagnosis.unknown:
        checks = ", ".join(f"{check} on {times:,}" for check, times in diagnosis.unknown.items())
        yield f"Unknown: {checks}. To see more, {diagnosis.more_detail}.", "dim"
    yield "Not covered: a log does not show `state`, `counters` or `protocol`.", "dim"
    if diagnosis.scenario:
        flags = [] if diagnosis.runtime == registry.DEFAULT else ["--runtime", diagnosis.runtime]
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
    time = "?" if row.seconds_lost is None else _duration(row.seconds_lost)
    words = filter(None, [row.cause and MEANINGS[Cause(row.cause)].text, row.detail])
    return f"{_cells(*counts, time if row.cause else '')}  {': '.join(words)}".rstrip()


def as_json(diagnosis: Diagnosis) -> Iterator[str]:
    """One document, in pieces, so that its lists are never in memory."""
    head = {
        "version": 1,
        "runtime": diagnosis.runtime,
        "live": False,
        "exit_code": diagnosis.exit_code,
        "answer": _answer(diagnosis),
        "tokens_lost": diagnosis.tokens_lost,
        "seconds_lost": round(diagnosis.seconds_lost, 3),
        "causes": [
            causes.entry(cause, tally.requests, list(tally.candidates), _next_step(diagnosis, cause), tally.second)
            for cause, tally in _ranked(diagnosis)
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


def _ranked(diagnosis: Diagnosis) -> list[tuple[Cause, Tally]]:
    def weight(item: tuple[Cause, Tally]) -> tuple[int, bool, int, int]:
        cause, tally = item
        gravity = _GRAVEST_FIRST.index(cause) if cause in _GRAVEST_FIRST else len(_GRAVEST_FIRST)
        return gravity, cause == Cause.UNKNOWN and not tally.tokens_lost, -tally.tokens_lost, -tally.requests

    return sorted(diagnosis.tallies.items(), key=weight)


def _answer(diagnosis: Diagnosis) -> dict[str, str]:
    """What happened, whose doing it is, what it cost, and what to try: by the word that starts each line."""
    found, memory = _ranked(diagnosis), "; ".join(_memory_parts(diagnosis.memory))
    is_of_memory = bool(memory) and _is_much(diagnosis.memory)
    also = [f"{MEANINGS[cause].text} ({counted(tally.requests, 'request')})" for cause, tally in found[1:4]]
    if found:
        cause, tally = found[0]
        parts = {
            "what": _what(diagnosis, cause, tally),
            "whose": causes.whose(cause, list(tally.candidates)),
            "cost": _cost(diagnosis, cause),
            "try": _next_step(diagnosis, cause),
        }
        also[:0] = [causes.second_cost(tally.second)] if tally.second else []
        also += [memory] if is_of_memory or (memory and cause == Cause.OUT_OF_MEMORY) else []
    elif is_of_memory or not diagnosis.requests:
        parts = {
            "what": memory,
            "whose": "the server's, as its settings allow" if not _is_over_limit(diagnosis.memory) else "the server's",
            "cost": _memory_cost(diagnosis.memory),
            "try": _memory_step(diagnosis.memory),
        }
        also += [_without_a_cause(diagnosis)["what"]] if diagnosis.requests else []
    else:
        parts = _without_a_cause(diagnosis)
    if diagnosis.others_faults:
        also.append(f"line {diagnosis.others_faults[0]:,} tells of a process's end, and nothing ties it to the server")
    return parts | ({"also": "; ".join(also)} if also else {})


def _next_step(diagnosis: Diagnosis, cause: Cause) -> str:
    """The step that removes a cause, after the one that tells it from its rivals."""
    candidates = diagnosis.tallies[cause].candidates
    step = MEANINGS[cause].step
    if cause == Cause.TEMPLATE_REWRITE and diagnosis.template_step:
        return diagnosis.template_step
    if cause == Cause.FAILED_RESTORE:
        worst = diagnosis.tallies[cause].worst
        step = "; ".join(
            [*{each.advice for each in diagnosis.findings if each.turn == worst and each.advice} - {step}, step]
        )
    if not candidates or set(candidates) == {cause}:
        return step
    if Cause.CRASH in candidates:
        return f"look for `Out of memory` in `journalctl -k`; if it is there, {step}"
    if Cause.ERROR in candidates:
        return "`turncheck size` says whether the conversation fits; if not, raise the context"
    recording = "`turncheck record URL` between the client and the server tells these apart"
    if cause == Cause.UNKNOWN:
        return f"{recording}; or {diagnosis.more_detail}"
    if cause == Cause.PREFIX_CHANGED:
        return "`turncheck record URL` between the client and the server shows what changed, and who changed it"
    return f"{step}; if that does not help, {recording}"


def _what(diagnosis: Diagnosis, cause: Cause, tally: Tally) -> str:
    text, detail = MEANINGS[cause].text, f": {shortened(tally.detail, 300)}" if tally.detail else ""
    first = f"request {tally.worst:,}{detail}"
    if cause in _NO_MISS:
        likely = "likely, " if tally.candidates else ""
        times = f", {tally.requests:,} times, as" if tally.requests > 1 else ","
        return f"{likely}{text}{times} at {first}"
    missed = f"{tally.requests:,} of {counted(len(diagnosis.requests), 'request')}"
    if cause == Cause.UNKNOWN:
        return f"{missed} may have missed the cache, and the log cannot tell why ({first})"
    return f"{missed} missed the cache, {'likely because' if tally.candidates else 'because'} {text} ({first})"


def _cost(diagnosis: Diagnosis, cause: Cause) -> str:
    time = f", in about {_duration(diagnosis.seconds_lost)}" if diagnosis.seconds_lost else ""
    if diagnosis.tokens_lost:
        is_guess = any(Cause.NEW_CONVERSATION in each.candidates for each in diagnosis.tallies.values())
        return f"{'up to ' if is_guess else ''}{diagnosis.tokens_lost:,} tokens processed again{time}"
    if cause in (Cause.CRASH, Cause.OUT_OF_MEMORY, Cause.DRIVER_ERROR):
        return "any request that was running, and the cache if the server ended"
    if cause in (Cause.ERROR, Cause.OVERFLOW, Cause.SHARED_CACHE_FULL):
        tally = diagnosis.tallies[cause]
        is_open = cause == Cause.SHARED_CACHE_FULL and tally.candidates
        return f"{counted(tally.requests, 'request')} {'may have ' if is_open else ''}got no answer"
    return "the log does not say"


def _without_a_cause(diagnosis: Diagnosis) -> dict[str, str]:
    requests = counted(len(diagnosis.requests), "request")
    if diagnosis.reuses:
        what = f"no cache miss is seen in {requests}; {diagnosis.reuses:,} reused the cache"
        return {"what": what, "whose": "nobody's", "cost": "nothing that the log shows", "try": "nothing"}
    first = next(iter(diagnosis.requests))
    prefilled = f"{first.prefilled:,}" if first.prefilled else f"at least {first.prefilled_at_least or 0:,}"
    is_known = first.prefilled or first.prefilled_at_least
    return {
        "what": f"the log shows neither a cache miss nor a reuse in its {requests}",
        "whose": "the log cannot tell",
        "cost": f"request 1 prefilled {prefilled} tokens, which may all be new" if is_known else "the log does not say",
        "try": f"give the whole log of two turns of one conversation; {diagnosis.more_detail}",
    }


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def _mib(size: float) -> str:
    return f"{size:,.0f} MiB" if size >= 10 else f"{size:.3g} MiB"


def _memory_parts(memory: Memory) -> Iterator[str]:
    limit = memory.prompt_cache_limit
    against = "" if limit is None else f", {'over' if _is_over_limit(memory) else 'with'} a limit of {_mib(limit)}"
    against = ", and has no limit" if limit == 0 else against
    if memory.prompt_cache is not None:
        entries = counted(memory.prompt_cache_entries or 0, "prompt")
        yield f"the prompt cache holds {_mib(memory.prompt_cache)} in {entries}{against} (`--cache-ram`)"
    elif memory.saved_prompts:
        saved = counted(memory.saved_prompts, "prompt")
        yield f"the prompt cache took {saved} of {_mib(memory.saved_in_all)} in all{against} (`--cache-ram`)"
    elif memory.evictions:
        dropped = counted(memory.evictions, "prompt")
        yield f"the prompt cache had no room for {dropped} of {_mib(memory.evicted_in_all)} in all (`--cache-ram`)"
    if memory.checkpoint and memory.checkpoint_limit:
        yield (
            f"each of up to {memory.checkpoint_limit:,} checkpoints takes {_mib(memory.checkpoint)}, so "
            f"{_mib(memory.checkpoint * memory.checkpoint_limit)} a slot, of which "
            f"{_mib(memory.checkpoints_at_once or 0)} were held in all (`--ctx-checkpoints`)"
        )
    elif memory.checkpoint:
        yield f"a checkpoint takes {_mib(memory.checkpoint)} (`--ctx-checkpoints`)"


def _is_over_limit(memory: Memory) -> bool:
    return 0 < (memory.prompt_cache_limit or 0) < (memory.prompt_cache or 0)


def _held(memory: Memory) -> float:
    saved = max(0, memory.saved_in_all - memory.evicted_in_all) if memory.prompt_cache is None else memory.prompt_cache
    return saved + (memory.checkpoints_at_once or memory.checkpoint or 0)


def _is_much(memory: Memory) -> bool:
    return max(_held(memory), memory.evicted_in_all) >= _MUCH_MEMORY or _is_over_limit(memory)


def _memory_cost(memory: Memory) -> str:
    if not _held(memory):
        return "a conversation that was dropped is processed again when it comes back"
    return f"up to {_mib(_held(memory))} of RAM so far, apart from the model and its context"


def _memory_step(memory: Memory) -> str:
    if not _held(memory):
        return "raise `--cache-ram`, if there is RAM to spare"
    steps = []
    if memory.prompt_cache or memory.saved_prompts:
        steps.append("set `--cache-ram` to the MiB that you can spare, or 0")
    if memory.checkpoint:
        steps.append("lower `--ctx-checkpoints`")
    return f"if that is too much, {', and '.join(steps)}"
