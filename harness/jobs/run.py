"""`run`: judges one server."""

from collections.abc import Sequence
from pathlib import Path

from harness.display import progress
from harness.jobs import planning
from harness.jobs.one_target import OneTarget
from harness.jobs.playing import Player
from harness.runs.outcome import Outcome
from harness.scenario.files import NamedScenario
from harness.settings import Settings


@progress.watching()
def run(
    target: str,
    scenarios: Sequence[NamedScenario],
    settings: Settings,
    log: Path | None = None,
    command: Sequence[str] = (),
) -> Outcome:
    """With no scenarios, plays the runtime's shipped ones."""
    job = OneTarget("run", target, settings, log, command)
    runtime, case = job.runtime, job.case
    families = planning.families(runtime, job.is_attached, all_by_default=False)
    case.seeds, generated = planning.generated(
        runtime, job.is_attached, families, None, by_default=False, with_features=False
    )
    chosen = [*planning.on_families(scenarios or planning.shipped_scenarios(runtime), families, settings), *generated]
    own_share = planning.fill_in(case, runtime, chosen)
    return job.carry_out(lambda folder, side: Player(folder).play(case, {"target": side}, own_share))
