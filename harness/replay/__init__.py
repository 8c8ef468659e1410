"""Plays a conversation on a server and records it. Nothing here judges."""

from collections.abc import Iterable, Iterator, Sequence

from harness.history import History, Request, Turn
from harness.replay.conversation import Conversation
from harness.runtimes.base import Prompter, Server
from harness.scenario.schema import Scenario


def play(name: str, scenario: Scenario, runtime: str, server: Server, *, cold: bool = True) -> History:
    """Replies and edit positions come from this server as the conversation goes."""
    history = History(scenario=name, runtime=runtime, conditions=server.conditions)
    return _record(history, Conversation(scenario, server, history.turns).requests(), server, cold)


def play_again(first: History, server: Server, *, cold: bool = True) -> History:
    """Sends the very bodies of an earlier run."""
    history = History(scenario=first.scenario, runtime=first.runtime, conditions=server.conditions)
    return _record(history, _frozen(first.turns), server, cold)


def requests_of(scenario: Scenario) -> Iterator[Request]:
    """What a scenario would send, with stand-ins for a server's replies."""
    turns: list[Turn] = []
    for request, _ in Conversation(scenario, Prompter(), turns).requests():
        turns.append(Turn(number=len(turns) + 1, request=request))
        yield request


def _frozen(turns: Sequence[Turn]) -> Iterator[tuple[Request, list[str]]]:
    return ((turn.request, []) for turn in turns)


def _record(history: History, requests: Iterable[tuple[Request, list[str]]], server: Server, cold: bool) -> History:
    gone = False
    for number, (request, notes) in enumerate(requests, 1):
        turn = Turn(number=number, request=request)
        if not gone:
            turn = server.exchange(number, request)
            server.observe(turn, history.turns)
            gone = turn.ends_the_server
        turn.notes += notes
        history.turns.append(turn)
    history.other_lines = server.other_lines
    if cold:
        server.run_cold(history)
    return history
