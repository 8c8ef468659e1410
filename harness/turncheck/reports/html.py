"""`report.html`: one offline page with no script."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import jinja2

from turncheck.checks.findings import Result
from turncheck.history import History, Turn
from turncheck.history.cache_model import CacheState
from turncheck.reports import causes, known_bugs, text
from turncheck.store.known_bugs import survey
from turncheck.store.outcome import CaseOutcome, Outcome, ScenarioOutcome
from turncheck.system.printable import printable


@dataclass(frozen=True)
class Bar:
    """One turn on one side, in tokens from the start of its prompt."""

    label: str
    reused: int = 0
    again: int = 0  # re-processed, though this side's cache or the other's had them
    new: int = 0
    unanswered: int = 0
    checkpoints: tuple[int, ...] = ()  # held after the turn
    restored: int | None = None
    divergence: int | None = None

    @property
    def end(self) -> int:
        return max(self.reused + self.again + self.new + self.unanswered, self.restored or 0, *self.checkpoints, 1)


@dataclass(frozen=True)
class Chart:
    scenario: ScenarioOutcome
    links: dict[str, str]  # by their words
    rows: list[tuple[Bar, ...]]
    results: list[tuple[text.Group, Result]]

    @property
    def scale(self) -> int:
        return max((bar.end for row in self.rows for bar in row), default=1)


def environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        # Markup is the template's own; anything else may hold control characters.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )


def render(outcome: Outcome) -> str:
    return (
        environment()
        .get_template("report.html.jinja")
        .render(outcome=outcome, text=text, causes=causes, charts=_charts, survey=survey, known_bugs=known_bugs)
    )


def _charts(case: CaseOutcome) -> list[Chart]:
    order = [group.key for group in text.groups(case)]
    charts = [_chart(case, scenario) for scenario in case.scenarios]
    return sorted(charts, key=lambda chart: order.index(chart.results[0][0].key) if chart.results else len(order))


def _chart(case: CaseOutcome, scenario: ScenarioOutcome) -> Chart:
    name = scenario.record.name
    results = [(group, each) for group in text.groups(case) for each in group.results if each.scenario == name]
    histories = list(scenario.histories.values())
    rows = list(zip(*(_bars(each, histories) for each in histories), strict=False))
    return Chart(scenario, _links(scenario), rows, results)


def _links(scenario: ScenarioOutcome) -> dict[str, str]:
    """Relative to the report, so that they hold in a copy of the run's folder."""
    files = {"scenario": scenario.file}
    for side in scenario.histories:
        folder, prefix = scenario.file.with_name(side), "" if side == "target" else f"{side}: "
        files |= {f"{prefix}log": folder / "server.log", f"{prefix}requests and responses": folder / "history.json"}
    run = scenario.file.parents[2]
    return {words: quote(file.relative_to(run).as_posix()) for words, file in files.items() if file.is_file()}


def _bars(history: History, sides: list[History]) -> list[Bar]:
    bars, cache = [], CacheState()
    for turn, *same in zip(history.turns, *(each.turns for each in sides), strict=False):
        cache = cache.after_turn(turn)
        checkpoints = tuple(each.tokens for each in cache.live if each.tokens and turn.response)
        bars.append(_bar(turn, text.least_needed(turn, *same), checkpoints))
    return bars


def _bar(turn: Turn, needed: int | None, checkpoints: tuple[int, ...]) -> Bar:
    prefilled = turn.prefilled
    again = 0 if prefilled is None or needed is None else max(0, prefilled - needed)
    length = max(turn.length or 0, prefilled or 0)
    return Bar(
        label=text.prefilled(turn) + ("" if prefilled is None or turn.length is None else f" of {turn.length:,}"),
        reused=0 if prefilled is None else length - prefilled,
        again=again,
        new=(prefilled or 0) - again,
        unanswered=length if prefilled is None else 0,
        checkpoints=checkpoints,
        restored=next((event.tokens for event in turn.logged("restored")), None),
        divergence=turn.prompt.shared if turn.number > 1 else None,
    )
