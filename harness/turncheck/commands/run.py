"""`run`: judges one server."""

from collections.abc import Sequence
from pathlib import Path

from turncheck.engine import plan
from turncheck.engine.runner import Player
from turncheck.engine.target import OneTarget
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
) -> Outcome:
    """With no scenarios, plays the runtime's shipped ones."""
    job = OneTarget("run", target, settings, log, command)
    runtime, case = job.runtime, job.case
    families = plan.families(runtime, job.is_attached, all_by_default=False)
    case.seeds, generated = plan.generated(
        runtime, job.is_attached, families, None, by_default=False, with_features=False
    )
    chosen = [*plan.on_families(scenarios or plan.shipped_scenarios(runtime), families, settings), *generated]
    own_share = plan.fill_in(case, runtime, chosen)
    return job.carry_out(lambda folder, side: Player(folder).play(case, {"target": side}, own_share))
