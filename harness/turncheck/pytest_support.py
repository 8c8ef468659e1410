"""The work of the pytest plugin. `turncheck.pytest_plugin` loads this only once a project asks for it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from turncheck.checks.findings import Result, is_waived
from turncheck.commands import run
from turncheck.engine import selection, sides
from turncheck.errors import BadInput, TurncheckError
from turncheck.reports import text
from turncheck.runtimes import registry
from turncheck.runtimes.base import Server
from turncheck.runtimes.target import is_url
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.schema import Scenario, Step
from turncheck.settings import Settings
from turncheck.system.printable import printable


def settings_of(given: dict[str, Any]) -> Settings:
    return Settings(**{name: value for name, value in given.items() if value is not None})


def load(path: Path) -> NamedScenario:
    try:
        return files.load(path)
    except BadInput as error:
        raise pytest.Collector.CollectError(str(error)) from None


def generated(runtime_name: str | None, target: str | None, seeds: list[int]) -> Sequence[NamedScenario]:
    runtime = registry.create(runtime_name, Settings(seeds=seeds))
    return selection.generated(runtime, is_url(target or ""), (), None, by_default=True, with_features=False)[1]


def judge(
    named: NamedScenario, request: pytest.FixtureRequest, settings: Settings, log: Path | None, folder: Path
) -> list[str]:
    """Fails or skips the test. If it passes, returns a line for each check that stayed unknown."""
    if named.scenario.runtime not in (None, settings.runtime or registry.DEFAULT):
        pytest.skip(f"needs --turncheck-runtime {named.scenario.runtime} and its --turncheck-target")
    target = request.getfixturevalue("turncheck_target")
    try:
        outcome = run.run(str(target), [named], replace(settings, out=folder), log, experiments=False)
    except TurncheckError as error:
        raise pytest.fail.Exception(printable(str(error)), pytrace=False) from None
    case = outcome.cases[0]
    entries = request.config.getini("turncheck_known_failures")
    known = [each for each in case.findings if any(_names(entry, each) for entry in entries)]
    lines = [line for each in case.failures for line in (f"could not tell: {each.message}", *each.quoted)]
    for finding in (each for each in case.findings if each not in known):
        lines += [
            f"FAIL {text.heading(finding)} ({text.kind(finding)})",
            *(f"  {each}" for each in text.evidence(case, finding, "target")),
        ]
    # An entry with a wildcard for the scenario does not say that this one fails.
    ran = {each.record.name for each in case.scenarios}
    due = [entry for entry in entries if entry.partition(":")[2] in ran]
    gone = [entry for entry in due if not any(_names(entry, each) for each in known)]
    lines += [f"{entry} is in turncheck_known_failures, and was not found" for entry in gone]
    if lines:
        pytest.fail("\n".join(map(printable, [*lines, f"report: {outcome.folder / 'report.html'}"])), pytrace=False)
    if known:
        pytest.xfail(printable("; ".join(map(text.heading, known))))
    if case.doubts:
        pytest.skip(printable(case.record.scenarios[0].skipped or case.doubts[0]))
    unknown = sorted({(each.check, each.message) for each in case.unknown})
    return [printable(f"{check} is unknown: {reason}") for check, reason in unknown]


def _names(entry: str, finding: Result) -> bool:
    return any(is_waived(f"{kind}:{finding.scenario}", [entry]) for kind in (finding.check, text.kind(finding)))


@contextmanager
def serving(spec: str, settings: Settings, folder: Path) -> Iterator[Server]:
    runtime = registry.create(settings.runtime, settings)
    side = sides.read(spec, runtime)
    runtime.prepare([side.is_attached], folder)
    target = sides.make_ready(side, runtime, folder, "target").target
    with runtime.serve(target, Scenario(version=1, steps=[Step(user="")]), folder) as server:
        yield server
