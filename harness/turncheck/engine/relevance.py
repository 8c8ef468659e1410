"""What a diff tells before anything has run: where it can take effect, and which scenarios are likely to show it."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from itertools import takewhile

from turncheck.builds.coverage import c_text, places
from turncheck.builds.coverage.changes import ChangedFile
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.feature import Feature, ModelFamily, matching
from turncheck.runtimes.feature_registry import FAMILIES
from turncheck.scenario.files import NamedScenario

_NO_PART_OF_A_SERVER = ("*.md", "docs/*", ".github/*", "tests/*", "*/tests/*")
# A group's turns, for each that a feature gets which the diff does not point to.
TURNS_WHEN_CALLED_FOR = 12
TURNS_FOR_A_FAMILY = 6  # whose kind of cache is in a changed file
TURNS_FOR_A_FILE = 4  # for a feature that has a changed file
TURNS_OF_PLAIN_GROUPS = 1.5


class Relevance:
    def __init__(self, runtime: Runtime, changed: Sequence[ChangedFile], deleted: Sequence[str] = ()) -> None:
        self.paths = [each.name for each in changed]
        self._features = runtime.features
        names = [*self.paths, *deleted]
        inputs = set(filter(runtime.loads_from_source, names))
        self.changes_inputs = bool(inputs)
        inert = inputs.union(name for name in matching(names, _NO_PART_OF_A_SERVER) if not c_text.is_c(name))
        # None stands for anywhere.
        self._places = dict.fromkeys(set(deleted) - inert) | {
            each.name: places.of(each) for each in changed if each.name not in inert
        }
        self._deleted = set(deleted)

    @property
    def is_local(self) -> bool:
        return None not in self._places.values()

    def places_in(self, compiled: Collection[str]) -> list[places.Places] | None:
        """In a build that read those files. None where the change can take effect anywhere."""
        unread = {name for name in self._places if c_text.is_c(name) and compiled and name not in compiled}
        found = [self._places[name] for name in sorted(self._places.keys() - (unread - self._deleted))]
        return None if None in found else [each for each in found if each and each.new]

    def _touches(self, patterns: Sequence[str]) -> bool:
        return bool(matching(self.paths, patterns))

    def calls_for(self, feature: Feature) -> bool:
        """Its deep scenarios. Those that do not reach the change drop out later."""
        return not self.is_local or self._touches(feature.files) or (bool(self._places) and not feature.is_slow)

    def calls_for_rare_families(self) -> bool:
        return bool(self._places)

    def calls_for_sweeps(self, family: ModelFamily) -> bool:
        return self._touches(family.swept_files)

    def order(self, scenarios: Sequence[NamedScenario]) -> list[int]:
        """Their indexes. Scenarios that are alike form a group, and a group that the diff points to gets more turns."""
        feature_of = {name: each for each in self._features for name in (*each.quick, *each.deep)}
        # A selection begins with those that the changed files call for, and the features' come next.
        called_for = len(list(takewhile(lambda each: each.name not in feature_of, scenarios)))

        def group_and_turns(index: int) -> tuple[Hashable, float]:
            scenario = scenarios[index].scenario
            if index < called_for:
                return "called for", TURNS_WHEN_CALLED_FOR
            if feature := feature_of.get(scenarios[index].name):
                turns = TURNS_FOR_A_FILE if self._touches(feature.files) else 1
                return feature.name, turns / (TURNS_FOR_A_FILE * 2 if feature.is_slow else 1)
            group = scenario.family, any(step.edit for step in scenario.steps), bool(scenario.tools)
            is_touched = self._touches(FAMILIES[scenario.family].cache_files)
            return group, TURNS_FOR_A_FAMILY if is_touched else TURNS_OF_PLAIN_GROUPS

        taken: Counter[Hashable] = Counter()
        due = []
        for group, turns in map(group_and_turns, range(len(scenarios))):
            taken[group] += 1
            due.append(taken[group] / turns)
        return sorted(range(len(scenarios)), key=due.__getitem__)
