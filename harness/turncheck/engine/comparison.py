"""Builds the two sides of one case, plays both, and measures which of the changed lines ran."""

import contextlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from turncheck.builds.coverage import changes, instrumentation
from turncheck.builds.coverage.meter import Meter
from turncheck.engine import contenders, reach
from turncheck.engine import order as ordering
from turncheck.engine import plan as planning
from turncheck.engine import sides as subjects
from turncheck.engine.contenders import Contender, OwnSettings
from turncheck.engine.runner import Player
from turncheck.engine.sides import Ready, Subject, Unbuilt
from turncheck.runtimes.base import Runtime
from turncheck.scenario.files import NamedScenario
from turncheck.store.record import CaseRecord, SideName

NO_GCC = "counting lines takes GCC and its gcov"


@dataclass
class Plan:
    record: CaseRecord
    runtime: Runtime
    scenarios: list[NamedScenario] = field(default_factory=list)
    sides: dict[SideName, Subject] = field(default_factory=dict)
    own_settings: dict[SideName, OwnSettings] = field(default_factory=dict)
    search: planning.Search | None = None

    @cached_property
    def changed_files(self) -> list[changes.ChangedFile] | None:
        """None where it is not known what changed."""
        before, after = self.sides.get("before"), self.sides.get("after")
        if not (isinstance(before, Unbuilt) and isinstance(after, Unbuilt)) or any(self.own_settings.values()):
            return None
        return changes.changed_files(before.source.tree, after.source.tree)

    def playing_order(self) -> list[int]:
        """As planned, where the user has named the scenarios or there is no diff to go by."""
        if self.record.narrowed or self.changed_files is None:
            return list(range(len(self.scenarios)))
        return ordering.for_change(self.scenarios, self.runtime.features, self.changed_files)


def carry_out(plan: Plan, folder: Path, player: Player, export: Path | None) -> None:
    runtimes = _prepare(plan, folder)
    with contextlib.ExitStack() as stack:
        for runtime in set(runtimes.values()):
            stack.enter_context(runtime.keeping_containers())
        _build_and_play(plan, runtimes, folder, player, export)


def _build_and_play(
    plan: Plan, runtimes: dict[SideName, Runtime], folder: Path, player: Player, export: Path | None
) -> None:
    record, meter = plan.record, _meter(plan)

    def make_ready(name: SideName, subject: Subject, export: Path | None = None) -> tuple[Contender, Ready]:
        ready = subjects.make_ready(subject, runtimes[name], folder, name, export)
        record.sides[name] = plan.own_settings[name].noted_in(ready.side)
        only_code_differs = plan.changed_files is not None
        return Contender(runtimes[name], ready.target, only_code_differs), ready

    before, _ = make_ready("before", plan.sides["before"])
    subject = plan.sides["after"]
    order = plan.playing_order()
    with player.head_start(record, before, plan.scenarios, order if isinstance(subject, Unbuilt) else []) as begun:
        if meter and isinstance(subject, Unbuilt):
            subject = replace(subject, counted=meter.counted)
        after, ready = make_ready("after", subject, export)
        if meter and meter.counted and not ready.notes:
            meter, record.unmeasured = None, NO_GCC
        if meter is None:
            player.play(record, {"before": before, "after": after}, plan.scenarios, begun, order)
        else:
            meter = replace(
                meter, notes=ready.notes, image=after.target.value if after.target.kind == "image" else None
            )
            with reach.counting(after) as (counted, counters):
                sides: dict[SideName, Contender] = {"before": before, "after": counted}
                player.play(record, sides, plan.scenarios, begun, order)
                _measure(plan, meter, counters, sides, player)
    contenders.note_what_is_shared(record, before, after)


def _prepare(plan: Plan, folder: Path) -> dict[SideName, Runtime]:
    attached = [subjects.is_attached(each) for each in plan.sides.values()]
    runtimes = {
        name: plan.own_settings[name].runtime_from(plan.runtime, subject, name) for name, subject in plan.sides.items()
    }
    shared = plan.runtime.prepare(attached, folder)
    plan.record.inputs = dict(shared)
    for name, runtime in runtimes.items():
        runtime.other_sides_args = [word for each in runtimes.values() for word in each.server_args]
        if runtime is not plan.runtime:
            own = runtime.prepare(attached, folder).items() - shared.items()
            plan.record.inputs |= {f"{name}_{key}": value for key, value in sorted(own)}
    return runtimes


def _meter(plan: Plan) -> Meter | None:
    """None where it is not known what changed, or the recipe is not turncheck's own."""
    before, after = plan.sides["before"], plan.sides["after"]
    if not (isinstance(before, Unbuilt) and isinstance(after, Unbuilt)):
        return None
    plan.record.changed_files = changes.changed_names(before.source.tree, after.source.tree)
    if not (plan.record.changed_files and subjects.recipe_for(plan.runtime).shipped_folder):
        return None
    tree = after.source.tree
    changed = plan.changed_files or changes.changed_files(before.source.tree, tree)
    return Meter(tree, changed, plan.runtime.cache_code, instrumentation.counted_for(changed, tree))


def _measure(plan: Plan, meter: Meter, counters: Path, sides: dict[SideName, Contender], player: Player) -> None:
    record, reading = plan.record, meter.read(counters)
    is_broken = any(each.failure for each in record.scenarios)
    if plan.search and reading.coverage.unreached and not is_broken and not record.stopped:
        candidates = planning.candidates(plan.search, plan.runtime.settings)
        budget = plan.search.budget_for(len(meter.counted.units) if meter.counted else 0)
        found, record.conversations_tried = reach.search(meter, reading, sides["after"], candidates, budget)
        if found:
            record.searched = [each.name for each in found]
            player.play(record, sides, found)
            # Only what was played on both sides counts as having run.
            reading = meter.read(counters)
    record.coverage = meter.with_diffs(reading.coverage)
