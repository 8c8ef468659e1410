"""Follows one client: sorts its requests into conversations, saves them, and explains each cache miss."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from turncheck.apis import bodies
from turncheck.apis.bodies import Body, Json
from turncheck.diagnosis.capture import differences, fields
from turncheck.diagnosis.capture.anonymizer import Anonymizer
from turncheck.diagnosis.capture.differences import OUTSIDE_THE_PROMPT, Change, Difference, is_another_conversation
from turncheck.diagnosis.capture.writer import ScenarioWriter
from turncheck.history import Counts, Response
from turncheck.history.attribution import Attribution, RequestChanges, of_request, said_tokens
from turncheck.history.causes import Cause, is_miss
from turncheck.runtimes.templates import Inspector, Rendered, Setup

MAX_CHATS = 16
_REMEMBERED = 8  # requests of each, to which a client may go back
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
    tokens_lost: int | None = None
    characters_lost: int = 0  # about, to rank misses where no server counts tokens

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
    branch: Captured | None = None  # an older request that it goes on from, where the last one had left that
    said: int = 0  # tokens of the last reply that it sends back


class Session:
    def __init__(self, out: Path, *, redact: bool, allowance: int) -> None:
        self._anonymizer, self._allowance = Anonymizer() if redact else None, allowance
        self.writer = ScenarioWriter(out, f"A client's requests{', with their text replaced' * redact}.")
        self.requests: list[Captured] = []
        self.left_out: dict[str, None] = {}  # what the scenario lacks, in order
        self._chats: dict[str, deque[Exchange]] = {}  # the newest last, in both
        self._slot_file: str | None = None  # that was saved last

    def begin(self, body: Body) -> Exchange:
        latest = next((each[-1] for each in reversed(self._chats.values())), None)
        chat, own = self._chat_of(body)
        related = (each[-1] for each in reversed(self._chats.values()))
        before = own or next((each for each in related if not is_another_conversation(each.body, body)), latest)
        with_text = self._anonymizer is None
        found = differences.between(before.body, body, before.reply, with_names=with_text) if before else []
        is_interrupted = before is not latest
        if is_interrupted and not found:
            found = [Difference(Change.ANOTHER, "its requests came between, and can take the cache")]
        if self._anonymizer:
            found = [replace(each, was=None, now=None) for each in found]
        keys, left_out = fields.step_keys(body, redact=not with_text)
        left_out += ["the change of `model`"] if latest and latest.body.model != body.model else []
        as_said = _repeats_reply(own, body)
        step = self.writer.add(self._anonymizer.body(body) if self._anonymizer else body, chat, as_said, keys)
        self.left_out |= dict.fromkeys(left_out)
        differs = any(each.cause not in (Change.STORED_HISTORY, Change.ANOTHER) for each in found)
        captured = Captured(len(self.requests) + 1, body.api, found, miss=differs or None)
        earlier, earlier_body = (before.captured, before.body) if before else (None, None)
        exchange = Exchange(captured, body, earlier, step, earlier_body, is_interrupted)
        exchanges = self._chats.pop(chat, None) or deque(maxlen=_REMEMBERED)
        if before and differs:
            captured.characters_lost = _characters_past_the_change(before.body, body)
            exchange.branch = _branch_of(body, exchanges)
        if own and own.reply and as_said is not None:
            exchange.said = said_tokens(own.reply)
        exchanges.append(exchange)
        self.requests.append(captured)
        self._chats[chat] = exchanges
        if len(self._chats) > MAX_CHATS:
            del self._chats[next(iter(self._chats))]
        return exchange

    def take_setup(self, setup: Setup) -> None:
        if self._anonymizer and setup.template:
            why = "the server's template, which may hold private text; give it with --chat-template"
            setup = replace(setup, template=None, left_out=[*setup.left_out, why])
        self.writer.setup = setup

    def act_on_slot(self, action: str, slot: int, file: str | None) -> None:
        if slot >= fields.MOST_SLOTS or (action == "restore" and (file is None or file != self._slot_file)):
            self.left_out[f"a slot's {action}; a scenario has {fields.MOST_SLOTS} slots, and the last file saved"] = (
                None
            )
            return
        self._slot_file = file if action == "save" else self._slot_file
        self.writer.add_prelude({"slot": action} | ({"id_slot": slot} if slot else {}))

    def end(self, exchange: Exchange, reply: Response) -> None:
        captured, counts = exchange.captured, reply.counts
        exchange.reply, captured.counts = reply, counts
        captured.error = reply.error and (f"HTTP {reply.status}" if self._anonymizer else reply.error)
        offered = {tool["name"] for tool in exchange.body.tools}
        names = [call.name for call in reply.tool_calls if call.name in offered]
        keys: Json = {"call": list(map(self._anonymizer.name, names)) if self._anonymizer else names} if names else {}
        if counts.cached is not None and counts.prompt:
            keys["recorded_reuse"] = round(min(1, counts.cached / counts.prompt), 3)
            branch = exchange.branch and exchange.branch.counts.prompt
            if branch and not is_miss(branch, counts.cached, self._allowance):
                captured.miss = False
            elif had := exchange.before and exchange.before.counts.prompt:
                captured.miss = is_miss(min(had, counts.prompt), counts.cached, self._allowance)
                captured.tokens_lost = min(had, counts.prompt) - counts.cached if captured.miss else None
        if reply.ended == "abandoned":
            keys = {"disconnect": "generation" if reply.body else True}
        self.writer.amend(exchange.step, keys)

    def explain(self, exchange: Exchange, inspector: Inspector | None) -> None:
        """Apart from `end`, because asking the server takes time."""
        captured, before, now = exchange.captured, exchange.earlier_body, exchange.body
        if before is None or exchange.before is None or (captured.error and not captured.miss):
            return
        had = exchange.before.counts.prompt
        cached = captured.counts.cached if had else None
        if captured.miss is False and not (
            had and is_miss(had + exchange.said, cached or 0, self._allowance) and exchange.said
        ):
            return
        rendered = None
        if inspector and before.model == now.model and not (now.has_stored_history or now.is_completion):
            rendered = inspector.compare(bodies.as_chat(before), bodies.as_chat(now), now.model, self._allowance)
        changes = _changes(captured.differences, rendered, is_interrupted=exchange.is_interrupted)
        found = of_request(changes, cached, self._allowance)
        if captured.miss is False and not (found and found.cause == Cause.TEMPLATE_REWRITE):
            return  # a reply may also come back as other tokens, through nobody's fault
        captured.attribution = found
        if found and found.cause == Cause.NEW_CONVERSATION:
            captured.miss, captured.tokens_lost = False, None
        elif found and rendered:
            changed = 0 if changes.is_new_conversation and not exchange.is_interrupted else rendered.changed
            captured.miss, captured.tokens_lost = (
                True,
                changed + max(0, rendered.kept - (rendered.kept if cached is None else cached)),
            )
        elif cached is None and rendered:
            captured.miss = None

    def _chat_of(self, body: Body) -> tuple[str, Exchange | None]:
        """The conversation that shares the most messages with it, or a new one."""
        alike = {
            name: differences.common_messages(last.body, body)
            for name, (*_, last) in reversed(self._chats.items())
            if (last.body.system is None) == (body.system is None) and last.body.is_completion == body.is_completion
        }
        for name in sorted(filter(alike.get, alike), key=lambda name: -alike[name]):
            if not is_another_conversation(self._chats[name][-1].body, body):
                return name, self._chats[name][-1]
        return (f"from-{len(self.requests) + 1}" if self.requests else ""), None


def _shared(before: Body, now: Body) -> tuple[bool, int]:
    return (before.system, before.tools) == (now.system, now.tools), differences.common_messages(before, now)


def _branch_of(body: Body, exchanges: Sequence[Exchange]) -> Captured | None:
    """An agent that leaves a mode sends the tools of an older request again, which the server may have kept."""
    nearest = max(reversed(exchanges), key=lambda each: _shared(each.body, body), default=None)
    return nearest.captured if nearest and nearest is not exchanges[-1] else None


def _characters_past_the_change(before: Body, now: Body) -> int:
    has_the_start, common = _shared(before, now)
    return len(str(before.messages[common:] if has_the_start else (before.system, before.tools, before.messages)))


def _changes(found: list[Difference], rendered: Rendered | None, *, is_interrupted: bool) -> RequestChanges:
    kinds = {each.cause for each in found}
    in_prompt = [each for each in found if each.cause not in (*OUTSIDE_THE_PROMPT, Change.ANOTHER)]
    edits_text = any(each.is_certain and each.cause != Change.SHORTENED for each in in_prompt)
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
        edits_text=edits_text,
    )


def _repeats_reply(last: Exchange | None, body: Body) -> int | None:
    if last is None or last.reply is None or len(body.messages) <= (index := len(last.body.messages)):
        return None
    message, reply = body.messages[index], last.reply
    same = message.content == reply.content and message.reasoning in (None, "", reply.reasoning)
    return index if message.role == "assistant" and same else None
