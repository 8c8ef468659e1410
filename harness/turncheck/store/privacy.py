"""What a file that gets posted may say. Of the user's own conversations, that is places and lengths, and no text.

A server repeats what it was sent, in its replies, its errors and its log, so its words count as the conversation's.
"""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Collection
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from turncheck.builds import git
from turncheck.checks.codes import ADVICE
from turncheck.checks.findings import Result
from turncheck.checks.verdict import Comparison
from turncheck.errors import BadInput
from turncheck.store.folder import RECORD, RunFolder, written_by_run
from turncheck.store.outcome import CaseOutcome, HunkOutcome, Outcome, Remark
from turncheck.store.record import CaseRecord, Failure, ScenarioRecord
from turncheck.system.paths import shipped
from turncheck.system.printable import counted

Judged = TypeVar("Judged", Comparison, HunkOutcome)


def is_private(record: ScenarioRecord) -> bool:
    """Unless turncheck generated the conversation, or ships it, or the report's readers have it already."""
    if record.generated or record.found or record.committed:
        return False
    return not record.shipped or any(
        re.fullmatch(rf"{re.escape(name)}(?:[@+].*)?", record.name) for name in _added_to_checkout()
    )


@functools.cache
def _added_to_checkout() -> list[str]:
    """A checkout takes all that its scenarios/ holds for shipped, and someone may have saved a recording there."""
    folder = shipped("scenarios")
    if not (folder.parent / ".git").exists():
        return []
    command = ["git", "ls-files", "--others", "-z"]
    listed = subprocess.run(command, cwd=folder, env=git.environment(), capture_output=True, check=False)
    names = folder.rglob("*") if listed.returncode else map(Path, os.fsdecode(listed.stdout).split("\0"))
    return [each.stem for each in names if each.stem]


def for_posting(outcome: Outcome) -> Outcome:
    """The same verdicts and results, without that text, unless the user has asked for it."""
    return outcome if outcome.record.quote else replace(outcome, cases=list(map(_without_text, outcome.cases)))


def withholds(outcome: Outcome) -> bool:
    return not outcome.record.quote and any(_is_sensitive(each) for each in outcome.record.cases)


def copy_for_posting(outcome: Outcome, target: Path, posted_files: Collection[str]) -> None:
    """The run's folder without what holds that text. Of its reports, only the `posted_files` are known not to."""
    source, record, left_out = RunFolder(outcome.folder), outcome.record.model_copy(deep=True), []
    if target.resolve() == source.path:
        raise BadInput(f"--artifact {target}: this is the run's own folder; name another")
    is_whole = not withholds(outcome)
    if not is_whole:
        record.cases = list(map(_case, record.cases))
    for case in () if is_whole else record.cases:
        for scenario in case.scenarios:
            if is_private(scenario) or _has_outside_log(case):
                scenario.withheld = True
                left_out.append(source.case(case) if _has_outside_log(case) else source.scenario(case, scenario))
    target.mkdir(parents=True, exist_ok=True)
    for file in written_by_run(source.path):
        is_local_report = file.parent == source.path and not is_whole and file.name not in posted_files
        if file.name != RECORD and not is_local_report and not any(map(file.is_relative_to, left_out)):
            copy = target / file.relative_to(source.path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    RunFolder(target).save(record)


def _is_sensitive(case: CaseRecord) -> bool:
    return _has_outside_log(case) or any(map(is_private, case.scenarios))


def _has_outside_log(case: CaseRecord) -> bool:
    """A server at a URL has had other conversations, and may log what its cache still holds of them."""
    return any(side.log for side in case.sides.values())


def _case(case: CaseRecord) -> CaseRecord:
    failure = case.failure
    # Until a conversation has begun, a failure is of a build or a download, and cannot repeat one.
    if failure and any(is_private(each) and not each.withheld for each in case.scenarios):
        failure = Failure(message=f"the run broke off: {_length(failure.message)}", quoted=_lines(len(failure.quoted)))
    scenarios = [_scenario(each, case) for each in case.scenarios]
    return case.model_copy(update={"failure": failure, "scenarios": scenarios})


def _scenario(scenario: ScenarioRecord, case: CaseRecord) -> ScenarioRecord:
    failure, skipped = scenario.failure, scenario.skipped
    if scenario.withheld:
        return scenario
    if is_private(scenario):
        skipped = skipped and _length(skipped)
        if failure:
            message = f"{scenario.name} could not be run: {_length(failure.message)}"
            failure = Failure(message=message, quoted=_lines(len(failure.quoted)))
    elif failure and _has_outside_log(case):
        failure = Failure(message=failure.message, quoted=_lines(len(failure.quoted)))
    return scenario.model_copy(update={"failure": failure, "skipped": skipped})


def _without_text(case: CaseOutcome) -> CaseOutcome:
    if not _is_sensitive(case.record):
        return case
    has_outside_log = _has_outside_log(case.record)
    private = {each.name for each in case.record.scenarios if is_private(each)}

    def result(each: Result) -> Result:
        if each.scenario in private:
            advice = ADVICE.get(each.code) if each.code else None
            excerpt = each.excerpt and _length(each.excerpt)
            return replace(each, excerpt=excerpt, log=tuple(_lines(len(each.log))), advice=advice)
        return replace(each, log=tuple(_lines(len(each.log)))) if has_outside_log else each

    def remarks(listed: list[Remark], *, all_of_them: bool = False) -> list[Remark]:
        return [
            each._replace(text=_length(each.text)) if all_of_them or each.scenario in private else each
            for each in listed
        ]

    posted = replace(
        case,
        record=_case(case.record),
        results=list(map(result, case.results)),
        notes=remarks(case.notes),
        new_log_lines=remarks(case.new_log_lines, all_of_them=has_outside_log),
        hunks=[_hunk(each, result) for each in case.hunks],
    )
    # A failure is a doubt too.
    reworded = {old.message: new.message for old, new in zip(case.failures, posted.failures, strict=True)}
    posted.doubts = [reworded.get(each, each) for each in case.doubts]
    if case.comparison:
        posted.comparison = replace(_with_results(case.comparison, result), doubts=posted.doubts)
    return posted


def _hunk(hunk: HunkOutcome, result: Callable[[Result], Result]) -> HunkOutcome:
    def comparison(each: Comparison | None) -> Comparison | None:
        return each and replace(_with_results(each, result), doubts=list(map(_length, each.doubts)))

    return replace(_with_results(hunk, result), alone=comparison(hunk.alone), without=comparison(hunk.without))


def _with_results(judged: Judged, result: Callable[[Result], Result]) -> Judged:
    """Goes through every list that it has, so that a new one cannot be forgotten."""
    lists = {each.name: value for each in fields(judged) if isinstance(value := getattr(judged, each.name), list)}
    changed: dict[str, Any] = {
        name: [result(each) if isinstance(each, Result) else each for each in value] for name, value in lists.items()
    }
    return replace(judged, **changed)


def _length(text: str) -> str:
    return f"({counted(len(text), 'character')} left out)"


def _lines(count: int) -> list[str]:
    return [f"({counted(count, 'line')} left out)"] if count else []
