"""Whether an answer from the cache equals one without it."""

from turncheck.checks import noise
from turncheck.checks.assertions import Assertion, Measure, part
from turncheck.checks.base import Change, Check, Transition, larger_error
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import Judgement, Result, fail, passed, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.history import Response, Turn

_TEXTS: tuple[Measure, ...] = ("reasoning", "content")
TWO_BATCHES = 1024  # tokens, at the usual 512 in a physical batch


class State(Check):
    name = "state"
    gravity = 2
    judges_every_turn = judges_the_cache = judges_correctness = shows_corruption = True

    def judge(self, evidence: Evidence) -> Judgement | None:
        """A warm turn's reply, and the probabilities along it, equal those of a cold run of the same build."""
        turn = evidence.turn
        if turn.request.is_dictated or turn.cold.skipped:
            return None
        if not turn.answered:
            return evidence.unanswered()
        response = evidence.response
        if turn.twin and evidence.twin_did_the_same_work and evidence.twin_said_the_same:
            response = turn.twin
        if wrong := _wrong_draft(evidence, response):
            return wrong
        if not turn.cold.logprobs:
            return unknown(turn.cold.missing or "the cold run gave no log-probabilities")
        if not response.logprobs:
            return unknown("the response has no log-probabilities")
        differences = list(noise.differences(turn, response, turn.cold))
        largest, limit = max(differences, key=lambda each: each.size), noise.healthy_limit(evidence)
        if largest.size <= noise.TOLERANCE or (
            largest.size <= limit and _equals_the_run_in_like_batches(turn, response)
        ):
            return passed(_close_to_cold(limit))
        # The earliest, since the later ones follow from it.
        return _judged(evidence, next((each for each in differences if each.size > limit), largest))

    def how_worse(self, pair: PairEvidence, was: Result, now: Result) -> str | None:
        """Its codes are guesses at a cause, so only the error's size counts."""
        return larger_error(was, now)

    def did_the_same(self, pair: PairEvidence) -> bool:
        return noise.sides_agree(pair)

    def is_unknown_by_chance(self, pair: PairEvidence) -> bool:
        return super().is_unknown_by_chance(pair) or noise.rounds_by_batches(pair) or _shows_more_of_the_same(pair)

    def new_failure(self, pair: PairEvidence, was: Result | None, now: Result) -> Change:
        return (Transition.UNTOLD, now) if _shows_more_of_the_same(pair) else super().new_failure(pair, was, now)


def _shows_more_of_the_same(pair: PairEvidence) -> bool:
    """The sides say the same, and only the changed one gives the probabilities that a difference shows in."""
    was, now = pair.before.turn.response, pair.after.turn.response
    if not (was and now and was.logprobs and now.logprobs):
        return False
    old, new = ([each.words, *(other.content for other in each.other_choices)] for each in (was, now))
    starts_alike = noise.distance(was.logprobs, now.logprobs) <= noise.healthy_limit(pair.after.evidence)
    return old == new and starts_alike and sum(map(bool, was.top_logprobs)) < sum(map(bool, now.top_logprobs))


def _close_to_cold(limit: float) -> Assertion:
    return Assertion("cold_distance", "<=", limit)


def _equals_the_run_in_like_batches(turn: Turn, response: Response) -> bool:
    alike = turn.cold.alike
    return bool(
        alike
        and alike.logprobs
        and all(each.size <= noise.TOLERANCE for each in noise.differences(turn, response, alike))
    )


def _judged(evidence: Evidence, difference: noise.Difference) -> Judgement:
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
    if noise.measured(evidence) is None or (difference.code and not conditions.generated):
        return unknown(f"{differs}; this server's noise is not known, so that may be healthy")
    if difference.size <= (limit := noise.healthy_limit(evidence)):
        return unknown(f"{differs}, too near the noise between healthy runs (up to {limit:.2g}) to tell")
    log = turn.lines("restored", "reprocess", "shifted", "cut")
    return fail(
        difference.code or _cause(evidence),
        f"{differs} (healthy: under {limit:.2g})",
        log,
        difference.size,
        assertions=[_close_to_cold(limit)],
    )


def _wrong_draft(evidence: Evidence, response: Response) -> Judgement | None:
    """A draft may be accepted only if it is the token that the model would have chosen."""
    request, cold, conditions = evidence.turn.request, evidence.turn.cold, evidence.conditions
    is_steered = request.own_fields or request.body.keys() & {"logit_bias", "tool_choice"} or response.tool_calls
    if not response.counts.drafted or not conditions.plain_sampling or is_steered:
        return None
    follows_cold = not cold.speculated and conditions.exact
    for index, (token, top_logprobs) in enumerate(zip(response.generated_ids, response.top_logprobs, strict=False)):
        follows_cold = follows_cold and index < len(cold.generated_ids)
        if top_logprobs:
            shortfall = top_logprobs[0] - response.generated_logprobs[index]
        elif follows_cold and token != cold.generated_ids[index] and len(cold.top_logprobs[index]) == 2:
            shortfall = cold.top_logprobs[index][0] - cold.top_logprobs[index][1]
        else:
            shortfall = 0
        if shortfall > noise.TOLERANCE:
            message = f"with speculation, the reply's token {index + 1} is not the likeliest, though it is greedy"
            return fail(
                Code.WRONG_DRAFT,
                f"{message}: its log-probability is lower by at least {shortfall:.2g}",
                assertions=[Assertion(each, "==", like=part("cold", each)) for each in _TEXTS],
            )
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
