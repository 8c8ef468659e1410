from harness.checks.evidence import Evidence
from harness.findings import PASS, Judgement, fail, unknown

WORTH_REUSING = 32


def check(evidence: Evidence) -> Judgement | None:
    """A turn that only appends messages re-processes at most the allowance of the tokens it shares with
    the cache, and reuses some if it shares 32 or more. Any other turn uses the best valid checkpoint
    that the server holds; with none, it passes. A model that needs no checkpoints is held to the first
    rule on every turn."""
    turn = evidence.turn
    if not evidence.earlier or turn.overlapped:
        return None
    if not turn.answered:
        return evidence.unanswered()
    if turn.length is None or turn.prefilled is None:
        return unknown("the server did not say how many tokens it processed")
    if turn.prefilled > turn.length:
        return unknown("the server counts more processed tokens than the prompt has")
    previous = evidence.earlier[(turn.prompt.follows or 0) - 1]
    appends = previous.answered and not previous.overlapped and turn.continues(previous)
    if appends or (evidence.conditions.needs_checkpoints is False and evidence.conditions.one_cache):
        return _appended(evidence, turn.length, turn.prefilled)
    return _rewound(evidence, turn.length, turn.prefilled)


def _appended(evidence: Evidence, length: int, prefilled: int) -> Judgement:
    turn = evidence.turn
    shared, wasted = turn.prompt.shared, turn.wasted
    if shared is None or wasted is None:
        return unknown("how much of the prompt was in the cache is not known")
    if wasted <= evidence.allowance and (prefilled < length or shared < WORTH_REUSING):
        return PASS
    return fail(
        f"prefilled {prefilled:,} of {length:,} tokens; {shared:,} were in the cache, "
        f"so about {turn.needed:,} were needed",
        turn.lines("cleared", "restored", "restore-failed", "reprocess"),
    )


def _rewound(evidence: Evidence, length: int, prefilled: int) -> Judgement:
    turn, ledger = evidence.turn, evidence.ledger
    # What an abandoned prefill left in the cache is not counted as shared, and only its checkpoints show it.
    if turn.wasted == 0 and not evidence.earlier[-1].request.disconnect:
        return PASS
    slot = turn.slot
    if turn.events is None or not ledger.knows(slot) or turn.logged("swapped"):
        return unknown("the log does not show which checkpoints the server held", turn.lines("unread"))
    if turn.prompt.follows:
        return unknown("which checkpoints belong to a restored slot is not known")
    reused = length - prefilled
    better = [
        each
        for each in ledger.live
        if each.slot == slot and reused < each.tokens - each.spans < length - 2 * each.spans
    ]
    # A window is restored less its last token, and only if the prompts still agree just past it.
    if usable := [each for each in better if each.suits(turn, each.tokens + 2 * each.spans)]:
        best = max(usable, key=lambda each: each.tokens)
        return fail(
            f"prefilled {prefilled:,} of {length:,} tokens, though a valid checkpoint of {best.tokens:,} "
            f"was held, so {length - best.tokens:,} were needed",
            [best.line, *turn.lines("restored", "restore-failed", "reprocess")],
        )
    if any(each.suits(turn) is None for each in better):
        return unknown("whether the checkpoint that the server held suits this prompt is not known")
    return PASS
