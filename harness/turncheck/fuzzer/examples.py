"""One conversation of a search, with what the checks said of it."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from turncheck.checks.findings import Result
from turncheck.fuzzer.known import new_kinds
from turncheck.history import History
from turncheck.scenario.schema import Scenario

Key = tuple[str, str]  # check and code, or the name of a sanitizer's report


@dataclass(frozen=True, eq=False)
class Example:
    scenario: Scenario
    history: History
    results: list[Result]
    folder: Path
    known: Sequence[str]

    @cached_property
    def failed(self) -> list[Result]:
        return [each for each in self.results if each.status == "fail"]

    @cached_property
    def findings(self) -> dict[Key, int]:
        """The first failing turn of each kind that is not known."""
        return {
            (each.check, kind): each.turn
            for each in reversed(self.failed)
            for kind in new_kinds(each, self.history, self.known)
        }

    def exercised(self) -> Counter[str]:
        turns = [turn for turn in self.history.turns if turn.response]
        lines = [line for turn in turns for line in turn.lines("erased")]
        pairs = itertools.pairwise(turns)
        return Counter(
            {
                "conversations": 1,
                "requests": len(turns),
                "restores": sum(len(turn.logged("restored")) for turn in turns),
                "rewinds": sum(not later.request.continues(earlier.request) for earlier, later in pairs),
                "evictions": sum("invalidated" not in line for line in lines),
                "cache swaps": sum(bool(turn.logged("swapped")) for turn in turns),
                "slot restores": sum(turn.request.slot_action == "restore" for turn in turns),
                "concurrent requests": sum(turn.overlapped for turn in turns),
                "disconnects": sum(turn.request.disconnect for turn in turns),
                "overflows": sum(bool(turn.response and turn.response.too_long) for turn in turns),
                "state comparisons": sum(each.check == "state" and each.status != "unknown" for each in self.results),
                "unknown results": sum(each.status == "unknown" for each in self.results),
            }
        )
