"""Does a coverage-guided search reach more lines of the cache code than an unguided one, with as many requests?

python benchmarks/guidance.py REQUESTS SEED... [--only=unguided|guided]

Both use the same build, the four usual models and all features, with one worker and no cold runs.
"""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from mutants import SOURCE

from turncheck.builds.coverage import cache_lines
from turncheck.engine import replay, selection, sides
from turncheck.errors import Unsupported
from turncheck.fuzzer.corpus import Corpus
from turncheck.fuzzer.guidance import Candidate, Guide
from turncheck.runtimes import registry
from turncheck.scenario import generator
from turncheck.scenario.schema import FAMILIES
from turncheck.settings import Settings

ROW_EVERY = 250  # requests


def search(side, lines, candidates, update, most, scratch):
    """Yields the requests so far, and the lines that they reached."""
    reached, requests, next_row = set(), 0, ROW_EVERY
    for candidate in candidates:
        with side.counting() as (counted, counters), tempfile.TemporaryDirectory(dir=scratch) as logs:
            try:
                with side.runtime.serve(counted.target, candidate.scenario, Path(logs)) as server:
                    history = replay.run("example", candidate.scenario, side.runtime.name, server, cold=False)
            except Unsupported:
                continue
            ran = lines.that_ran(counters)
        update(candidate, ran)
        reached |= ran
        requests += sum(turn.response is not None for turn in history.turns)
        if requests >= min(next_row, most):
            next_row += ROW_EVERY
            yield requests, len(reached)
        if requests >= most:
            return


def main(most, seeds, kinds):
    runtime = registry.create(None, Settings(engine="native", timeout=900))
    spec = sides.read(SOURCE, runtime)
    tree = spec.source.tree
    space = selection.space(runtime, False, FAMILIES, with_features=True)
    write = partial(generator.written, space=space)
    with tempfile.TemporaryDirectory() as scratch:
        runtime.prepare([False], Path(scratch))
        counted = cache_lines.counted_in(tree, runtime.cache_code)
        side = sides.make_ready(replace(spec, counted=counted), runtime, Path(scratch), "target")
        lines = cache_lines.CacheLines(tree, runtime.cache_code, side.notes, None)
        for seed in seeds:
            guide = Guide(lines, Corpus(Path(scratch, f"corpus-{seed}"), runtime.name), write, [seed], space)
            searches = {
                "unguided": ((Candidate(each, write(each)) for each in generator.outlines(seed)), lambda *_: None),
                "guided": (guide.candidates(generator.outlines(seed)), guide.update),
            }
            for kind in kinds:
                for requests, reached in search(side, lines, *searches[kind], most, scratch):
                    print(f"| {seed} | {kind} | {requests:,} | {reached:,} |", flush=True)


if __name__ == "__main__":
    only = [each.removeprefix("--only=") for each in sys.argv[1:] if each.startswith("--only=")]
    requests, *seeds = (int(each) for each in sys.argv[1:] if not each.startswith("--"))
    main(requests, seeds, only or ["unguided", "guided"])
