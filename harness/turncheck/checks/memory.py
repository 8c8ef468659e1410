from collections.abc import Sequence

from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.history import LONG_SESSION, Turn

ROUNDING = 0.002  # MiB, of the sizes in the log
STEADY = 0.75  # MiB in a quarter of a session: see docs/checks.md
MEBIBYTE = 1 << 20
LARGE_CONTEXT, GIVEN_BACK = 1 << 17, 20  # tokens and MiB; the attention model's cache of that size takes 64


def check(evidence: Evidence) -> Judgement | None:
    """Checkpoints and saved prompts stay within the server's own limits, a long session stops growing, and a
    server that sleeps gives its cache's memory back."""
    turn, turns = evidence.turn, evidence.history.turns
    for event in turn.logged("created"):
        if event.held and event.limit is not None and event.held > event.limit:
            message = f"holds {event.held} checkpoints, though its limit is {event.limit:g}"
            return fail(Code.TOO_MANY_CHECKPOINTS, message, [event.line])
    for event in turn.logged("saved"):
        if event.mebibytes and event.limit and event.mebibytes > event.limit + ROUNDING:
            message = f"the RAM cache holds {event.mebibytes:g} MiB, though its limit is {event.limit:g}"
            return fail(Code.RAM_CACHE_OVERFULL, message, [event.line], event.mebibytes)
    if turn.logged("slept") and (said := _asleep(evidence)):
        return said
    if turn is turns[-1] and len(turns) >= LONG_SESSION and any(each.resident for each in turns):
        return _growth(turns)
    if any(each.from_ram for each in turn.logged("swapped")) and not turn.logged("saved"):
        return unknown("the RAM cache is in use, and the log does not show how much it holds")
    return PASS if any(each.limit for each in turn.logged("created", "saved")) else None


def _asleep(evidence: Evidence) -> Judgement | None:
    """Waking up takes memory again, unless it was never given back. Only a large cache shows that."""
    turn = evidence.turn
    if not (evidence.conditions.exact and not evidence.conditions.lossy and turn.request.wait and turn.answered):
        return None
    if (evidence.conditions.context or 0) < LARGE_CONTEXT or evidence.conditions.needs_checkpoints is not False:
        return None
    if not (turn.resident and turn.resident_before):
        return unknown("the server's resident memory during its sleep is not known")
    if turn.resident - turn.resident_before >= GIVEN_BACK * MEBIBYTE:
        return PASS
    asleep, awake = turn.resident_before / MEBIBYTE, turn.resident / MEBIBYTE
    return fail(Code.KEPT_WHILE_ASLEEP, f"holds {asleep:.0f} MiB while it sleeps, and {awake:.0f} MiB when awake")


def _growth(turns: Sequence[Turn]) -> Judgement:
    """An allocator grows in a few steps and a leak all the time, so both of the last two quarters must grow."""
    if not all(each.resident and each.answered for each in turns):
        return unknown("the server's resident memory is not known for every turn")
    half, late = len(turns) // 2, len(turns) * 3 // 4
    sizes = [(each.resident or 0) / MEBIBYTE - _logged(turns[: each.number]) for each in turns]
    marks = [max(sizes[:end]) for end in (half, late, len(turns))]
    if min(marks[1] - marks[0], marks[2] - marks[1]) <= STEADY:
        return PASS
    grew = f"resident memory grew by {marks[2] - marks[0]:.1f} MiB over the last {len(turns) - half} turns"
    if max(each.length or 0 for each in turns[half:]) > max(each.length or 0 for each in turns[:half]):
        return unknown(f"{grew}, and so did the prompts")
    return fail(Code.KEEPS_GROWING, f"{grew}, beyond what the log accounts for, with no longer prompts")


def _logged(turns: Sequence[Turn]) -> float:
    """What the RAM cache and the slots' checkpoints hold by then."""
    events = [event for turn in turns for event in turn.logged("created", "saved")]
    return sum({(each.kind, each.slot): (each.mebibytes or 0) * (each.held or 1) for each in events}.values())
