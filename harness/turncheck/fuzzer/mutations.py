"""Conversations that are like one that proved useful."""

from typing import Any

from turncheck.fuzzer.moves import MOST_FEATURES, MOST_STEPS, MOST_THEMES, Outline
from turncheck.fuzzer.strategies import Dice

_LIMITS = {"steps": (2, MOST_STEPS), "features": (0, MOST_FEATURES), "themes": (1, MOST_THEMES)}


def mutated(outline: Outline, other: Outline, dice: Dice) -> Outline:
    """Changes a few parts, and may borrow them from `other`. It may grow past what a seed alone would draw."""
    parts: dict[str, Any] = outline.model_dump()
    for _ in range(dice(2, 3, 4)):
        name = dice("features", "features", "features", "steps", "steps", "themes", "model", "server", "client")
        theirs = getattr(other, name)
        if name in _LIMITS:
            seed = dice(dice.new_seed(), dice(*theirs) if theirs else dice.new_seed())
            parts[name] = _changed(parts[name], seed, *_LIMITS[name], dice)
        else:
            parts[name] = dice(dice.new_seed(), theirs)
    return Outline(**parts)


def _changed(seeds: list[int], seed: int, least: int, most: int, dice: Dice) -> list[int]:
    places = list(range(len(seeds)))
    options = []
    if len(seeds) < most:
        place = dice(*places, len(seeds))
        options += 2 * [[*seeds[:place], seed, *seeds[place:]]]
    if seeds:
        place = dice(*places)
        options.append([*seeds[:place], seed, *seeds[place + 1 :]])
        if len(seeds) > least:
            options.append([*seeds[:place], *seeds[place + 1 :]])
    return dice(*options)
