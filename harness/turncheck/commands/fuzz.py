"""`fuzz`: searches for findings, keeps going after each, and shrinks one example of each cause."""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from turncheck.builds import sources
from turncheck.builds.coverage.cache_lines import CacheLines
from turncheck.commands import runs
from turncheck.engine import selection, sides
from turncheck.engine.sides import Side
from turncheck.errors import BadInput
from turncheck.fuzzer import known
from turncheck.fuzzer.corpus import Corpus
from turncheck.fuzzer.guidance import Candidate, Guide
from turncheck.fuzzer.search import Limits, Search
from turncheck.runtimes.base import Runtime
from turncheck.scenario import generator
from turncheck.scenario.generator import Outline
from turncheck.scenario.schema import Scenario
from turncheck.settings import Settings
from turncheck.store.folder import RunFolder
from turncheck.store.outcome import Outcome
from turncheck.system import progress
from turncheck.system.printable import counted

__all__ = ["Limits", "fuzz"]


def fuzz(
    target: str,
    settings: Settings,
    limits: Limits,
    log: Path | None = None,
    command: Sequence[str] = (),
    cold: str | None = None,
) -> Outcome:
    runs.check_waivers(limits.known, "--known", "CODE")
    known.require_codes(limits.known)
    job = runs.OneSideRun("fuzz", target, settings, log, command, cold)
    runtime, case = job.runtime, job.case
    case.seeds = selection.seeds(settings, None)
    progress.say(f"Seed {', '.join(map(str, case.seeds))}")
    selection.own_share(case, runtime, [])
    families = selection.families(runtime, job.is_attached, all_by_default=True)
    space = selection.space(runtime, job.is_attached, families, with_features=True)
    corpus = _corpus(target, runtime, limits, log)

    def write(outline: Outline) -> Scenario:
        return selection.with_api(generator.written(outline, space), runtime.settings)

    def search(folder: RunFolder, side: Side) -> None:
        if job.is_attached:
            progress.say("A server at a URL cannot be restarted, so examples do not start from a clean cache.")
        fresh = itertools.chain.from_iterable(zip(*map(generator.outlines, case.seeds), strict=False))
        guide = None
        if corpus and side.notes:
            assert side.target.source
            lines = CacheLines(side.target.source.tree, runtime.cache_code, side.notes, side.image)
            guide = Guide(lines, corpus, write, case.seeds, space)
            progress.say(f"Starting from {counted(guide.inherited, 'conversation')} in {corpus.folder}")
        elif corpus:
            progress.say(
                "This search is not coverage-guided: that needs GCC with its gcov, and a source with known cache files."
            )
        candidates = guide.candidates(fresh) if guide else (Candidate(each, write(each)) for each in fresh)
        with tempfile.TemporaryDirectory() as scratch, progress.meter("searching", seconds=limits.budget):
            Search(side, limits, Path(scratch), folder, case, guide).run(candidates)
        if guide:
            progress.say(f"Added {counted(guide.added, 'conversation')} to the corpus")

    return job.carry_out(search, counts_cache_code=corpus is not None)


def _corpus(target: str, runtime: Runtime, limits: Limits, log: Path | None) -> Corpus | None:
    """Only the shipped recipe can be asked to count lines."""
    if limits.learn and log is None and sources.is_source(target) and sides.recipe_for(runtime).shipped_folder:
        return Corpus(limits.corpus, runtime.name)
    if limits.corpus:
        raise BadInput("--corpus needs a source that turncheck builds with its own recipe, and no --no-learn")
    return None
