"""A list that lies on disk, because a log can hold millions of requests."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Spool(Generic[Item]):
    def __init__(self, batch: int = 1000) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._batch = batch
        self._places: list[int] = []  # of each batch in the file
        self._newest: list[Item] = []

    def append(self, item: Item) -> None:
        self._newest.append(item)
        if len(self._newest) == self._batch:
            self._places.append(self._file.seek(0, 2))
            pickle.dump(self._newest, self._file)
            self._newest = []

    def __len__(self) -> int:
        return len(self._places) * self._batch + len(self._newest)

    def batches(self) -> Iterator[list[Item]]:
        yield from map(self._load, self._places)
        if self._newest:
            yield self._newest

    def __iter__(self) -> Iterator[Item]:
        for batch in self.batches():
            yield from batch

    def __reversed__(self) -> Iterator[Item]:
        yield from reversed(self._newest)
        for place in reversed(self._places):
            yield from reversed(self._load(place))

    def _load(self, place: int) -> list[Item]:
        self._file.seek(place)
        items: list[Item] = pickle.load(self._file)
        return items
