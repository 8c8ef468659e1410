"""Takes a log's requests in order, and judges and explains each against what its server held."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from turncheck.checks.findings import Judgement
from turncheck.diagnosis import explaining, judging
from turncheck.diagnosis.explanation import Explanation
from turncheck.diagnosis.holding import Server
from turncheck.history.causes import WHOSE, Cause
from turncheck.history.logged import LoggedRequest, Notice

HINDSIGHT = 32  # requests within which a later one can correct an explanation
_MOST_SERVERS = 64


@dataclass(slots=True)
class Explained:
    request: LoggedRequest
    judgements: list[tuple[str, Judgement]]  # by check
    explanation: Explanation
    had_a_cache: bool
    appends: bool
    has_ram_cache: bool | None


def explained(requests: Iterable[LoggedRequest], allowance: int) -> Iterator[Explained]:
    servers: dict[str, Server] = {}
    recent: deque[Explained] = deque()
    guessed: dict[int, Explained] = {}  # by the request that each is taken to go on from
    for request in requests:
        server = servers.get(request.server) or _new_server(servers, request, allowance)
        place = server.place(request)
        previous = place.met.request if place.met else None
        if request.appends and previous and "restore-failed" in request.marks:
            request.shared = previous.prompt  # the server matched those messages itself
        judgements = list(judging.judge(request, previous, allowance))
        failed = {check: each for check, each in judgements if each.code}
        explanation = explaining.explain(request, server, place, failed, allowance)
        had_a_cache = bool(server.conversations or request.in_cache or request.shared or explanation.cause)
        appends = bool(place.continued and not explanation.cause) or judging.appends(request, previous, allowance)
        recent.append(Explained(request, judgements, explanation, had_a_cache, appends, server.has_ram_cache))
        if follows := explanation.follows:
            if guessed and (doubted := guessed.pop(follows.request.order, None)):
                _reconsider(
                    doubted,
                    follows.length or 0,
                    is_sure=appends or WHOSE[explanation.cause or Cause.UNKNOWN] == "server",
                )
            if Cause.NEW_CONVERSATION in explanation.candidates:
                guessed[follows.request.order] = recent[-1]
                if len(guessed) > HINDSIGHT:
                    del guessed[next(iter(guessed))]
        if follows and follows.is_loss_certain and explanation.cause == follows.loss:
            server.forget(follows)  # it has been processed again
        server.remember(request, place, may_have_missed=Cause.PREFIX_CHANGED in explanation.candidates)
        if len(recent) > HINDSIGHT:
            yield recent.popleft()
    yield from recent


def _reconsider(doubted: Explained, length: int, *, is_sure: bool) -> None:
    """A later request seems to go on from the conversation of that length which `doubted` was taken to change."""
    if is_sure:
        doubted.explanation = Explanation(detail="likely another conversation, since the one before it went on later")
    elif (doubted.request.prompt or 0) < length:
        doubted.explanation.cause = Cause.UNKNOWN


def knowing_the_template(requests: Iterable[Explained], rewrites_history: bool | None) -> Iterator[Explained]:
    """Settles what a log cannot, by what the live server's template is seen to do."""
    for each in requests:
        said = each.explanation
        if rewrites_history and said.cause == Cause.TEMPLATE_REWRITE:
            said.candidates = ()
        elif rewrites_history is False and Cause.TEMPLATE_REWRITE in said.candidates:
            left = tuple(cause for cause in said.candidates if cause != Cause.TEMPLATE_REWRITE)
            said.cause = left[0] if len(left) == 1 or said.cause == Cause.TEMPLATE_REWRITE else said.cause
            said.candidates = left if len(left) > 1 else ()
        yield each


def _new_server(servers: dict[str, Server], request: LoggedRequest, allowance: int) -> Server:
    """A program that starts under another process id has been started again."""
    program, has_pid, _ = request.server.partition("[")
    earlier = next((name for name in reversed(servers) if has_pid and name.startswith(f"{program}[")), None)
    if earlier is not None and (request.task == 0 or any(each.kind == "started" for each in request.notices)):
        request.notices = (Notice("started", request.line), *request.notices)
        servers[request.server] = servers.pop(earlier)
    else:
        servers[request.server] = Server(allowance)
    if len(servers) > _MOST_SERVERS:
        del servers[next(iter(servers))]
    return servers[request.server]
