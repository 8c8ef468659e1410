"""Coverage guidance: chooses a search's next conversations from those that reached new lines of the cache code."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ValidationError

from turncheck.builds.coverage.cache_lines import CacheLines
from turncheck.fuzzer.corpus import Corpus, Entry, digest_of
from turncheck.scenario.generator import MOST_FEATURES, MOST_STEPS, MOST_THEMES, Dice, Outline, Space
from turncheck.scenario.schema import Scenario

Origin = Literal["fresh", "mutant", "corpus"]

_LIMITS = {"steps": (2, MOST_STEPS), "features": (0, MOST_FEATURES), "themes": (1, MOST_THEMES)}
_REPLAY_SHARE = 0.25
_MEMORY = 0.8  # how much of an origin's rate of success outlasts its next conversation
_LEAST_RATE = 0.05  # so that neither origin is given up


@dataclass(frozen=True)
class Candidate:
    outline: Outline
    scenario: Scenario
    origin: Origin = "fresh"


class Guide:
    def __init__(
        self,
        lines: CacheLines,
        corpus: Corpus,
        write: Callable[[Outline], Scenario],
        seeds: Sequence[int],
        space: Space,
    ) -> None:
        self.lines = lines
        self._corpus, self._write, self._dice = corpus, write, Dice(f"learning {list(seeds)}")
        self._features = [each.name for each in space.features]
        self._parents: list[Outline] = []
        self._to_replay: list[Candidate] = []
        self._known: set[str] = set()  # lines that some entry runs
        self._offered: set[str] = set()
        self._reached: set[str] = set()  # in this run
        self.added = 0
        # Of reaching new lines. At first nearly every fresh conversation does, and a mutant would be a waste.
        self._rates: dict[Origin, float] = {"fresh": 1, "mutant": 0, "corpus": 0}
        for entry in corpus.entries():
            if candidate := self._candidate(entry.outline, "corpus"):
                self._parents.append(entry.outline)
                self._to_replay.append(candidate)
                if digest_of(candidate.scenario) == entry.conversation:
                    self._known.update(entry.lines)
        self.inherited = len(self._parents)

    def candidates(self, fresh: Iterator[Outline]) -> Iterator[Candidate]:
        """Endless. The earlier runs' conversations are run again, since the source may have changed."""
        dice = self._dice
        while True:
            fresh_rate, mutant_rate = self._rates["fresh"] + _LEAST_RATE, self._rates["mutant"] + _LEAST_RATE
            candidate: Candidate | None
            if self._to_replay and dice.chance(_REPLAY_SHARE):
                candidate = self._to_replay.pop(dice(*range(len(self._to_replay))))
            elif self._parents and dice.chance(mutant_rate / (fresh_rate + mutant_rate)):
                candidate = self._candidate(mutated(dice(*self._parents), dice(*self._parents), dice), "mutant")
            else:
                candidate = self._candidate(next(fresh), "fresh")
            if candidate and (digest := digest_of(candidate.scenario)) not in self._offered:
                self._offered.add(digest)
                yield candidate

    def update(self, candidate: Candidate, lines: frozenset[str]) -> None:
        self._reached |= lines
        new = lines - self._known
        self._rates[candidate.origin] = _MEMORY * self._rates[candidate.origin] + (1 - _MEMORY) * bool(new)
        if new:
            self._known |= new
            self._parents.append(candidate.outline)
            self.added += 1
            digest = digest_of(candidate.scenario)
            among = self._features if candidate.outline.among is None else candidate.outline.among
            outline = candidate.outline.model_copy(update={"among": among})
            self._corpus.add(Entry(version=1, outline=outline, conversation=digest, lines=sorted(new)))

    def exercised(self) -> dict[str, int]:
        return {"lines of the cache code": len(self._reached), "conversations added to the corpus": self.added}

    def _candidate(self, outline: Outline, origin: Origin) -> Candidate | None:
        with contextlib.suppress(ValidationError):
            return Candidate(outline, self._write(outline), origin)
        return None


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
