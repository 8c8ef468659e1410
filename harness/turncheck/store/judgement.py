"""Judges a run folder. Live runs are saved first and then judged here, like any other."""

from collections.abc import Sequence

from turncheck.checks import floor
from turncheck.checks.registry import judge
from turncheck.checks.verdict import Comparison, compare, count_as_unfixed
from turncheck.store import known_bugs
from turncheck.store.folder import RunFolder
from turncheck.store.outcome import CaseOutcome, HunkOutcome, Outcome, Remark, ScenarioOutcome
from turncheck.store.record import CaseRecord, RunRecord, SideName
from turncheck.system import progress
from turncheck.system.printable import counted, shape, without_paths


def judge_folder(folder: RunFolder, *, is_live: bool) -> Outcome:
    """A live shard answers for its own share. Judged later, it answers for the whole."""
    record = folder.load()
    judged: list[CaseOutcome] = []
    with progress.meter("judging") as show:
        for saved in record.cases:
            show(len(judged), len(record.cases))
            judged.append(_judge_case(folder, record, saved, is_live))
    cases = [each for each in judged if not each.record.hunk]
    for case in cases:
        known_bugs.name_all(case)
        case.hunks = _hunks(case, judged)
    return Outcome(folder.path, record, cases, is_live)


def _hunks(case: CaseOutcome, judged: list[CaseOutcome]) -> list[HunkOutcome]:
    parts = [
        (each.record.hunk, each.comparison) for each in judged if each.record.hunk and each.record.hunk.of == case.name
    ]
    without = {hunk.without: comparison for hunk, comparison in parts}
    whole = case.comparison or Comparison()
    return [credit(hunk.alone, whole, comparison, without.get(hunk.alone)) for hunk, comparison in parts if hunk.alone]


def credit(label: str, whole: Comparison, alone: Comparison | None, without: Comparison | None) -> HunkOutcome:
    hunk = HunkOutcome(label, alone, without)
    if alone:
        hunk.fixes, hunk.breaks = alone.fixed, alone.regressed
    if without:
        # Only what was seen to go the other way counts: an unknown result credits nobody.
        own = {each.key for each in (*hunk.fixes, *hunk.breaks)}
        failing, passing = ({each.key for each in seen} - own for seen in (without.still_failing, without.passed))
        hunk.needed_to_fix = [each for each in whole.fixed if each.key in failing]
        hunk.needed_to_break = [each for each in whole.regressed if each.key in passing]
    return hunk


def _judge_case(folder: RunFolder, run: RunRecord, case: CaseRecord, own_share_only: bool) -> CaseOutcome:
    outcome = CaseOutcome(case, run.allowance, is_partial=case.narrowed or (own_share_only and case.shard_count > 1))
    outcome.has_siblings = len(run.cases) > 1
    outcome.fail_on = run.fail_on
    if case.not_run:
        return outcome
    sides: list[SideName] = ["before", "after"] if run.kind == "verify" else ["target"]
    for scenario in case.scenarios:
        histories = {side: found for side in sides if (found := folder.history(case, scenario, side))}
        if len(histories) == len(sides) and case.sides.keys() >= set(sides):
            outcome.scenarios.append(ScenarioOutcome(scenario, folder.scenario_file(case, scenario), histories))
    outcome.notes, outcome.new_log_lines = _notes(outcome.scenarios), new_log_lines(outcome.scenarios)
    due = [*(case.own_share if own_share_only else case.planned), *case.searched]
    outcome.doubts = _doubts(outcome, due, own_share_only)
    if case.same_libraries:
        outcome.doubts.append(
            f"both sides load {', '.join(case.same_libraries)} from the same files, so a change in those goes unseen; "
            "give each side a build folder of its own"
        )
    if case.project and case.project.mistake:
        outcome.doubts.append(f"the change leaves a mistake in turncheck.yaml: {case.project.mistake}")
    outcome.is_whole = not outcome.doubts
    if run.kind == "verify":
        pairs = [(each.histories["before"], each.histories["after"]) for each in outcome.scenarios]
        must_fix = {name: checks for name, checks in case.must_fix.items() if name in due and not outcome.failures}
        # Lines that this shard did not reach may have run in another, and what it loses may be gained there.
        is_a_share = own_share_only and case.shard_count > 1
        unrun = None if is_a_share else floor.of_coverage(case.coverage, run.min_coverage)
        any_loss_counts = run.any_loss_counts and not is_a_share and not outcome.doubts
        waivers, intended = case.waivers(run.accept), case.pull_request.intended if case.pull_request else ()
        outcome.comparison = compare(
            pairs,
            run.allowance,
            must_fix,
            outcome.doubts,
            waivers,
            unrun,
            any_loss_counts=any_loss_counts,
            intended=intended,
            is_log_changed=_is_log_changed(outcome),
        )
        disproved = list(filter(outcome.disproves_a_fix, outcome.comparison.still_failing))
        count_as_unfixed(outcome.comparison, disproved, waivers)
        outcome.doubts = outcome.comparison.doubts
    else:
        outcome.results = [
            result for each in outcome.scenarios for result in judge(each.histories["target"], run.allowance)
        ]
        if not outcome.doubts and (shortfall := floor.of_one_side(outcome.results)):
            outcome.doubts.append(shortfall)
    return outcome


