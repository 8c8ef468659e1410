"""What a comparison may leave out, because it could find only what both sides share."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from turncheck.apis import TRANSLATED
from turncheck.checks.verdict import compare
from turncheck.engine.reach import Reach
from turncheck.engine.recordings import Recordings
from turncheck.history import History, Turn
from turncheck.scenario.files import NamedScenario

SAMPLED_SHARE = 1 / 12
LEAST_SAMPLED = 12  # scenarios

_VOLATILE = {"response": {"body": True, "tool_calls": {"__all__": {"id"}}}, "events": {"__all__": {"line", "task"}}}
_COMPARED = {"request", "response", "exit_status", "slot_action_refused", "slot_tokens", "prompt", "arrival", "events"}


@dataclass(frozen=True)
class Shortcuts:
    spared: Collection[str] = ()  # scenarios that get cold runs only if their sides differ
    recordings: Recordings | None = None
    reach: Reach | None = None  # of the spared scenarios, only those that reach the change are compared


NONE = Shortcuts()


def outside_the_sample(scenarios: Sequence[NamedScenario], seed: int) -> set[str]:
    """A patch may change only what a cold cache computes, so the sample has each kind of cache and each feature."""
    # A scenario's place does not depend on the others, so that runs with one seed share most of their recordings.
    drawn = sorted(scenarios, key=lambda each: random.Random(f"{seed} {each.name}").random())
    least, seen, outside = max(LEAST_SAMPLED, len(drawn) * SAMPLED_SHARE), set[str](), set[str]()
    for place, each in enumerate(drawn):
        if place >= least and each.traits <= seen:
            outside.add(each.name)
        seen |= each.traits
    return outside


def is_settled(before: History, after: History, allowance: int) -> bool:
    """Whether the sides did the very same, and no check has anything to say of either."""
    if not is_repeated(before, after):
        return False
    judged = compare([(before, after)], allowance, {})
    return not any(
        (judged.regressed, judged.fixed, judged.still_failing, judged.newly_reached, judged.lost, judged.differences)
    )


def is_repeated(before: History, after: History) -> bool:
    return len(before.turns) == len(after.turns) and all(map(_is_repeated, before.turns, after.turns))


def shows_its_cache(history: History) -> bool:
    """Whether equal responses would mean equal caches. Without probabilities or counts, they need not."""
    return not any(
        turn.request.api in TRANSLATED or turn.prefilled is None
        for turn in history.turns
        if turn.answered and not turn.request.is_dictated
    )


def _is_repeated(was: Turn, now: Turn) -> bool:
    """To the last bit of each probability. The rest of the response is for the checks to compare."""
    # Chance decides what else is in the batches of overlapping requests, and so what they log.
    fields = _COMPARED - {"events"} if was.overlapped else _COMPARED
    one, other = (each.model_dump_json(include=fields, exclude=_VOLATILE) for each in (was, now))  # type: ignore[arg-type]
    return one == other
