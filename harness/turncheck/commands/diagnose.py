"""`diagnose`: judges a log, one request at a time, in bounded memory."""

import os
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from turncheck.checks.codes import ADVICE
from turncheck.checks.findings import Result
from turncheck.commands import template_server
from turncheck.diagnosis import following, reading, shaping
from turncheck.diagnosis.following import Explained
from turncheck.diagnosis.record import Diagnosis, Tally
from turncheck.errors import BadInput, TurncheckError
from turncheck.history import causes
from turncheck.history.causes import Cause
from turncheck.history.logged import Memory
from turncheck.runtimes import registry
from turncheck.runtimes.llama_cpp.templates import remedies, rewrites
from turncheck.runtimes.llama_cpp.templates.renderer import Renderer
from turncheck.scenario import files
from turncheck.scenario.schema import Scenario
from turncheck.settings import Settings
from turncheck.store.folder import new_in_cache
from turncheck.system.printable import shortened

KEPT_REQUESTS = 40  # for the scenario
_MOST_ATTEMPTS = 50  # at a scenario, in a log whose requests lack the lengths for one


def diagnose(log: str, settings: Settings, server: str | None = None) -> Diagnosis:
    """`log` is a file, or - for standard input. `server` is a running one to ask about its template."""
    name = "standard input" if log == "-" else log
    if log != "-" and (Path(log).is_dir() or not os.access(log, os.R_OK)):
        raise BadInput(f"{log}: no such log file, or it cannot be read")
    kinds = [type(registry.create(settings.runtime, settings))] if settings.runtime else registry.RUNTIMES.values()
    assemblers = {each.name: each.assembler() for each in kinds if each.assembler}
    if not assemblers:
        raise BadInput(f"--runtime {settings.runtime}: turncheck reads no log of it")
    opened = reading.open_log(log, name, assemblers)
    diagnosis = Diagnosis(opened.runtime, opened.assembler.more_detail, memory=opened.assembler.memory)
    requests = following.explained(opened.requests(), settings.allowance)
    if server:
        template = rewrites.examine(Renderer(template_server.llama_server(server)))
        diagnosis.template_step = remedies.step_with(template.option or template.partial_option)
        requests = following.knowing_the_template(requests, template.rewrites_history)
    scenario = _take_all(requests, diagnosis, shortened(Path(name).stem))
    diagnosis.others_faults = opened.assembler.others_faults
    if opened.foreign and not opened.assembler.has_own_requests:
        raise reading.not_read(name, opened.foreign)
    if not diagnosis.requests and diagnosis.memory == Memory(slots=diagnosis.memory.slots):
        raise TurncheckError(f"{name}: this {opened.runtime} log has no request in it")
    if scenario:
        diagnosis.scenario = files.save_beside_others(scenario, (settings.out or new_in_cache()) / "from-log.yaml")
    return diagnosis


def _take_all(requests: Iterable[Explained], diagnosis: Diagnosis, name: str) -> Scenario | None:
    """Returns a scenario like the first finding, or else like the first cause, or else like the log's end."""
    recent: deque[Explained] = deque(maxlen=KEPT_REQUESTS)
    scenario, rank, attempts = None, 0, [0, 0, 0, 0]

    def like_the_last() -> Scenario | None:
        own = [each for each in recent if each.request.server == recent[-1].request.server]
        return shaping.scenario_like(own, diagnosis.runtime, diagnosis.memory.slots)

    for number, each in enumerate(requests, 1):
        recent.append(each)
        has_findings = _add_judgements(diagnosis, each, name, number)
        _add_row(diagnosis, each, number)
        cause = each.explanation.cause
        interest = 3 if has_findings else 0 if cause is None else 1 if cause == Cause.UNKNOWN else 2
        if interest > rank and attempts[interest] < _MOST_ATTEMPTS:
            attempts[interest] += 1
            if like := like_the_last():
                scenario, rank = like, interest
    return scenario or (like_the_last() if recent and not diagnosis.tallies else None)


def _add_judgements(diagnosis: Diagnosis, each: Explained, name: str, number: int) -> bool:
    has_findings = False
    for check, said in each.judgements:
        if said.status == "unknown":
            diagnosis.unknown[check] += 1
        elif said.code:
            own_advice = each.request.advice if check in ("errors", "prefill") else None
            advice, log = own_advice or ADVICE.get(said.code), tuple(map(shortened, said.log))
            diagnosis.findings.append(Result(check, name, number, "fail", said.message, log, advice, said.code))
            has_findings = True
        elif check != "checkpoint-log":  # that a log holds no impossible line says little
            diagnosis.anything_judged = True
    return has_findings


def _add_row(diagnosis: Diagnosis, each: Explained, number: int) -> None:
    request, explanation = each.request, each.explanation
    cause, lost, seconds, whose = explanation.cause, explanation.lost, None, None
    if lost is not None and request.prefill_ms is not None and request.prefilled:
        seconds = round(request.prefill_ms / 1000 * min(1, lost / request.prefilled), 3) if lost else 0.0
    if cause:
        whose = causes.whose(cause, explanation.candidates)
        tally = diagnosis.tallies.get(cause) or diagnosis.tallies.setdefault(cause, Tally(number, explanation.detail))
        tally.requests += 1
        tally.tokens_lost += lost or 0
        tally.candidates |= dict.fromkeys(explanation.candidates)
        diagnosis.tokens_lost += lost or 0
        diagnosis.seconds_lost += seconds or 0
    elif request.reused:
        diagnosis.reuses += 1
    full = None if request.reused is None else request.reused == 0 and each.had_a_cache
    diagnosis.requests.values.append(
        (
            number, request.line, request.slot, request.task,
            request.prompt, request.shared, request.reused, request.restored, request.prefilled, full,
            lost, seconds, cause and cause.value, explanation.detail,
            whose, tuple(map(str, explanation.candidates)), request.prefilled_at_least,
        )
    )  # fmt: skip
