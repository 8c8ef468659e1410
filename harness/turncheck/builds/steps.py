"""How far a build has come, by its log. Its files differ much in cost, so their count alone misjudges the time left."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import fmean

_STEP = re.compile(rb"^\[(\d+)/(\d+)\](?: Building \w+ object (\S+))?|^\[ *(\d+)%\]", re.M)  # ninja's and make's
_OBJECT = re.compile(rb"^build (\S+\.o): ", re.M)


class Steps:
    def __init__(self, log: Path, plan: Path, costs: Mapping[str, float]) -> None:
        """`plan` is ninja's file. `costs` are those of the objects that match a pattern, where others cost 1."""
        self._log, self._plan, self._costs = log, plan, costs
        self._offset = 0
        self._planned: set[bytes] = set()
        self._built: set[bytes] = set()

    def read(self) -> tuple[int, int, float] | None:
        """The steps done and in all, and what one of the rest costs against one of those. None if there is no news."""
        with self._log.open("rb") as file:
            file.seek(self._offset)
            found, self._offset = _STEP.findall(file.read()), file.tell()
        if not found:
            return None
        self._built |= {name for _, _, name, _ in found if name}
        if self._costs and not self._planned and self._plan.is_file():
            self._planned = set(_OBJECT.findall(self._plan.read_bytes()))
        done, total, _, percent = found[-1]
        done, total, rest = int(done or percent), int(total or 100), self._planned - self._built
        # Which objects a rebuild has left is not known.
        is_known = self._built and rest and total * 2 > len(self._planned)
        return done, total, fmean(map(self._cost, rest)) / fmean(map(self._cost, self._built)) if is_known else 1

    def _cost(self, name: bytes) -> float:
        path = name.decode(errors="replace")
        return next((cost for pattern, cost in self._costs.items() if fnmatchcase(path, pattern)), 1)
