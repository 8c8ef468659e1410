from collections.abc import Iterator
from typing import NamedTuple

from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.history import ColdRun, Logprobs, Response, Turn

# Well above a healthy build's rounding and below any faulty restore seen: see docs/checks.md.
TOLERANCE = 1e-3
NOISE_MARGIN = 10
# Past some size, rounding no longer compounds: with quantised weights, healthy differences are all much alike.
LARGE_DIFFERENCE, LARGE_NOISE_MARGIN = 1.0, 3
TWO_BATCHES = 1024
LOSSY_BOUND = 0.08  # on a generated model, with flash attention or a cache of 16 bits or fewer
UNDERFLOW = -80.0  # below this, a 32-bit probability loses its digits
NEGLIGIBLE = -20.0  # a log-probability so low that its own rounding nears the tolerance


def check(evidence: Evidence) -> Judgement | None:
    """A warm turn's reply, and the probabilities along it, equal those of a cold run of the same build."""
    turn = evidence.turn
    if not turn.answered:
        return evidence.unanswered()
    said = evidence.response
    if turn.twin and evidence.twin_did_the_same_work and evidence.twin_said_the_same:
        said = turn.twin
    if wrong := _wrong_draft(evidence, said):
        return wrong
    if not turn.cold.logprobs:
        return unknown(turn.cold.missing or "the cold run gave no log-probabilities")
    if not said.logprobs:
        return unknown("the response has no log-probabilities")
    differences = list(_differences(turn, said, turn.cold))
    largest, limit = max(differences, key=lambda each: each.size), _limit(evidence)
    if largest.size <= TOLERANCE or (largest.size <= limit and _equals_the_run_in_like_batches(turn, said)):
        return PASS
    # The earliest, since the later ones follow from it.
    return _judged(evidence, next((each for each in differences if each.size > limit), largest))


def _limit(evidence: Evidence) -> float:
    """The largest difference that may be healthy."""
    is_lossy = evidence.conditions.lossy and evidence.conditions.generated
    noise = _noise(evidence) or 0
    above_noise = max(min(noise * NOISE_MARGIN, LARGE_DIFFERENCE), noise * LARGE_NOISE_MARGIN)
    return max(LOSSY_BOUND if is_lossy else TOLERANCE, above_noise)


def _equals_the_run_in_like_batches(turn: Turn, said: Response) -> bool:
    alike = turn.cold.alike
    return bool(alike and alike.logprobs and all(each.size <= TOLERANCE for each in _differences(turn, said, alike)))


class Difference(NamedTuple):
    size: float
    what: str
    code: Code | None = None  # None: at the first token, whose cause the conversation's shape must tell


def error_of(turn: Turn, said: Response | None) -> float | None:
    """The largest difference from the cold run."""
    if not (said and said.logprobs and turn.cold.logprobs):
        return None
    return max(each.size for each in _differences(turn, said, turn.cold))


def _differences(turn: Turn, said: Response, cold: ColdRun) -> Iterator[Difference]:
    assert said.logprobs
    assert cold.logprobs
    yield Difference(distance(said.logprobs, cold.logprobs), "next-token log-probabilities")
    along = Code.AFTER_SHIFT if turn.logged("cut") else Code.ALONG_THE_REPLY
    for index, (warm, fresh) in enumerate(zip(said.leaders, cold.leaders, strict=False)):
        gaps = [abs(one - other) for one, other in zip(warm, fresh, strict=False) if max(one, other) > NEGLIGIBLE]
        yield Difference(max(gaps, default=0), f"the log-probabilities of the reply's token {index + 1}", along)
        if said.generated_ids[index] != cold.generated_ids[index]:
            break
    if said.last_logprobs and cold.last_logprobs:
        size = distance(_likely(said.last_logprobs), _likely(cold.last_logprobs))
        yield Difference(size, f"the log-probabilities of the reply's token {len(said.generated_ids)}", along)
    for number, other in enumerate(said.other_choices, 2):
        what = f"the log-probabilities of choice {number}"
        if other.logprobs:
            yield Difference(distance(other.logprobs, cold.logprobs), what, Code.CHOICES_DIFFER)
        for index, (own, first) in enumerate(zip(other.leaders, said.leaders, strict=False)):
            gaps = [abs(one - two) for one, two in zip(own, first, strict=False) if max(one, two) > NEGLIGIBLE]
            yield Difference(max(gaps, default=0), f"{what}, at its token {index + 1},", Code.CHOICES_DIFFER)
            if other.generated_ids[index] != said.generated_ids[index]:
                break


def _likely(logprobs: Logprobs) -> Logprobs:
    return {token: value for token, value in logprobs.items() if value > NEGLIGIBLE} or logprobs


