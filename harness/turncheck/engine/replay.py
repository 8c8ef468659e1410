"""Runs a conversation on a server and records it. Nothing here judges."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import TypeVar

from turncheck.engine.conversation import Conversation, Prepared, together
from turncheck.errors import Unsupported
from turncheck.history import ColdRun, History, Request, Resources, Response, Turn
from turncheck.runtimes import feature_registry
from turncheck.runtimes.base import Prompter, Server
from turncheck.scenario.schema import Scenario
from turncheck.system import machine

ATTEMPTS = 6
Recorded = TypeVar("Recorded")


class _MissedMoment(Exception):
    """A request is seen to have come too late, in a run that can be made again."""


def on_time(serve: Callable[[], AbstractContextManager[Server]], record: Callable[[Server], Recorded]) -> Recorded:
    """Starts again on a new server if a request misses its moment. The last attempt is kept in any case."""
    for _ in range(ATTEMPTS - 1):
        with suppress(_MissedMoment), serve() as server:
            server.can_start_again = True
            return record(server)
    with serve() as server:
        return record(server)


def run(name: str, scenario: Scenario, runtime: str, server: Server, *, cold: bool = True) -> History:
    """Replies and edit positions come from this server as the conversation goes."""
    history = History(scenario=name, runtime=runtime, conditions=server.conditions)
    asked = feature_registry.asked_by(scenario)
    if server.has_features:
        history.features = [each.name for each in asked]
    elif lacking := [each.name for each in asked if each.needs_own_server]:
        raise Unsupported(f"{lacking[0]} takes a server that has this feature, and that turncheck starts")
    return _record(history, Conversation(scenario, server, history.turns).requests(), server, cold)


def repeat(first: History, server: Server, *, cold: bool = True) -> History:
    """Sends the very bodies of an earlier run."""
    history = History(scenario=first.scenario, runtime=first.runtime, conditions=server.conditions)
    history.features = first.features if server.has_features else []
    prepared: list[Prepared] = [(server.readapted(turn.request), []) for turn in first.turns]
    return _record(history, together(prepared, lambda each: each[0].concurrent), server, cold)


def skip_cold_runs(history: History) -> None:
    for turn in history.turns:
        turn.cold = ColdRun(skipped=True)


def make_cold_runs(history: History, server: Server) -> None:
    """For a history that has none. On a generated model they take other servers, so this one may have stopped."""
    for turn in history.turns:
        turn.cold = Turn.model_fields["cold"].get_default()
    server.run_cold(history)
    server.sanitizer_log.after_cold_runs(history)


def never_started(first: History, ending: str, last_words: list[str]) -> History:
    """For a server that ended before it could get the first of those requests."""
    turns = [Turn(number=turn.number, request=turn.request) for turn in first.turns]
    turns[0].response = Response(ended="broken", error="the server was not there")
    turns[0].exit_status, turns[0].last_words = f"{ending} as it started", last_words
    return History(scenario=first.scenario, runtime=first.runtime, turns=turns)


def requests_of(scenario: Scenario) -> Iterator[Request]:
    """What a scenario would send, with stand-ins for a server's replies."""
    turns: list[Turn] = []
    for group in Conversation(scenario, Prompter(), turns).requests():
        for request, _ in group:
            turns.append(Turn(number=len(turns) + 1, request=request))
            yield request


def _shows_a_fault(turn: Turn) -> bool:
    return bool(turn.ends_the_server or turn.sanitizer_reports or (turn.error and not turn.too_long))


def _record(history: History, groups: Iterable[list[Prepared]], server: Server, cold: bool) -> History:
    resources, at_start = Resources(), server.footprint()
    history.resources = [resources]
    for group in groups:
        numbered = [(number, request) for number, (request, _) in enumerate(group, len(history.turns) + 1)]
        gone = any(turn.ends_the_server for turn in history.turns)
        if gone:
            turns = [Turn(number=number, request=request) for number, request in numbered]
        else:
            time.sleep(max(request.wait for _, request in numbered))
            turns = server.exchange_together(numbered) if len(numbered) > 1 else [server.exchange(*numbered[0])]
            resources.seconds |= {turn.number: turn.response.seconds for turn in turns if turn.response}
        for turn, (_, notes) in zip(turns, group, strict=True):
            if not gone:
                server.observe(turn, history.turns)
            turn.notes += notes
            history.turns.append(turn)
        server.sanitizer_log.after_turn(history)
        is_late = any(turn.arrival and not turn.arrival.on_time for turn in turns)
        if is_late and server.can_start_again and not any(map(_shows_a_fault, history.turns)):
            raise _MissedMoment
    if at_start and (at_end := server.footprint()):
        resources.peak_mebibytes = round(at_end.peak_bytes / (1 << 20), 1)
        resources.descriptors_left = at_end.descriptors - at_start.descriptors
        resources.was_busy = machine.is_busy()
    history.other_lines, history.pieces = server.other_lines, server.pieces
    if cold:
        server.run_cold(history)
    server.sanitizer_log.after_cold_runs(history)
    return history
