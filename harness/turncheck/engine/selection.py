"""Chooses scenarios: the shipped ones, those that a change calls for, generated ones, and a shard's part of them."""

import re
import secrets
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from turncheck.builds.tree import Tree
from turncheck.engine import combinations
from turncheck.engine.cases import Case
from turncheck.engine.relevance import Relevance
from turncheck.errors import BadInput
from turncheck.runtimes import feature_registry
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.registry import DEFAULT
from turncheck.scenario import files, generator
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.generator import Space
from turncheck.scenario.schema import DEFAULT_FAMILY, FAMILIES, Family, Scenario, ServerSettings
from turncheck.settings import DEFAULT_SEARCH, Settings
from turncheck.store.record import CaseRecord
from turncheck.system import progress
from turncheck.system.paths import shipped
from turncheck.system.printable import counted, without_credentials

LONG_FOR_ALL = "long-tool-loop"
_SEEDS = 1_000_000
_FEW_SOURCE_FILES = 50
_PAST_ANY_SAMPLE = 1000  # a place in a seed's conversations


def shipped_scenarios(runtime: Runtime) -> list[NamedScenario]:
    found = files.in_folder(shipped("scenarios") / runtime.scenario_folder)
    return [each for each in found if each.scenario.runtime in (None, runtime.name)]


def report_scenarios(runtime: Runtime) -> list[NamedScenario]:
    """Each is written for one model, and so is left out if others were asked for."""
    found = files.in_folder(shipped("scenarios") / runtime.report_folder) if runtime.report_folder else []
    asked = runtime.settings.families
    return [each for each in found if not asked or each.scenario.model in asked]


def families(runtime: Runtime, attached: bool, *, all_by_default: bool) -> Sequence[Family]:
    """The generated models to run on. None means each scenario's own."""
    offered, asked = runtime.families(attached), runtime.settings.families
    if wrong := [each for each in asked if each not in offered]:
        hint = f"choose from {', '.join(offered)}" if offered else "only generated models have one"
        raise BadInput(f"--family {wrong[0]}: {hint}")
    return [each for each in offered if each in asked or (all_by_default and not asked and each in FAMILIES)]


def is_long(named: NamedScenario) -> bool:
    return named.scenario.server.context > ServerSettings().context


def on_families(
    scenarios: Sequence[NamedScenario], chosen: Sequence[Family], settings: Settings
) -> list[NamedScenario]:
    """Long conversations take most of the time, so unless families are asked for, one stands for them all."""

    def is_spread(each: NamedScenario) -> bool:
        return each.scenario.model is None and (
            bool(settings.families) or not is_long(each) or each.name == LONG_FOR_ALL
        )

    return [
        variant for each in scenarios for variant in (map(each.on, chosen) if chosen and is_spread(each) else [each])
    ]


def with_api(scenario: Scenario, settings: Settings) -> Scenario:
    return scenario.model_copy(update={"api": settings.api}) if settings.api else scenario


def seeds(settings: Settings, pinned: int | None) -> list[int]:
    # Shards cannot agree on a random seed.
    fallback = pinned if pinned is not None else 0 if settings.shard else secrets.randbelow(_SEEDS)
    return list(dict.fromkeys(settings.seeds)) or [fallback]


def has_features(runtime: Runtime, attached: bool) -> bool:
    """The features' scenarios are written for the generated models, with their own template and APIs."""
    return (
        bool(runtime.features and runtime.families(attached))
        and not runtime.settings.chat_template
        and not runtime.settings.api
    )


def space(runtime: Runtime, attached: bool, chosen: Sequence[Family], *, with_features: bool) -> Space:
    usable = [each for each in runtime.features if each.has_moves and with_features and has_features(runtime, attached)]
    whole = Space(runtime.abilities, chosen, usable)
    return whole.without("settings", "padding", "slot files") if attached else whole


def generated(
    runtime: Runtime,
    attached: bool,
    chosen: Sequence[Family],
    pinned: int | None,
    *,
    by_default: bool,
    with_features: bool,
) -> tuple[list[int], list[NamedScenario]]:
    settings = runtime.settings
    count = runtime.generates * max(1, len(chosen)) if by_default or settings.seeds else 0
    if not (count := count if settings.generate is None else settings.generate):
        return [], []
    usable, used = _repeatable_space(runtime, attached, chosen, with_features), seeds(settings, pinned)
    progress.say(f"Generating {counted(count, 'conversation')} from seed {', '.join(map(str, used))}")
    return used, [each for seed in used for each in generator.sample(seed, count, usable)]


