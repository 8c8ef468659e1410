"""Whether the token counts agree with each other."""

from turncheck.checks.assertions import Assertion
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail, passed, unknown

_LEFT_BY_A_SHIFT = 4  # tokens that `n_keep` cannot claim
_SUM = Assertion("prefilled_and_cached", "==", like="prompt")


class Counters(Check):
    name = "counters"
    judges_every_turn = judges_the_counts = True

    def judge(self, evidence: Evidence) -> Judgement | None:
        """Prefilled + cached = prompt, and response, log and tokenizer agree."""
        turn, counts = evidence.turn, evidence.turn.counts
        if not turn.answered:
            return evidence.unanswered()
        log = turn.lines("prompt", "prefilled")
        parts = turn.logged("prefilled")
        summed = None if counts.prefilled is None or counts.cached is None else counts.prefilled + counts.cached
        witnesses = {
            "prompt": {
                "in the response": counts.prompt,
                f"as {counts.prefilled} prefilled + {counts.cached} cached": summed,
                "in the log": next((event.tokens for event in turn.logged("prompt")), None),
                "when measured apart": turn.prompt.length,
            },
            "prefilled": {
                "in the response": counts.prefilled,
                "in the log": sum(event.tokens or 0 for event in parts) if parts else None,
            },
            "restored": _of_a_slot_file(evidence),
            "cached": {"in the timings": counts.cached, "in the usage": counts.cached_in_usage},
        }
        for what, statements in witnesses.items():
            stated = {source: count for source, count in statements.items() if count is not None}
            if len(set(stated.values())) > 1 or any(count < 0 for count in stated.values()):
                listed = ", ".join(f"{count:,} {source}" for source, count in stated.items())
                spread = max(stated.values()) - min(stated.values())
                summary = f"the {what} tokens number {listed}"
                return fail(Code.COUNTS_DISAGREE, summary, log, spread, assertions=_agreement(evidence))

        if not 0 <= (counts.accepted or 0) <= (counts.drafted or 0):
            return fail(
                Code.COUNTS_DISAGREE,
                f"of {counts.drafted or 0:,} drafted tokens, {counts.accepted:,} count as accepted",
                assertions=[Assertion("accepted", ">=", 0), Assertion("accepted", "<=", like="drafted")],
            )
        held = next((event for event in turn.logged("created") if event.whole_context), None)
        if held and counts.in_context is not None and counts.in_context < (held.tokens or 0):
            return fail(
                Code.CONTEXT_MISCOUNTED,
                f"the response says that the context holds {counts.in_context:,} tokens, the log {held.tokens:,}",
                [held.line],
            )
        if wrong := _wrong_shift(evidence):
            return wrong
        most = _most_reusable(evidence)
        if most is not None and (counts.cached or 0) > most:
            message = f"{counts.cached:,} tokens count as cached, but no earlier turn shares over {most:,}"
            return fail(
                Code.IMPOSSIBLE_REUSE,
                message,
                log,
                (counts.cached or 0) - most,
                assertions=[Assertion("cached", "<=", most)],
            )
        if counts.prefilled is None:
            return unknown("the response does not say how many tokens were prefilled")
        if not parts and (summed is None or turn.prompt.length is None):
            return unknown("neither log nor tokenizer is there to compare the response's counts with")
        return passed(_SUM) if summed is not None and counts.prompt is not None else PASS


def _agreement(evidence: Evidence) -> list[Assertion]:
    """Of those counts that a client can see."""
    turn, counts = evidence.turn, evidence.turn.counts
    saved = _of_a_slot_file(evidence).get("when saved")
    assertions = {
        Assertion("prompt", "==", turn.prompt.length): turn.prompt.length,
        _SUM: counts.cached,
        Assertion("cached", ">=", 0): counts.cached,
        Assertion("cached_in_usage", "==", like="cached"): counts.cached_in_usage,
        Assertion("slot_tokens", "==", saved): None if saved is None else turn.slot_tokens,
    }
    return [assertion for assertion, stated in assertions.items() if stated is not None]


def _wrong_shift(evidence: Evidence) -> Judgement | None:
    """A context shift keeps and drops what the request says. The generated models add no token at the start."""
    turn, conditions = evidence.turn, evidence.conditions
    keep, discard = turn.request.body.get("n_keep", 0), turn.request.body.get("n_discard", 0)
    if not (conditions.exact and conditions.language is None and isinstance(keep, int) and isinstance(discard, int)):
        return None
    for cut in turn.logged("cut"):
        filled = cut.filled or 0
        kept = min((conditions.context or 0) - _LEFT_BY_A_SHIFT, (turn.length or 0) if keep < 0 else keep)
        dropped = min(discard or (filled - kept) // 2, filled - kept - 1)
        if (cut.kept, cut.tokens) != (kept, dropped):
            message = f"a context shift keeps {cut.kept} tokens and drops {cut.tokens}, and not {kept} and {dropped}"
            return fail(Code.WRONG_SHIFT, message, [cut.line])
    return None


def _of_a_slot_file(evidence: Evidence) -> dict[str, int | None]:
    """A turn keeps the count of its last slot action alone."""
    saves = [each for each in evidence.so_far if each.request.slots_of("save")]
    if evidence.turn.request.slot_action != "restore" or not saves or saves[-1].request.slot_action != "save":
        return {}
    return {"when saved": saves[-1].slot_tokens, "when restored": evidence.turn.slot_tokens}


def _most_reusable(evidence: Evidence) -> int | None:
    turn, common = evidence.turn, evidence.turn.prompt.common
    if not turn.request.may_use_cache:
        return 0
    if common is None or not evidence.conditions.fresh or turn.logged("swapped") or turn.overlapped:
        return None
    if evidence.cache_was_moved:
        return None
    most = 0
    for earlier, shared in zip(evidence.earlier, common, strict=True):
        if shared is None:
            return None
        if shared == earlier.length:
            if earlier.counts.generated is None:
                return None
            shared += earlier.counts.generated
        most = max(most, shared)
    return most