def _judged(evidence: Evidence, difference: Difference) -> Judgement:
    turn, conditions = evidence.turn, evidence.conditions
    differs = f"{difference.what} differ from a cold run of the same build by {difference.size:.2g}"
    if not evidence.earlier and conditions.fresh and not turn.overlapped and difference.code is None:
        return unknown(f"{differs} with nothing cached, so this build does not repeat itself")
    shifts = [line for each in evidence.so_far for line in each.lines("shifted", "cut")]
    # A recurrent state has no need to forget what a context shift drops.
    goes_on = conditions.needs_checkpoints and any(each.logged("cut") for each in evidence.so_far)
    is_approximate = goes_on or not conditions.exact_shifts
    if evidence.cache_was_moved and (turn.counts.cached or turn.logged("cut")) and is_approximate:
        return unknown(f"{differs}; the server moved a part of its cache, which is approximate by design", shifts[-1:])
    if conditions.ties_on_images and turn.request.images and not conditions.one_cache:
        return unknown(f"{differs}; for an image, this model's indexer picks among equal scores by the cache's layout")
    noise = _noise(evidence)
    if noise is None or (difference.code and not conditions.generated):
        return unknown(f"{differs}; this server's noise is not known, so that may be healthy")
    if difference.size <= (limit := _limit(evidence)):
        return unknown(f"{differs}, too near the noise between healthy runs (up to {limit:.2g}) to tell")
    log = turn.lines("restored", "reprocess", "shifted", "cut")
    return fail(difference.code or _cause(evidence), f"{differs} (healthy: under {limit:.2g})", log, difference.size)


def _wrong_draft(evidence: Evidence, said: Response) -> Judgement | None:
    """A draft may be accepted only if it is the token that the model would have chosen."""
    request, cold, conditions = evidence.turn.request, evidence.turn.cold, evidence.conditions
    is_steered = request.own_fields or request.body.keys() & {"logit_bias", "tool_choice"} or said.tool_calls
    if not said.counts.drafted or not conditions.plain_sampling or is_steered:
        return None
    follows_cold = not cold.speculated and conditions.exact
    for index, (token, leaders) in enumerate(zip(said.generated_ids, said.leaders, strict=False)):
        follows_cold = follows_cold and index < len(cold.generated_ids)
        if leaders:
            shortfall = leaders[0] - said.generated_logprobs[index]
        elif follows_cold and token != cold.generated_ids[index] and len(cold.leaders[index]) == 2:
            shortfall = cold.leaders[index][0] - cold.leaders[index][1]
        else:
            shortfall = 0
        if shortfall > TOLERANCE:
            message = f"with speculation, the reply's token {index + 1} is not the likeliest, though it is greedy"
            return fail(Code.WRONG_DRAFT, f"{message}: its log-probability is lower by at least {shortfall:.2g}")
        follows_cold = follows_cold and token == cold.generated_ids[index]
    return None


def _cause(evidence: Evidence) -> Code:
    """A guess from the conversation's shape, made to tell one bug from another."""
    so_far, window = evidence.so_far, evidence.conditions.window
    if evidence.follows_slot_restore:
        return Code.AFTER_SLOT_RESTORE
    if evidence.cache_was_moved:
        return Code.AFTER_SHIFT
    if window and any(turn.counts.cached and (turn.prefilled or 0) > TWO_BATCHES for turn in so_far):
        return Code.WINDOW_BATCHES
    if any(turn.logged("swapped") or turn.overlapped for turn in so_far):
        return Code.AMONG_CHATS
    if not any(turn.logged("restored") for turn in so_far):
        return Code.CORRUPT_CACHE
    return Code.STALE_WINDOW if window else Code.STALE_RESTORE


def distance(one: Logprobs, other: Logprobs) -> float:
    """The largest difference. A token that one list lacks is at most as likely as that list's last."""

    def excess(these: Logprobs, those: Logprobs) -> float:
        floor = min(those.values())
        return max(value - max(those.get(token, floor), UNDERFLOW) for token, value in these.items())

    return max(excess(one, other), excess(other, one), 0.0)


def _noise(evidence: Evidence) -> float | None:
    """The largest difference between runs that no cache took part in."""
    turns = evidence.history.turns
    pairs = [(turn.cold.logprobs, turn.cold.control) for turn in turns]
    if not evidence.conditions.exact and not any(one and other for one, other in pairs):
        return None
    if evidence.conditions.fresh and turns[0].response and not turns[0].overlapped:
        pairs.append((turns[0].cold.logprobs, turns[0].response.logprobs))
    sampled = [turn.cold.noise for turn in turns if turn.cold.noise is not None]
    return max([*sampled, *(distance(one, other) for one, other in pairs if one and other)], default=0.0)
