"""The result on standard output. Text is never read as markup, and never wrapped."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from harness.display.printable import printable
from harness.history import History
from harness.report import missed_turns, wording
from harness.runs.outcome import CaseOutcome, Outcome

TURNS_PER_ROW = 8
MOST_SCENARIOS = 10  # in the table of a verdict
STYLES = {0: "bold green", 1: "bold red", 3: "bold yellow", None: "dim"}
_LABELS = {
    "differences": ("DIFFERS", "yellow"),
    "fixed": ("FIXED", "green"),
    "lost": ("UNKNOWN", "yellow"),
    "accepted": ("WAIVED", "yellow"),
}

Line = tuple[str, str]  # text and style


def show(outcome: Outcome) -> None:
    print_lines(_lines(outcome))


def print_lines(lines: Iterable[Line]) -> None:
    console = Console(soft_wrap=True, highlight=False)
    for text, style in lines:
        console.print(Text(printable(text), style))


def _lines(outcome: Outcome) -> Iterator[Line]:
    for case in outcome.cases:
        if not case.record.not_run:
            yield from _case(outcome, case)
    yield f"{wording.provenance(outcome)}. Report: {outcome.folder / 'report.html'}", "dim"
    width = max((len(case.name) for case in outcome.cases), default=0)
    for case in outcome.cases:
        closing = wording.closing(case)
        name = f"{case.name:<{width}}  " if outcome.record.kind == "verify" else ""
        yield f"{name}{wording.status(case)}{f' ({closing})' if closing else ''}", STYLES[case.exit_code]


def _case(outcome: Outcome, case: CaseOutcome) -> Iterator[Line]:
    yield "", ""
    yield f"== {case.name}" + (f": {case.record.description}" if case.record.description else ""), "bold"
    for name, side in case.record.sides.items():
        for index, line in enumerate(wording.describe(side)):
            yield f"{'' if index else name:<7} {line}", "dim" if index else ""
    if case.record.inputs:
        seeds = f"; seed {', '.join(map(str, case.record.seeds))}" if case.record.seeds else ""
        yield f"model   {case.record.inputs['model']}{seeds}", ""
    yield from _table(case)
    for group in wording.groups(case):
        if group.results:
            yield "", ""
            yield f"{group.title}: {len(group.results)}", "bold"
        for alike in group.by_kind:
            label, style = _LABELS.get(group.key, ("FAIL", "red"))
            *grounds, command = wording.evidence(case, alike[0], group.side)
            yield f"{label} {wording.heading(alike[0])}", style
            yield from ((f"  {line}", "") for line in (*grounds, wording.extent(alike), command))
    for failure in case.failures:
        yield "", ""
        yield f"Could not tell: {failure.message}", "yellow"
        yield from ((f"  | {line}", "") for line in failure.quoted)
    yield from ((line, "bold") for line in [""] * bool(case.hunks) + wording.hunks(case))
    yield "", ""
    yield from ((line, "") for line in missed_turns.lines(case))
    yield from ((line, "dim") for line in wording.caveats(outcome, case))
    yield "", ""


def _table(case: CaseOutcome) -> Iterator[Line]:
    shown = case.scenarios
    if case.comparison and len(shown) > MOST_SCENARIOS:
        shown = [each for each in shown if len({tuple(_cells(side)) for side in each.histories.values()}) > 1]
        shown, changed = shown[:MOST_SCENARIOS], len(shown)
        more = f"; the first {len(shown)} are shown" if changed > len(shown) else ""
        yield f"Tokens prefilled differ in {changed} of {len(case.scenarios)} scenarios{more}.", ""
    if not shown:
        return
    title = "Tokens prefilled"
    width = max(len(title), *(len(each.record.name) for each in shown))

    def row(name: str, label: str, cells: list[str]) -> str:
        return f"{name:<{width}}  {label:<9}" + "".join(f"{cell:>8}" for cell in cells)

    longest = max(len(history.turns) for each in shown for history in each.histories.values())
    yield "", ""
    yield row(title, "turn", [str(number + 1) for number in range(min(longest, TURNS_PER_ROW))]), "bold"
    for scenario in shown:
        turns = [history.turns for history in scenario.histories.values()]
        rows: dict[str, list[str]] = {
            "prefilled" if side == "target" else side: _cells(history) for side, history in scenario.histories.items()
        }
        if "before" in rows and rows["before"] == rows["after"]:
            rows = {"both": rows["before"]}
        rows["needed"] = [wording.needed(*same) for same in zip(*turns, strict=False)]
        for start in range(0, len(turns[0]), TURNS_PER_ROW):
            name = f"  from turn {start + 1}" if start else scenario.record.name
            for label, cells in rows.items():
                yield row(name, label, cells[start : start + TURNS_PER_ROW]), "dim" if label == "needed" else ""
                name = ""


def _cells(history: History) -> list[str]:
    return [wording.prefilled(turn) for turn in history.turns]