def _repeatable_space(runtime: Runtime, attached: bool, chosen: Sequence[Family], with_features: bool) -> Space:
    """Otherwise the sides could differ by chance."""
    return space(runtime, attached, chosen, with_features=with_features).without_timing()


@dataclass(frozen=True)
class Search:
    """For the changed lines that the planned scenarios do not reach."""

    seed: int
    budget: int  # conversations
    space: Space
    is_default: bool

    def budget_for(self, source_files: int) -> int:
        """Reading one conversation's counts takes a moment for each source file that has counters."""
        if self.is_default and source_files > _FEW_SOURCE_FILES:
            return max(1, self.budget * _FEW_SOURCE_FILES // source_files)
        return self.budget


def search(case: CaseRecord, runtime: Runtime, chosen: Sequence[Family], pinned: int | None) -> Search | None:
    """By default there is none on a real model, or where the user has said exactly what to run."""
    settings = runtime.settings
    is_exact = not case.seeds or (case.narrowed and settings.generate is not None)
    by_default = 0 if is_exact or settings.model else DEFAULT_SEARCH
    budget = by_default if settings.search is None else settings.search
    if not budget or shard_of(settings)[0] != 1:
        return None
    case.seeds = case.seeds or seeds(settings, pinned)
    return Search(case.seeds[0], budget, _repeatable_space(runtime, False, chosen, True), settings.search is None)


def candidates(wanted: Search, settings: Settings) -> Iterator[NamedScenario]:
    for number, each in enumerate(generator.stream(wanted.seed, wanted.space, _PAST_ANY_SAMPLE), 1):
        yield NamedScenario(f"searched-{wanted.seed}-{number}", with_api(each, settings), is_generated=True)


def of_features(runtime: Runtime, diff: Relevance | None, *, has_own_template: bool = False) -> list[NamedScenario]:
    """A quick set always, and the deep scenarios that may reach the change. With no diff, any may."""
    features = [each for each in runtime.features if each.suits_other_templates or not has_own_template]
    families = feature_registry.FAMILIES.values()
    rare = [family for name, family in feature_registry.FAMILIES.items() if name not in FAMILIES]
    names = [name for each in features for name in each.quick] + [name for each in rare for name in each.quick]
    names += [name for each in features if diff is None or diff.calls_for(each) for name in each.deep]
    names += [name for each in rare if diff is None or diff.calls_for_rare_families() for name in each.deep]
    names += [name for each in families if diff and diff.calls_for_sweeps(each) for name in each.sweeps]
    asked = runtime.settings.families
    return [each for each in files.find_shipped(names) if not asked or each.scenario.family in asked]


def combined(runtime: Runtime) -> combinations.Combinations:
    asked = runtime.settings.families
    return combinations.Combinations(
        runtime.features, [each for each in runtime.families(False) if not asked or each in asked]
    )


def of_source(
    runtime: Runtime, paths: Collection[str], changed: Sequence[str]
) -> tuple[list[NamedScenario], list[NamedScenario]]:
    """Scenarios that load one of the source's `paths`: those that the change calls for, and those that always run."""
    if runtime.settings.families and DEFAULT_FAMILY not in runtime.settings.families:
        return [], []
    offered = [each.scenarios_of_source(paths, changed) for each in runtime.features]
    deep = dict.fromkeys(name for names, _ in offered for name in names)
    quick = [name for _, names in offered for name in names if name not in deep]
    return list(map(files.of_source, deep)), list(map(files.of_source, quick))


def for_one_side(
    record: CaseRecord, runtime: Runtime, attached: bool, named: Sequence[NamedScenario]
) -> list[NamedScenario]:
    chosen = families(runtime, attached, all_by_default=False)
    record.seeds, drawn = generated(runtime, attached, chosen, None, by_default=False, with_features=False)
    written = on_families(named, chosen, runtime.settings)
    return own_share(record, runtime, [*written, *drawn])


class ForTwoSides:
    """Reads the user's scenarios at once, so that a mistake shows before a source is downloaded."""

    def __init__(
        self,
        record: CaseRecord,
        runtime: Runtime,
        case: Case | None,
        named: Sequence[str],
        fixes: Sequence[str],
        *,
        attached: bool,
        is_users_change: bool,
    ) -> None:
        self._record, self._runtime, self._attached, self._is_users_change = record, runtime, attached, is_users_change
        self._seed = case.file.seed if case else None
        record.narrowed = bool(named)
        self._families = families(runtime, attached, all_by_default=not case and not named)
        self._is_broad = is_users_change and not named and has_features(runtime, attached)
        self._written = self._read(case, named, files.find(fixes))

    def _read(self, case: Case | None, named: Sequence[str], fixes: Sequence[NamedScenario]) -> list[NamedScenario]:
        record, runtime = self._record, self._runtime
        of_files = [name for name in named if name != combinations.NAME or Path(name).exists()]
        chosen = files.find(of_files) if named else shipped_scenarios(runtime)
        if len(of_files) < len(named):
            if not has_features(runtime, self._attached):
                raise BadInput(f"{combinations.NAME}: this takes generated models, with their own template and APIs")
            chosen += combined(runtime).scenarios()
        if self._is_broad and not runtime.settings.families:  # the long ones are a feature's, and chosen by the diff
            chosen = [each for each in chosen if not is_long(each)]
        if not named and self._is_users_change:
            chosen += report_scenarios(runtime)
        if case:
            if not named:
                chosen += files.find(map(case.located, case.file.scenarios))
            for name, checks in case.file.must_fix.items():
                for each in [each for each in chosen if each.name == name] or files.find([case.located(name)]):
                    record.must_fix[each.name] = checks
                    chosen += [] if named else [each]
        record.must_fix |= {each.name: [] for each in fixes}
        must_run = [each for each in chosen if each.name in record.must_fix]
        return [*on_families(chosen, self._families, runtime.settings), *must_run, *fixes]

    def add(self, scenarios: Sequence[NamedScenario]) -> None:
        """A project's. Each also runs as it is written, since known failures and fixes go by that name."""
        self._written += [*scenarios, *on_families(scenarios, self._families, self._runtime.settings)]

    def choose(
        self, trees: Sequence[Tree], diff: Relevance | None, *, has_own_template: bool
    ) -> tuple[list[NamedScenario], Search | None]:
        """`trees` are those of the sides that have a source."""
        record, runtime = self._record, self._runtime
        # Changes to one base get the same conversations, whose unchanged side can then be reused.
        seed = int(trees[0].digest, 16) % _SEEDS if self._seed is None and len(trees) == 2 else self._seed
        record.seeds, drawn = generated(
            runtime,
            self._attached,
            self._families,
            seed,
            by_default=not record.narrowed,
            with_features=self._is_users_change,
        )
        broad = self._broad(trees, diff, has_own_template) if self._is_broad else []
        # A user's scenario may have the name of a feature's.
        own_names = {each.name for each in self._written if not each.is_shipped}
        chosen = [each for each in broad if each.name not in own_names]
        share = own_share(record, runtime, [*chosen, *self._written, *drawn])
        return share, search(record, runtime, self._families, seed)

    def _broad(self, trees: Sequence[Tree], diff: Relevance | None, has_own_template: bool) -> list[NamedScenario]:
        chosen = of_features(self._runtime, diff, has_own_template=has_own_template)
        if not has_own_template:
            chosen += combined(self._runtime).scenarios()
        if len(trees) < 2 or has_own_template:
            return chosen
        paths = trees[0].files.keys() & trees[1].files.keys()
        called_for, usual = of_source(self._runtime, paths, diff.paths if diff else [])
        return [*called_for, *chosen, *usual]


def shard_of(settings: Settings) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", "1/1" if settings.shard is None else settings.shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise BadInput(f"--shard {settings.shard}: expected I/N with I from 1 to N, such as 2/3")
    return int(match[1]), int(match[2])


def own_share(case: CaseRecord, runtime: Runtime, scenarios: Sequence[NamedScenario]) -> list[NamedScenario]:
    """Records the plan, and returns this shard's part of it."""
    settings = runtime.settings
    scenarios = [replace(each, scenario=with_api(each.scenario, settings)) for each in files.without_repeats(scenarios)]
    for each in scenarios:
        if each.scenario.runtime not in (None, runtime.name):
            raise BadInput(f"{each.name} is a scenario for --runtime {each.scenario.runtime}, not {runtime.name}")
    shard, case.shard_count = shard_of(settings)
    case.shards, case.planned = [shard], [each.name for each in scenarios]
    case.flags = _server_flags(runtime)
    return [each for each in scenarios if each.name in case.own_share]


def _server_flags(runtime: Runtime) -> list[str]:
    settings = runtime.settings
    valued = {
        "--runtime": None if runtime.name == DEFAULT else runtime.name,
        "--model": settings.model,
        "--other-model": settings.other_model,
        "--chat-template": settings.chat_template,
        "--api": settings.api,
        "--context": settings.context,
        "--sanitize": settings.sanitize,
    }
    flags = [word for flag, value in valued.items() if value is not None for word in (flag, str(value))]
    flags += [] if settings.null_npu is None else ["--null-npu" if settings.null_npu else "--no-null-npu"]
    flags += [] if settings.state else ["--no-state"]
    return flags + [f"--server-arg={without_credentials(each)}" for each in settings.server_args]
