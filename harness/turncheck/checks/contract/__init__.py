"""Whether a response keeps its API's contract. The API's official client is the judge."""

import importlib
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import from_json

from turncheck.apis import ROUTES, streams
from turncheck.checks.assertions import Assertion
from turncheck.checks.base import Change, Check, Transition
from turncheck.checks.codes import Code
from turncheck.checks.contract.reading import Event, Exchange, Reading, Violation
from turncheck.checks.documents import shown
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, Result, fail, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.checks.routes import title
from turncheck.history import Request, Response, Turn
from turncheck.system.redaction import MASK

# Each package takes a second or two to load, and so is imported when a response needs it.
_CLIENTS = {
    "chat": "openai_client",
    "completions": "openai_client",
    "responses": "openai_client",
    "messages": "anthropic_client",
}
_API_OF_ROUTE = {ROUTES[api]: api for api in _CLIENTS}
_OF_TEXT = (Code.STREAM_MISMATCH, Code.UNLIKE_WHOLE)
_READ_BY_THE_CLIENT = Assertion("client_errors", "==", [])
_OF_THE_FORM = ("stream", "stream_options")

_lock = threading.Lock()  # pydantic builds the packages' validators on first use
_readings: dict[tuple[int, str], Reading | None] = {}  # by a turn's id and body, for as long as the turn lives


class Contract(Check):
    name = "contract"
    also_waived_by = ("protocol", "response")

    def judge(self, evidence: Evidence) -> Judgement | None:
        """The client can read the response, its parts add up, and it says the same whether it is streamed or not."""
        turn, response = evidence.turn, evidence.response
        if turn.from_log or response.ended != "whole" or turn.request.api not in _CLIENTS:
            return None
        if response.is_shortened:
            return unknown("the response is too long to have been recorded whole")
        if _reading(turn) is None:
            is_reported = response.malformed or response.error is not None  # by other checks
            return None if is_reported else unknown("the response, as it was recorded, is not JSON")
        if not (found := list(_breaches(evidence).values())):
            return PASS
        if MASK in response.body and all(each.code in _OF_TEXT for each in found):
            return unknown("the stream does not add up, and a secret in it may have been masked")
        return _failure(found)

    def compare(self, pair: PairEvidence) -> Judgement | None:
        """What the clients tolerate counts where the unchanged side got it right. Added parts may be incomplete."""
        was, now = _reading(pair.before.turn), _reading(pair.after.turn)
        if was is None or now is None:
            return None
        kept = was.applied - was.violations.keys()
        found = [each for rule, each in now.violations.items() if each.is_tolerated and rule in kept]
        return _failure(found) if found else None

    def how_worse(self, pair: PairEvidence, was: Result, now: Result) -> str | None:
        added = _new_breaches(pair)
        return f"new with the change: {added[0].summary}" if added else None

    def transition(self, pair: PairEvidence) -> Change | None:
        change = super().transition(pair)
        if change is None or not pair.depends_on_timing:
            return change
        if change[0] is Transition.REGRESSED and pair.before.turn.answered and not _new_breaches(pair):
            return Transition.EXCUSED, change[1]
        is_luck = change[0] is Transition.FIXED and all(
            map(_depends_on_slots, _breaches(pair.before.evidence).values())
        )
        return None if is_luck else change


def _new_breaches(pair: PairEvidence) -> list[Violation]:
    old, new = _breaches(pair.before.evidence), _breaches(pair.after.evidence)
    added = [each for rule, each in new.items() if rule not in old]
    return [each for each in added if not (pair.depends_on_timing and _depends_on_slots(each))]


def _depends_on_slots(violation: Violation) -> bool:
    """Choices begin in the order of their slots, and timing may decide which those are."""
    return violation.code is Code.CHOICES_OUT_OF_ORDER


def _failure(found: Sequence[Violation]) -> Judgement:
    first, more = found[0], len(found) - 1
    summary = first.summary + (f", and {more} more" if more else "")
    raises = any(each.code in (Code.BREAKS_CLIENT, Code.CHOICES_OUT_OF_ORDER) for each in found)
    return fail(first.code, summary, excerpt=first.excerpt, assertions=[_READ_BY_THE_CLIENT] if raises else [])


