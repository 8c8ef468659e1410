"""Whether both sides send the same response: its status, its content type, every field and every event."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from turncheck.apis import streams
from turncheck.checks import documents, noise
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.documents import Comparer, Difference
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.history import Response

# Some APIs and servers count only the prefilled tokens in these.
_PROMPT_COUNTS = {"prompt_tokens", "input_tokens", "total_tokens", "prompt_eval_count"}
_CHUNK_PARTS = ("tool_calls", "content", "reasoning_content")
_BODY, _EMPTY_CHUNK = "the response", "a chunk without text"


class Event(NamedTuple):
    kind: str
    choice: int  # the chunks of several choices come in any order
    data: Any


class WholeResponse(Check):
    name = "response"
    unexplained = frozenset({Code.OTHER_RESPONSE})
    also_waived_by = ("answer", "protocol", "counters", "errors")

    def compare(self, pair: PairEvidence) -> Judgement | None:
        """Fields and events may be added. A turn whose prompt or reply differs is left to the checks of those."""
        was, now = pair.before.turn.response, pair.after.turn.response
        if not (was and now and was.ended == now.ended == "whole") or (was.error is None) != (now.error is None):
            return None
        if pair.same_prompt is False or was.words != now.words:
            return None
        if _wrote_otherwise(was, now) and not noise.rounds_alike(pair):
            return unknown("another choice differs, and so does the rounding of the two sides")
        if was.is_shortened or now.is_shortened:
            return unknown("the response is too long to have been recorded whole")
        old, new = _events(was), _events(now)
        if any(isinstance(each.data, str) and each.data.startswith("{") for each in old):
            return unknown("the unchanged side's response, as it was recorded, is not JSON")
        comparer = _comparer(pair)
        found = [*_of_the_head(was, now), *_of_the_events(old, new, comparer), *_ids_used_again(pair, comparer)]
        if _is_fixed_here(pair):
            found = [each for each in found if each.is_loss and was.error is None]
        if (first := documents.gravest(found)) is None:
            return PASS
        code = Code.PART_GONE if first.is_loss else Code.OTHER_RESPONSE
        return fail(code, _summary(first), excerpt=first.values)


def _comparer(pair: PairEvidence) -> Comparer:
    was, now = pair.before.turn.counts, pair.after.turn.counts
    # With the same reply and as many drafts, another count of accepted ones is no gain that `cost` could trust.
    work = [(each.prefilled, each.drafted) for each in (was, now)]
    is_same_work = work[0] == work[1] and not (pair.depends_on_timing or pair.drafted_past_the_end)
    loose = frozenset() if is_same_work else documents.WORK | _PROMPT_COUNTS
    rounds_alike = noise.rounds_alike(pair) and noise.sides_agree(pair)  # if not, `answer` says so
    return Comparer(loose, rounds_alike, is_named_by_us=pair.after.history.conditions.exact)


def _wrote_otherwise(was: Response, now: Response) -> bool:
    return [each.generated_ids for each in was.other_choices] != [each.generated_ids for each in now.other_choices]


def _is_fixed_here(pair: PairEvidence) -> bool:
    """A response that was wrong differs by right."""
    wrong = [each.check for each in pair.before.findings if not pair.before.checks[each.check].judges_work]
    return any(pair.after.status(each) == "pass" for each in wrong)


def _events(response: Response) -> list[Event]:
    if not response.is_stream:
        return [Event(_BODY, 0, _parsed(response.body))]
    return [_event(each.name, _parsed(each.data)) for each in streams.events(response.body)]


def of_parsed_streams(was: Sequence[Any], now: Sequence[Any], comparer: Comparer) -> Iterator[Difference]:
    """The APIs that name their events repeat the name as `type`."""

    def event(data: Any) -> Event:
        return _event(data.get("type", "message") if isinstance(data, dict) else "message", data)

    return _of_the_events(list(map(event, was)), list(map(event, now)), comparer)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _event(name: str, data: Any) -> Event:
    """A chat stream does not name its events, and so they are told apart by what they carry."""
    if name != "message":
        return Event(f"a `{name}` event", 0, data)
    if not isinstance(data, dict):
        return Event("the stream's last line" if data == streams.DONE else "a line of the stream", 0, data)
    choices = data.get("choices")
    if not (isinstance(choices, list) and choices and isinstance(choice := choices[0], dict)):
        return Event(
            next((f"a chunk with `{key}`" for key in ("error", "usage") if data.get(key)), _EMPTY_CHUNK), 0, data
        )
    delta = choice["delta"] if isinstance(choice.get("delta"), dict) else {}
    carried = [key for key in ("finish_reason", "text") if choice.get(key)] + list(filter(delta.get, _CHUNK_PARTS))
    index = choice.get("index")
    kind = f"a chunk with `{carried[0]}`" if carried else _EMPTY_CHUNK
    return Event(kind, index if isinstance(index, int) else 0, data)


def _of_the_head(was: Response, now: Response) -> Iterator[Difference]:
    if was.status != now.status:
        yield Difference(("the HTTP status",), f"is {now.status}, and was {was.status}", was.status, now.status)
    if was.content_type != now.content_type:
        old, new = (each.content_type.partition(";")[0].strip().lower() for each in (was, now))
        yield Difference(("the content type",), "differs", was.content_type, now.content_type, is_loss=old != new)


def _of_the_events(old: Sequence[Event], new: Sequence[Event], comparer: Comparer) -> Iterator[Difference]:
    were, are = _by_kind(old), _by_kind(new)
    for (kind, choice), these in were.items():
        those = are[kind, choice]
        if kind == _EMPTY_CHUNK and len(those) > len(these):
            those = _likest(these, those, comparer)
        if len(these) == len(those):
            for one, other in zip(these, those, strict=True):
                yield from comparer.differences(one, other, (kind,))
        elif not those:
            yield Difference((kind,), "is gone", these[0], is_loss=True)
        else:
            # The same text may come in fewer pieces.
            is_loss = len(those) < len(these) and "chunk" not in kind and "delta" not in kind
            what = f"comes {len(those):,} times, and came {len(these):,} times"
            yield Difference((kind,), what, these[0], those[0], is_loss)
            yield from (each for each in comparer.differences(these[0], those[0], (kind,)) if each.is_loss)
    for choice in sorted({choice for _, choice in were}):
        was, now = (_order(each, choice, were.keys()) for each in (old, new))
        if was != now:
            yield Difference(("the order of the events",), "differs", was, now)


def _by_kind(events: Sequence[Event]) -> dict[tuple[str, int], list[Any]]:
    grouped = defaultdict(list)
    for each in events:
        grouped[each.kind, each.choice].append(each.data)
    return grouped


def _likest(these: Sequence[Any], those: Sequence[Any], comparer: Comparer) -> list[Any]:
    """For each of these, the one of those that differs least from it."""

    def distance(one: Any, other: Any) -> int:
        return len(list(Comparer(comparer.loose, comparer.rounds_alike).differences(one, other)))

    return [min(those, key=lambda other: distance(one, other)) for one in these]


def _order(events: Sequence[Event], choice: int, known: Any) -> list[str]:
    own = (each for each in events if each.choice == choice and (each.kind, choice) in known)
    return [kind for kind, _ in itertools.groupby(each.kind for each in own if each.kind != _EMPTY_CHUNK)]


def _ids_used_again(pair: PairEvidence, comparer: Comparer) -> Iterator[Difference]:
    """A server that makes its ids from the time repeats them by chance, so this asks for a generated model."""
    if not pair.before.history.conditions.generated:
        return
    earlier = [(each.before.turn.response, each.after.turn.response) for each in pair.so_far[:-1]]
    for old, new in comparer.ids:
        if any(was and now and json.dumps(new) in now.body and json.dumps(old) not in was.body for was, now in earlier):
            yield Difference(("an id",), "repeats that of an earlier turn", old, new, is_loss=True)


def _summary(difference: Difference) -> str:
    where, *keys = difference.keys
    return f"`{documents.path(tuple(keys))}` of {where} {difference.what}" if keys else f"{where} {difference.what}"
