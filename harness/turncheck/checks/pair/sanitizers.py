"""Compares the two sides' sanitizer reports over a whole conversation.

UBSan reports each place only once, so timing, or a harmless change, can move a report to another turn.
"""

from collections import Counter
from collections.abc import Sequence

from turncheck.checks import sanitizer
from turncheck.checks.findings import Result
from turncheck.checks.pair.evidence import PairEvidence
from turncheck.history import Turn
from turncheck.history.sanitizers import SanitizerReport


def new_reports(pair: PairEvidence) -> list[SanitizerReport]:
    """Those of this turn. A name has no line in it, so a second report of one name is a second fault."""
    left = _names(pair.before.history.turns)
    left.subtract(_names(pair.after.history.turns[: pair.number - 1]))
    new = []
    for report in pair.after.turn.sanitizer_reports:
        left[report.name] -= 1
        if left[report.name] < 0:
            new.append(report)
    return new


def result_of(reports: Sequence[SanitizerReport], at: Result) -> Result:
    return Result.of(sanitizer.finding(reports), at.check, at.scenario, at.turn)


def would_have_shown(pair: PairEvidence, new: Sequence[SanitizerReport]) -> bool:
    """The unchanged side has the sanitizer too, and got through this turn."""
    before = pair.before
    got_through = before.turn.response is not None and not before.turn.ends_the_server
    return got_through and any(each.sanitizer in before.history.conditions.sanitizers for each in new)


def would_still_show(pair: PairEvidence) -> bool:
    return all(
        each.sanitizer in pair.after.history.conditions.sanitizers for each in pair.before.turn.sanitizer_reports
    )


def came_on_another_turn(pair: PairEvidence) -> bool:
    was, now = _names(pair.before.history.turns), _names(pair.after.history.turns)
    return any(now[each.name] >= was[each.name] for each in pair.before.turn.sanitizer_reports)


def _names(turns: Sequence[Turn]) -> Counter[str]:
    return Counter(report.name for turn in turns for report in turn.sanitizer_reports)
