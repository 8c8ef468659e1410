"""`diagnose`: judges a log, one request at a time, in bounded memory."""

import os
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from turncheck.commands.templates import required_inspector
from turncheck.diagnosis import analysis, log_file
from turncheck.diagnosis.analysis import Analysed
from turncheck.diagnosis.record import Diagnosis, Tally
from turncheck.diagnosis.scenario import scenario_like
from turncheck.errors import BadInput, TurncheckError
from turncheck.history import causes
from turncheck.history.causes import Cause
from turncheck.history.events import Memory
from turncheck.runtimes import registry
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
    parsers = {each.name: each.log_parser() for each in kinds if each.log_parser}
    if not parsers:
        raise BadInput(f"--runtime {settings.runtime}: turncheck reads no log of it")
    file = log_file.open_log(log, name, parsers)
    diagnosis = Diagnosis(file.runtime, file.parser.more_detail, memory=file.parser.memory)
    rewrites_history = None
    if server:
        inspector = required_inspector(server)
        rewrites_history, diagnosis.template_step = inspector.examine()
    turns = analysis.analyse(file, shortened(Path(name).stem), settings.tokens_allowed)
    scenario = _take_all(turns, diagnosis, rewrites_history)
    diagnosis.others_faults = file.parser.others_faults
    if file.other_server and not file.parser.has_own_requests:
        raise log_file.not_read(name, file.other_server)
    if not diagnosis.requests and diagnosis.memory == Memory(slots=diagnosis.memory.slots):
        raise TurncheckError(f"{name}: this {file.runtime} log has no request in it")
    if scenario:
        diagnosis.scenario = files.save_beside_others(scenario, (settings.out or new_in_cache()) / "from-log.yaml")
    return diagnosis


def _take_all(turns: Iterable[Analysed], diagnosis: Diagnosis, rewrites_history: bool | None) -> Scenario | None:
    """Returns a scenario like the first finding, or else like the first cause, or else like the log's end."""
    recent: deque[Analysed] = deque(maxlen=KEPT_REQUESTS)
    scenario, rank, attempts = None, 0, [0, 0, 0, 0]

    def like_the_last() -> Scenario | None:
        own = [each for each in recent if each.turn.from_log.server == recent[-1].turn.from_log.server]
        return scenario_like(own, diagnosis.runtime, diagnosis.memory.slots)

    for each in turns:
        each.explanation.settle_template(rewrites_history)
        recent.append(each)
        _add_results(diagnosis, each)
        _add_row(diagnosis, each)
        cause = each.explanation.cause
        interest = 3 if each.findings else 0 if cause is None else 1 if cause == Cause.UNKNOWN else 2
        if interest > rank and attempts[interest] < _MOST_ATTEMPTS:
            attempts[interest] += 1
            if like := like_the_last():
                scenario, rank = like, interest
    return scenario or (like_the_last() if recent and not diagnosis.tallies else None)


def _add_results(diagnosis: Diagnosis, each: Analysed) -> None:
    for check, status in each.statuses.items():
        if status == "unknown":
            diagnosis.unknown[check] += 1
        elif status == "pass" and check != "checkpoint-log":  # that a log holds no impossible line says little
            diagnosis.anything_judged = True
    for finding in each.findings:
        diagnosis.findings.append(replace(finding, log=tuple(map(shortened, finding.log))))


def _add_row(diagnosis: Diagnosis, each: Analysed) -> None:
    turn, log, explanation = each.turn, each.turn.from_log, each.explanation
    number, reused, prefilled = turn.number, turn.reused, turn.prefilled
    cause, lost, seconds, whose = explanation.cause, explanation.lost, None, None
    if lost is not None and log.prefill_ms is not None and prefilled:
        seconds = round(log.prefill_ms / 1000 * min(1, lost / prefilled), 3) if lost else 0.0
    if cause:
        whose = causes.whose(cause, explanation.candidates)
        tally = diagnosis.tallies.get(cause) or diagnosis.tallies.setdefault(cause, Tally(number, explanation.detail))
        if (lost or 0) > tally.most_lost:
            tally.worst, tally.detail, tally.most_lost, tally.second = (
                number,
                explanation.detail,
                lost or 0,
                explanation.second,
            )
        tally.requests += 1
        tally.tokens_lost += lost or 0
        tally.candidates |= dict.fromkeys(explanation.candidates)
        diagnosis.tokens_lost += lost or 0
        diagnosis.seconds_lost += seconds or 0
    elif reused:
        diagnosis.reuses += 1
    full = None if reused is None else reused == 0 and each.had_a_cache
    restored = event.tokens if (event := turn.restored) else 0 if reused == 0 or turn.logged("restore-failed") else None
    diagnosis.requests.values.append(
        (
            number, log.line, log.slot, log.task,
            turn.length, turn.prompt.shared, reused, restored, prefilled, full,
            lost, seconds, cause and cause.value, explanation.detail,
            whose, tuple(map(str, explanation.candidates)), log.prefilled_at_least,
        )
    )  # fmt: skip
