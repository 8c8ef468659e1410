"""Builds the two sides of one case, runs both, and measures which of the changed lines ran."""

import contextlib
import itertools
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from turncheck.builds.coverage import changes, instrumentation
from turncheck.builds.coverage.meter import Meter, Reading
from turncheck.builds.tree import Tree
from turncheck.engine import depth, replay, selection, sides
from turncheck.engine.pool import in_order
from turncheck.engine.reach import Reach
from turncheck.engine.recordings import Recordings
from turncheck.engine.relevance import Relevance
from turncheck.engine.runner import Runner
from turncheck.engine.shortcuts import NONE, Shortcuts, outside_the_sample
from turncheck.engine.sides import Side, SideSpec
from turncheck.errors import Unsupported
from turncheck.runtimes.base import Runtime
from turncheck.scenario.files import NamedScenario
from turncheck.store.record import CaseRecord, SideName
from turncheck.system import progress

NO_GCC = "counting lines takes GCC and its gcov"
MOST_NEAR_MISSES = 6  # conversations that reach new lines of the changed files, and no changed one
MOST_CRASHES = 2


@dataclass
class Plan:
    record: CaseRecord
    runtime: Runtime
    scenarios: list[NamedScenario] = field(default_factory=list)
    sides: dict[SideName, SideSpec] = field(default_factory=dict)
    search: selection.Search | None = None

    @property
    def trees(self) -> list[Tree]:
        """Of the sides that have a source, the unchanged one first."""
        return [each.source.tree for each in self.sides.values() if each.source]

    @property
    def only_code_differs(self) -> bool:
        return len(self.trees) == 2 and not any(each.has_own_settings for each in self.sides.values())

    @cached_property
    def changed_files(self) -> list[changes.ChangedFile]:
        return changes.changed_files(*self.trees)

    @cached_property
    def relevance(self) -> Relevance | None:
        """None where no diff holds the whole change."""
        if not self.only_code_differs:
            return None
        before, after = self.trees
        return Relevance(self.runtime, self.changed_files, sorted(before.files.keys() - after.files.keys()))

    def order(self) -> list[int]:
        """As planned, where the user has named the scenarios or there is no diff to go by."""
        if self.record.narrowed or self.relevance is None:
            return list(range(len(self.scenarios)))
        return self.relevance.order(self.scenarios)


def carry_out(plan: Plan, folder: Path, runner: Runner, export: Path | None) -> None:
    runtimes = _prepare(plan, folder)
    with contextlib.ExitStack() as stack:
        for runtime in set(runtimes.values()):
            stack.enter_context(runtime.keeping_containers())
        _build_and_run(plan, runtimes, folder, runner, export)


def _build_and_run(
    plan: Plan, runtimes: dict[SideName, Runtime], folder: Path, runner: Runner, export: Path | None
) -> None:
    record, meter = plan.record, _meter(plan)

    def make_ready(name: SideName, spec: SideSpec, export: Path | None = None) -> Side:
        side = sides.make_ready(spec, runtimes[name], folder, name, export)
        record.sides[name] = side.record
        return replace(side, only_code_differs=plan.only_code_differs)

    before, spec, order = make_ready("before", plan.sides["before"]), plan.sides["after"], plan.order()
    shortcuts = _shortcuts(plan, before)
    # Most of the other scenarios may turn out to need no unchanged side.
    is_local = meter and plan.relevance and plan.relevance.is_local
    first = [index for index in order if not (is_local and plan.scenarios[index].name in shortcuts.spared)]
    with runner.head_start(record, before, plan.scenarios, first if spec.source else [], shortcuts) as begun:
        after = make_ready("after", replace(spec, counted=meter.counted if meter else None), export)
        if meter and meter.counted and not after.notes:
            meter, record.unmeasured = None, NO_GCC
        if meter is None:
            runner.run(record, {"before": before, "after": after}, plan.scenarios, begun, order, shortcuts)
        else:
            with after.counting() as (counted, counters):
                both: dict[SideName, Side] = {"before": before, "after": counted}
                meter = replace(meter, notes=after.notes, image=after.image, kept=after.runtime.kept)
                if reach := _reach(plan, meter, shortcuts):
                    shortcuts, order = replace(shortcuts, reach=reach), reach.sooner(plan.scenarios, order)
                runner.run(record, both, plan.scenarios, begun, order, shortcuts)
                _measure(plan, meter, counters, both, runner, shortcuts)
    sides.note_what_is_shared(record, before, after)


def _shortcuts(plan: Plan, before: Side) -> Shortcuts:
    """They rest on runs that repeat exactly, as those on a generated model do."""
    record, runtime, specs = plan.record, plan.runtime, plan.sides.values()
    is_generated = runtime.families(any(each.is_attached for each in specs))
    if runtime.settings.thorough or not is_generated or any(each.has_own_settings for each in specs):
        return NONE
    # Scenarios that are named one by one are wanted in full.
    spared = set() if record.narrowed else outside_the_sample(plan.scenarios, min(record.seeds, default=0))
    source = before.target.source
    may_keep = source and not source.untrusted_against and not runtime.settings.rebuild
    return Shortcuts(spared - set(record.proofs), Recordings(before, record.inputs) if may_keep else None)


def _reach(plan: Plan, meter: Meter, shortcuts: Shortcuts) -> Reach | None:
    """None where it is not measured. A sanitizer may report what only the cold runs meet."""
    diff, source = plan.relevance, plan.sides["after"].source
    if not (diff and source and plan.runtime.families(False)) or plan.record.narrowed or plan.runtime.settings.sanitize:
        return None
    if (places := diff.places_in(meter.notes.compiled if meter.notes else ())) is None:
        return None
    kept = shortcuts.recordings
    return Reach(places, meter, kept, is_trusted=not source.untrusted_against, changes_inputs=diff.changes_inputs)


