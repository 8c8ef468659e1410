"""`run`: judges one server."""

from collections.abc import Sequence
from pathlib import Path

from turncheck.bugs import records
from turncheck.commands.runs import OneSideRun
from turncheck.engine import selection
from turncheck.engine.runner import Runner
from turncheck.errors import BadInput
from turncheck.runtimes import registry
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.settings import Settings
from turncheck.store.outcome import Outcome
from turncheck.system import progress

KNOWN_BUGS = "bugs"


def scenarios_named(names: Sequence[str], settings: Settings) -> list[NamedScenario]:
    """`bugs` stands for those of the known bugs, unless the user has a folder of that name. A clone's is ours."""
    is_users = Path(KNOWN_BUGS).exists() and not Path("harness/turncheck").is_dir()
    if KNOWN_BUGS not in names or is_users:
        return files.find(names)
    runtime = registry.create(settings.runtime, settings).name
    if not (bugs := records.with_scenarios(runtime)):
        raise BadInput(f"{KNOWN_BUGS}: no known bug has a scenario for --runtime {runtime}; see `turncheck list bugs`")
    return [*(each.own_scenario() for each in bugs), *files.find(each for each in names if each != KNOWN_BUGS)]


@progress.watching()
def run(
    target: str,
    scenarios: Sequence[NamedScenario],
    settings: Settings,
    log: Path | None = None,
    command: Sequence[str] = (),
    cold: str | None = None,
    *,
    experiments: bool = True,
) -> Outcome:
    """With no scenarios, runs the runtime's shipped ones, and the project's."""
    job = OneSideRun("run", target, settings, log, command, cold)
    scenarios = scenarios or [*selection.shipped_scenarios(job.runtime), *job.project.scenarios.values()]
    chosen = selection.for_one_side(job.case, job.runtime, job.is_attached, scenarios)
    return job.carry_out(
        lambda folder, side: Runner(folder).run(job.case, {"target": side}, chosen),
        tested=chosen if experiments else (),
    )
