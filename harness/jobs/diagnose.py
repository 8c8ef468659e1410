"""`diagnose`: judges a log, one request at a time, in bounded memory."""

import os
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TextIO

from harness import runtimes
from harness.diagnosis import explaining, judging, shaping
from harness.diagnosis.record import Diagnosis, Row
from harness.errors import BadInput, TurncheckError
from harness.findings import Result
from harness.logged import LoggedRequest
from harness.runs.folder import new_in_cache
from harness.runtimes import pasted
from harness.scenario import files
from harness.scenario.schema import Scenario
from harness.settings import Settings

KEPT_REQUESTS = 40  # of each slot, for the scenario
KEPT_SLOTS = 64


@dataclass
class _Slot:
    chain: deque[LoggedRequest] = field(default_factory=lambda: deque(maxlen=KEPT_REQUESTS))
    evicted: deque[int] = field(default_factory=lambda: deque(maxlen=256))


def diagnose(log: str, settings: Settings) -> Diagnosis:
    """`log` is a file, or - for standard input."""
    name = "standard input" if log == "-" else log
    if log != "-" and (Path(log).is_dir() or not os.access(log, os.R_OK)):
        raise BadInput(f"{log}: no such log file, or it cannot be read")
    with open(sys.stdin.fileno() if log == "-" else log, encoding="utf-8-sig", errors="replace") as file:  # noqa: PTH123
        runtime, assembler, requests = _requests(file, name, settings)
        diagnosis = Diagnosis(runtime, assembler.more_detail)
        scenario = _judge_all(requests, diagnosis, Path(name).stem, settings.allowance)
    if not diagnosis.requests:
        raise TurncheckError(f"{name}: this {runtime} log has no request in it")
    if scenario:
        diagnosis.scenario = files.save_beside_others(scenario, (settings.out or new_in_cache()) / "from-log.yaml")
    return diagnosis


def _requests(file: TextIO, name: str, settings: Settings) -> tuple[str, pasted.Assembler, Iterator[LoggedRequest]]:
    """The runtime is the first to see a request of its own."""
    kinds = [type(runtimes.create(settings.runtime, settings))] if settings.runtime else runtimes.RUNTIMES.values()
    assemblers = {each.name: each.assembler() for each in kinds if each.assembler}
    if not assemblers:
        raise BadInput(f"--runtime {settings.runtime}: turncheck reads no log of it")
    lines, hint = pasted.lines(file), ""
    for line in lines:
        if line.number == 1 and "\0" in line.text:
            hint = "; it is not plain UTF-8 text, but compressed, or UTF-16 as PowerShell's `>` writes"
        for runtime, assembler in assemblers.items():
            assembler.read(line)
            if assembler.newest:
                return runtime, assembler, _read_on(assembler, lines)
    raise TurncheckError(f"{name}: no line of a request to {' or '.join(assemblers)} is in it{hint}")


def _read_on(assembler: pasted.Assembler, lines: Iterator[pasted.Line]) -> Iterator[LoggedRequest]:
    for line in lines:
        assembler.read(line)
        yield from assembler.ready()
    yield from assembler.ready(at_end=True)


def _judge_all(requests: Iterator[LoggedRequest], diagnosis: Diagnosis, name: str, allowance: int) -> Scenario | None:
    """Returns a scenario like the first finding, or else like the first loss, or else like the log's end."""
    slots: dict[tuple[str, int], _Slot] = {}
    scenario, rank, slot = None, 0, _Slot()
    for number, request in enumerate(requests, 1):
        key = request.server, request.slot
        slot = slots[key] = slots.pop(key) if key in slots else _Slot()  # the least recently used comes first
        if len(slots) > KEPT_SLOTS:
            del slots[next(iter(slots))]
        if (previous := _previous(slot)) and not judging.leads_to(previous, request):
            slot.chain.clear()
            slot.evicted.clear()
            previous = None
        if request.appends and request.logged("restore-failed") and previous:
            request.shared = previous.prompt  # the server matched those messages itself
        results = [replace(each, scenario=name, turn=number) for each in judging.judge(request, previous, allowance)]
        findings = [each for each in results if each.status == "fail"]
        explanation = explaining.explain(request, previous, slot.evicted, findings, allowance)
        for finding in findings:
            diagnosis.findings.append(finding)
        diagnosis.unknown.update(each.check for each in results if each.status == "unknown")
        # That the server lived, and that its log holds no impossible line, says little.
        diagnosis.anything_judged |= any(_is_telling(each) for each in results)
        _add_row(diagnosis, number, request, previous, explanation)
        _remember(slot, request)
        if (interest := 2 if findings else bool(explanation.cause)) > rank and (
            like := shaping.scenario_like(list(slot.chain), diagnosis.runtime, allowance)
        ):
            scenario, rank = like, interest
    return scenario or (shaping.scenario_like(list(slot.chain), diagnosis.runtime, allowance) if slot.chain else None)


def _previous(slot: _Slot) -> LoggedRequest | None:
    """llama.cpp refuses a long prompt without touching its cache."""
    return next((each for each in reversed(slot.chain) if not (each.too_long and each.context)), None)


def _remember(slot: _Slot, request: LoggedRequest) -> None:
    slot.chain.append(request)
    if request.shared is not None:  # what lay past the change would be of no use now
        slot.evicted = deque((each for each in slot.evicted if each <= request.shared), slot.evicted.maxlen)
    slot.evicted.extend(each.tokens or 0 for each in request.logged("erased") if "invalidated" not in each.line)


def _add_row(
    diagnosis: Diagnosis,
    number: int,
    request: LoggedRequest,
    previous: LoggedRequest | None,
    explanation: explaining.Explanation,
) -> None:
    lost, seconds = explanation.lost, None
    if lost is not None and request.prefill_ms is not None and request.prefilled:
        seconds = round(request.prefill_ms / 1000 * min(1, lost / request.prefilled), 3)
    had_a_cache = previous or request.in_cache or request.shared or request.logged("reprocess", "restore-failed")
    full = None if request.reused is None else request.reused == 0 and bool(had_a_cache)
    diagnosis.requests.append(
        Row(
            number, request.line, request.slot, request.task,
            request.prompt, request.shared, request.reused, request.restored, request.prefilled, full,
            lost, seconds, explanation.cause, explanation.detail,
        )
    )  # fmt: skip
    diagnosis.causes.update([explanation.cause] if explanation.cause else [])
    diagnosis.tokens_lost += lost or 0
    diagnosis.seconds_lost += seconds or 0


def _is_telling(result: Result) -> bool:
    if result.check == "alive":
        return result.status == "fail"
    return result.check != "checkpoint-log" and result.status != "unknown"
