"""Conversations in which every two of the server's features are at work, and every feature on every kind of cache."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import covertable

from turncheck.history import History
from turncheck.runtimes.feature import Feature, Json, SharedConversation, Variant
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.generator import Dice
from turncheck.scenario.schema import FAMILIES, Scenario
from turncheck.store.record import PairsRecord

Pair = tuple[str, str]  # two features' names in their order, or a feature's and a kind of cache's
NAME = "pairs"
_OFF = -1
_FAMILY = "family"


@dataclass
class _Row:
    family: str
    variants: dict[Feature, int]  # of the features that are on, each by its index


class Combinations:
    def __init__(self, features: Sequence[Feature], families: Sequence[str]) -> None:
        self._variants = {each: variants for each in features if (variants := _variants_of(each))}
        self._families = families

    def scenarios(self) -> list[NamedScenario]:
        common = [each for each in self._families if each in FAMILIES]
        rare = [each for each in self._families if each not in FAMILIES]
        rows = _thinned([*self._covering(rare, is_dense=True), *self._covering(common, is_dense=False)])
        rows.sort(key=lambda row: self._families.index(row.family))
        return [
            NamedScenario(f"{NAME}-{number}", self._written(row), is_generated=True)
            for number, row in enumerate(rows, 1)
        ]

    def _covering(self, families: Sequence[str], *, is_dense: bool) -> Iterator[_Row]:
        """Dense rows are fewer: each feature is on wherever it can be, in its first variant."""
        if not families:
            return
        factors: Json = {_FAMILY: list(families)}
        constraints: list[Json] = []
        optional = set() if is_dense else set(self._variants)
        for feature, variants in self._variants.items():
            factors[feature.name] = [0] if is_dense else list(range(len(variants)))
            for index in factors[feature.name]:
                if unfit := [each for each in families if not _fits(feature, variants[index], each)]:
                    optional.add(feature)
                    constraints.append(_never({_FAMILY: unfit, feature.name: [index]}))
        on = {name: list(levels) for name, levels in factors.items()}
        for one, other in itertools.combinations(self._variants, 2):
            fit = [each for each in families if not (one.refusal(each, None) or other.refusal(each, None))]
            if unfit := [each for each in fit if _refusal(one, other, each)]:
                constraints.append(_never({_FAMILY: unfit, one.name: on[one.name], other.name: on[other.name]}))
                optional |= {one, other}
        for feature in optional:
            factors[feature.name].append(_OFF)
        for row in covertable.make(factors, constraints=constraints):
            yield _Row(row[_FAMILY], {each: row[each.name] for each in self._variants if row[each.name] != _OFF})

    def _written(self, row: _Row) -> Scenario:
        shared = SharedConversation(row.family)
        for feature, index in row.variants.items():
            shared.server.update(self._variants[feature][index].server)
        for feature in row.variants:
            feature.combine(shared, Dice(f"{feature.name} {row.family} {list(row.variants.values())}"))
        description = f"At work together: {'; '.join(each.name for each in row.variants)}."
        return Scenario.model_validate(shared.scenario | {"description": description})

    def record(self, runs: Iterable[tuple[str, History]]) -> PairsRecord:
        """What these histories show, each with its kind of cache."""
        ran: set[Pair] = set()
        for family, history in runs:
            at_work = [each.name for each in self._variants if each.ran(history)]
            ran.update(itertools.combinations([*at_work, _kind_of_cache(family)], 2))
        wanted: list[Pair] = []
        refused: dict[str, list[Pair]] = {}
        for pair, reason in self._refusals().items():
            (refused.setdefault(reason, []) if reason else wanted).append(pair)
        return PairsRecord(wanted=len(wanted), not_run=[each for each in wanted if each not in ran], refused=refused)

    def _refusals(self) -> dict[Pair, str | None]:
        """Every pair, with the reason why the server refuses it, if it does."""
        found: dict[Pair, str | None] = {}
        for one, other in itertools.combinations(self._variants, 2):
            reasons = [_refusal(one, other, family) for family in self._families]
            found[one.name, other.name] = Counter(reasons).most_common(1)[0][0] if all(reasons) else None
        for feature, family in itertools.product(self._variants, self._families):
            found[feature.name, _kind_of_cache(family)] = feature.refusal(family, None)
        return found


def is_one(named: NamedScenario) -> bool:
    return named.is_generated and named.name.startswith(f"{NAME}-")


def _kind_of_cache(family: str) -> str:
    return f"{family} models"


def _variants_of(feature: Feature) -> Sequence[Variant]:
    """One that declares none has its moves in the search, or else its settings in its first scenario."""
    if feature.depends_on_timing or feature.needs_source or feature.is_slow:
        return ()
    if feature.variants or feature.has_moves:
        return feature.variants or [Variant()]
    if not (feature.server_keys and feature.quick):
        return ()
    server = files.find_shipped(feature.quick[:1])[0].scenario.server
    return [Variant(server.model_dump(include=set(feature.server_keys.model_fields), exclude_defaults=True))]


def _fits(feature: Feature, variant: Variant, family: str) -> bool:
    return not feature.refusal(family, None) and (not variant.families or family in variant.families)


def _refusal(one: Feature, other: Feature, family: str) -> str | None:
    return one.refusal(family, other) or other.refusal(family, one)


def _never(levels: Mapping[str, Sequence[object]]) -> Json:
    conditions = [{"operator": "in", "left": name, "values": list(values)} for name, values in levels.items()]
    return {"operator": "not", "condition": {"operator": "and", "conditions": conditions}}


def _thinned(rows: list[_Row]) -> list[_Row]:
    """Turns off what other rows cover. That saves time, and one feature often hides another's fault."""

    def pairs(row: _Row, feature: Feature) -> list[frozenset[object]]:
        own = feature, row.variants[feature]
        return [frozenset((own, other)) for other in (row.family, *row.variants.items()) if other != own]

    covered = Counter(pair for row in rows for pair in {each for on in row.variants for each in pairs(row, on)})
    for row in reversed(rows):
        if all(covered[pair] > 1 for feature in row.variants for pair in pairs(row, feature)):
            covered.subtract({pair for feature in row.variants for pair in pairs(row, feature)})
            row.variants.clear()
    for row in rows:
        for feature in list(row.variants):
            if all(covered[pair] > 1 for pair in pairs(row, feature)):
                covered.subtract(pairs(row, feature))
                del row.variants[feature]
    return [row for row in rows if row.variants]
