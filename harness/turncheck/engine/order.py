"""The order in which a change's scenarios are played, so that a regression shows early.

Scenarios that are alike form a group, and the groups take turns. A group that the diff points to gets more turns.
"""

import itertools
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from fnmatch import fnmatchcase

from turncheck.builds.coverage.changes import ChangedFile
from turncheck.engine import template_selection
from turncheck.engine.selection import NEAR
from turncheck.runtimes.feature import Feature
from turncheck.runtimes.llama_cpp.models.families import FAMILIES
from turncheck.scenario.files import NamedScenario

# A group's turns, for each that a feature gets which the diff does not point to.
MOST_TURNS = 12  # for the feature whose words are nearest to the change
TURNS_FOR_A_FAMILY = 6  # whose kind of cache is in a changed file
TURNS_FOR_A_FILE = 4  # for a feature that has a changed file
TURNS_OF_PLAIN_GROUPS = 1.5


def for_change(
    scenarios: Sequence[NamedScenario], features: Sequence[Feature], changed: Sequence[ChangedFile]
) -> list[int]:
    """Their indexes, each once."""
    feature_of = {name: each for each in features for name in (*each.quick, *each.deep)}
    turns_of = _turns_of_features(features, changed)
    # A plan begins with the templates and vocabularies that the change calls for.
    called_for = len(list(itertools.takewhile(lambda each: template_selection.needs_source(each.scenario), scenarios)))

    def group_and_turns(index: int) -> tuple[Hashable, float]:
        named = scenarios[index]
        if index < called_for:
            return "called for", MOST_TURNS
        if feature := feature_of.get(named.name):
            return feature.name, turns_of[feature.name]
        family, has_edit = named.scenario.model or "hybrid", any(step.edit for step in named.scenario.steps)
        turns = TURNS_FOR_A_FAMILY if _touches(changed, FAMILIES[family].files) else TURNS_OF_PLAIN_GROUPS
        return (family, has_edit, bool(named.scenario.tools)), turns

    taken: Counter[Hashable] = Counter()
    due = []
    for group, turns in map(group_and_turns, range(len(scenarios))):
        taken[group] += 1
        due.append(taken[group] / turns)
    return sorted(range(len(scenarios)), key=due.__getitem__)


def _turns_of_features(features: Sequence[Feature], changed: Sequence[ChangedFile]) -> dict[str, float]:
    nearby = [pair for each in changed for pair in _lines_near_changes(each)]
    scores = {
        each.name: sum(nearness for line, nearness in nearby if each.words and re.search(each.words, line))
        for each in features
    }
    best = max(scores.values(), default=0) or 1
    return {
        each.name: max(MOST_TURNS * scores[each.name] / best, TURNS_FOR_A_FILE if _touches(changed, each.files) else 1)
        for each in features
    }


def _lines_near_changes(file: ChangedFile) -> list[tuple[str, float]]:
    """Each with its nearness, which is 1 for a changed line."""
    lines, nearness = file.new.split("\n"), dict[int, float]()
    for place in (*file.written, *file.removals):
        for number in range(max(1, place - NEAR), min(len(lines), place + NEAR) + 1):
            nearness[number] = max(nearness.get(number, 0), 1 / (1 + abs(number - place)))
    return [(lines[number - 1], value) for number, value in nearness.items()]


def _touches(changed: Sequence[ChangedFile], patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(each.name, pattern) for each in changed for pattern in patterns)
