"""More scenarios where a change lies, once it is measured which of the planned ones come nearest to it."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from turncheck.builds import literals
from turncheck.builds.coverage.changes import ChangedFile
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.feature import matching
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario

NEAREST = 16  # scenarios that show what the way to a change takes
_DRAWN_FOR_EACH = 15
_ANY_TRAIT = 0.1  # faults lie where features meet, so that each counts for a little


def of_features(runtime: Runtime, changed: Sequence[ChangedFile], nearest: Sequence[str]) -> list[NamedScenario]:
    paths = [each.name for each in changed]
    features = [each for each in runtime.features if matching(paths, each.files)]
    names = dict.fromkeys(name for each in features for name in each.deeper(nearest, paths))
    if not names:
        return []
    found = literals.of([file for file in changed if any(matching([file.name], each.files) for each in features)])
    return [files.of_source(name, found) for name in names]


def tuned(runtime: Runtime, reaching: Sequence[NamedScenario]) -> Iterator[NamedScenario]:
    """Each feature's rarer flags on the first conversation that has it. A written one would expect other results."""
    numbers = itertools.count(1)
    for feature in runtime.features:
        fit = [each for each in reaching if each.is_generated and feature.name in each.traits][:1]
        for flags, named in itertools.product(feature.tunings, fit):
            server = named.scenario.server.model_copy(update={"flags": flags})
            scenario = named.scenario.model_copy(update={"server": server})
            yield replace(named, name=f"tuned-{next(numbers)}-{named.name}", scenario=scenario)


def most_alike(
    nearest: Sequence[NamedScenario], planned: Sequence[NamedScenario], drawn: Iterable[NamedScenario], count: int
) -> list[NamedScenario]:
    """The drawn conversations that have most of what sets the nearest scenarios apart."""
    near, usual = (Counter(trait for each in some for trait in each.traits) for some in (nearest, planned))

    def likeness(named: NamedScenario) -> float:
        odds = ((near[each] + 1) / (usual[each] / len(planned) * len(nearest) + 1) for each in named.traits)
        return sum(max(_ANY_TRAIT, math.log(each)) for each in odds)

    return sorted(itertools.islice(drawn, count * _DRAWN_FOR_EACH), key=likeness, reverse=True)[:count]
