from harness.checks.evidence import Evidence
from harness.codes import Code
from harness.findings import PASS, Judgement, fail, unknown
from harness.history import Logprobs

# Well above a healthy build's rounding and below any faulty restore seen: see docs/checks.md.
TOLERANCE = 1e-3
NOISE_MARGIN = 10
TWO_BATCHES = 1024


def check(evidence: Evidence) -> Judgement | None:
    """A warm turn's next-token log-probabilities equal those of a cold run of the same build."""
    turn = evidence.turn
    if not turn.answered:
        return evidence.unanswered()
    warm, cold = evidence.response.logprobs, turn.cold.logprobs
    if not cold:
        return unknown(turn.cold.missing or "the cold run gave no log-probabilities")
    if not warm:
        return unknown("the response has no log-probabilities")
    difference = distance(warm, cold)
    if difference <= TOLERANCE:
        return PASS

    differs = f"next-token log-probabilities differ from a cold run of the same build by {difference:.2g}"
    if not evidence.earlier and evidence.conditions.fresh and not turn.overlapped:
        return unknown(f"{differs} with nothing cached, so this build does not repeat itself")
    if turn.counts.cached and (shifts := [line for each in evidence.so_far for line in each.lines("shifted")]):
        return unknown(f"{differs}; the server moved a part of its cache, which is approximate by design", shifts[-1:])
    noise = _noise(evidence)
    if noise is None:
        return unknown(f"{differs}; this server's noise is not known, so that may be healthy")
    limit = max(TOLERANCE, noise * NOISE_MARGIN)
    if difference <= limit:
        return unknown(f"{differs}, too near the noise between healthy runs ({noise:.2g}) to tell")
    log = turn.lines("restored", "reprocess")
    return fail(_cause(evidence), f"{differs} (healthy: under {limit:.2g})", log, difference)


def _cause(evidence: Evidence) -> Code:
    """A guess from the conversation's shape, made to tell one bug from another."""
    so_far, window = evidence.so_far, evidence.conditions.window
    if evidence.follows_slot_restore:
        return Code.AFTER_SLOT_RESTORE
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
        return max(value - those.get(token, floor) for token, value in these.items())

    return max(excess(one, other), excess(other, one), 0.0)


def _noise(evidence: Evidence) -> float | None:
    """The largest difference between runs that no cache took part in."""
    turns = evidence.history.turns
    pairs = [(turn.cold.logprobs, turn.cold.control) for turn in turns]
    if not evidence.conditions.exact and not any(one and other for one, other in pairs):
        return None
    if evidence.conditions.fresh and turns[0].response and not turns[0].overlapped:
        pairs.append((turns[0].cold.logprobs, turns[0].response.logprobs))
    return max((distance(one, other) for one, other in pairs if one and other), default=0.0)
