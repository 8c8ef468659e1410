"""`verify`: the same conversations on two sides of a change."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from turncheck.builds import builder, diffs, sources
from turncheck.builds.patches import with_only
from turncheck.engine import cases, selection, sides, template_selection
from turncheck.engine import plan as planning
from turncheck.engine.cases import Case
from turncheck.engine.comparison import Plan, carry_out
from turncheck.engine.contenders import OwnSettings
from turncheck.engine.early_stop import Stopping
from turncheck.engine.runner import Player
from turncheck.engine.session import conclude, recording
from turncheck.engine.sides import Subject, Unbuilt
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.runtimes import registry
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.target import Target, is_url
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.schema import Family
from turncheck.settings import Settings
from turncheck.store.folder import RunFolder, folder_name
from turncheck.store.outcome import Outcome
from turncheck.store.record import CaseRecord, Failure, HunkRecord, SideName
from turncheck.system import progress, redaction

MAX_HUNKS = 40


@dataclass(frozen=True, kw_only=True)
class Change:
    """What to compare. With nothing given, the founding cases."""

    cases: Sequence[str] = ()
    all_cases: bool = False
    source: str | None = None
    patches: Sequence[Path] = ()
    before: str | None = None
    after: str | None = None
    before_log: Path | None = None
    after_log: Path | None = None
    before_args: Sequence[str] = ()
    after_args: Sequence[str] = ()
    before_template: Path | None = None
    after_template: Path | None = None
    pr: int | None = None
    pr_commits: str | None = None
    untrusted: bool = False
    scenarios: Sequence[str] = ()
    fixes: Sequence[str] = ()
    export: Path | None = None
    each_hunk: bool = False

    @property
    def own_settings(self) -> dict[SideName, OwnSettings]:
        return {
            "before": OwnSettings(self.before_args, self.before_template),
            "after": OwnSettings(self.after_args, self.after_template),
        }


@progress.watching()
def verify(change: Change, settings: Settings, command: Sequence[str] = ()) -> Outcome:
    redaction.learn([*change.before_args, *change.after_args])
    run = planning.new_record("verify", settings, command)
    change = _with_both_sides(change)
    chosen = _chosen_cases(change, settings)
    with tempfile.TemporaryDirectory() as scratch:
        # Every input is read, and every patch applied, before the first long build.
        plans = [
            plan_case(number, case, change, settings, Path(scratch) / str(number))
            for number, case in enumerate(chosen, 1)
        ]
        if change.export and not any(
            isinstance(plan.sides.get("after"), Unbuilt) or plan.record.failure for plan in plans
        ):
            raise BadInput("--export copies out a build, and nothing is built here")
        wholes = sum(bool(plan.sides) for plan in plans)
        for plan in list(plans) if change.each_hunk else ():
            plans += _parts(plan, len(plans) + 1, Path(scratch)) if plan.sides else []
        run.cases = [plan.record for plan in plans]
        folder = RunFolder.create(settings.out)
        folder.save(run)
        player = Player(folder, Stopping(settings))
        for plan in (plan for plan in plans if plan.sides):
            export = change.export / plan.record.name if change.export and wholes > 1 else change.export
            with recording(folder, run, plan.record):
                carry_out(plan, folder.case(plan.record), player, None if plan.record.hunk else export)
    return conclude(folder)


def _with_both_sides(change: Change) -> Change:
    """A setting is judged on one target, which may be named in any of the ways that a target can be."""
    if not any(change.own_settings.values()) or change.patches or change.pr is not None:
        return change
    targets = [each for each in (change.before, change.after, change.source) if each]
    if not targets and len(change.cases) == 1 and not cases.exists(change.cases[0]):
        return replace(change, cases=(), before=change.cases[0], after=change.cases[0])
    if len(targets) == 1 and not (change.cases and change.source):
        return replace(change, source=None, before=targets[0], after=targets[0])
    if not targets and not change.cases:
        raise BadInput("one side's settings need a server to try them on: give --before TARGET")
    return change


def _chosen_cases(change: Change, settings: Settings) -> Sequence[Case | None]:
    """None stands for the user's own change."""
    targets, patching = bool(change.before or change.after), bool(change.source or change.patches)
    if targets + patching + (change.pr is not None) > 1:
        raise BadInput("give one of: --source with --patch, --before with --after, or --pr")
    if change.pr_commits is not None and change.pr is None:
        raise BadInput("--pr-commits goes with --pr")
    if targets and not (change.before and change.after):
        raise BadInput("--before and --after go together")
    if (change.before_log or change.after_log) and not targets:
        raise BadInput("--before-log and --after-log go with --before URL and --after URL")
    if change.all_cases and (change.cases or change.patches or targets or change.pr is not None):
        raise BadInput("--all judges every shipped case, so it goes with no case's name, --patch, --before or --pr")
    if change.cases:
        return [cases.find(name) for name in dict.fromkeys(change.cases)]
    if change.patches and not change.source:
        raise BadInput(f"--patch needs --source: {registry.create(settings.runtime, settings).upstream.forms}")
    if targets or change.patches or change.pr is not None:
        return [None]
    runtime = registry.create(settings.runtime, settings).name
    offered = cases.all_shipped() if change.all_cases else cases.founding()
    shipped = [each for each in offered if settings.runtime in (None, each.file.runtime)]
    if not change.source:
        return shipped
    if not (waiting := [each for each in shipped if each.file.runtime == runtime and not each.file.source]):
        raise BadInput("--source needs --patch FILE, or a case's name")
    return waiting


