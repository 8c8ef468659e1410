"""The two ways to draw conversations: from a seed, and as a Hypothesis strategy.

A seed does not go through Hypothesis, whose draws change with its version and with the modules that are loaded.
"""

import itertools
import random
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from turncheck.fuzzer import moves
from turncheck.fuzzer.moves import Outline
from turncheck.fuzzer.moves import Space as Space
from turncheck.runtimes.feature import Choice
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.schema import Scenario

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


class Dice:
    """Uses only `random()`, the one method whose sequence Python promises to keep."""

    def __init__(self, seed: int | str) -> None:
        self._random = random.Random(seed)

    def __call__(self, *choices: Choice) -> Choice:
        return choices[int(self._random.random() * len(choices))]

    def chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def new_seed(self) -> int:
        return int(self._random.random() * 2**32)


def outlines(seed: int, start: int = 0) -> Iterator[Outline]:
    """Endless."""
    for number in itertools.count(start):
        dice = Dice(f"{seed} {number}")
        yield moves.outline(dice, dice.new_seed)


def written(outline: Outline, space: Space) -> Scenario:
    return moves.conversation(outline, space, Dice)


def stream(seed: int, space: Space, start: int = 0) -> Iterator[Scenario]:
    return (written(each, space) for each in outlines(seed, start))


def sample(seed: int, count: int, space: Space) -> list[NamedScenario]:
    drawn = itertools.islice(stream(seed, space), count)
    return [
        NamedScenario(f"generated-{seed}-{number}", each, is_generated=True) for number, each in enumerate(drawn, 1)
    ]


def conversations(space: Space) -> "SearchStrategy[Scenario]":
    import hypothesis  # slow to import
    from hypothesis import strategies as st

    @st.composite
    def conversations(draw: st.DrawFn) -> Scenario:
        def pick(*choices: Any) -> Any:
            return draw(st.sampled_from(choices))

        scenario = moves.conversation(moves.outline(pick, lambda: 0), space, lambda _: pick)
        hypothesis.note(f"As a scenario file:\n{files.dump(scenario)}")
        return scenario

    return conversations()
