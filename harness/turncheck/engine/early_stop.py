"""Tells of a regression as soon as a scenario shows it, and decides whether the rest is worth playing."""

import threading
from collections.abc import Sequence

from turncheck.checks.codes import Code
from turncheck.checks.verdict import compare
from turncheck.history import History
from turncheck.settings import Settings
from turncheck.store.record import CaseRecord
from turncheck.system import progress

MOST_HANGS = 3  # each takes the whole timeout


class Stopping:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._told: set[str] = set()
        self._hangs: dict[str, int] = {}

    def look_at(self, case: CaseRecord, pairs: Sequence[tuple[History, History]]) -> None:
        """The verdict is still worked out from the saved run."""
        settings = self._settings
        if not (regressed := compare(pairs, settings.allowance, {}, waivers=settings.accept).regressed):
            return
        first = regressed[0]
        with self._lock:
            if case.folder not in self._told:
                self._told.add(case.folder)
                progress.say(f"First regression: {first.check}/{first.code} in {first.scenario}, turn {first.turn}")
            if any(each.code == Code.HANG for each in regressed):
                self._hangs[case.folder] = self._hangs.get(case.folder, 0) + 1
            if settings.fail_fast:
                case.stopped = "--fail-fast stops at the first regression"
            elif self._hangs.get(case.folder, 0) >= MOST_HANGS:
                case.stopped = f"the changed side had hung in {MOST_HANGS} others"
