"""Whether both sides give the same answer to a prompt."""

from turncheck.checks import noise
from turncheck.checks.assertions import Assertion, part
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.checks.reply import parting_point, same_reply
from turncheck.history import History, Logprobs, Response
from turncheck.system.printable import excerpt


class Answer(Check):
    name = "answer"
    unexplained = frozenset({Code.OTHER_PROBABILITIES, Code.OTHER_REPLY})

    def compare(self, pair: PairEvidence) -> Judgement | None:
        """The same tokens give the same probabilities from a cold cache, and the same greedy text and calls."""
        if not pair.both_answered or pair.same_prompt is False or pair.after.turn.request.is_dictated:
            return None
        if reason := pair.before.history.conditions.no_answers or pair.after.history.conditions.no_answers:
            return unknown(reason)
        if _phrases(pair.before.history) != _phrases(pair.after.history):
            return unknown("the sides' templates differ in syntax, so that each has a generated model of its own")
        was, now = pair.before.turn, pair.after.turn
        assert was.response
        assert now.response
        cold = _probabilities(pair, was.cold.logprobs, now.cold.logprobs, is_cold=True)
        # A reply from a corrupt cache is a finding already, and differs by right once that is fixed.
        if cold.status == "fail" or "fail" in (pair.before.status("state"), pair.after.status("state")):
            return cold
        warm = _probabilities(pair, was.response.logprobs, now.response.logprobs, is_cold=False)
        reply = _reply(pair, was.response, now.response)
        if differing := next((each for each in (warm, reply) if each.status == "fail"), None):
            if reason := noise.excuse_of_batching(pair):
                return unknown(f"{differing.summary}; {reason}", excerpt=differing.excerpt)
            return (_drift(pair) if cold.status == "pass" else None) or differing
        if reply.status == "unknown":
            return reply
        return PASS if "pass" in (cold.status, warm.status) else cold


def _phrases(history: History) -> list[str]:
    language = history.conditions.language
    return [*language.openers, *(each.script.text for each in language.phrases)] if language else []


def _drift(pair: PairEvidence) -> Judgement | None:
    """Where rounding hides a fault from `state`, the unchanged side shows how little of it there is in this turn."""
    was, now = (noise.error_of(side.turn, side.turn.response) for side in (pair.before, pair.after))
    if was is None or now is None or now <= (limit := max(noise.TOLERANCE, was) * noise.NOISE_MARGIN):
        return None
    message = f"the cold runs agree, but the conversation now differs from its own by {now:.2g}, up from {was:.2g}"
    return fail(Code.DRIFTED, message, size=now, assertions=[Assertion("cold_distance", "<=", limit)])


def _probabilities(pair: PairEvidence, was: Logprobs | None, now: Logprobs | None, *, is_cold: bool) -> Judgement:
    if not (was and now):
        return unknown("the replies agree, but there are no log-probabilities to compare")
    difference = noise.distance(was, now)
    if difference <= noise.TOLERANCE:
        return PASS
    how = "from a cold cache" if is_cold else "in the conversation"
    differs = f"{how}, the log-probabilities of the reply's token 1 differ by {difference:.2g}"
    if difference <= noise.on_repeat(pair.before.history) * noise.NOISE_MARGIN:
        return unknown(f"{differs}, and the unchanged side does not repeat itself any better")
    quoted = ""
    if common := [token for token in was if token in now]:
        token = max(common, key=lambda each: abs(was[each] - now[each]))
        text = pair.before.history.text_of([int(token)]) if token.isdecimal() else token
        quoted = f"{text!r} has {was[token]:.4g} before and {now[token]:.4g} after"
    likeliest = sorted(common, key=was.__getitem__)[-3:]  # no rounding can push these off the list
    assertions = [
        Assertion(part("cold", "candidates", each) if is_cold else part("candidates", each), "near", was[each])
        for each in dict.fromkeys([*likeliest, token] if common else [])
        if was[each] > noise.UNDERFLOW and abs(was[each] - now[each]) > noise.TOLERANCE
    ]
    return fail(Code.OTHER_PROBABILITIES, differs, size=difference, excerpt=quoted, assertions=assertions)


def _unlisted(response: Response) -> int:
    """A stream may leave out tokens, such as accepted drafts. Then equal places hold different tokens of a reply."""
    unlisted = (response.counts.generated or 0) - len(response.generated_ids)
    # Some builds count the tokens of all choices.
    return unlisted and unlisted - sum(len(each.generated_ids) for each in response.other_choices)


def _reply(pair: PairEvidence, was: Response, now: Response) -> Judgement:
    at = parting_point(was.generated_ids, now.generated_ids)
    old, new = was.words, now.words
    has_ids = bool(was.generated_ids and now.generated_ids)
    is_in_step = was.generated_ids == now.generated_ids or _unlisted(was) == _unlisted(now) == 0
    if old != new:
        parted = has_ids and was.generated_ids != now.generated_ids
        where = f" from token {at + 1}" if parted and _unlisted(was) == _unlisted(now) else ""
        which = next(name for name in old if old[name] != new[name])
        start = max(0, parting_point(old[which], new[which]) - 20)
        before, after = (excerpt(each[which], start, start + 80) for each in (old, new))
        message, quoted = f"the reply differs{where}, in its {which}", f"before {before!r}, after {after!r}"
        if parted and noise.is_a_tie(was, now, at):
            return unknown(f"{message}; the two tokens are about equally likely", excerpt=quoted)
        return fail(Code.OTHER_REPLY, message, excerpt=quoted, assertions=same_reply(was))
    if not is_in_step:
        return PASS  # `response` says that the lists differ
    limit = max(noise.TOLERANCE, noise.on_repeat(pair.before.history) * noise.NOISE_MARGIN)
    for index, (one, other) in enumerate(zip(was.generated_logprobs[:at], now.generated_logprobs, strict=False)):
        is_rated = was.is_rated(index) and now.is_rated(index)
        if is_rated and abs(one - other) > limit and not noise.within_rounding(one, other):
            text = pair.before.history.text_of([was.generated_ids[index]])
            message = f"the reply's token {index + 1} has {one:.4g} before and {other:.4g} after"
            as_before = [Assertion(part("logprobs", index), "between", [one - limit, one + limit])]
            return fail(
                Code.OTHER_PROBABILITIES, message, size=abs(one - other), excerpt=repr(text), assertions=as_before
            )
    return PASS