def plan_case(number: int, case: Case | None, change: Change, settings: Settings, scratch: Path) -> Plan:
    if case and settings.runtime not in (None, case.file.runtime):
        raise BadInput(f"{case.name} is a case for {case.file.runtime}, not for --runtime {settings.runtime}")
    runtime = registry.create(case.file.runtime if case else settings.runtime, settings)
    name = case.name if case else _name_of(change)
    record = CaseRecord(name=name, folder=folder_name(number, name), runtime=runtime.name)
    plan = Plan(record, runtime, own_settings=change.own_settings)
    if case and not change.patches:
        record.description, record.expected = case.file.description, case.file.expected
    if case and not (case.file.source or change.source or change.before or change.pr is not None):
        record.not_run = (
            f"needs your {runtime.name}: --source DIR --build-command CMD --build-result PATH, "
            "or --before TARGET --after TARGET"
        )
        return plan
    attached = any(map(is_url, (change.before or "", change.after or "")))
    families = planning.families(runtime, attached, all_by_default=not case and not change.scenarios)
    pinned = case.file.seed if case else None
    is_own = not case or bool(change.patches)
    is_broad = is_own and not change.scenarios and planning.has_features(runtime, attached)
    written = _written_scenarios(record, case, change, runtime, families, is_broad)
    try:
        plan.sides["before"], plan.sides["after"] = _sides(case, change, runtime, scratch)
    except BrokenEnvironment as error:
        record.failure = Failure.of(error)
    record.seeds, generated = planning.generated(
        runtime, attached, families, pinned, by_default=not change.scenarios, with_features=is_own
    )
    has_own_template = bool(change.before_template or change.after_template)
    of_features = selection.Selection([], [])
    if is_broad:
        of_features = selection.for_change(runtime, plan.changed_files, has_own_template=has_own_template)
    with_sources = list(plan.sides.values()) if is_broad and not has_own_template else []
    called_for, usual = template_selection.for_change(runtime, with_sources, plan.changed_files)
    # A user's scenario may have the name of a feature's.
    own_names = {each.name for each in written if not each.is_shipped}
    chosen = [each for each in (*called_for, *of_features.chosen, *usual) if each.name not in own_names]
    reserve = [each for each in of_features.reserve if each.name not in own_names]
    plan.scenarios = planning.fill_in(record, runtime, [*chosen, *written, *generated])
    plan.search = planning.search(record, runtime, families, pinned, reserve)
    return plan


def _name_of(change: Change) -> str:
    if change.pr is not None:
        return f"pr-{change.pr}"
    return "+".join(each.stem for each in change.patches) or "before-after"


