"""`verify`: the same conversations on two sides of a change."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from turncheck.builds import builder, diffs, sources
from turncheck.builds.patches import with_only
from turncheck.commands import runs
from turncheck.engine import cases, combinations, experiments, project, pull_request, selection, sides
from turncheck.engine.cases import Case
from turncheck.engine.comparison import Plan, carry_out
from turncheck.engine.project import Project
from turncheck.engine.runner import EarlyStop, Runner
from turncheck.engine.sides import SideSpec
from turncheck.errors import AlreadyApplied, BadInput, BrokenEnvironment, Mistakes
from turncheck.runtimes import registry
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.target import is_url
from turncheck.settings import Settings
from turncheck.store.folder import RunFolder, folder_name
from turncheck.store.judgement import judge_folder
from turncheck.store.outcome import CaseOutcome, Outcome
from turncheck.store.record import CaseRecord, Failure, HunkRecord, RecordedVerdict
from turncheck.system import progress, redaction

MAX_HUNKS = 40


@dataclass(frozen=True, kw_only=True)
class Change:
    """What to compare. With nothing given, the default cases."""

    cases: Sequence[str] = ()
    all_cases: bool = False
    source: str | None = None
    patches: Sequence[Path] = ()
    before: str | None = None
    after: str | None = None
    before_log: Path | None = None
    after_log: Path | None = None
    before_cold: str | None = None
    after_cold: str | None = None
    before_args: Sequence[str] = ()
    after_args: Sequence[str] = ()
    before_template: Path | None = None
    after_template: Path | None = None
    pr: int | None = None
    pr_commits: str | None = None
    pr_event: Path | None = None
    untrusted: bool = False
    scenarios: Sequence[str] = ()
    fixes: Sequence[str] = ()
    export: Path | None = None
    each_hunk: bool = False

    @property
    def has_own_settings(self) -> bool:
        return bool(self.before_args or self.after_args or self.before_template or self.after_template)


@progress.watching()
def verify(change: Change, settings: Settings, command: Sequence[str] = ()) -> Outcome:
    redaction.learn([*change.before_args, *change.after_args])
    change = _with_both_sides(change)
    chosen = _chosen_cases(change, settings)
    request = None
    if change.pr_event:
        request, commits = pull_request.read(change.pr_event, change.pr)
        if change.pr is not None:
            change, command = replace(change, pr_commits=commits), command and [*command, f"--pr-commits={commits}"]
    base = change.before or change.source if change.pr is None else f"pr:{change.pr}"
    own = project.find(base, settings, change.pr_commits)
    settings = own.applied_to(settings)
    run = runs.new_record("verify", settings, command)
    with tempfile.TemporaryDirectory() as scratch:
        # Every input is read, and every patch applied, before the first long build.
        plans = [
            plan_case(number, case, change, settings, Path(scratch) / str(number), own)
            for number, case in enumerate(chosen, 1)
        ]
        for plan in plans:
            plan.record.pull_request = request
        if change.export and not any(
            plan.record.failure or (plan.sides and plan.sides["after"].source) for plan in plans
        ):
            raise BadInput("--export copies out a build, and nothing is built here")
        wholes = sum(bool(plan.sides) for plan in plans)
        for plan in list(plans) if change.each_hunk else ():
            plans += _parts(plan, len(plans) + 1, Path(scratch)) if plan.sides else []
        run.cases = [plan.record for plan in plans]
        folder = RunFolder.create(settings.out)
        folder.save(run)
        runner = Runner(folder, EarlyStop(settings))
        for plan in (plan for plan in plans if plan.sides):
            export = change.export / plan.record.name if change.export and wholes > 1 else change.export
            with runs.recording(folder, run, plan.record):
                carry_out(plan, folder.case(plan.record), runner, None if plan.record.hunk else export)
                _record_pairs(plan, folder)
                if request and not settings.project:
                    own.mark_committed(plan.record)
        return runs.conclude(folder, test_findings=lambda judged: _test_findings(judged, plans))


def _test_findings(judged: CaseOutcome, plans: Sequence[Plan]) -> None:
    plan = next(each for each in plans if each.record.folder == judged.record.folder)
    both = {name: (sides.runtime_of(spec, plan.runtime, name), spec) for name, spec in plan.sides.items()}
    experiments.test_findings(judged, both, plan.scenarios)


def _record_pairs(plan: Plan, folder: RunFolder) -> None:
    record = plan.record
    families = {each.name: each.scenario.family for each in plan.scenarios if combinations.is_one(each)}
    if families and not any(each.unreached for each in record.scenarios if each.name in families):
        histories = (folder.history(record, each, "after") for each in record.scenarios if each.name in families)
        seen = ((families[each.scenario], each) for each in histories if each)
        record.pairs = selection.combined(plan.runtime).record(seen)


def _with_both_sides(change: Change) -> Change:
    """A setting is judged on one target, which may be named in any of the ways that a target can be."""
    if not change.has_own_settings or change.patches or change.pr is not None:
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
    if change.pr_event and (change.pr_commits or not (change.pr or targets)):
        raise BadInput("--pr-event goes with --pr, in place of --pr-commits, or with --before and --after")
    if targets and not (change.before and change.after):
        raise BadInput("--before and --after go together")
    if (change.before_log or change.after_log) and not targets:
        raise BadInput("--before-log and --after-log go with --before URL and --after URL")
    if {bool(change.before_cold), bool(change.after_cold)} not in ({False}, {targets}):
        raise BadInput("--before-cold and --after-cold go together, and with --before URL and --after URL")
    if change.all_cases and (change.cases or change.patches or targets or change.pr is not None):
        raise BadInput("--all judges every shipped case, so it goes with no case's name, --patch, --before or --pr")
    if change.cases:
        return [cases.find(name) for name in dict.fromkeys(change.cases)]
    if change.patches and not change.source:
        raise BadInput(f"--patch needs --source: {registry.create(settings.runtime, settings).upstream.source_syntax}")
    if targets or change.patches or change.pr is not None:
        return [None]
    runtime = registry.create(settings.runtime, settings).name
    offered = cases.all_shipped() if change.all_cases else cases.defaults()
    shipped = [each for each in offered if settings.runtime in (None, each.file.runtime)]
    if not change.source:
        return shipped
    if not (waiting := [each for each in shipped if each.file.runtime == runtime and not each.file.source]):
        raise BadInput("--source needs --patch FILE, or a case's name")
    return waiting


def plan_case(
    number: int, case: Case | None, change: Change, settings: Settings, scratch: Path, own: Project | None = None
) -> Plan:
    if case and settings.runtime not in (None, case.file.runtime):
        raise BadInput(f"{case.name} is a case for {case.file.runtime}, not for --runtime {settings.runtime}")
    runtime = registry.create(case.file.runtime if case else settings.runtime, settings)
    name = case.name if case else _name_of(change)
    record = CaseRecord(name=name, folder=folder_name(number, name), runtime=runtime.name)
    plan = Plan(record, runtime)
    if case and not change.patches:
        record.description, record.expected = case.file.description, case.file.expected
    if case and not (case.file.source or change.source or change.before or change.pr is not None):
        record.not_run = (
            f"needs your {runtime.name}: --source DIR --build-command CMD --build-result PATH, "
            "or --before TARGET --after TARGET"
        )
        record.recorded = _recorded(case)
        return plan
    wanted = selection.ForTwoSides(
        record,
        runtime,
        case,
        change.scenarios,
        change.fixes,
        attached=any(map(is_url, (change.before or "", change.after or ""))),
        is_users_change=not (case and case.is_shipped) or bool(change.patches),
    )
    try:
        plan.sides["before"], plan.sides["after"] = _sides(case, change, runtime, scratch)
    except BrokenEnvironment as error:
        record.failure = Failure.of(error)
    if case and plan.sides and (source := plan.sides["before"].source) and (patches := plan.sides["after"].patches):
        record.unpatched = case.unpatched(source.tree, patches)
    added, record.project = (own or Project()).with_change(plan.trees)
    wanted.add(added)
    has_own_template = bool(change.before_template or change.after_template)
    plan.scenarios, plan.search = wanted.choose(plan.trees, plan.relevance, has_own_template=has_own_template)
    return plan


def _recorded(case: Case) -> RecordedVerdict | None:
    """Judged again each time, so that it is what today's checks make of that run."""
    if not case.file.recorded_on:
        return None
    outcome = judge_folder(RunFolder(case.folder / cases.RECORDED_RUN), is_live=False)
    verdict = next((each.verdict for each in outcome.cases if each.verdict), "inconclusive")
    return RecordedVerdict(verdict=verdict, date=outcome.record.created.partition("T")[0], on=case.file.recorded_on)


