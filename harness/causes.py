"""Tells findings apart by their likely cause, so that a search counts one bug once."""

from harness.checks.evidence import Evidence, each_turn
from harness.findings import Result
from harness.history import History
from harness.printable import shape

CHECKPOINT_FLOOR = 64  # llama.cpp's, in some builds
TWO_BATCHES = 1024


def cause_of(finding: Result, history: History) -> str:
    evidence = next(each for each in each_turn(history, 0) if each.turn.number == finding.turn)
    so_far = history.turns[: finding.turn]
    if any(turn.request.slot_action == "restore" for turn in so_far):
        return "after a slot restore"
    if finding.check == "prefill":
        return _of_prefill(evidence)
    if finding.check == "state":
        if history.conditions.window and any(
            turn.counts.cached and (turn.prefilled or 0) > TWO_BATCHES for turn in so_far
        ):
            return "a long prefill on top of a sliding window"
        if any(turn.logged("swapped") or turn.overlapped for turn in so_far):
            return "among several conversations"
        if not any(turn.logged("restored") for turn in so_far):
            return "with no restore"
        return "after a window's restore" if history.conditions.window else "after a restore"
    return " ".join(shape(finding.message.replace(",", "")).split()[:7])


def _of_prefill(evidence: Evidence) -> str:
    turn, previous, ledger = evidence.turn, evidence.earlier[-1], evidence.ledger
    if turn.slot != previous.slot or turn.logged("swapped") or not ledger.knows(turn.slot):
        return "another slot or the RAM cache took the turn"
    if evidence.conditions.needs_checkpoints is False:
        return "no checkpoint was needed"
    reused = (turn.length or 0) - (turn.prefilled or 0)
    if any(each.slot == turn.slot and each.tokens > reused + 1 and each.suits(turn) for each in ledger.live):
        # After a disconnect, the cache may hold all of a prompt that was never answered.
        whole = turn.length in (turn.prompt.shared, (turn.prompt.common or [None])[-1])
        return "the prompt was wholly cached" if whole else "a checkpoint went unused"
    if (previous.length or 0) < CHECKPOINT_FLOOR:
        return "a short prompt got no checkpoint"
    if (previous.length or 0) - (turn.prompt.shared or 0) > 4:
        return "the template rewrote earlier turns"
    if previous.logged("created") or previous.logged("restored"):
        return "the last prompt's checkpoint stood too early or was evicted"
    return "the last prompt got no checkpoint"
