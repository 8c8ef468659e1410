"""The diagnosis of one log."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from turncheck.checks.findings import Result
from turncheck.diagnosis.spool import Spool
from turncheck.history.attribution import SecondCost
from turncheck.history.causes import Cause, Whose
from turncheck.history.events import Memory


@dataclass(frozen=True)
class Row:
    """One request. None means that the log does not say."""

    number: int
    line: int
    slot: int
    task: int | None
    prompt: int | None
    shared: int | None
    reused: int | None
    restored: int | None
    prefilled: int | None
    full_reprocess: bool | None
    tokens_lost: int | None
    seconds_lost: float | None
    cause: str | None
    detail: str
    whose: Whose | None = None
    candidates: tuple[str, ...] = ()  # all causes that the log allows; empty where `cause` is certain
    prefilled_at_least: int | None = None


class Rows:
    """They lie on disk as tuples, which are much quicker to store."""

    def __init__(self) -> None:
        self.values = Spool[tuple[Any, ...]]()

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Row]:
        return (Row(*each) for each in self.values)


@dataclass
class Tally:
    """The requests of one cause."""

    worst: int  # the number of the costliest, or else of the first
    detail: str  # of that one
    most_lost: int = 0
    second: SecondCost | None = None
    requests: int = 0
    tokens_lost: int = 0
    candidates: dict[Cause, None] = field(default_factory=dict)  # in order


@dataclass
class Diagnosis:
    runtime: str
    more_detail: str
    requests: Rows = field(default_factory=Rows)
    findings: Spool[Result] = field(default_factory=Spool)
    unknown: Counter[str] = field(default_factory=Counter)  # requests, by check
    tallies: dict[Cause, Tally] = field(default_factory=dict)
    tokens_lost: int = 0
    seconds_lost: float = 0
    reuses: int = 0  # requests that are seen to use the cache well
    anything_judged: bool = False
    memory: Memory = field(default_factory=Memory)
    others_faults: list[int] = field(default_factory=list)  # lines
    template_step: str | None = None  # what a running server shows to stop its template's rewrites
    scenario: Path | None = None

    @property
    def causes(self) -> Counter[str]:
        return Counter({cause.value: tally.requests for cause, tally in self.tallies.items()})

    @property
    def exit_code(self) -> int:
        return 1 if self.findings else 0 if self.anything_judged else 3