def _breaches(evidence: Evidence) -> dict[str, Violation]:
    """Those that a client minds, by rule."""
    violations = reading.violations if (reading := _reading(evidence.turn)) else {}
    found = {rule: each for rule, each in violations.items() if not each.is_tolerated}
    return found | {each.summary: each for each in _unlike_the_other_form(evidence)}


def _unlike_the_other_form(evidence: Evidence) -> Iterator[Violation]:
    """Against the latest turn that sent the same request, streamed if this one is not, or else whole."""
    turn, conditions = evidence.turn, evidence.conditions
    if not conditions.exact or conditions.lossy or turn.request.body.get("temperature") != 0:
        return
    if turn.request.script and not turn.request.script.understood:  # a parser may give up on it in one form only
        return
    other = next((each for each in reversed(evidence.earlier) if _is_other_form(each.request, turn.request)), None)
    if other is None or not (other.answered and turn.answered) or evidence.cache_was_moved:
        return
    streamed, whole = (turn, other) if turn.request.body.get("stream") else (other, turn)
    one, another = (reading.answer if (reading := _reading(each)) else None for each in (streamed, whole))
    if one is None or another is None or _generated_otherwise(streamed, whole):
        return
    for part, value in one.items():
        if part in another and value != another[part]:
            summary = f"{part} depends on whether the request is streamed, as turn {other.number} shows"
            yield Violation(Code.UNLIKE_WHOLE, summary, f"streamed {shown(value)}, whole {shown(another[part])}")


def _is_other_form(one: Request, other: Request) -> bool:
    if one.api != other.api or bool(one.body.get("stream")) == bool(other.body.get("stream")):
        return False
    return all(one.body.get(key) == other.body.get(key) for key in {*one.body, *other.body} if key not in _OF_THE_FORM)


def _generated_otherwise(streamed: Turn, whole: Turn) -> bool:
    """That is for `state` to judge. Either form may leave out tokens that add no text."""
    responses = [each.twin or each.response or Response() for each in (streamed, whole)]
    fewer, more = sorted((each.generated_ids for each in responses), key=len)
    rest = iter(more)
    return not all(each in rest for each in fewer)


def _reading(turn: Turn) -> Reading | None:
    """Of its response, and of the answers to its follow-ups. None: there is no JSON for a client to read."""
    key = id(turn), turn.response.body if turn.response else ""
    with _lock:
        if key not in _readings:
            _readings[key] = _read_turn(turn)
            weakref.finalize(turn, _readings.pop, key)
        return _readings[key]


def _read_turn(turn: Turn) -> Reading | None:
    request, response = turn.request, turn.response
    if response is None or response.ended != "whole" or request.api not in _CLIENTS:
        return None
    pieces = streams.events(response.body) if response.is_stream else [streams.StreamEvent("", response.body)]
    try:
        events = [(each.name, from_json(each.data)) for each in pieces if each.data != streams.DONE]
    except ValueError:
        return None
    if (reading := _read(request.api, request.body, response.status, response.is_stream, events)) is None:
        return None
    for index, (asked, answer) in enumerate(zip(request.follow_ups, turn.route_answers, strict=False)):
        if (api := _API_OF_ROUTE.get(asked.route)) and isinstance(asked.body, dict) and answer.status:
            is_stream = bool(asked.body.get("stream")) and isinstance(answer.content, list)
            documents = [each for each in answer.content if each != streams.DONE] if is_stream else [answer.content]
            if own := _read(api, asked.body, answer.status, is_stream, [(None, each) for each in documents]):
                where = f"in {title(turn, index)}, "
                reading.applied.update(where + rule for rule in own.applied)
                for rule, each in own.violations.items():
                    reading.violations[where + rule] = each._replace(summary=where + each.summary)
    return reading


def _read(
    api: str, request: dict[str, Any], status: int | None, is_stream: bool, events: list[tuple[Any, Any]]
) -> Reading | None:
    if not events or not all(isinstance(data, dict) for _, data in events):
        return None
    reading, exchange = Reading(), Exchange(request, status != 200, is_stream, [Event(*each) for each in events])
    importlib.import_module(f"{__name__}.{_CLIENTS[api]}").read(api, exchange, reading)
    return reading
