"""What a report says of waivers and known failures: who gave each, and which of them did nothing."""

from collections.abc import Iterator

from turncheck.checks.verdict import is_accepted
from turncheck.store.outcome import CaseOutcome, Outcome

MOST_NAMED = 6


def given(outcome: Outcome, case: CaseOutcome) -> Iterator[str]:
    if project := case.record.project:
        yield f"Settings: {project.origin}"
    if outcome.record.accept:
        yield f"Waivers: {', '.join(outcome.record.accept)}"
    if (request := case.record.pull_request) and request.intended:
        yield f"Waivers of differences, from the description: {', '.join(request.intended)}"
    if request and request.is_labelled:
        yield f"Waiver of all results, from a maintainer's label: {request.label}"


def offered(case: CaseOutcome) -> Iterator[str]:
    """How to accept what counts against the change."""
    sides, request = case.comparison, case.record.pull_request
    if sides and sides.differences:
        names = list(dict.fromkeys(f"{each.check}:{each.scenario}" for each in sides.differences))
        if len(names) > MOST_NAMED:
            names = list(dict.fromkeys(f"{each.check}:*" for each in sides.differences))
        yield f"add to the description: {request.KEYWORD} {' '.join(names)}" if request else _flags(case)
    if sides and request and not request.is_labelled and (sides.regressed or sides.lost or sides.unfixed):
        yield f"a maintainer accepts this commit with the label {request.label}"


def _flags(case: CaseOutcome) -> str:
    return " ".join(dict.fromkeys(f"--accept {each.check}:SCENARIO" for each in case.differences))


def warnings(outcome: Outcome, case: CaseOutcome) -> Iterator[str]:
    yield from _of_known_failures(case)
    request, sides = case.record.pull_request, case.comparison
    for label in request.labels if request else ():
        if request and label.lower() != request.label:
            yield f"The label {label} accepts nothing; this commit's would be {request.label}"
    # What did not run, here or in this shard, may be what a waiver is for.
    if not sides or not case.is_whole or (outcome.is_live and case.record.shard_count > 1):
        return
    accepted = [each for other in outcome.cases if other.comparison for each in other.comparison.accepted]
    for waiver in [*outcome.record.accept, *(request.intended if request else ())]:
        if not any(is_accepted(each, [waiver]) for each in accepted):
            is_too_weak = any(is_accepted(each, [waiver]) for each in (*sides.regressed, *sides.lost))
            why = "matches no difference, and a description accepts nothing else" if is_too_weak else "matches nothing"
            yield f"The waiver {waiver} {why}"
    if request and request.is_labelled and not accepted:
        yield f"The label {request.label} matches nothing"


def _of_known_failures(case: CaseOutcome) -> Iterator[str]:
    for entry in case.record.project.known_failures if case.record.project else ():
        found = [each for each in case.failing if entry.names(each)]
        for each in found:
            if size := entry.larger_size(each, case.turn_of(each), case.allowance):
                yield f"The known failure {entry} has size {size:g} on turn {each.turn}; its entry has {entry.size:g}"
        gone = sorted(set(entry.turns) - {each.turn for each in found})
        if gone and any(entry.is_about(each.record.name) for each in case.scenarios):
            yield f"The known failure {entry} was not found on turn {', '.join(map(str, gone))}; if fixed, remove it"
