"""Copies runs into one folder. Cases that tested the same thing become one case."""

import functools
import shutil
from collections.abc import Sequence
from pathlib import Path

from turncheck.builds.coverage.record import Coverage
from turncheck.checks.registry import judge
from turncheck.runtimes.feature_registry import FEATURES
from turncheck.store.folder import RunFolder, copy_file, folder_name
from turncheck.store.record import CaseRecord, PairsRecord, RunRecord, ScenarioRecord

Part = tuple[RunFolder, CaseRecord]


def merge(runs: Sequence[tuple[RunFolder, RunRecord]], into: RunFolder) -> RunRecord:
    groups: dict[object, list[Part]] = {}
    for folder, record in runs:
        for case in record.cases:
            groups.setdefault(_subject(case), []).append((folder, case))
    merged = runs[0][1].model_copy()
    merged.cases = [_merge_case(parts, number, into) for number, parts in enumerate(groups.values(), 1)]
    merged.command = _without_shard(merged.command)
    return merged


def _without_shard(command: list[str]) -> list[str]:
    return [
        word
        for previous, word in zip(["", *command], command, strict=False)
        if previous != "--shard" and word.partition("=")[0] != "--shard"
    ]


def _subject(case: CaseRecord) -> object:
    sides = tuple(
        (name, side.identity, tuple(side.server_args), side.chat_template) for name, side in case.sides.items()
    )
    return case.name, case.runtime, sides, tuple(case.flags), case.inputs.get("model_sha256"), case.shard_count


def _merge_case(parts: list[Part], number: int, into: RunFolder) -> CaseRecord:
    cases = [case for _, case in parts]
    measured = [each.coverage for each in cases if each.coverage]
    merged = cases[0].model_copy(
        update={
            "folder": folder_name(number, cases[0].name),
            "failure": next((each.failure for each in cases if each.failure), None),
            "must_fix": {name: checks for each in cases for name, checks in each.must_fix.items()},
            "seeds": sorted({seed for each in cases for seed in each.seeds}),
            "planned": list(dict.fromkeys(name for each in cases for name in each.planned)),
            "shards": sorted({shard for each in cases for shard in each.shards}),
            "coverage": functools.reduce(Coverage.with_that_of, measured) if measured else None,
            "searched": list(dict.fromkeys(name for each in cases for name in each.searched)),
            "conversations_tried": sum(each.conversations_tried for each in cases),
            "not_covered": [gap for gap in cases[0].not_covered if _is_left_open(gap, cases)],
            "pairs": _merged_pairs([each.pairs for each in cases if each.pairs]),
            "stopped": next((each.stopped for each in cases if each.stopped), None),
            "narrowed": all(each.narrowed for each in cases),
            "exercised": {
                name: sum(each.exercised.get(name, 0) for each in cases) for case in cases for name in case.exercised
            },
            "scenarios": [],
        }
    )
    first_folder, first = parts[0]
    _copy(first_folder.case(first), into.case(merged), skip=[each.folder for each in first.scenarios])
    order = {name: index for index, name in enumerate(merged.planned)}
    recorded = [(folder, case, scenario) for folder, case in parts for scenario in case.scenarios]
    seen: dict[str, list[object]] = {}
    for folder, case, scenario in sorted(recorded, key=lambda each: order.get(each[2].name, len(order))):
        # A scenario that is in two runs is kept twice only if they disagree.
        judged, earlier = _judged(folder, case, scenario), seen.setdefault(scenario.name, [])
        if judged in earlier:
            continue
        earlier.append(judged)
        kept = scenario.model_copy(update={"folder": folder_name(len(merged.scenarios) + 1, scenario.name)})
        if len(earlier) > 1:
            kept.name, kept.shipped = f"{scenario.name} ({len(earlier)})", False
        merged.scenarios.append(kept)
        _copy(folder.scenario(case, scenario), into.scenario(merged, kept))
    return merged


def _merged_pairs(shards: Sequence[PairsRecord]) -> PairsRecord | None:
    if not shards:
        return None
    not_run = [pair for pair in shards[0].not_run if all(pair in each.not_run for each in shards)]
    return shards[0].model_copy(update={"not_run": not_run})


def _is_left_open(gap: str, cases: Sequence[CaseRecord]) -> bool:
    """A feature is covered if any shard saw it run."""
    is_feature = any(gap == each.name for each in FEATURES)
    return not is_feature or all(gap in each.not_covered or not each.scenarios for each in cases)


def _judged(folder: RunFolder, case: CaseRecord, scenario: ScenarioRecord) -> object:
    histories = [folder.history(case, scenario, side) for side in case.sides]
    results = [
        ([(result.key, result.status) for result in judge(each)], [turn.prefilled for turn in each.turns])
        for each in histories
        if each
    ]
    return results, scenario.skipped, scenario.failure


def _copy(source: Path, target: Path, skip: Sequence[str] = ()) -> None:
    """No links: a run folder may come from a stranger, and the merged one may be published."""

    def ignored(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name in skip or Path(folder, name).is_symlink()]

    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, ignore=ignored, copy_function=copy_file, dirs_exist_ok=True)
