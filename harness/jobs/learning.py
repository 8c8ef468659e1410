"""Chooses a search's next conversations from those that reached new lines of the cache code."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from harness.coverage.cache_lines import CacheLines
from harness.jobs.corpus import Corpus, Entry, digest_of
from harness.scenario.moves import Outline
from harness.scenario.mutating import mutated
from harness.scenario.schema import Scenario
from harness.scenario.strategies import Dice


@dataclass(frozen=True)
class Candidate:
    outline: Outline
    scenario: Scenario


class Learner:
    def __init__(
        self, lines: CacheLines, corpus: Corpus, write: Callable[[Outline], Scenario], seeds: Sequence[int]
    ) -> None:
        self.lines = lines
        self._corpus, self._write, self._dice = corpus, write, Dice(f"learning {list(seeds)}")
        self._parents: list[Outline] = []
        self._to_replay: list[Candidate] = []
        self._known: set[str] = set()  # lines that some entry runs
        self._offered: set[str] = set()
        self._reached: set[str] = set()  # in this run
        self._added = 0
        for entry in corpus.entries():
            if candidate := self._candidate(entry.outline):
                self._parents.append(entry.outline)
                self._to_replay.append(candidate)
                if digest_of(candidate.scenario) == entry.conversation:
                    self._known.update(entry.lines)
        self.inherited = len(self._parents)

    def candidates(self, fresh: Iterator[Outline]) -> Iterator[Candidate]:
        """Endless. The earlier runs' conversations are played again, since the source may have changed."""
        dice = self._dice
        while True:
            kind = dice("fresh", "again", "mutant", "mutant") if self._parents else "fresh"
            candidate: Candidate | None
            if kind == "again" and self._to_replay:
                candidate = self._to_replay.pop(dice(*range(len(self._to_replay))))
            elif kind == "fresh":
                candidate = self._candidate(next(fresh))
            else:
                candidate = self._candidate(mutated(dice(*self._parents), dice(*self._parents), dice))
            if candidate and (digest := digest_of(candidate.scenario)) not in self._offered:
                self._offered.add(digest)
                yield candidate

    def learn(self, candidate: Candidate, lines: frozenset[str]) -> None:
        self._reached |= lines
        if new := lines - self._known:
            self._known |= new
            self._parents.append(candidate.outline)
            self._added += 1
            digest = digest_of(candidate.scenario)
            self._corpus.add(Entry(version=1, outline=candidate.outline, conversation=digest, lines=sorted(new)))

    def exercised(self) -> dict[str, int]:
        return {"lines of the cache code": len(self._reached), "conversations added to the corpus": self._added}

    def _candidate(self, outline: Outline) -> Candidate | None:
        with contextlib.suppress(ValidationError):
            return Candidate(outline, self._write(outline))
        return None
