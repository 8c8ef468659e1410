"""The diagnosis of one log. Its lists lie on disk, because a log can hold millions of requests."""

import pickle
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from harness.findings import Result

Item = TypeVar("Item")


class Spool(Generic[Item]):
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._count = 0

    def append(self, item: Item) -> None:
        pickle.dump(item, self._file)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Item]:
        place = 0
        for _ in range(self._count):
            self._file.seek(place)
            item, place = pickle.load(self._file), self._file.tell()
            yield item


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


@dataclass
class Diagnosis:
    runtime: str
    more_detail: str
    requests: Spool[Row] = field(default_factory=Spool)
    findings: Spool[Result] = field(default_factory=Spool)
    unknown: Counter[str] = field(default_factory=Counter)  # requests, by check
    causes: Counter[str] = field(default_factory=Counter)
    tokens_lost: int = 0
    seconds_lost: float = 0
    anything_judged: bool = False
    scenario: Path | None = None

    @property
    def exit_code(self) -> int:
        return 1 if self.findings else 0 if self.anything_judged else 3
