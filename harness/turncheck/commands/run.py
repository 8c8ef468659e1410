"""`run`: judges one server."""

from collections.abc import Sequence
from pathlib import Path

from turncheck.commands.runs import OneSideRun
from turncheck.engine import selection
from turncheck.engine.runner import Runner
from turncheck.scenario.files import NamedScenario
from turncheck.settings import Settings
from turncheck.store.outcome import Outcome
from turncheck.system import progress


@progress.watching()
def run(
    target: str,
    scenarios: Sequence[NamedScenario],
    settings: Settings,
    log: Path | None = None,
    command: Sequence[str] = (),
    cold: str | None = None,
) -> Outcome:
    """With no scenarios, runs the runtime's shipped ones, and the project's."""
    job = OneSideRun("run", target, settings, log, command, cold)
    scenarios = scenarios or [*selection.shipped_scenarios(job.runtime), *job.project.scenarios.values()]
    chosen = selection.for_one_side(job.case, job.runtime, job.is_attached, scenarios)
    return job.carry_out(lambda folder, side: Runner(folder).run(job.case, {"target": side}, chosen))