def _notes(scenarios: Sequence[ScenarioOutcome]) -> list[Remark]:
    turns = [(each.record.name, turn) for each in scenarios for side in each.histories.values() for turn in side.turns]
    return sorted({Remark(name, note) for name, turn in turns for note in turn.notes})


def new_log_lines(scenarios: Sequence[ScenarioOutcome]) -> list[Remark]:
    """One of each kind of line that only the changed build prints, and whose words no check knows."""
    known = _unknown_lines(scenarios, "before")
    return [line for kind, line in _unknown_lines(scenarios, "after").items() if kind not in known]


def _unknown_lines(scenarios: Sequence[ScenarioOutcome], side: SideName) -> dict[str, Remark]:
    histories = [(each.record.name, each.histories[side]) for each in scenarios if side in each.histories]
    events = [(name, event) for name, each in histories for turn in each.turns for event in turn.events or []]
    lines = [Remark(name, event.line) for name, event in events if event.kind == "unread" or event.is_reworded]
    lines += [Remark(name, line) for name, each in histories for line in each.other_lines]
    # Each build and each server has temporary folders of its own.
    return {shape(without_paths(line.text)): line for line in lines}


def _is_log_changed(outcome: CaseOutcome) -> bool:
    """Whether the diff touches a string, as every log statement has one. With no diff, the logs must show it."""
    if outcome.coverage:
        return any(row.mark in "+-" and '"' in row.text for each in outcome.coverage.files for row in each.diff)
    return _unknown_lines(outcome.scenarios, "before").keys() != _unknown_lines(outcome.scenarios, "after").keys()


def _doubts(outcome: CaseOutcome, due: list[str], own_share_only: bool) -> list[str]:
    case = outcome.record
    if outcome.failures:
        return [outcome.failures[0].message]
    absent = [str(number) for number in range(1, case.shard_count + 1) if number not in case.shards]
    if absent and not own_share_only:
        return [f"shard {', '.join(absent)} of {case.shard_count} is missing"]
    seen = {each.record.name for each in outcome.scenarios} | {
        each.name for each in case.scenarios if each.skipped or each.unreached
    }
    missing = [name for name in due if name not in seen]
    if withheld := [each.name for each in case.scenarios if each.withheld and each.name in missing]:
        return [f"this copy of the run leaves out {', '.join(withheld)} as private; run with --quote to keep them"]
    if missing and case.stopped:
        return [f"{counted(len(missing), 'scenario')} did not run, because {case.stopped}"]
    return [f"there is no whole record of {', '.join(missing)}"] if missing else []
