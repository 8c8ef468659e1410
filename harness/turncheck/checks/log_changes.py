"""Tells a log that says less than the other side's from a server that does something else."""

import re
from collections.abc import Sequence
from typing import Any

from turncheck.history import Event, History, Turn
from turncheck.system.printable import shape

_NO_FACTS = {"line", "task", "order", "is_reworded"}
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def with_the_log_of(before: History, after: History) -> History | None:
    """`after` as it would be with the other side's log, as far as it did the same work and its log only says less.

    None where that changes nothing. It shows which results are the log's doing, and is no evidence itself.
    """
    pairs = list(zip(before.turns, after.turns, strict=True))
    if all(_story(was) == _story(now) for was, now in pairs):
        return None
    printed = {shape(event.line) for turn in after.turns for event in turn.events or []}
    turns, is_changed = list(after.turns), False
    for index, (was, now) in enumerate(pairs):
        is_same_prompt = was.prompt.tokens == now.prompt.tokens
        if not (
            is_same_prompt and was.counts == now.counts and _says_less(was.events or [], now.events or [], printed)
        ):
            break
        turns[index] = now.model_copy(update={"events": was.events, "arrival": was.arrival, "prompt": was.prompt})
        is_changed = is_changed or sorted(map(str, _story(was))) != sorted(map(str, _story(now)))
    return after.model_copy(update={"turns": turns}) if is_changed else None


def _story(turn: Turn) -> list[dict[str, Any]]:
    return [_facts(each) for each in turn.events or []]


def _facts(event: Event) -> dict[str, Any]:
    return event.model_dump(exclude=_NO_FACTS, exclude_defaults=True)


def _says_less(was: Sequence[Event], now: Sequence[Event], printed: set[str]) -> bool:
    """A line that the build still prints elsewhere was left out for another reason, and other figures are news."""
    missing, extra = list(was), []
    for event in now:
        if same := next((each for each in missing if _repeats(event, each)), None):
            missing.remove(same)
        elif event.kind != "unread":
            extra.append(event)
    replaced = {each.kind for each in missing}
    are_added_lines = all(each.is_reworded and each.kind not in replaced for each in extra)
    return are_added_lines and not any(shape(each.line) in printed for each in missing)


def _repeats(now: Event, was: Event) -> bool:
    if now.kind != was.kind or shape(now.line) == shape(was.line):
        return _facts(now) == _facts(was)
    has_its_figures = set(_NUMBER.findall(now.line)) <= set(_NUMBER.findall(was.line))
    return has_its_figures or _facts(now).items() <= _facts(was).items()
