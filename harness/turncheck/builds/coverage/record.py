"""What `run.json` keeps of a change's coverage."""

from typing import Literal

from pydantic import BaseModel


class DiffRow(BaseModel):
    mark: Literal[" ", "+", "-", "@"]  # "@" stands for lines that are left out
    line: int  # in the changed file; for removed text, the line that now stands in its place
    text: str = ""


class FileCoverage(BaseModel):
    file: str
    is_cache_code: bool = False
    ran: list[int] = []
    unreached: list[int] = []
    not_compiled: int = 0
    diff: list[DiffRow] = []


class Coverage(BaseModel):
    """Changed lines of code. A removal counts as the line that now stands in its place."""

    files: list[FileCoverage] = []

    @property
    def ran(self) -> int:
        return sum(len(each.ran) for each in self.files)

    @property
    def unreached(self) -> list[tuple[str, int]]:
        return [(each.file, line) for each in self.files for line in each.unreached]

    @property
    def not_compiled(self) -> int:
        return sum(each.not_compiled for each in self.files)

    @property
    def compiled(self) -> int:
        return self.ran + len(self.unreached)

    @property
    def changed(self) -> int:
        return self.compiled + self.not_compiled

    def with_that_of(self, other: "Coverage") -> "Coverage":
        """Of two runs of one change."""
        ran_there = {each.file: set(each.ran) for each in other.files}
        merged = self.model_copy(deep=True)
        for each in merged.files:
            also = ran_there.get(each.file, set()) & set(each.unreached)
            each.ran, each.unreached = sorted({*each.ran, *also}), sorted(set(each.unreached) - also)
        return merged