def _name_of(change: Change) -> str:
    if change.pr is not None:
        return f"pr-{change.pr}"
    return "+".join(each.stem for each in change.patches) or "before-after"


def _sides(case: Case | None, change: Change, runtime: Runtime, scratch: Path) -> tuple[SideSpec, SideSpec]:
    if change.before and change.after:
        before = sides.read(change.before, runtime, change.before_log, change.before_cold)
        after = sides.read(change.after, runtime, change.after_log, change.after_cold)
    elif change.pr is not None:
        sides.recipe_for(runtime)
        builder.refuse_unless_contained(f"pull request {change.pr}", runtime.settings)
        base, head = sources.pull_request(change.pr, runtime.upstream, change.pr_commits)
        if base.name == head.name:
            raise BadInput(f"pull request {change.pr} is already merged; compare commits with --before and --after")
        before, after = SideSpec(base), SideSpec(head)
    else:
        patches = [diffs.read(each) for each in change.patches]
        source = sides.read_source(change.source or (case.located(case.file.source or "") if case else ""), runtime)
        before = SideSpec(source)
        after = _patched_by(case, source, scratch) if case and not patches else sides.patched(source, patches, scratch)
    if change.untrusted:
        after = sides.as_untrusted(after, before, runtime.settings)
    return (
        replace(before, server_args=change.before_args, chat_template=change.before_template),
        replace(after, server_args=change.after_args, chat_template=change.after_template),
    )


