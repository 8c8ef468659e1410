"""`report.html`: one offline page with no script."""

from dataclasses import dataclass
from pathlib import Path

import jinja2

from turncheck.checks.findings import Result
from turncheck.history import History, Turn
from turncheck.history.cache_model import CacheState
from turncheck.reports import causes, text
from turncheck.store.outcome import CaseOutcome, Outcome, ScenarioOutcome
from turncheck.system.printable import printable


@dataclass(frozen=True)
class Bar:
    """One turn on one side, in tokens from the start of its prompt."""

    label: str
    reused: int = 0
    again: int = 0  # re-processed, though the cache shared them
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
    name: str
    sides: list[str]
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
        .render(outcome=outcome, text=text, causes=causes, charts=_charts)
    )


def _charts(case: CaseOutcome) -> list[Chart]:
    order = [group.key for group in text.groups(case)]
    charts = [_chart(case, scenario) for scenario in case.scenarios]
    return sorted(charts, key=lambda chart: order.index(chart.results[0][0].key) if chart.results else len(order))


def _chart(case: CaseOutcome, scenario: ScenarioOutcome) -> Chart:
    name = scenario.record.name
    results = [(group, each) for group in text.groups(case) for each in group.results if each.scenario == name]
    rows = list(zip(*map(_bars, scenario.histories.values()), strict=False))
    return Chart(name, list(scenario.histories), rows, results)


def _bars(history: History) -> list[Bar]:
    bars, cache = [], CacheState()
    for turn in history.turns:
        cache = cache.after_turn(turn)
        bars.append(_bar(turn, tuple(each.tokens for each in cache.live if each.tokens and turn.response)))
    return bars


def _bar(turn: Turn, checkpoints: tuple[int, ...]) -> Bar:
    prefilled, again = turn.prefilled, turn.wasted or 0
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
