"""Looks for conversations that reach the changed lines which the planned ones left out."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from turncheck.builds.coverage.meter import Meter, Reading
from turncheck.engine import replay
from turncheck.engine.contenders import Contender
from turncheck.engine.pool import in_order
from turncheck.errors import Unplayable
from turncheck.scenario.files import NamedScenario
from turncheck.system import containers, paths, progress

MOST_NEAR_MISSES = 6  # conversations that reach new lines of the changed files, and no changed one
MOST_CRASHES = 2


@contextlib.contextmanager
def counting(side: Contender) -> Iterator[tuple[Contender, Path]]:
    """The same side, with a new folder to which each of its servers adds its counts when it stops."""
    with paths.scratch_beside(paths.cache_folder("work") / "counters") as counters:
        if side.target.kind == "image":
            containers.hand_over(counters)
        yield replace(side, target=replace(side.target, counters=counters)), counters


def search(
    meter: Meter, so_far: Reading, side: Contender, candidates: Iterator[NamedScenario], budget: int
) -> tuple[list[NamedScenario], int]:
    """Tries candidates on the changed side alone. Returns those worth playing on both, and how many it tried."""
    coverage, seen = so_far.coverage, set(so_far.lines_that_ran)
    kept: list[NamedScenario] = []
    tried = near_misses = crashes = 0

    def is_done() -> bool:
        return not coverage.unreached or crashes >= MOST_CRASHES

    def attempt(candidate: NamedScenario) -> tuple[NamedScenario, Reading | None]:
        """A server that crashed wrote no counts."""
        with counting(side) as (counted, counters), tempfile.TemporaryDirectory() as logs:
            try:
                with side.runtime.serve(counted.target, candidate.scenario, Path(logs)) as server:
                    history = replay.play(candidate.name, candidate.scenario, side.runtime.name, server, cold=False)
            except Unplayable:
                return candidate, so_far
            return candidate, None if any(turn.ends_the_server for turn in history.turns) else meter.read(counters)

    progress.say(f"Some changed lines have not run. Trying up to {budget} more conversations")
    drawn = itertools.takewhile(lambda _: not is_done(), itertools.islice(candidates, budget))
    workers = side.runtime.workers()
    with progress.meter("conversations") as show:
        for candidate, reading in in_order(attempt, drawn, workers, workers):
            if is_done():  # it was under way already; to keep it would make the result depend on the workers
                continue
            tried += 1
            show(tried, budget)
            if reading is None:
                crashes += 1
                kept.append(candidate)
                continue
            merged = coverage.with_that_of(reading.coverage)
            if merged.ran > coverage.ran:
                kept.append(candidate)
            elif reading.lines_that_ran - seen and near_misses < MOST_NEAR_MISSES:
                near_misses += 1
                kept.append(candidate)
            coverage = merged
            seen |= reading.lines_that_ran
    return kept, tried