def _patched_by(case: Case, source: sources.Source, scratch: Path) -> SideSpec:
    """With the longest of its series that applies."""
    case.refuse_if_fixed(source.tree)
    refusals = []
    for series in case.series:
        patches = [diffs.read(each) for each in case.patches_of(series)]
        try:
            patched = sides.patched(source, patches, scratch)
        except BadInput as refusal:
            if isinstance(refusal, AlreadyApplied) or not (series.versions or case.file.other_series):
                raise
            refusals.append(f"{' + '.join(series.patches)}, {series.versions or 'of no stated version'}: {refusal}")
        else:
            if series.versions:
                progress.say(f"{case.name}: {' + '.join(series.patches)}, which was {series.versions}")
            return patched
    raise Mistakes(*refusals)


def _parts(whole: Plan, first_number: int, scratch: Path) -> Iterator[Plan]:
    """The change with each hunk alone, and with all but it. Those that come to the same are run once."""
    before, after = whole.sides["before"], whole.sides["after"]
    if not (before.source and after.source and after.patches):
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
            partly = sides.patched(replace(after.source, tree=before.source.tree), series, scratch / f"part-{number}")
            # A part keeps the whole change's settings, and is trusted no more.
            plan.sides = {"before": before, "after": replace(after, origin=partly.origin, patches=series)}
        except BadInput:
            plan.record.failure = Failure(message="the hunks left do not apply")
        yield plan
