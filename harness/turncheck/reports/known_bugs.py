"""What the reports say of known bugs."""

from turncheck.bugs import records
from turncheck.bugs.records import Bug
from turncheck.checks.findings import KnownBug
from turncheck.store.known_bugs import Presence

HARMS = {"wrong-answer": "Wrong answer", "crash": "Crash", "error": "Error", "cost": "Cost"}  # the gravest first


def symptom(bug: Bug) -> str:
    return f"{HARMS[bug.harm]}{', by design' if bug.intended else ''}. {bug.symptom}"


def remedies(bug: Bug) -> list[str]:
    return [
        *([f"fixed in {bug.fixed_in}"] if bug.fixed_in else []),
        *([f"workaround: {bug.workaround}"] if bug.workaround else []),
        *([f"patch: turncheck's patches/{bug.patch}"] if bug.patch else []),
        *([f"{'nearest report' if bug.is_nearest else 'report'}: {bug.upstream}"] if bug.upstream else []),
    ]


def of_finding(known: KnownBug) -> list[str]:
    bug = records.all_shipped()[known.id]
    how = "confirmed by experiment" if known.certainty == "confirmed" else "by its signature alone"
    lead = "known bug" if known.certainty == "confirmed" else "resembles the known bug"
    return [f"{lead} {bug.id}, {how}: {bug.symptom}", *filter(None, ["; ".join(remedies(bug))])]


def table(presences: list[Presence]) -> list[tuple[str, str, str]]:
    """Each bug's id, whether the build has it, and what it is and what to do. Those that it has come first."""

    def rank(each: Presence) -> tuple[int, bool, int]:
        return ("yes", "unknown", "no").index(each.answer), each.bug.intended, list(HARMS).index(each.bug.harm)

    def about(each: Presence) -> str:
        steps = "; ".join(remedies(each.bug)) if each.answer == "yes" else ""
        return f"{symptom(each.bug)} {steps[:1].upper()}{steps[1:]}".rstrip()

    return [(each.bug.id, each.answer, about(each)) for each in sorted(presences, key=rank)]


def tally(presences: list[Presence]) -> str:
    answers = [each.answer for each in presences]
    unknown = f", and {answers.count('unknown')} could not be tested" if "unknown" in answers else ""
    return f"This build has {answers.count('yes')} of {len(answers)} known bugs{unknown}"