def _written_scenarios(
    record: CaseRecord, case: Case | None, change: Change, runtime: Runtime, families: Sequence[Family], is_broad: bool
) -> list[NamedScenario]:
    fixes = files.find(change.fixes)
    record.narrowed = bool(change.scenarios)
    chosen = files.find(change.scenarios) if change.scenarios else planning.shipped_scenarios(runtime)
    if is_broad and not runtime.settings.families:  # the long ones are a feature's, and chosen by the diff
        chosen = [each for each in chosen if not planning.is_long(each)]
    if not change.scenarios and (not case or change.patches):
        chosen += planning.report_scenarios(runtime)
    if case:
        if not change.scenarios:
            chosen += files.find(map(case.located, case.file.scenarios))
        for name, checks in case.file.must_fix.items():
            for each in [each for each in chosen if each.name == name] or files.find([case.located(name)]):
                record.must_fix[each.name] = checks
                chosen += [] if change.scenarios else [each]
    record.must_fix |= {each.name: [] for each in fixes}
    must_play = [each for each in chosen if each.name in record.must_fix]
    return [*planning.on_families(chosen, families, runtime.settings), *must_play, *fixes]


def _sides(case: Case | None, change: Change, runtime: Runtime, scratch: Path) -> tuple[Subject, Subject]:
    before: Subject
    after: Subject
    if change.before and change.after:
        before = sides.read(change.before, runtime, change.before_log)
        after = sides.read(change.after, runtime, change.after_log)
    elif change.pr is not None:
        sides.recipe_for(runtime)
        builder.refuse_unless_contained(f"pull request {change.pr}", runtime.settings)
        base, head = sources.pull_request(change.pr, runtime.upstream, change.pr_commits)
        if base.name == head.name:
            raise BadInput(f"pull request {change.pr} is already merged; compare commits with --before and --after")
        before, after = Unbuilt(base), Unbuilt(head)
    else:
        patches = [diffs.read(each) for each in change.patches or (case.patches if case else [])]
        source = sides.read_source(change.source or (case.located(case.file.source or "") if case else ""), runtime)
        if case and not change.patches:
            case.refuse_if_fixed(source.tree)
        before, after = Unbuilt(source), sides.patched(source, patches, scratch)
    if change.untrusted and isinstance(after, Target) and after.kind == "executable":
        if runtime.settings.engine != "native":
            raise BadInput(
                f"--untrusted: {after} would run outside a container. Give its source or an image; or give "
                "--engine native to run it with your own rights"
            )
    elif change.untrusted and isinstance(after, Unbuilt) and not after.source.untrusted_against:
        builder.refuse_unless_contained(after.label, runtime.settings)
        trusted = before.source if isinstance(before, Unbuilt) else sources.NOTHING
        after = replace(after, source=replace(after.source, untrusted_against=trusted))
    return before, after


def _parts(whole: Plan, first_number: int, scratch: Path) -> Iterator[Plan]:
    """The change with each hunk alone, and with all but it. Those that come to the same are played once."""
    before, after = whole.sides["before"], whole.sides["after"]
    if not (isinstance(before, Unbuilt) and isinstance(after, Unbuilt) and after.patches):
        raise BadInput("--each-hunk needs patches: give --source with --patch, or a case")
    units = [(patch, hunk) for patch in after.patches for hunk in patch.hunks]
    if len(units) > MAX_HUNKS:
        raise BadInput(f"--each-hunk: {len(units)} hunks are more than the limit of {MAX_HUNKS}")
    parts: dict[frozenset[int], HunkRecord] = {}
    for kind in ("alone", "without") if len(units) > 1 else ("alone",):
        for index, (patch, hunk) in enumerate(units):
            chosen = frozenset({index} if kind == "alone" else set(range(len(units))) - {index})
            label = f"{index + 1} ({patch.path.name}, {PurePosixPath(hunk.file).name}:{hunk.start})"
            setattr(parts.setdefault(chosen, HunkRecord(of=whole.record.name)), kind, label)
    for number, (chosen, part) in enumerate(parts.items(), first_number):
        name = f"{whole.record.name}, " + (f"only hunk {part.alone}" if part.alone else f"all but hunk {part.without}")
        changes = {"name": name, "folder": folder_name(number, name), "hunk": part, "expected": None, "must_fix": {}}
        plan = replace(whole, record=whole.record.model_copy(update=changes, deep=True), sides={}, search=None)
        wanted = [
            (each, [hunk for index, (patch, hunk) in enumerate(units) if index in chosen and patch is each])
            for each in after.patches
        ]
        try:
            series = [with_only(patch, own) for patch, own in wanted]
            plan.sides = {
                "before": before,
                "after": sides.patched(before.source, series, scratch / f"part-{number}"),
            }
        except BadInput:
            plan.record.failure = Failure(message="the hunks left do not apply")
        yield plan
