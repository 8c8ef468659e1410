"""Which scenarios come to the change. One that does not runs the same code on both sides, and need not be compared."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from turncheck.builds.coverage import places
from turncheck.builds.coverage.meter import Meter
from turncheck.builds.coverage.places import Counts, Place
from turncheck.engine.recordings import Recordings
from turncheck.history import History
from turncheck.scenario.files import NamedScenario

Seen = Sequence[tuple[Sequence[Place], Counts]]  # for each changed file


class Reach:
    """It is measured on the changed build, and kept for later changes of the same files."""

    def __init__(
        self,
        files: Sequence[places.Places],
        meter: Meter,
        recordings: Recordings | None,
        *,
        is_trusted: bool,
        changes_inputs: bool,
    ) -> None:
        """`changes_inputs`: the change includes a file that the server loads from its source."""
        self._files, self._meter, self._recordings = files, meter, recordings
        self._is_trusted, self._changes_inputs = is_trusted, changes_inputs
        self.counts: defaultdict[str, Counter[int]] = defaultdict(Counter)  # of the runs that were measured to reach it
        self.reaching: list[str] = []
        self.near: list[str] = []  # those that enter a changed function, and do not come to the change
        self._around: dict[str, list[Counts]] = {}  # by scenario: each changed file's counts near the change

    def nearest(self, planned: Iterable[str]) -> list[str]:
        """Those that reach the change, and then those near it. Each by the rare lines around it that they run."""
        names = [name for name in planned if name in self.reaching or name in self.near]
        around = [self._around.get(name) or [{}] * len(self._files) for name in names]
        by_file = [places.rarity(each.old, counts) for each, *counts in zip(self._files, *around, strict=True)]
        scores = dict(zip(names, map(sum, zip(*by_file, strict=True)), strict=False))
        return sorted(names, key=lambda name: (name not in self.reaching, -round(scores.get(name, 0), 6)))

    def is_known(self, named: NamedScenario) -> bool | None:
        """Whether it reaches the change. None where that must be measured."""
        if self._changes_inputs and named.scenario.needs_source:
            return True
        kept = [(each.old, counts) for each in self._files if (counts := self._kept(named, each)) is not None]
        if len(kept) < len(self._files) and not _is_entered(kept):
            return None
        if len(kept) == len(self._files):
            self._around[named.name] = [places.around(own, counts) for own, counts in kept]
        return self._noted(named, kept)

    def is_measured(self, named: NamedScenario, history: History, counters: Path, *, may_keep: bool) -> bool:
        """Whether that run of the changed build reached the change. It may have, if its server wrote no counts."""
        counts = None if any(turn.ends_the_server for turn in history.turns) else self._meter.whole_counts(counters)
        if counts is None:
            self.reaching.append(named.name)
            return True
        by_old_lines = [each.by_old_lines(counts.get(each.file.name, {})) for each in self._files]
        self._around[named.name] = list(map(places.around, (each.old for each in self._files), by_old_lines))
        if self._noted(named, [(each.new, counts.get(each.file.name, {})) for each in self._files]):
            for name, lines in counts.items():
                self.counts[name].update(lines)
            return True
        # Only now is it known that the unchanged build would have run the same lines.
        repeats = not any(turn.overlapped or turn.request.disconnect for turn in history.turns)
        if self._recordings and self._is_trusted and may_keep and repeats:
            for each, own in zip(self._files, by_old_lines, strict=True):
                self._recordings.keep_counts(named, each.file, own)
        return False

    def sooner(self, scenarios: Sequence[NamedScenario], order: Sequence[int]) -> list[int]:
        """Every other turn goes to the scenarios that run the rarest lines near the change."""
        by_file = [places.rarity(each.old, [self._kept(one, each) or {} for one in scenarios]) for each in self._files]
        scores = [sum(each) for each in zip(*by_file, strict=True)] or [0.0] * len(scenarios)
        likeliest = sorted(order, key=lambda index: -scores[index])
        return list(dict.fromkeys(index for pair in zip(likeliest, order, strict=True) for index in pair))

    def _kept(self, named: NamedScenario, file: places.Places) -> Counts | None:
        return self._recordings.counts(named, file.file) if self._recordings else None

    def _noted(self, named: NamedScenario, seen: Seen) -> bool:
        if is_entered := _is_entered(seen):
            self.reaching.append(named.name)
        elif any(place.is_in_a_function_that_ran(counts) for own, counts in seen for place in own):
            self.near.append(named.name)
        return is_entered


def _is_entered(seen: Seen) -> bool:
    return any(place.is_entered(counts) for own, counts in seen for place in own)
