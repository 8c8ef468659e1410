"""Whether the changed side takes far more time, memory or file descriptors. Only a gross loss is told from chance."""

from collections.abc import Iterator, Sequence

from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.history import History, Resources

SLOWER, SPARE_SECONDS = 5, 2.0
LARGER, SPARE_MEBIBYTES = 1.5, 200
SPARE_DESCRIPTORS = 16


class ResourceUse(Check):
    name = "resources"
    gravity = -1

    def compare(self, pair: PairEvidence) -> Judgement | None:
        """It judges a conversation at its last turn. A loss must show again with the sides in the other order."""
        before, after = pair.before.history, pair.after.history
        if pair.number < len(after.turns) or not (before.resources and after.resources):
            return None
        if (loss := gross_loss(before, after)) is None:
            is_measured = all(each.peak_mebibytes for each in (*before.resources, *after.resources))
            return PASS if is_measured else unknown("the server's memory and file descriptors could not be measured")
        if min(len(before.resources), len(after.resources)) < 2:
            return unknown(f"{loss.summary}, and no second run confirms it")
        # A lack of cores costs some settings far more than others, such as threads that wait for each other.
        has_other_flags = before.conditions.command[1:] != after.conditions.command[1:]
        if loss.code is Code.FAR_SLOWER and has_other_flags and any(each.was_busy for each in after.resources):
            return unknown(f"{loss.summary}, with other flags, on a machine that was busy")
        return loss


def gross_loss(before: History, after: History) -> Judgement | None:
    """The changed side's best run against the unchanged side's worst."""
    has_ended = any(each.ends_the_server for each in (*before.turns, *after.turns))
    if has_ended or not (before.resources and after.resources):
        return None
    return next(_of_the_process(before.resources, after.resources), None) or next(_of_time(before, after), None)


def may_be_slower(after: History) -> bool:
    """Whether a turn took long enough to be a loss against a quick enough other side."""
    return any(seconds > SPARE_SECONDS for each in after.resources for seconds in each.seconds.values())


def _of_the_process(was: Sequence[Resources], now: Sequence[Resources]) -> Iterator[Judgement]:
    old, new = max(each.peak_mebibytes or 0 for each in was), min(each.peak_mebibytes or 0 for each in now)
    if old and new > old * LARGER + SPARE_MEBIBYTES:
        yield fail(Code.FAR_MORE_MEMORY, f"holds up to {new:,.0f} MiB, up from {old:,.0f}", size=new - old)
    if all(each.descriptors_left is not None for each in (*was, *now)):
        old, new = max(each.descriptors_left or 0 for each in was), min(each.descriptors_left or 0 for each in now)
        if new >= old + SPARE_DESCRIPTORS:
            message = f"the conversation leaves {new:,} more file descriptors open, and left {old:,}"
            yield fail(Code.LEAKS_DESCRIPTORS, message, size=new - old)


def _of_time(before: History, after: History) -> Iterator[Judgement]:
    for was, now in zip(before.turns, after.turns, strict=False):
        if not (was.answered and now.answered):
            continue
        old = max(each.seconds.get(was.number, 0) for each in before.resources)
        new = min(each.seconds.get(now.number, 0) for each in after.resources)
        # More tokens take more time, which is for `cost` to judge.
        work = [(each.prefilled or 0) + (each.counts.generated or 0) or 1 for each in (was, now)]
        if old and new > old * max(1, work[1] / work[0]) * SLOWER + SPARE_SECONDS:
            yield fail(Code.FAR_SLOWER, f"turn {now.number} takes {new:.1f} s, up from {old:.2f}", size=new - old)
