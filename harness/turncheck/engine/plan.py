"""Checks the settings, and chooses the scenarios of a run and of a shard."""

import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from turncheck import __version__
from turncheck.checks.registry import CHECKS, PAIR_CHECKS
from turncheck.errors import BadInput
from turncheck.fuzzer import strategies
from turncheck.fuzzer.moves import Space
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.registry import DEFAULT
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.schema import FAMILIES, Family, Scenario, ServerSettings
from turncheck.settings import DEFAULT_SEARCH, Settings
from turncheck.store.record import CaseRecord, RunRecord
from turncheck.system import loaders, progress
from turncheck.system.paths import shipped
from turncheck.system.printable import counted, without_credentials

LONG_FOR_ALL = "long-tool-loop"
_FEW_SOURCE_FILES = 50
_PAST_ANY_SAMPLE = 1000  # a place in a seed's conversations


def new_record(kind: Literal["verify", "run"], settings: Settings, command: Sequence[str]) -> RunRecord:
    check_waivers(settings.accept)
    shard_of(settings)
    if not 0 <= (settings.min_coverage or 0) <= 100:
        raise BadInput(f"--min-coverage {settings.min_coverage}: expected a percentage from 0 to 100")
    return RunRecord(
        turncheck=__version__,
        kind=kind,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        command=[without_credentials(word) for word in command],
        allowance=settings.allowance,
        accept=list(settings.accept),
        min_coverage=settings.min_coverage,
        quote=settings.quote,
    )


def check_waivers(waivers: Sequence[str], flag: str = "--accept", what: str = "SCENARIO") -> None:
    for waiver in waivers:
        check, _, scenario = waiver.partition(":")
        if not scenario or check not in (*CHECKS, *PAIR_CHECKS, "*"):
            hint = loaders.suggestion(check, [*CHECKS, *PAIR_CHECKS]) if scenario else ""
            raise BadInput(f"{flag} {waiver}: expected CHECK:{what}, where * stands for any{hint}")


def shard_of(settings: Settings) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", "1/1" if settings.shard is None else settings.shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise BadInput(f"--shard {settings.shard}: expected I/N with I from 1 to N, such as 2/3")
    return int(match[1]), int(match[2])


def shipped_scenarios(runtime: Runtime) -> list[NamedScenario]:
    found = files.in_folder(shipped("scenarios") / runtime.scenario_folder)
    return [each for each in found if each.scenario.runtime in (None, runtime.name)]


def report_scenarios(runtime: Runtime) -> list[NamedScenario]:
    """Each is written for one model, and so is left out if others were asked for."""
    found = files.in_folder(shipped("scenarios") / runtime.report_folder) if runtime.report_folder else []
    asked = runtime.settings.families
    return [each for each in found if not asked or each.scenario.model in asked]


def families(runtime: Runtime, attached: bool, *, all_by_default: bool) -> Sequence[Family]:
    """The generated models to play on. None means each scenario's own."""
    offered, asked = runtime.families(attached), runtime.settings.families
    if wrong := [each for each in asked if each not in offered]:
        hint = f"choose from {', '.join(offered)}" if offered else "only generated llama.cpp models have one"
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
    fallback = pinned if pinned is not None else 0 if settings.shard else secrets.randbelow(1_000_000)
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
    return used, [each for seed in used for each in strategies.sample(seed, count, usable)]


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
    reserve: Sequence[NamedScenario] = ()  # written scenarios, which are tried first

    def budget_for(self, source_files: int) -> int:
        """Reading one conversation's counts takes a moment for each source file that has counters."""
        if self.is_default and source_files > _FEW_SOURCE_FILES:
            return max(1, self.budget * _FEW_SOURCE_FILES // source_files)
        return self.budget + (len(self.reserve) if self.is_default else 0)


def search(
    case: CaseRecord, runtime: Runtime, chosen: Sequence[Family], pinned: int | None, reserve: Sequence[NamedScenario]
) -> Search | None:
    """By default there is none on a real model, or where the user has said exactly what to play."""
    settings = runtime.settings
    is_exact = not case.seeds or (case.narrowed and settings.generate is not None)
    by_default = 0 if is_exact or settings.model else DEFAULT_SEARCH
    budget = by_default if settings.search is None else settings.search
    if not budget or shard_of(settings)[0] != 1:
        return None
    case.seeds = case.seeds or seeds(settings, pinned)
    return Search(
        case.seeds[0],
        budget,
        _repeatable_space(runtime, False, chosen, True),
        settings.search is None,
        reserve if settings.search is None else (),
    )


def candidates(wanted: Search, settings: Settings) -> Iterator[NamedScenario]:
    yield from wanted.reserve
    for number, each in enumerate(strategies.stream(wanted.seed, wanted.space, _PAST_ANY_SAMPLE), 1):
        yield NamedScenario(f"searched-{wanted.seed}-{number}", with_api(each, settings), is_generated=True)


def fill_in(case: CaseRecord, runtime: Runtime, scenarios: Sequence[NamedScenario]) -> list[NamedScenario]:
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
