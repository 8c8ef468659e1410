"""Whether the server holds no more memory than it should."""

from collections.abc import Sequence

from turncheck.checks.assertions import Assertion
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail, unknown, unread
from turncheck.checks.pairs import PairEvidence
from turncheck.history import LONG_SESSION, History, Turn

ROUNDING = 0.002  # MiB, of the sizes in the log
STEADY = 0.75  # MiB in a quarter of a session: see docs/checks.md
MEBIBYTE = 1 << 20
MORE = 1.25
SPARE_CHECKPOINTS = 2


class Memory(Check):
    name = "memory"

    def judge(self, evidence: Evidence) -> Judgement | None:
        """Checkpoints and saved prompts stay within the server's own limits, and a long session stops growing."""
        turn, turns = evidence.turn, evidence.history.turns
        for event in turn.logged("created"):
            if event.held and event.limit is not None and event.held > event.limit:
                message = f"holds {event.held} checkpoints, though its limit is {event.limit:g}"
                bound = Assertion("most_checkpoints", "<=", event.limit)
                return fail(Code.TOO_MANY_CHECKPOINTS, message, [event.line], assertions=[bound])
        for event in turn.logged("saved"):
            if event.mebibytes and event.limit and event.mebibytes > event.limit + ROUNDING:
                message = f"the RAM cache holds {event.mebibytes:g} MiB, though its limit is {event.limit:g}"
                bound = Assertion("most_in_ram_cache", "<=", event.limit + ROUNDING)
                return fail(Code.RAM_CACHE_OVERFULL, message, [event.line], event.mebibytes, assertions=[bound])
        if turn is turns[-1] and len(turns) >= LONG_SESSION and any(each.resident for each in turns):
            return _growth(turns)
        if _came_from_ram(evidence) and not turn.logged("saved"):
            return unread("the RAM cache is in use, and the log does not show how much it holds")
        return PASS if any(each.limit for each in turn.logged("created", "saved")) else None

    def compare(self, pair: PairEvidence) -> Judgement | None:
        """At its fullest, the changed side holds no more than the other, unless that saves work or fixes a bug."""
        before, after = pair.before.history, pair.after.history
        if pair.number < len(after.turns) or pair.depends_on_timing or not _is_comparable(pair):
            return None
        was, now = _checkpoint_sizes(before), _checkpoint_sizes(after)
        if not (now or _most_saved(after)):
            return None
        if _work(after) < _work(before):
            return PASS
        # Against the largest, since one of the unchanged side's may lack a part, such as the draft model's state.
        largest = max(was.values(), default=0)
        for tokens in was.keys() & now.keys():
            if now[tokens] > largest * MORE + ROUNDING:
                message = f"the checkpoint at token {tokens:,} takes {now[tokens]:g} MiB, up from {was[tokens]:g}"
                return fail(Code.HOLDS_MORE, f"{message}, and saves no more work")
        return _of_the_ram_cache(before, after)

    def small_losses(self, turns: Sequence[PairEvidence]) -> Sequence[tuple[PairEvidence, Judgement]]:
        """More checkpoints, within their limit, are for edits that most conversations never make."""
        steady = [each for each in turns if each.number == len(each.conversation) and not each.depends_on_timing]
        if any(_work(each.after.history) < _work(each.before.history) for each in steady):
            return ()
        return [(each, loss) for each in steady if _is_comparable(each) and (loss := _more_checkpoints(each))]


def _is_comparable(last: PairEvidence) -> bool:
    turns = last.conversation
    is_logged = all(each.both_answered and each.before.turn.events and each.after.turn.events for each in turns)
    return is_logged and not any(each.corruption_fixed or each.same_prompt is False for each in turns)


def _more_checkpoints(last: PairEvidence) -> Judgement | None:
    was, now = _most_checkpoints(last.before.history), _most_checkpoints(last.after.history)
    if now <= was * MORE + SPARE_CHECKPOINTS or not _logs_checkpoints(last.before.history):
        return None
    return fail(Code.HOLDS_MORE, f"holds up to {now} checkpoints, up from {was}, and no conversation gains anything")


def _of_the_ram_cache(before: History, after: History) -> Judgement:
    """To keep a chat that the other side loses is what it is for, even if that chat never comes back."""
    was, now = _most_saved(before), _most_saved(after)
    if not was or now <= was * MORE + ROUNDING:
        return PASS
    turns = after.turns
    chats = sum(all(later.common_with(turn) != turn.length for later in turns[turn.number :]) for turn in turns)
    holds_copies = _most_prompts(after) > max(chats, _most_prompts(before))
    if holds_copies or _put_in(before) == _put_in(after):
        return fail(Code.HOLDS_MORE, f"the RAM cache holds up to {now:g} MiB, up from {was:g}, and saves no more work")
    return PASS


def _put_in(history: History) -> list[tuple[str, int | None, int | None]]:
    """The prompts that went to the RAM cache, and the checkpoints that they may have taken along."""
    events = [event for turn in history.turns for event in turn.logged("stored", "created")]
    return [(each.kind, each.tokens, each.held) for each in events if each.tokens]


def _most_prompts(history: History) -> int:
    return max((event.prompts or 0 for turn in history.turns for event in turn.logged("saved")), default=0)


def _came_from_ram(evidence: Evidence) -> bool:
    """Without the log's word for it: its only slot held less of the prompt than it reused."""
    turn, turns = evidence.turn, evidence.so_far
    if any(each.from_ram for each in turn.logged("swapped")):
        return True
    if not (evidence.conditions.ram_cache and turn.prompt.held_elsewhere and turn.prompt.common):
        return False
    is_plain = all(each.events and each.answered and not (each.slot or each.request.slot_action) for each in turns)
    common = turn.prompt.common[-1]
    return is_plain and common is not None and common < min(turn.counts.cached or 0, turns[-2].length or 0)


def _growth(turns: Sequence[Turn]) -> Judgement:
    """An allocator grows in a few steps and a leak all the time, so both of the last two quarters must grow."""
    if not all(each.resident for each in turns):
        return unknown("the server's resident memory is not known for every turn")
    if sum(each.answered for each in turns) < LONG_SESSION:
        return unknown("too few turns were answered to show a leak")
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


def _work(history: History) -> int:
    return sum((each.prefilled or 0) - (each.counts.accepted or 0) for each in history.turns)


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
