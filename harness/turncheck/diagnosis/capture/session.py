"""Follows one client: sorts its requests into conversations, saves them, and explains each cache miss."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from turncheck.apis import bodies
from turncheck.apis.bodies import Body, Json
from turncheck.diagnosis.capture import differences
from turncheck.diagnosis.capture.anonymizer import Anonymizer
from turncheck.diagnosis.capture.differences import OUTSIDE_THE_PROMPT, Change, Difference
from turncheck.diagnosis.capture.writer import ScenarioWriter
from turncheck.history import Counts, Response
from turncheck.history.attribution import Attribution, RequestChanges, of_request
from turncheck.history.causes import Cause, is_miss
from turncheck.runtimes.templates import Inspector, Rendered

MAX_CHATS = 16
_NOT_RENDERED = (Change.MEDIA, Change.OTHER_FIELD)  # a prompt's text does not show these


@dataclass
class Captured:
    """One request."""

    number: int
    api: str
    differences: list[Difference] = field(default_factory=list)  # from the one before
    counts: Counts = field(default_factory=Counts)
    error: str | None = None
    miss: bool | None = None  # without the server's counts, true only where the prompt differs
    attribution: Attribution | None = None

    @property
    def likely_cause(self) -> Cause | None:
        """From the list that all commands share. `cause` says what the client changed."""
        return self.attribution.cause if self.attribution else None

    @property
    def cause(self) -> Change | None:
        if self.differences:
            return self.differences[0].cause
        return Change.NOTHING if self.number > 1 and self.miss is not False else None


@dataclass
class Exchange:
    captured: Captured
    body: Body
    before: Captured | None
    step: tuple[Path, int]
    earlier_body: Body | None  # of `before`
    is_interrupted: bool  # another conversation's request came between
    reply: Response | None = None


class Session:
    def __init__(self, out: Path, *, redact: bool, allowance: int) -> None:
        self._anonymizer, self._allowance = Anonymizer() if redact else None, allowance
        self.writer = ScenarioWriter(out, f"A client's requests{', with their text replaced' * redact}.")
        self.requests: list[Captured] = []
        self._chats: dict[str, Exchange] = {}  # the last exchange of each, the newest last

    def begin(self, body: Body) -> Exchange:
        latest = next(reversed(self._chats.values()), None)
        chat, own = self._chat_of(body)
        before = own or latest
        found = differences.between(before.body, body, before.reply) if before else []
        is_interrupted = own is not None and own is not latest
        if is_interrupted and not found:
            found = [Difference(Change.ANOTHER, "its requests came between, and can take the cache")]
        if self._anonymizer:
            found = [replace(each, was=None, now=None) for each in found]
        shown = self._anonymizer.body(body) if self._anonymizer else body
        step = self.writer.add(shown, chat, _repeats_reply(own, body))
        differs = any(each.cause != Change.STORED_HISTORY for each in found)
        self.requests.append(Captured(len(self.requests) + 1, body.api, found, miss=differs or None))
        self._chats.pop(chat, None)
        self._chats[chat] = Exchange(
            self.requests[-1],
            body,
            before.captured if before else None,
            step,
            before.body if before else None,
            is_interrupted,
        )
        if len(self._chats) > MAX_CHATS:
            del self._chats[next(iter(self._chats))]
        return self._chats[chat]

    def end(self, exchange: Exchange, reply: Response) -> None:
        captured, counts = exchange.captured, reply.counts
        exchange.reply, captured.counts = reply, counts
        captured.error = reply.error and (f"HTTP {reply.status}" if self._anonymizer else reply.error)
        had = exchange.before and exchange.before.counts.prompt
        if had and counts.cached is not None and counts.prompt is not None:
            captured.miss = is_miss(min(had, counts.prompt), counts.cached, self._allowance)
        offered = {tool["name"] for tool in exchange.body.tools}
        names = [call.name for call in reply.tool_calls if call.name in offered]
        keys: Json = {"call": list(map(self._anonymizer.name, names)) if self._anonymizer else names} if names else {}
        if reply.ended == "abandoned":
            keys = {"disconnect": "generation" if reply.body else True}
        self.writer.amend(exchange.step, keys)

    def explain(self, exchange: Exchange, inspector: Inspector | None) -> None:
        """Apart from `end`, because asking the server takes time."""
        captured, before = exchange.captured, exchange.earlier_body
        if before is None or captured.miss is False or (captured.error and not captured.miss):
            return
        cached = captured.counts.cached if exchange.before and exchange.before.counts.prompt else None
        is_comparable = exchange.is_interrupted or captured.cause not in (Change.ANOTHER, Change.STORED_HISTORY)
        now, rendered = exchange.body, None
        if inspector and is_comparable and before.model == now.model:
            rendered = inspector.compare(bodies.as_chat(before), bodies.as_chat(now), now.model, self._allowance)
        changes = _changes(captured.differences, rendered, is_interrupted=exchange.is_interrupted)
        captured.attribution = of_request(changes, cached, self._allowance)
        if cached is None and rendered and not exchange.is_interrupted:
            captured.miss = True if captured.attribution else None

    def _chat_of(self, body: Body) -> tuple[str, Exchange | None]:
        """The conversation that shares the most messages with it, or a new one."""
        alike = {
            name: differences.common_messages(last.body, body)
            for name, last in reversed(self._chats.items())
            if (last.body.system is None) == (body.system is None)
        }
        if any(alike.values()):
            name = max(alike, key=alike.__getitem__)
            return name, self._chats[name]
        return (f"from-{len(self.requests) + 1}" if self.requests else ""), None


def _changes(found: list[Difference], rendered: Rendered | None, *, is_interrupted: bool) -> RequestChanges:
    kinds = {each.cause for each in found}
    in_prompt = [each for each in found if each.cause not in (*OUTSIDE_THE_PROMPT, Change.ANOTHER)]
    if rendered:
        in_prompt = [each for each in in_prompt if each.cause in _NOT_RENDERED]
    return RequestChanges(
        setting=next((cause for kind, cause in OUTSIDE_THE_PROMPT.items() if kind in kinds), None),
        history_is_stored=Change.STORED_HISTORY in kinds,
        is_new_conversation=Change.ANOTHER in kinds,
        is_interrupted=is_interrupted,
        rendered=rendered,
        may_change_prompt=bool(in_prompt),
        changes_prompt=any(each.is_certain for each in in_prompt),
    )


def _repeats_reply(last: Exchange | None, body: Body) -> int | None:
    if last is None or last.reply is None or len(body.messages) <= (index := len(last.body.messages)):
        return None
    message, reply = body.messages[index], last.reply
    same = message.content == reply.content and message.reasoning in (None, "", reply.reasoning)
    return index if message.role == "assistant" and same else None
