"""Takes a log's turns in order. Each becomes a partial history, which the checks of a live run judge."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from turncheck.bugs import matching
from turncheck.checks import registry
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import Result, Status
from turncheck.diagnosis.log_file import LogFile
from turncheck.history import Conditions, Event, History, LoggedTurn, cache_model
from turncheck.history.attribution import Explanation, LogAttribution
from turncheck.history.cache_model import Arrival, Conversations
from turncheck.history.causes import Cause

CHECKS = ("alive", "checkpoint-log", "errors", "prefill")  # the others need the responses
_HINDSIGHT = 32  # requests within which a later one can correct an explanation
_MOST_SERVERS = 64


@dataclass(slots=True)
class Analysed:
    turn: LoggedTurn
    statuses: dict[str, Status]  # by check
    findings: list[Result]
    explanation: Explanation
    had_a_cache: bool
    appends: bool
    has_ram_cache: bool | None


def analyse(file: LogFile, name: str, allowance: int) -> Iterator[Analysed]:
    # One serves every turn, because a log can hold millions.
    history = History(scenario=name, runtime=file.runtime, conditions=Conditions(fresh=False))
    servers: dict[str, Conversations] = {}
    recent: deque[Analysed] = deque()
    guessed: dict[int, Analysed] = {}  # by the request that each is taken to go on from
    branches: deque[Analysed] = deque(maxlen=_HINDSIGHT)  # taken for changes that their client took back
    for turn in file.turns():
        server = servers.get(turn.from_log.server) or _new_server(servers, turn, file.parser.programs, allowance)
        arrival = server.arrival(turn)
        history.conditions.context = turn.from_log.context
        recent.append(analysed := _analysed(turn, server, arrival, history, allowance))
        explanation = analysed.explanation
        if follows := explanation.follows:
            if doubted := guessed.pop(follows.log.order, None):
                doubted.explanation.reconsider(doubted.turn.length or 0, explanation, later_appends=analysed.appends)
                branches += [doubted] if doubted.explanation.may_be_a_branch and analysed.appends else []
            for branch in branches:
                if branch.turn is follows.turn and branch.explanation.follows:  # both went on, so they are two
                    branch.explanation.take_for_another_conversation()
            if Cause.NEW_CONVERSATION in explanation.candidates:
                guessed[follows.log.order] = analysed
                if len(guessed) > _HINDSIGHT:
                    del guessed[next(iter(guessed))]
            if follows.is_loss_certain and explanation.cause == follows.loss:
                server.forget(follows)  # it has been processed again
        server.remember(turn, arrival, may_have_missed=Cause.PREFIX_CHANGED in explanation.candidates)
        if len(recent) > _HINDSIGHT:
            yield recent.popleft()
    yield from recent


def _analysed(turn: LoggedTurn, server: Conversations, arrival: Arrival, history: History, allowance: int) -> Analysed:
    log, previous = turn.from_log, arrival.met.turn if arrival.met else None
    history.turns[:] = [previous, turn] if previous else [turn]
    evidence = Evidence(history, turn, arrival.state, allowance)
    statuses, findings = {}, []
    for check in CHECKS:
        if judgement := registry.judgement_of(check, evidence):
            statuses[check] = judgement.status
            if judgement.status == "fail":
                findings.append(registry.result_of(check, judgement, evidence))
    findings = [matching.named(*each) for each in matching.candidates_of(findings, evidence).items()]
    failed = {each.check: each.message for each in findings}
    attribution = LogAttribution(turn, server, arrival, allowance)
    explanation = attribution.explain(failed.get("checkpoint-log"), has_wrong_error="errors" in failed)
    had_a_cache = bool(server.known or log.in_cache or turn.prompt.shared or explanation.cause)
    appends = bool(arrival.continued and not explanation.cause) or cache_model.appends(turn, previous, allowance)
    return Analysed(turn, statuses, findings, explanation, had_a_cache, appends, server.has_ram_cache)


def _new_server(servers: dict[str, Conversations], turn: LoggedTurn, program: str, allowance: int) -> Conversations:
    """A program that starts under another process id has been started again."""
    log = turn.from_log
    process, has_pid, _ = log.server.partition("[")
    earlier = next((name for name in reversed(servers) if has_pid and name.startswith(f"{process}[")), None)
    if earlier is not None and (log.task == 0 or turn.logged("loaded")):
        turn.events = [Event(kind="loaded", line="", line_number=log.line), *(turn.events or [])]
        servers[log.server] = servers.pop(earlier)
    else:
        servers[log.server] = Conversations(program, allowance)
    if len(servers) > _MOST_SERVERS:
        del servers[next(iter(servers))]
    return servers[log.server]
