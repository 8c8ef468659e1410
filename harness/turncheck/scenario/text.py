"""Expands filler. Stored scenarios depend on these exact words, so they never change."""

import random

from turncheck.scenario.schema import Filler, Text

_WORDS = (
    "agent buffer cache diff error file graph hash index job key line merge node output path query "
    "result slot token user value window yield zone build check draft entry frame group"
).split()


def filler(length: int, seed: str) -> str:
    # `random()` is the one method whose sequence Python promises to keep.
    draw = random.Random(seed).random
    words = " ".join(_WORDS[int(draw() * len(_WORDS))] for _ in range(length // 4 + 1))
    # No space at the end, which a chat template might trim.
    return words[: length - 1] + "." if length else ""


def expand(text: Text, place: str) -> str:
    """`place` tells the fillers of a scenario apart."""
    if isinstance(text, list):
        return "".join(expand(part, f"{place}.{index}") for index, part in enumerate(text))
    if isinstance(text, Filler):
        return filler(text.filler, place if text.seed is None else str(text.seed))
    return text
