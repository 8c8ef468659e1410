"""`summary.md`: facts only, to be pasted upstream as it is. Others' text stands only in code."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from turncheck.checks.findings import Result
from turncheck.reports import builds
from turncheck.reports import text as wording
from turncheck.store.outcome import CaseOutcome, Outcome
from turncheck.system import paths
from turncheck.system.local_paths import without_folders
from turncheck.system.printable import counted, printable, shortened

MAX_ROWS = 20
MAX_PER_GROUP = 8  # kinds
MAX_CAVEATS = 8  # of each sort
TINY_MODELS = (
    "The models are tiny generated ones, not trained ones. "
    "They show how the server treats its cache, and say nothing of a real model's answers or speed."
)

Shareable = Callable[[str], str]


def render(outcome: Outcome) -> str:
    shareable = partial(without_folders, known=_known_paths(outcome))
    lines = [line for case in outcome.cases for line in _case(outcome, case, shareable)]
    if command := wording.command(outcome):
        lines += ["Reproduce:", *block([shareable(command)])]
    return "\n".join([*lines, code(wording.provenance(outcome)), ""])


def _known_paths(outcome: Outcome) -> set[str]:
    known = {str(outcome.folder), str(paths.cache_root()), str(Path.home())}
    known |= {part for word in outcome.record.command for part in (word, word.partition("=")[2])}
    for case in outcome.cases:
        known |= set(case.record.inputs.values())
        for side in case.record.sides.values():
            known |= {each for each in (side.target, side.source, side.log, side.chat_template) if each}
    return known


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


def _case(outcome: Outcome, case: CaseOutcome, shareable: Shareable) -> Iterator[str]:
    yield from (f"## {code(case.name)}: {wording.status(case)}", "")
    if closing := wording.closing(case):
        yield from (code(shareable(closing)), "")
    for name, side in case.record.sides.items():
        yield f"- {name}: {code(shareable(wording.describe(side)[0]))}"
        yield from (f"  - {what}: {code(value)}" for what, value in builds.identity(case, name))
    if model := wording.model(case):
        yield f"- model: {code(shareable(model))}"
    yield ""
    if case.scenarios and case.record.inputs.get("model", "").startswith("generated"):
        yield from (TINY_MODELS, "")
    yield from _table(case)
    for group in wording.groups(case):
        if group.results:
            kinds = group.by_kind
            more = ", one of each kind shown" if len(kinds) < len(group.results) else ""
            if len(kinds) > MAX_PER_GROUP:
                more = f", of {len(kinds)} kinds; one of each of the first {MAX_PER_GROUP} is shown"
            yield f"**{group.title}: {len(group.results)}**{more}"
            yield from block(shareable(line) for alike in kinds[:MAX_PER_GROUP] for line in _example(case, alike))
    for failure in case.failures[:MAX_PER_GROUP]:
        yield from block(map(shareable, [failure.message, *failure.quoted]))
    if len(case.failures) > MAX_PER_GROUP:
        yield from (f"{counted(len(case.failures) - MAX_PER_GROUP, 'more failure')}, in report.html.", "")
    if caveats := [*wording.hunks(case), *wording.caveats(outcome, case, MAX_CAVEATS)]:
        yield from block(map(shareable, caveats))


def _example(case: CaseOutcome, alike: list[Result]) -> list[str]:
    # A finding's own `turncheck run` names this machine's builds, so the run's command stands in for it.
    said = [*wording.grounds(alike[0]), wording.extent(alike), *wording.shared_script(case, alike[0])]
    return [wording.heading(alike[0]), *(f"  {line}" for line in said)]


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
        said = [f"Tokens prefilled. {len(rows)} of {counted(total, 'turn')} {what}{shown}.", builds.totals(case)]
        yield from (" ".join(filter(None, said)), "")
