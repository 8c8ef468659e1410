from collections.abc import Sequence

from turncheck.checks.codes import OF_SANITIZERS
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.history.sanitizers import SanitizerReport

_MOST_QUOTED = 3  # reports of one turn; the server's log has them all


def check(evidence: Evidence) -> Judgement | None:
    """No sanitizer reports anything."""
    turn = evidence.turn
    if turn.sanitizer_reports:
        return finding(turn.sanitizer_reports)
    if turn.unmarked_reports:
        reason = "the log has a line like a sanitizer's report, which nothing tells from a client's text"
        return unknown(reason, turn.unmarked_reports[:_MOST_QUOTED])
    return PASS if evidence.conditions.sanitizers else None


def finding(reports: Sequence[SanitizerReport]) -> Judgement:
    worst_first = sorted(reports, key=lambda each: each.sanitizer == "undefined")
    first, shown = worst_first[0], worst_first[:_MOST_QUOTED]
    more = f", and {len(reports) - len(shown)} more" if len(reports) > len(shown) else ""
    message = f"a sanitizer reports {'; '.join(each.name for each in shown)}{more}"
    return fail(OF_SANITIZERS[first.sanitizer], message, [line for each in shown for line in each.quoted])
