"""`fuzz`: searches for findings, keeps going after each, and shrinks one example of each cause."""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from turncheck.builds import sources
from turncheck.builds.coverage.cache_lines import CacheLines
from turncheck.engine import plan, sides
from turncheck.engine.contenders import Contender
from turncheck.engine.target import OneTarget
from turncheck.errors import BadInput
from turncheck.fuzzer import known, strategies
from turncheck.fuzzer.corpus import Corpus
from turncheck.fuzzer.guidance import Candidate, Learner
from turncheck.fuzzer.moves import Outline
from turncheck.fuzzer.search import Limits as Limits
from turncheck.fuzzer.search import Search
from turncheck.runtimes.base import Runtime
from turncheck.scenario.schema import Scenario
from turncheck.settings import Settings
from turncheck.store.folder import RunFolder
from turncheck.store.outcome import Outcome
from turncheck.system import progress
from turncheck.system.printable import counted


def fuzz(
    target: str, settings: Settings, limits: Limits, log: Path | None = None, command: Sequence[str] = ()
) -> Outcome:
    plan.check_waivers(limits.known, "--known", "CODE")
    known.require_codes(limits.known)
    job = OneTarget("fuzz", target, settings, log, command)
    runtime, case = job.runtime, job.case
    case.seeds = plan.seeds(settings, None)
    progress.say(f"Seed {', '.join(map(str, case.seeds))}")
    plan.fill_in(case, runtime, [])
    families = plan.families(runtime, job.is_attached, all_by_default=True)
    space = plan.space(runtime, job.is_attached, families, with_features=True)
    corpus = _corpus(target, runtime, limits, log)

    def write(outline: Outline) -> Scenario:
        return plan.with_api(strategies.written(outline, space), settings)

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
    if limits.learn and log is None and sources.is_source(target) and sides.recipe_for(runtime).shipped_folder:
        return Corpus(limits.corpus, runtime.name)
    if limits.corpus:
        raise BadInput("--corpus needs a source that turncheck builds with its own recipe, and no --no-learn")
    return None
