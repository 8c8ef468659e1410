from turncheck.checks.codes import Code
from turncheck.checks.findings import PASS, Judgement, fail
from turncheck.checks.memory import ROUNDING
from turncheck.checks.pair.evidence import PairEvidence
from turncheck.history import History

MORE = 1.25
SPARE_CHECKPOINTS = 2


def check(pair: PairEvidence) -> Judgement | None:
    """At its fullest, the changed side holds no more than the other, unless that saves it work or mends something."""
    before, after = pair.before.history, pair.after.history
    if pair.number < len(after.turns) or pair.depends_on_timing:
        return None
    if not all(each.both_answered and each.before.turn.events and each.after.turn.events for each in pair.so_far):
        return None
    was, now = _checkpoint_sizes(before), _checkpoint_sizes(after)
    if not (now or _most_saved(after)):
        return None
    saves = sum(each.prefilled or 0 for each in after.turns) < sum(each.prefilled or 0 for each in before.turns)
    if saves or any(each.corruption_mended or each.same_prompt is False for each in pair.so_far):
        return PASS
    for tokens in was.keys() & now.keys():
        if now[tokens] > was[tokens] * MORE + ROUNDING:
            message = f"the checkpoint at token {tokens:,} takes {now[tokens]:g} MiB, up from {was[tokens]:g}"
            return fail(Code.HOLDS_MORE, f"{message}, and saves no more work")
    if _most_checkpoints(after) > _most_checkpoints(before) * MORE + SPARE_CHECKPOINTS and _logs_checkpoints(before):
        message = f"holds up to {_most_checkpoints(after)} checkpoints, up from {_most_checkpoints(before)}"
        return fail(Code.HOLDS_MORE, f"{message}, and saves no more work")
    # Each saved prompt takes its checkpoints along, of which it may have a few more.
    spare = SPARE_CHECKPOINTS * max(now.values(), default=0) * len(after.turns) if was.keys() != now.keys() else 0
    if _most_saved(before) and _most_saved(after) > _most_saved(before) * MORE + spare + ROUNDING:
        message = f"the RAM cache holds up to {_most_saved(after):g} MiB, up from {_most_saved(before):g}"
        return fail(Code.HOLDS_MORE, f"{message}, and saves no more work")
    return PASS


def _checkpoint_sizes(history: History) -> dict[int, float]:
    made = [event for turn in history.turns for event in turn.logged("created")]
    return {each.tokens: each.mebibytes for each in made if each.tokens and each.mebibytes is not None}


def _most_checkpoints(history: History) -> int:
    return max((event.held or 0 for turn in history.turns for event in turn.logged("created")), default=0)


def _logs_checkpoints(history: History) -> bool:
    """A log at a lower level has neither these lines nor the prompts' lengths."""
    return any(turn.logged("prompt", "created") for turn in history.turns)


def _most_saved(history: History) -> float:
    return max((event.mebibytes or 0 for turn in history.turns for event in turn.logged("saved")), default=0)
