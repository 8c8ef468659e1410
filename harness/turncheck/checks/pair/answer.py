import math

from turncheck.checks import state
from turncheck.checks.codes import Code
from turncheck.checks.contrast import parting_point
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.checks.pair.evidence import PairEvidence
from turncheck.history import History, Logprobs, Response
from turncheck.system.printable import shortened


def check(pair: PairEvidence) -> Judgement | None:
    """The same tokens give the same probabilities from a cold cache, and the same greedy text and calls."""
    if not pair.both_answered or pair.same_prompt is False:
        return None
    if reason := pair.before.history.conditions.no_answers or pair.after.history.conditions.no_answers:
        return unknown(reason)
    if _phrases(pair.before.history) != _phrases(pair.after.history):
        return unknown("the sides' templates differ in syntax, so that each has a generated model of its own")
    was, now = pair.before.turn, pair.after.turn
    assert was.response
    assert now.response
    cold = _probabilities(pair, was.cold.logprobs, now.cold.logprobs, "from a cold cache")
    # A reply from a corrupt cache is a finding already, and differs by right once that is mended.
    if cold.status == "fail" or "fail" in (pair.before.status("state"), pair.after.status("state")):
        return cold
    warm = _probabilities(pair, was.response.logprobs, now.response.logprobs, "in the conversation")
    reply = _reply(pair, was.response, now.response)
    if differing := next((each for each in (warm, reply) if each.status == "fail"), None):
        if reason := _may_be_noise(pair):
            return unknown(f"{differing.message}; {reason}")
        return (_drift(pair) if cold.status == "pass" else None) or differing
    if reply.status == "unknown":
        return reply
    return PASS if "pass" in (cold.status, warm.status) else cold


def _phrases(history: History) -> list[str]:
    language = history.conditions.language
    return [*language.openers, *(each.script.text for each in language.phrases)] if language else []


def _drift(pair: PairEvidence) -> Judgement | None:
    """Where rounding hides a fault from `state`, the unchanged side shows how little of it there is in this turn."""
    was, now = (state.error_of(side.turn, side.turn.response) for side in (pair.before, pair.after))
    if was is None or now is None or now <= max(state.TOLERANCE, was) * state.NOISE_MARGIN:
        return None
    message = f"the cold runs agree, but the conversation now differs from its own by {now:.2g}, up from {was:.2g}"
    return fail(Code.DRIFTED, message, size=now)


def _probabilities(pair: PairEvidence, was: Logprobs | None, now: Logprobs | None, how: str) -> Judgement:
    if not (was and now):
        return unknown("the replies agree, but there are no log-probabilities to compare")
    difference = state.distance(was, now)
    if difference <= state.TOLERANCE:
        return PASS
    differs = f"{how}, the log-probabilities of the reply's token 1 differ by {difference:.2g}"
    if difference <= _repeat_noise(pair.before.history) * state.NOISE_MARGIN:
        return unknown(f"{differs}, and the unchanged side does not repeat itself any better")
    if common := [token for token in was if token in now]:
        token = max(common, key=lambda each: abs(was[each] - now[each]))
        text = pair.before.history.text_of([int(token)]) if token.isdecimal() else token
        differs += f": {text!r} has {was[token]:.4g} before and {now[token]:.4g} after"
    return fail(Code.OTHER_PROBABILITIES, differs, size=difference)


def _repeat_noise(history: History) -> float:
    """A fresh server's first turn and its cold run do the very same work."""
    first = history.turns[0]
    warm, cold = first.response and first.response.logprobs, first.cold.logprobs
    return state.distance(warm, cold) if warm and cold and history.conditions.fresh and not first.overlapped else 0


def _reply(pair: PairEvidence, was: Response, now: Response) -> Judgement:
    at = parting_point(was.generated_ids, now.generated_ids)
    old, new = _words(was), _words(now)
    has_ids = bool(was.generated_ids and now.generated_ids)
    if old != new:
        parted = has_ids and was.generated_ids != now.generated_ids
        where = f" from token {at + 1}" if parted else ""
        part = next(name for name in old if old[name] != new[name])
        start = max(0, parting_point(old[part], new[part]) - 20)
        before, after = (shortened(each[part][start:], 80) for each in (old, new))
        message = f"the reply differs{where}, in its {part}: before {before!r}, after {after!r}"
        if parted and _is_a_tie(was, now, at):
            return unknown(f"{message}; the two tokens are about equally likely")
        return fail(Code.OTHER_REPLY, message)
    limit = max(state.TOLERANCE, _repeat_noise(pair.before.history) * state.NOISE_MARGIN)
    for index, (one, other) in enumerate(zip(was.generated_logprobs[:at], now.generated_logprobs, strict=False)):
        if abs(one - other) > limit and was.is_rated(index) and now.is_rated(index):
            text = pair.before.history.text_of([was.generated_ids[index]])
            message = f"the reply's token {index + 1}, {text!r}, has {one:.4g} before and {other:.4g} after"
            return fail(Code.OTHER_PROBABILITIES, message, size=abs(one - other))
    return PASS


def _words(response: Response) -> dict[str, str]:
    """Without the calls' ids, which are random."""
    return {
        "reasoning": response.reasoning,
        "text": response.content,
        "calls": " ".join(f"{call.name}({call.arguments})" for call in response.tool_calls),
        "finish reason": response.finish_reason or "",
    }


def _is_a_tie(was: Response, now: Response, at: int) -> bool:
    """Each side took its likeliest token, and gave it the same probability, which leaves room for the other's."""
    chosen = [each.generated_logprobs[at] for each in (was, now) if at < len(each.generated_logprobs)]
    return (
        len(chosen) == 2
        and abs(chosen[0] - chosen[1]) <= state.TOLERANCE
        and max(chosen) <= math.log(0.5) + state.TOLERANCE
    )


def _may_be_noise(pair: PairEvidence) -> str | None:
    """With 16-bit caches, or a real model, the same prompt in other batches gives other probabilities."""
    if any(side.history.conditions.exact and not side.history.conditions.lossy for side in (pair.before, pair.after)):
        return None
    batched_alike = all(each.before.turn.prefilled == each.after.turn.prefilled for each in pair.so_far)
    if batched_alike and not pair.depends_on_timing:
        return None
    return "the sides reused different parts of their caches, which may be all that it shows"
