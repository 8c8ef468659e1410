"""`summary.md`: facts only, and short enough for a job summary. Others' text stands only in code."""

import re
from collections.abc import Iterable, Iterator

from harness.display.printable import counted, printable, shortened
from harness.report import wording
from harness.runs.outcome import CaseOutcome, Outcome

MAX_ROWS = 20
MAX_PER_GROUP = 8  # kinds


def render(outcome: Outcome) -> str:
    lines = [line for case in outcome.cases for line in _case(outcome, case)]
    if command := wording.command(outcome):
        lines += ["Reproduce:", *block([command])]
    return "\n".join([*lines, code(wording.provenance(outcome)), ""])


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = printable(shortened(text, 1000))
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"{ticks}{text}{ticks}"


def block(lines: Iterable[str]) -> list[str]:
    text = "\n".join(printable(shortened(line, 1000)) for line in lines)
    fence = _ticks(text, 3)
    return ["", f"{fence}text", text, fence, ""]


def _case(outcome: Outcome, case: CaseOutcome) -> Iterator[str]:
    yield from (f"## {code(case.name)}: {wording.status(case)}", "")
    if closing := wording.closing(case):
        yield from (code(closing), "")
    for name, side in case.record.sides.items():
        yield f"- {name}: {code(wording.describe(side)[0])}"
    yield ""
    yield from _table(case)
    for group in wording.groups(case):
        if group.results:
            shown = group.by_kind[:MAX_PER_GROUP]
            more = ", one of each kind shown" if len(shown) < len(group.results) else ""
            yield f"**{group.title}: {len(group.results)}**{more}"
            # Each finding's own command names this machine's builds, so the run's command stands in for them.
            yield from block(
                line
                for alike in shown
                for line in (
                    wording.heading(alike[0]),
                    *(f"  {said}" for said in (*wording.grounds(alike[0]), wording.extent(alike))),
                )
            )
    for failure in case.failures:
        yield from block([failure.message, *failure.quoted])
    if caveats := [*wording.hunks(case), *wording.caveats(outcome, case)]:
        yield from block(caveats)


def _table(case: CaseOutcome) -> Iterator[str]:
    marked = {(each.scenario, each.turn) for group in wording.groups(case) for each in group.results}
    rows, total = [], 0
    for scenario in case.scenarios:
        for turns in zip(*(history.turns for history in scenario.histories.values()), strict=False):
            total += 1
            cells = [wording.prefilled(turn) for turn in turns]
            has_finding = (scenario.record.name, turns[0].number) in marked
            if has_finding or len(set(cells)) > 1:
                name = code(scenario.record.name.replace("\\", "/")).replace("|", "\\|")
                rows.append((has_finding, [name, str(turns[0].number), *cells, wording.needed(*turns)]))
    if rows:
        sides = ["Before", "After"] if case.comparison else ["Prefilled"]
        yield f"| Scenario | Turn | {' | '.join(sides)} | Needed |"
        yield "| --- |" + " ---: |" * (len(sides) + 2)
        yield from (f"| {' | '.join(cells)} |" for _, cells in sorted(rows, key=lambda row: not row[0])[:MAX_ROWS])
        yield ""
    if total:
        what = "differ or have a finding" if case.comparison else "have a finding"
        shown = f"; {MAX_ROWS} are shown" if len(rows) > MAX_ROWS else ""
        yield from (f"Tokens prefilled. {len(rows)} of {counted(total, 'turn')} {what}{shown}.", "")
