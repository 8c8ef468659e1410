"""Whether a sanitizer reports anything."""

from collections import Counter
from collections.abc import Sequence

from turncheck.checks.base import Change, Check, Transition
from turncheck.checks.codes import OF_SANITIZERS
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, Result, fail, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.history import SanitizerReport, Turn

_MOST_QUOTED = 3  # reports of one turn; the server's log has them all


class Sanitizer(Check):
    name = "sanitizer"
    gravity = 3

    def judge(self, evidence: Evidence) -> Judgement | None:
        """No sanitizer reports anything. It has no assertions: on a build without one, any would hold."""
        turn = evidence.turn
        if turn.sanitizer_reports:
            return _finding(turn.sanitizer_reports)
        if turn.unmarked_reports:
            reason = "the log has a line like a sanitizer's report, which nothing tells from a client's text"
            return unknown(reason, turn.unmarked_reports[:_MOST_QUOTED])
        return PASS if evidence.conditions.sanitizers else None

    def transition(self, pair: PairEvidence) -> Change | None:
        """Reports are compared over the whole conversation. UBSan reports each place only once, so timing, or a
        harmless change, can move a report to another turn."""
        was, now = pair.before.results.get(self.name), pair.after.results.get(self.name)
        if "fail" not in (pair.before.status(self.name), pair.after.status(self.name)):
            return super().transition(pair)
        if now and (new := _new_reports(pair)):
            result = Result.of(_finding(new), now.check, now.scenario, now.turn)
            return Transition.REGRESSED if _would_have_shown(pair, new) else Transition.UNTOLD, result
        if now and now.status == "fail":
            return Transition.STILL_FAILING, now
        if was and _came_on_another_turn(pair):
            return Transition.STILL_FAILING, was
        return self.after_a_failure(pair, was, now if _would_still_show(pair) else None) if was else None


def _finding(reports: Sequence[SanitizerReport]) -> Judgement:
    worst_first = sorted(reports, key=lambda each: each.sanitizer == "undefined")
    first, shown = worst_first[0], worst_first[:_MOST_QUOTED]
    more = f", and {len(reports) - len(shown)} more" if len(reports) > len(shown) else ""
    message = f"a sanitizer reports {'; '.join(each.name for each in shown)}{more}"
    return fail(OF_SANITIZERS[first.sanitizer], message, [line for each in shown for line in each.quoted])


def _new_reports(pair: PairEvidence) -> list[SanitizerReport]:
    """Those of this turn. A name has no line in it, so a second report of one name is a second fault."""
    left = _names(pair.before.history.turns)
    left.subtract(_names(pair.after.history.turns[: pair.number - 1]))
    new = []
    for report in pair.after.turn.sanitizer_reports:
        left[report.name] -= 1
        if left[report.name] < 0:
            new.append(report)
    return new


def _would_have_shown(pair: PairEvidence, new: Sequence[SanitizerReport]) -> bool:
    """The unchanged side has the sanitizer too, and got through this turn."""
    before = pair.before
    got_through = before.turn.response is not None and not before.turn.ends_the_server
    return got_through and any(each.sanitizer in before.history.conditions.sanitizers for each in new)


def _would_still_show(pair: PairEvidence) -> bool:
    return all(
        each.sanitizer in pair.after.history.conditions.sanitizers for each in pair.before.turn.sanitizer_reports
    )


def _came_on_another_turn(pair: PairEvidence) -> bool:
    was, now = _names(pair.before.history.turns), _names(pair.after.history.turns)
    return any(now[each.name] >= was[each.name] for each in pair.before.turn.sanitizer_reports)


def _names(turns: Sequence[Turn]) -> Counter[str]:
    return Counter(report.name for turn in turns for report in turn.sanitizer_reports)
