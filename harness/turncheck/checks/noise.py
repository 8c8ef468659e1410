"""How far apart two runs' probabilities are, and how much of that is healthy rounding."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.pairs import PairEvidence
from turncheck.history import ColdRun, History, Logprobs, Response, Turn

# Well above a healthy build's rounding and below any faulty restore seen: see docs/measurements.md.
TOLERANCE = 1e-3
NOISE_MARGIN = 10
# Past some size, rounding no longer compounds: with quantised weights, healthy differences are all much alike.
LARGE_DIFFERENCE, LARGE_NOISE_MARGIN = 1.0, 3
LOSSY_BOUND = 0.08  # on a generated model, with flash attention or a cache of 16 bits or fewer
UNDERFLOW = -80.0  # below this, a 32-bit probability loses its digits
NEGLIGIBLE = -20.0  # a log-probability so low that its own rounding nears the tolerance
# A model's noise is sampled at these tokens of its continuation of this text.
SAMPLE_TEXT = (
    "A harbour town keeps 12 ferries, and each of them crosses the bay twice a day. On Monday the tide was late, "
    "so the clerk wrote down which boats had left, which were waiting, and why. Her notes begin:"
)
SAMPLED_PLACES = range(4, 40, 5)


def distance(one: Logprobs, other: Logprobs) -> float:
    """The largest difference. A token that one list lacks is at most as likely as that list's last."""

    def excess(these: Logprobs, those: Logprobs) -> float:
        floor = min(those.values())
        return max(value - max(those.get(token, floor), UNDERFLOW) for token, value in these.items())

    return max(excess(one, other), excess(other, one), 0.0)


def within_rounding(one: Any, other: Any) -> bool:
    if not (isinstance(one, float) and isinstance(other, float)):
        return False
    return abs(one - other) <= TOLERANCE or max(one, other) < NEGLIGIBLE


class Difference(NamedTuple):
    size: float
    what: str
    code: Code | None = None  # None: at the first token, whose cause the conversation's shape must tell


def error_of(turn: Turn, response: Response | None) -> float | None:
    """The largest difference from the cold run."""
    if not (response and response.logprobs and turn.cold.logprobs):
        return None
    return largest(turn, response, turn.cold)


def largest(turn: Turn, response: Response, cold: ColdRun) -> float:
    return max(each.size for each in differences(turn, response, cold))


def differences(turn: Turn, response: Response, cold: ColdRun) -> Iterator[Difference]:
    assert response.logprobs
    assert cold.logprobs
    yield Difference(distance(response.logprobs, cold.logprobs), "next-token log-probabilities")
    along = Code.AFTER_SHIFT if turn.logged("cut") else Code.ALONG_THE_REPLY
    for index, (warm, fresh) in enumerate(zip(response.top_logprobs, cold.top_logprobs, strict=False)):
        yield Difference(_largest_gap(warm, fresh), f"the log-probabilities of the reply's token {index + 1}", along)
        if response.generated_ids[index] != cold.generated_ids[index]:
            break
    if response.last_logprobs and cold.last_logprobs:
        size = distance(_likely(response.last_logprobs), _likely(cold.last_logprobs))
        yield Difference(size, f"the log-probabilities of the reply's token {len(response.generated_ids)}", along)
    for number, other in enumerate(response.other_choices, 2):
        what = f"the log-probabilities of choice {number}"
        if other.logprobs:
            yield Difference(distance(other.logprobs, cold.logprobs), what, Code.CHOICES_DIFFER)
        for index, (own, first) in enumerate(zip(other.top_logprobs, response.top_logprobs, strict=False)):
            yield Difference(_largest_gap(own, first), f"{what}, at its token {index + 1},", Code.CHOICES_DIFFER)
            if other.generated_ids[index] != response.generated_ids[index]:
                break


def _largest_gap(these: Sequence[float], those: Sequence[float]) -> float:
    pairs = zip(these, those, strict=False)
    return max((abs(one - other) for one, other in pairs if max(one, other) > NEGLIGIBLE), default=0)


def _likely(logprobs: Logprobs) -> Logprobs:
    return {token: value for token, value in logprobs.items() if value > NEGLIGIBLE} or logprobs


def measured(evidence: Evidence) -> float | None:
    """The largest difference between runs that no cache took part in."""
    turns = evidence.history.turns
    pairs = [(turn.cold.logprobs, turn.cold.control) for turn in turns]
    sampled = [turn.cold.noise for turn in turns if turn.cold.noise is not None]
    if not (evidence.conditions.exact or sampled or any(one and other for one, other in pairs)):
        return None
    if evidence.conditions.fresh and turns[0].response and not turns[0].overlapped:
        pairs.append((turns[0].cold.logprobs, turns[0].response.logprobs))
    return max([*sampled, *(distance(one, other) for one, other in pairs if one and other)], default=0.0)


def healthy_limit(evidence: Evidence) -> float:
    """The largest difference that may be healthy."""
    is_lossy = evidence.conditions.lossy and evidence.conditions.generated
    return max(LOSSY_BOUND if is_lossy else 0, limit_for(measured(evidence) or 0))


def limit_for(noise: float) -> float:
    return max(TOLERANCE, min(noise * NOISE_MARGIN, LARGE_DIFFERENCE), noise * LARGE_NOISE_MARGIN)


def on_repeat(history: History) -> float:
    """A fresh server's first turn and its cold run do the very same work."""
    first = history.turns[0]
    warm, cold = first.response and first.response.logprobs, first.cold.logprobs
    return distance(warm, cold) if warm and cold and history.conditions.fresh and not first.overlapped else 0


def is_a_tie(was: Response, now: Response, at: int) -> bool:
    """Each side took its likeliest token, and gave it the same probability, which leaves room for the other's."""
    chosen = [each.generated_logprobs[at] for each in (was, now) if at < len(each.generated_logprobs)]
    return len(chosen) == 2 and abs(chosen[0] - chosen[1]) <= TOLERANCE and max(chosen) <= math.log(0.5) + TOLERANCE


def excuse_of_batching(pair: PairEvidence) -> str | None:
    """With 16-bit caches, or a real model, the same prompt in other batches gives other probabilities."""
    if any(side.history.conditions.exact and not side.history.conditions.lossy for side in (pair.before, pair.after)):
        return None
    batched_alike = all(each.before.turn.prefilled == each.after.turn.prefilled for each in pair.so_far)
    if batched_alike and not pair.depends_on_timing:
        return None
    return "the sides reused different parts of their caches, which may be all that it shows"


def rounds_alike(pair: PairEvidence) -> bool:
    """Whether the two sides' probabilities should agree on this turn."""
    is_corrupt = any(each.before.corruptions or each.after.corruptions for each in pair.so_far)
    return not is_corrupt and excuse_of_batching(pair) is None and on_repeat(pair.before.history) <= TOLERANCE


def rounds_by_batches(pair: PairEvidence) -> bool:
    """A lossy cache rounds by what shares a batch. It counts as chance only if the unchanged side rounds as much."""
    error = error_of(pair.after.turn, pair.after.turn.response)
    if error is None or not (pair.before.history.conditions.lossy and excuse_of_batching(pair)):
        return False
    rounding = max(error_of(turn, turn.response) or 0 for turn in pair.before.history.turns)
    return TOLERANCE < error <= min(rounding * NOISE_MARGIN, LOSSY_BOUND)


def sides_agree(pair: PairEvidence) -> bool:
    was, now = (side.turn.response and side.turn.response.logprobs for side in (pair.before, pair.after))
    return bool(was and now and distance(was, now) <= TOLERANCE)
