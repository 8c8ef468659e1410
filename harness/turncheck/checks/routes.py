"""Whether the server's other routes answer as expected."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from turncheck.checks import documents, noise
from turncheck.checks.assertions import Assertion, Relation, part
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.documents import Keys, shown
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.history import Turn

_NOT_OFFERED = (404, 501)
_MOST_ASSERTED = 20  # differences in one answer
# These differ between two requests that a scenario says are answered alike.
VARYING = frozenset(
    {
        *("id", "id_task", "id_slot", "item_id", "call_id", "created", "created_at", "completed_at", "model"),
        *("timings", "time_ms", "cache", "processed", "n_written", "n_read", "system_fingerprint", "message"),
        *("prompt_tokens_details", "input_tokens_details", "cache_read_input_tokens", "generation_settings"),
    }
)


class Routes(Check):
    name = "routes"

    def judge(self, evidence: Evidence) -> Judgement | None:
        """Each request that follows the conversation gets the status and the answer that its scenario expects."""
        if not evidence.turn.request.follow_ups:
            return None
        judged = each_follow_up(evidence.turn)
        failed = [each for each in judged if each.status == "fail"]
        return next(iter(failed), None) or next((each for each in judged if each.status == "unknown"), PASS)


def each_follow_up(turn: Turn) -> list[Judgement]:
    return [_judged(turn, index) for index in range(len(turn.request.follow_ups))]


def title(turn: Turn, index: int) -> str:
    return f"request {index + 1} of `then`, to {turn.request.follow_ups[index].route.partition('?')[0]}"


def _judged(turn: Turn, index: int) -> Judgement:
    asked, which = turn.request.follow_ups[index], title(turn, index)
    if index >= len(turn.route_answers):
        return unknown(f"{which}, was never sent")
    answer, status = turn.route_answers[index], [has_status(index, asked.status)]
    if answer.status is None:
        return fail(Code.ROUTE_NOT_AS_EXPECTED, f"{which}, got no whole answer", assertions=status)
    if answer.status not in asked.status:
        summary, quoted = f"{which}, got HTTP {answer.status} and not {asked.status[0]}", shown(answer.content)
        if answer.status in _NOT_OFFERED:
            return replace(unknown(summary, excerpt=quoted), assertions=status)
        return fail(Code.ROUTE_NOT_AS_EXPECTED, summary, excerpt=quoted, assertions=status)

    def lack(summary: str, found: Iterator[Difference]) -> Judgement | None:
        if not (listed := list(found)):
            return None
        assertions = assertions_of(index, answer.status, listed)
        return fail(Code.ROUTE_NOT_AS_EXPECTED, f"{which}, {summary}", excerpt=listed[0].text, assertions=assertions)

    if asked.has is not None and (
        failure := lack("is not answered as expected", differences(asked.has, answer.content))
    ):
        return failure
    if asked.like is None:
        return PASS
    earlier = zip(turn.request.follow_ups[:index], turn.route_answers, strict=False)
    model = [other for each, other in earlier if each.name == asked.like][-1]
    wanted = model.content
    if asked.keys:
        is_complete = isinstance(wanted, dict) and wanted.keys() >= set(asked.keys)
        wanted = {key: wanted[key] for key in asked.keys} if is_complete else None
    if model.status != answer.status or wanted is None:
        return unknown(f"{which}, cannot be compared with the answer to `{asked.like}`")
    return lack(f"is not answered like `{asked.like}`", differences(wanted, answer.content, VARYING)) or PASS


class Difference(NamedTuple):
    text: str
    keys: Keys  # that lead to it
    relation: Relation
    wanted: Any


def differences(wanted: Any, got: Any, ignored: frozenset[str] = frozenset(), keys: Keys = ()) -> Iterator[Difference]:
    """Where `got` does not hold `wanted`. A mapping may have more keys, and a list more mappings at its end."""
    path = documents.path(("answer", *keys))
    if isinstance(wanted, dict) and isinstance(got, dict):
        for key in (each for each in wanted if each not in ignored):
            if key not in got:
                yield Difference(f"{path}.{key} is missing", keys, "contains", key)
            else:
                yield from differences(wanted[key], got[key], ignored, (*keys, key))
    elif isinstance(wanted, list) and isinstance(got, list):
        may_go_on = bool(wanted) and isinstance(wanted[0], dict)
        if len(got) < len(wanted) or (len(got) > len(wanted) and not may_go_on):
            yield Difference(f"{path} has {len(got)} items and not {len(wanted)}", keys, "of length", len(wanted))
        for index, (one, other) in enumerate(zip(wanted, got, strict=False)):
            yield from differences(one, other, ignored, (*keys, index))
    elif wanted != got and not noise.within_rounding(wanted, got):
        relation: Relation = "near" if isinstance(wanted, float) and isinstance(got, float) else "=="
        yield Difference(f"{path} is {shown(got)} and not {shown(wanted)}", keys, relation, wanted)


def assertions_of(index: int, status: int | None, found: Iterable[Difference]) -> list[Assertion]:
    listed = itertools.islice(found, _MOST_ASSERTED)
    assertions = [Assertion(part("then", index, "body", *each.keys), each.relation, each.wanted) for each in listed]
    return [has_status(index, [status or 0]), *assertions]


def has_status(index: int, statuses: list[int]) -> Assertion:
    return Assertion(part("then", index, "status"), "in", [*statuses])
