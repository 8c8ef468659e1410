"""What a diff points to. That decides which scenarios go deep, and which run first."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import takewhile

from turncheck.builds.coverage.changes import ChangedFile
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.feature import Feature, ModelFamily, matching
from turncheck.runtimes.feature_registry import FAMILIES
from turncheck.scenario.files import NamedScenario

NEAR = 12  # lines
# A group's turns, for each that a feature gets which the diff does not point to.
MOST_TURNS = 12  # for the feature whose words are nearest to the change
TURNS_FOR_A_FAMILY = 6  # whose kind of cache is in a changed file
TURNS_FOR_A_FILE = 4  # for a feature that has a changed file
TURNS_OF_PLAIN_GROUPS = 1.5


class Relevance:
    def __init__(self, runtime: Runtime, changed: Sequence[ChangedFile]) -> None:
        self.paths = [each.name for each in changed]
        self._features = runtime.features
        self._scores: dict[Feature, float] = dict.fromkeys(runtime.features, 0)
        # One file holds most of a server. There, the words near a change tell which features it concerns.
        self._named_in_cache_code: list[set[Feature]] = []
        for file in changed:
            near_each_change = self._score(file)
            if matching([file.name], runtime.cache_code):
                self._named_in_cache_code += near_each_change

    def _score(self, file: ChangedFile) -> list[set[Feature]]:
        """Each line that has a feature's words adds its nearness to a change. Returns the features near each change."""
        lines, places = file.new.split("\n"), (*file.written, *file.removals)
        spans = [range(max(1, place - NEAR), min(len(lines), place + NEAR) + 1) for place in places]
        nearness: dict[int, float] = {}
        for place, span in zip(places, spans, strict=True):
            nearness |= {number: max(nearness.get(number, 0), 1 / (1 + abs(number - place))) for number in span}
        named = {
            number: {each for each in self._features if each.words and re.search(each.words, lines[number - 1])}
            for number in nearness
        }
        for number, features in named.items():
            for feature in features:
                self._scores[feature] += nearness[number]
        return [{feature for number in span for feature in named[number]} for span in spans]

    def _touches(self, patterns: Sequence[str]) -> bool:
        return bool(matching(self.paths, patterns))

    def calls_for(self, feature: Feature) -> bool:
        """A change of the cache code that names no feature may concern any."""
        return self._touches(feature.files) or any(
            feature in named or not (named or feature.is_slow) for named in self._named_in_cache_code
        )

    def calls_for_family(self, family: ModelFamily) -> bool:
        return self._touches((*family.cache_files, *family.other_files))

    def calls_for_sweeps(self, family: ModelFamily) -> bool:
        return self._touches(family.swept_files)

    def order(self, scenarios: Sequence[NamedScenario]) -> list[int]:
        """Their indexes. Scenarios that are alike form a group, and a group that the diff points to gets more turns."""
        feature_of = {name: each for each in self._features for name in (*each.quick, *each.deep)}
        best = max(self._scores.values(), default=0) or 1
        # A selection begins with the source's own files that the change calls for.
        called_for = len(list(takewhile(lambda each: each.scenario.needs_source, scenarios)))

        def group_and_turns(index: int) -> tuple[Hashable, float]:
            scenario = scenarios[index].scenario
            if index < called_for:
                return "called for", MOST_TURNS
            if feature := feature_of.get(scenarios[index].name):
                least = TURNS_FOR_A_FILE if self._touches(feature.files) else 1
                return feature.name, max(MOST_TURNS * self._scores[feature] / best, least)
            group = scenario.family, any(step.edit for step in scenario.steps), bool(scenario.tools)
            is_touched = self._touches(FAMILIES[scenario.family].cache_files)
            return group, TURNS_FOR_A_FAMILY if is_touched else TURNS_OF_PLAIN_GROUPS

        taken: Counter[Hashable] = Counter()
        due = []
        for group, turns in map(group_and_turns, range(len(scenarios))):
            taken[group] += 1
            due.append(taken[group] / turns)
        return sorted(range(len(scenarios)), key=due.__getitem__)
