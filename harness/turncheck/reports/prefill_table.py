"""The tokens that each turn prefilled, as a table for a terminal."""

from collections.abc import Iterator

from turncheck.history import History
from turncheck.reports import text
from turncheck.store.outcome import CaseOutcome

TURNS_PER_ROW = 8
_TITLE = "Tokens prefilled"


def lines(case: CaseOutcome, *, only_changed: bool) -> Iterator[tuple[str, str]]:
    """Each with its style. A single target has nothing to differ from, and shows all of its scenarios."""
    shown = case.scenarios
    if case.comparison and only_changed:
        shown = [each for each in shown if _cells(each.histories["before"]) != _cells(each.histories["after"])]
    if not shown:
        return
    width = max(len(_TITLE), *(len(each.record.name) for each in shown))

    def row(name: str, label: str, cells: list[str]) -> str:
        return f"{name:<{width}}  {label:<9}" + "".join(f"{cell:>8}" for cell in cells)

    longest = max(len(history.turns) for each in shown for history in each.histories.values())
    yield row(_TITLE, "turn", [str(number + 1) for number in range(min(longest, TURNS_PER_ROW))]), "bold"
    for scenario in shown:
        turns = [history.turns for history in scenario.histories.values()]
        rows: dict[str, list[str]] = {
            "prefilled" if side == "target" else side: _cells(history) for side, history in scenario.histories.items()
        }
        if "before" in rows and rows["before"] == rows["after"]:
            rows = {"both": rows["before"]}
        rows["needed"] = [text.needed(*same) for same in zip(*turns, strict=False)]
        for start in range(0, len(turns[0]), TURNS_PER_ROW):
            name = f"  from turn {start + 1}" if start else scenario.record.name
            for label, cells in rows.items():
                yield row(name, label, cells[start : start + TURNS_PER_ROW]), "dim" if label == "needed" else ""
                name = ""


def _cells(history: History) -> list[str]:
    return [text.prefilled(turn) for turn in history.turns]