def _prepare(plan: Plan, folder: Path) -> dict[SideName, Runtime]:
    attached = [each.is_attached for each in plan.sides.values()]
    runtimes = {name: sides.runtime_of(spec, plan.runtime, name) for name, spec in plan.sides.items()}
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
    if len(plan.trees) < 2:
        return None
    before, after = plan.trees
    plan.record.changed_files = changes.changed_names(before, after)
    if not (plan.record.changed_files and sides.recipe_for(plan.runtime).shipped_folder):
        return None
    changed = plan.changed_files
    return Meter(after, changed, plan.runtime.cache_code, instrumentation.counted_for(changed, after))


def _measure(
    plan: Plan, meter: Meter, counters: Path, both: dict[SideName, Side], runner: Runner, shortcuts: Shortcuts
) -> None:
    """Runs more where the change lies, and where some of its lines have not run."""
    record, runtime, reach = plan.record, plan.runtime, shortcuts.reach
    candidates = selection.candidates(plan.search, runtime.settings) if plan.search else iter(())
    budget = plan.search.budget_for(len(meter.counted.units) if meter.counted else 0) if plan.search else 0

    def may_go_on() -> bool:
        return not (record.stopped or any(each.failure for each in record.scenarios))

    def read() -> Reading:
        """Only what was run on both sides counts as having run."""
        return meter.read(counters, reach.counts if reach else {})

    if may_go_on() and (more := _deeper(plan, reach, runner.differing(record), candidates, budget)):
        names = [each.name for each in more]
        runner.run(record, both, more, shortcuts=replace(shortcuts, spared=() if runtime.settings.thorough else names))
        record.searched = [
            each.name for each in record.scenarios if each.name in names and not (each.unreached or each.skipped)
        ]
    reading = read()
    if budget and reading.coverage.unreached and may_go_on():
        found, record.conversations_tried = _search(meter, reading, both["after"], candidates, budget)
        if found:
            record.searched += [each.name for each in found]
            runner.run(record, both, found)
            reading = read()
    record.coverage = meter.with_diffs(reading.coverage)


def _deeper(
    plan: Plan, reach: Reach | None, differing: Collection[str], drawn: Iterator[NamedScenario], budget: int
) -> list[NamedScenario]:
    """Scenarios whose sides differ, in a way that shows neither to be wrong, count as the nearest of all."""
    if not (reach or (plan.search and plan.relevance and not plan.record.narrowed)):
        return []
    planned = {each.name: each for each in plan.scenarios}
    nearest = sorted(reach.nearest(planned) if reach else planned, key=lambda name: name not in differing)
    more = [each for each in depth.of_features(plan.runtime, plan.changed_files, nearest) if each.name not in planned]
    alike = [planned[name] for name in nearest[: depth.NEAREST]]
    # A case brings its own scenarios, and no drawn conversation has a template of the source's.
    is_served = plan.record.expected and reach and len(reach.reaching) >= depth.NEAREST
    is_of_templates = sum(each.scenario.needs_source for each in alike) * 2 >= len(alike)
    if reach and reach.reaching and not (is_served or is_of_templates):
        more += depth.tuned(plan.runtime, [planned[name] for name in nearest if name in reach.reaching and budget])
        more += depth.most_alike(alike, plan.scenarios, drawn, budget)
    return more


def _search(
    meter: Meter, so_far: Reading, side: Side, candidates: Iterator[NamedScenario], budget: int
) -> tuple[list[NamedScenario], int]:
    """Tries candidates on the changed side alone. Returns those worth running on both, and how many it tried."""
    coverage, seen = so_far.coverage, set(so_far.lines_that_ran)
    kept: list[NamedScenario] = []
    tried = near_misses = crashes = 0

    def is_done() -> bool:
        return not coverage.unreached or crashes >= MOST_CRASHES

    def attempt(candidate: NamedScenario) -> tuple[NamedScenario, Reading | None]:
        """A server that crashed wrote no counts."""
        with side.counting() as (counted, counters), tempfile.TemporaryDirectory() as logs:
            try:
                with side.runtime.serve(counted.target, candidate.scenario, Path(logs)) as server:
                    history = replay.run(candidate.name, candidate.scenario, side.runtime.name, server, cold=False)
            except Unsupported:
                return candidate, so_far
            return candidate, None if any(turn.ends_the_server for turn in history.turns) else meter.read(counters)

    progress.say(f"Some changed lines have not run. Trying up to {budget} more conversations")
    drawn = itertools.takewhile(lambda _: not is_done(), itertools.islice(candidates, budget))
    workers = side.runtime.workers()
    with progress.meter("conversations") as show:
        for candidate, reading in in_order(attempt, drawn, workers, workers):
            if is_done():  # it was under way already; to keep it would make the result depend on the workers
                continue
            tried += 1
            show(tried, budget)
            if reading is None:
                crashes += 1
                kept.append(candidate)
                continue
            merged = coverage.with_that_of(reading.coverage)
            if merged.ran > coverage.ran:
                kept.append(candidate)
            elif reading.lines_that_ran - seen and near_misses < MOST_NEAR_MISSES:
                near_misses += 1
                kept.append(candidate)
            coverage = merged
            seen |= reading.lines_that_ran
    return kept, tried
