"""`fuzz`: searches for findings, keeps going after each, and shrinks one example of each cause."""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.display import progress
from harness.jobs import planning
from harness.jobs.contenders import Contender
from harness.jobs.one_target import OneTarget
from harness.jobs.searching import Limits as Limits
from harness.jobs.searching import Search
from harness.runs.folder import RunFolder
from harness.runs.outcome import Outcome
from harness.scenario import strategies
from harness.settings import Settings


def fuzz(
    target: str, settings: Settings, limits: Limits, log: Path | None = None, command: Sequence[str] = ()
) -> Outcome:
    planning.check_waivers(limits.known, "--known", "CODE")
    job = OneTarget("fuzz", target, settings, log, command)
    runtime, case = job.runtime, job.case
    case.seeds = planning.seeds(settings, None)
    progress.say(f"Seed {', '.join(map(str, case.seeds))}")
    planning.fill_in(case, runtime, [])
    families = planning.families(runtime, job.is_attached, all_by_default=True)
    space = planning.space(runtime, job.is_attached, families, with_features=True)

    def search(folder: RunFolder, side: Contender) -> None:
        if job.is_attached:
            progress.say("A server at a URL cannot be restarted, so examples do not start from a clean cache.")
        streams = [strategies.stream(seed, space) for seed in case.seeds]
        drawn = itertools.chain.from_iterable(zip(*streams, strict=False))
        with tempfile.TemporaryDirectory() as scratch, progress.meter("searching", seconds=limits.budget):
            Search(runtime, side.target, limits, Path(scratch), folder, case).run(
                planning.with_api(each, settings) for each in drawn
            )

    return job.carry_out(search)
