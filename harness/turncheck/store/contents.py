"""Which files in a run folder a run wrote. People add their own, and those are never moved or removed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from turncheck.system import paths

SIDE_FILES = ("history.json", "server.log", "cold.log", "control.log", "twin.log", "noise.log", "template.log")
_SIDE = "(?:before|after|target)"
_NUMBER = r"\d{2,}-"
_IN_SIDE = f"(?:{'|'.join(map(re.escape, SIDE_FILES))})"
_WRITTEN = re.compile(
    "|".join(
        [
            r"run\.json|summary\.md|junit\.xml|report\.html|result\.json",
            rf"{_NUMBER}[^/]*/(?:{_SIDE}-\d+\.patch|{_SIDE}-build\.log|null-npu\.log|example-\w+/{_IN_SIDE})",
            rf"{_NUMBER}[^/]*/{_NUMBER}(?P<scenario>[^/]*)/(?:(?P=scenario)\.yaml|{_SIDE}/{_IN_SIDE})",
        ]
    )
)
_DATED = r"\d{8}-\d{6}-\w{8}"
_COMMIT = "[0-9a-f]{12}"
_INNER_RUN = re.compile(f"^(?:{_COMMIT}/)?(?:earlier/{_DATED}/)?")  # of `bisect`, and of a folder that was reused
_BESIDE_RUNS = re.compile(rf"{re.escape(paths.MARKER)}|from-log\.yaml|target-build\.log|{_COMMIT}-build(?:-\d+)?\.log")


def written_by_run(folder: Path) -> list[Path]:
    return [folder / name for name in _names(folder) if _WRITTEN.fullmatch(name)]


def written_in_cache(runs: Path) -> Iterator[Path]:
    """The files of every command that was given no --out."""
    for folder in runs.glob("*"):
        if re.fullmatch(_DATED, folder.name) and not folder.is_symlink():
            for name in _names(folder):
                inner = _INNER_RUN.sub("", name)
                if _WRITTEN.fullmatch(inner) or _BESIDE_RUNS.fullmatch(inner):
                    yield folder / name


def _names(root: Path) -> list[str]:
    found = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return [each.relative_to(root).as_posix() for each in found if not each.is_symlink()]
