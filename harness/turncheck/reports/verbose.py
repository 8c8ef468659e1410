"""All of a run on the terminal: every turn, every finding and every limit."""

from collections.abc import Iterator

from turncheck.reports import brief, missed_turns, prefill_table
from turncheck.reports import text as wording
from turncheck.reports.screen import Line, Screen
from turncheck.store.outcome import CaseOutcome, Outcome

_LABELS = {
    "differences": ("DIFFERS", "yellow"),
    "fixed": ("FIXED", "green"),
    "lost": ("UNKNOWN", "yellow"),
    "accepted": ("WAIVED", "yellow"),
}


def lines(outcome: Outcome, screen: Screen) -> Iterator[Line]:
    """The verdicts come first, and last again, since the first will have scrolled away."""
    ran = [case for case in outcome.cases if not case.record.not_run]
    verdicts = [*(brief.verdict_line(outcome, case, screen) for case in ran), *brief.not_run(outcome, screen)]
    yield from verdicts
    for case in ran:
        yield from (Line(text, style, is_unbroken=True) for text, style in _case(outcome, case))
    yield Line()
    yield Line(f"{wording.provenance(outcome)}. Report: {outcome.folder / 'report.html'}", "dim", is_unbroken=True)
    yield from verdicts if ran else ()


def _case(outcome: Outcome, case: CaseOutcome) -> Iterator[tuple[str, str]]:
    yield "", ""
    yield f"== {case.name}" + (f": {case.record.description}" if case.record.description else ""), "bold"
    yield from ((line, "yellow") for line in wording.reasons(case))
    for name, side in case.record.sides.items():
        for index, line in enumerate(wording.describe(side)):
            yield f"{'' if index else name:<7} {line}", "dim" if index else ""
    if model := wording.model(case):
        yield f"model   {model}", ""
    if case.scenarios:
        yield "", ""
        yield from prefill_table.lines(case, only_changed=False)
    for group in wording.groups(case):
        label, style = _LABELS.get(group.key, ("FAIL", "red"))
        if group.results:
            yield "", ""
            yield f"{group.title}: {len(group.results)}", "bold"
        for result in (each for alike in group.by_kind for each in alike):
            yield f"{label} {wording.kind(result)}   {wording.first_place([result])}", style
            yield from ((f"  {line}", "") for line in wording.evidence(case, result, group.side))
    for failure in case.failures:
        yield "", ""
        yield f"Could not tell: {failure.message}", "yellow"
        yield from ((f"  | {line}", "") for line in failure.quoted)
    yield "", ""
    yield from ((line, "bold") for line in wording.hunks(case))
    yield from ((line, "") for line in missed_turns.lines(case))
    yield from ((line, "dim") for line in wording.caveats(outcome, case))
