"""The work of the pytest plugin. `turncheck.pytest_plugin` loads this only once a project asks for it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from harness import runtimes
from harness.display.printable import printable
from harness.errors import BadInput, TurncheckError
from harness.jobs import planning, run, subjects
from harness.report import wording
from harness.runtimes.base import Server
from harness.runtimes.target import is_url
from harness.scenario import files
from harness.scenario.files import NamedScenario
from harness.scenario.schema import Scenario, Step
from harness.settings import Settings


def settings_of(given: dict[str, Any]) -> Settings:
    return Settings(**{name: value for name, value in given.items() if value is not None})


def load(path: Path) -> NamedScenario:
    try:
        return files.load(path)
    except BadInput as error:
        raise pytest.Collector.CollectError(str(error)) from None


def generated(runtime_name: str | None, target: str | None, seeds: list[int]) -> Sequence[NamedScenario]:
    runtime = runtimes.create(runtime_name, Settings(seeds=seeds))
    return planning.generated(runtime, is_url(target or ""), (), None, by_default=True, with_features=False)[1]


def judge(
    named: NamedScenario, request: pytest.FixtureRequest, settings: Settings, log: Path | None, folder: Path
) -> list[str]:
    """Fails or skips the test. If it passes, returns a line for each check that stayed unknown."""
    if named.scenario.runtime not in (None, settings.runtime or runtimes.DEFAULT):
        pytest.skip(f"needs --turncheck-runtime {named.scenario.runtime} and its --turncheck-target")
    target = request.getfixturevalue("turncheck_target")
    try:
        outcome = run.run(str(target), [named], replace(settings, out=folder), log)
    except TurncheckError as error:
        raise pytest.fail.Exception(printable(str(error)), pytrace=False) from None
    case = outcome.cases[0]
    known = [each for each in case.findings if each.is_waived_by(request.config.getini("turncheck_known_failures"))]
    lines = [line for each in case.failures for line in (f"could not tell: {each.message}", *each.quoted)]
    for finding in (each for each in case.findings if each not in known):
        lines += [
            f"FAIL {wording.heading(finding)}",
            *(f"  {each}" for each in wording.evidence(case, finding, "target")),
        ]
    if lines:
        pytest.fail("\n".join(map(printable, [*lines, f"report: {outcome.folder / 'report.html'}"])), pytrace=False)
    if known:
        pytest.xfail(printable("; ".join(map(wording.heading, known))))
    if case.doubts:
        pytest.skip(printable(case.record.scenarios[0].skipped or case.doubts[0]))
    unknown = sorted({(each.check, each.message) for each in case.unknown})
    return [printable(f"{check} is unknown: {reason}") for check, reason in unknown]


@contextmanager
def serving(spec: str, settings: Settings, folder: Path) -> Iterator[Server]:
    runtime = runtimes.create(settings.runtime, settings)
    subject = subjects.read(spec, runtime)
    runtime.prepare([subjects.is_attached(subject)], folder)
    target = subjects.make_ready(subject, runtime, folder, "target").target
    with runtime.serve(target, Scenario(version=1, steps=[Step(user="")]), folder) as server:
        yield server
