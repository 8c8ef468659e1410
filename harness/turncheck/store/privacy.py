"""What a file that gets posted may say. Of the user's own conversations, that is places and lengths, and no text.

A server repeats what it was sent, in its replies, its errors and its log, so its words count as the conversation's.
"""

import functools
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from turncheck.checks.codes import ADVICE
from turncheck.checks.findings import Result
from turncheck.checks.verdict import Comparison
from turncheck.errors import BadInput
from turncheck.scenario import files
from turncheck.scenario.schema import Scenario
from turncheck.store.hunks import HunkOutcome
from turncheck.store.outcome import CaseOutcome, Outcome, Remark
from turncheck.store.record import Failure, ScenarioRecord
from turncheck.system.paths import shipped
from turncheck.system.printable import counted

_VARIED = {"description", "model", "api", "template", "vocabulary"}  # by turncheck; none of them is sent as text

Judged = TypeVar("Judged", Comparison, HunkOutcome)


def is_private(record: ScenarioRecord, file: Path) -> bool:
    """Unless turncheck generated the conversation, or ships it. Anyone can give a file a shipped one's name."""
    if record.generated or record.found:
        return False
    if (scenario := _load(file)) is None:
        return True
    # A clone ships whatever its scenarios/ holds, and someone may have saved a recording there.
    if any(step.messages is not None for step in scenario.steps):
        return True
    namesake_first = sorted(_shipped_files(), key=lambda each: each.stem != record.name.partition("@")[0])
    return _conversation(scenario) not in map(_shipped_conversation, namesake_first)


def _load(file: Path) -> Scenario | None:
    try:
        return files.load(file).scenario if file.is_file() else None
    except BadInput:
        return None


def _conversation(scenario: Scenario) -> object:
    return scenario.model_dump(mode="json", exclude=_VARIED)


@functools.cache
def _shipped_files() -> list[Path]:
    return list(shipped("scenarios").rglob("*.yaml"))


@functools.cache
def _shipped_conversation(file: Path) -> object:
    scenario = _load(file)
    return scenario and _conversation(scenario)


def for_posting(outcome: Outcome) -> Outcome:
    """The same verdicts and results, without that text, unless the user has asked for it."""
    return outcome if outcome.record.quote else replace(outcome, cases=list(map(_without_text, outcome.cases)))


def withholds(case: CaseOutcome) -> bool:
    return bool(case.private) or _has_outside_log(case)


def _has_outside_log(case: CaseOutcome) -> bool:
    """A server at a URL has had other conversations, and may log what its cache still holds of them."""
    return any(side.log for side in case.record.sides.values())


def _without_text(case: CaseOutcome) -> CaseOutcome:
    if not withholds(case):
        return case
    has_outside_log = _has_outside_log(case)

    def result(each: Result) -> Result:
        if each.scenario in case.private:
            advice = ADVICE.get(each.code) if each.code else None
            excerpt = each.excerpt and _length(each.excerpt)
            return replace(each, excerpt=excerpt, log=tuple(_lines(len(each.log))), advice=advice)
        return replace(each, log=tuple(_lines(len(each.log)))) if has_outside_log else each

    def scenario(each: ScenarioRecord) -> ScenarioRecord:
        failure, skipped = each.failure, each.skipped
        if each.name in case.private:
            skipped = skipped and _length(skipped)
            if failure:
                message = f"{each.name} could not be run: {_length(failure.message)}"
                failure = Failure(message=message, quoted=_lines(len(failure.quoted)))
        elif failure and has_outside_log:
            failure = Failure(message=failure.message, quoted=_lines(len(failure.quoted)))
        return each.model_copy(update={"failure": failure, "skipped": skipped})

    def remarks(listed: list[Remark], *, all_of_them: bool = False) -> list[Remark]:
        return [
            each._replace(text=_length(each.text)) if all_of_them or each.scenario in case.private else each
            for each in listed
        ]

    record = case.record.model_copy(update={"scenarios": list(map(scenario, case.record.scenarios))})
    posted = replace(
        case,
        record=record,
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
