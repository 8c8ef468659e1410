"""`fuzz`: searches for findings, keeps going after each, and shrinks one example of each cause."""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.build import sources
from harness.coverage.cache_lines import CacheLines
from harness.display import progress
from harness.display.printable import counted
from harness.errors import BadInput
from harness.jobs import planning, subjects
from harness.jobs.contenders import Contender
from harness.jobs.corpus import Corpus
from harness.jobs.learning import Candidate, Learner
from harness.jobs.one_target import OneTarget
from harness.jobs.searching import Limits as Limits
from harness.jobs.searching import Search
from harness.runs.folder import RunFolder
from harness.runs.outcome import Outcome
from harness.runtimes.base import Runtime
from harness.scenario import strategies
from harness.scenario.moves import Outline
from harness.scenario.schema import Scenario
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
    corpus = _corpus(target, runtime, limits, log)

    def write(outline: Outline) -> Scenario:
        return planning.with_api(strategies.written(outline, space), settings)

    def search(folder: RunFolder, side: Contender) -> None:
        if job.is_attached:
            progress.say("A server at a URL cannot be restarted, so examples do not start from a clean cache.")
        fresh = itertools.chain.from_iterable(zip(*map(strategies.outlines, case.seeds), strict=False))
        learner = None
        if corpus and job.notes:
            assert side.target.source
            image = side.target.value if side.target.kind == "image" else None
            lines = CacheLines(side.target.source.tree, runtime.cache_code, job.notes, image)
            learner = Learner(lines, corpus, write, case.seeds)
            progress.say(f"Starting from {counted(learner.inherited, 'conversation')} in {corpus.folder}")
        elif corpus:
            progress.say("This search will not learn: it needs GCC with its gcov, and a source with known cache files.")
        candidates = learner.candidates(fresh) if learner else (Candidate(each, write(each)) for each in fresh)
        with tempfile.TemporaryDirectory() as scratch, progress.meter("searching", seconds=limits.budget):
            Search(side, limits, Path(scratch), folder, case, learner).run(candidates)
        if learner:
            progress.say(f"Added {counted(learner.added, 'conversation')} to the corpus")

    return job.carry_out(search, counts_cache_code=corpus is not None)


def _corpus(target: str, runtime: Runtime, limits: Limits, log: Path | None) -> Corpus | None:
    """Only the shipped recipe can be asked to count lines."""
    if limits.learn and log is None and sources.is_source(target) and subjects.recipe_for(runtime).shipped_folder:
        return Corpus(limits.corpus, runtime.name)
    if limits.corpus:
        raise BadInput("--corpus needs a source that turncheck builds with its own recipe, and no --no-learn")
    return None
