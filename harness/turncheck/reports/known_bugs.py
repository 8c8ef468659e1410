"""What the reports say of known bugs."""

from turncheck.bugs import records
from turncheck.bugs.records import HARMS
from turncheck.checks.findings import KnownBug
from turncheck.store.known_bugs import Presence


def of_finding(known: KnownBug) -> list[str]:
    bug = records.all_shipped()[known.id]
    how = "confirmed by experiment" if known.certainty == "confirmed" else "by its signature alone"
    lead = "known bug" if known.certainty == "confirmed" else "resembles the known bug"
    return [f"{lead} {bug.id}, {how}: {bug.symptom}", *filter(None, ["; ".join(bug.remedies())])]


def table(presences: list[Presence]) -> list[tuple[str, str, str]]:
    """Each bug's id, whether the build has it, and what it is and what to do. Those that it has come first."""

    def rank(each: Presence) -> tuple[int, bool, int]:
        return ("yes", "unknown", "no").index(each.answer), each.bug.intended, list(HARMS).index(each.bug.harm)

    def about(each: Presence) -> str:
        steps = "; ".join(each.bug.remedies()) if each.answer == "yes" else ""
        return f"{each.bug.headline} {steps[:1].upper()}{steps[1:]}".rstrip()

    return [(each.bug.id, each.answer, about(each)) for each in sorted(presences, key=rank)]


def tally(presences: list[Presence]) -> str:
    answers = [each.answer for each in presences]
    unknown = f", and {answers.count('unknown')} could not be tested" if "unknown" in answers else ""
    return f"This build has {answers.count('yes')} of {len(answers)} known bugs{unknown}"
