"""Whether a step does what its scenario says that it must."""

from turncheck.checks.assertions import ANSWERED, REFUSED, Assertion
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import Judgement, fail, passed, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.history import Expectation
from turncheck.system.printable import shortened


class Expected(Check):
    name = "expected"
    follows_the_order = True

    def judge(self, evidence: Evidence) -> Judgement | None:
        expectation = evidence.turn.request.expectation
        return _of_the_step(evidence, expectation) if expectation else None

    def is_unknown_by_chance(self, pair: PairEvidence) -> bool:
        return super().is_unknown_by_chance(pair) or pair.follows_a_race


def _of_the_step(evidence: Evidence, expected: Expectation) -> Judgement | None:
    turn, response = evidence.turn, evidence.response
    held: list[Assertion] = []
    if expected.refused is not None and response.ended == "whole":
        held.append(REFUSED if expected.refused else ANSWERED)
        if expected.refused == turn.answered:
            did, quoted = ("answered", "") if turn.answered else ("refused", f'"{response.error}"')
            message = f"the scenario expects otherwise, but the server {did} it"
            return fail(Code.NOT_AS_EXPECTED, message, excerpt=quoted, assertions=held)
    if not turn.answered:
        return passed(*held) if held else unknown("the turn was not answered")
    if expected.reply is not None:
        held.append(Assertion("content", "contains", expected.reply))
        if expected.reply not in response.content:
            quoted = f"{shortened(expected.reply, 80)!r} is not in {shortened(response.content, 80)!r}"
            return fail(Code.NOT_AS_EXPECTED, "the reply lacks the expected text", excerpt=quoted, assertions=held[-1:])
    if (expected.most_prefilled, expected.least_cached) == (None, None):
        return passed(*held)
    if any(each.missed_its_moment for each in evidence.so_far):
        return unknown("a request is not seen to have arrived at its moment, on which the cache depends")
    prefilled, cached, log = turn.prefilled, turn.counts.cached, turn.lines("restored", "reprocess", "evicted")
    if prefilled is None or cached is None:
        return unknown("the server did not say how many tokens it processed")
    if expected.most_prefilled is not None:
        held.append(Assertion("prefilled", "<=", expected.most_prefilled))
        if prefilled > expected.most_prefilled:
            message = f"prefilled {prefilled:,} tokens; the scenario expects at most {expected.most_prefilled:,}"
            return fail(Code.NOT_AS_EXPECTED, message, log, assertions=held[-1:])
    if expected.least_cached is not None:
        held.append(Assertion("cached", ">=", expected.least_cached))
        if cached < expected.least_cached:
            message = f"reused {cached:,} tokens; the scenario expects at least {expected.least_cached:,}"
            return fail(Code.NOT_AS_EXPECTED, message, log, assertions=held[-1:])
    return passed(*held)
