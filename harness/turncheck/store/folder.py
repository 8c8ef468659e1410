"""Where each part of a run lies in its folder."""

import contextlib
import fcntl
import json
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from turncheck.errors import BadInput
from turncheck.history import History
from turncheck.store import migrations, secrets
from turncheck.store.record import CaseRecord, RunRecord, ScenarioRecord, SideName
from turncheck.system import paths, redaction

RECORD = "run.json"
EARLIER = "earlier"
MAX_BYTES = 1 << 30
Stored = TypeVar("Stored", bound=BaseModel)

# The files that a run writes. People add their own, and those are never moved or removed.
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


def folder_name(number: int, name: str) -> str:
    """The number keeps apart names that differ only in case, or in what a file system refuses."""
    return f"{number:02}-{re.sub(r'[^A-Za-z0-9_@-]+', '_', name)[:60]}"


def new_in_cache() -> Path:
    return _dated_folder_in(paths.cache_folder("runs"))


def _dated_folder_in(parent: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=parent, prefix=datetime.now().strftime("%Y%m%d-%H%M%S-")))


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


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self._unlock: Callable[[], object] = lambda: None

    @classmethod
    def create(cls, out: Path | None) -> "RunFolder":
        """The folder is this run's alone until `close`."""
        out = out or new_in_cache()
        folder = cls(out)
        try:
            folder.path.mkdir(parents=True, exist_ok=True)
            names = {each.name for each in folder.path.iterdir()}
            if RECORD in names:
                folder.load()
            elif names - {paths.MARKER} and not names >= {paths.MARKER, EARLIER}:
                raise BadInput(f"--out {out}: this folder holds other files; name a new or empty one")
            folder._lock()
            if (folder.path / RECORD).exists():
                folder._set_aside_earlier_run()
        except BlockingIOError:
            raise BadInput(f"--out {out}: another run is still writing there; wait, or name another folder") from None
        except OSError as error:
            folder.close()
            raise BadInput(f"--out {out}: {error.strerror}") from None
        return folder

    def _lock(self) -> None:
        marker = os.open(self.path / paths.MARKER, os.O_WRONLY | os.O_CREAT, 0o666)
        self._unlock = weakref.finalize(self, os.close, marker)
        fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def close(self) -> None:
        self._unlock()

    def _set_aside_earlier_run(self) -> None:
        """Its files must not pass for this run's, and must not be lost."""
        cases = {case.folder for case in self.load().cases}
        (self.path / EARLIER).mkdir(exist_ok=True)
        place = _dated_folder_in(self.path / EARLIER)
        # The record goes last, so that an interrupted move is taken up again.
        for file in sorted(written_by_run(self.path), key=lambda each: each.name == RECORD):
            name = file.relative_to(self.path)
            if file.parent == self.path or name.parts[0] in cases:
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                file.rename(place / name)
                paths.remove_empty_parents(file, self.path)
        (place / paths.MARKER).touch()

    def case(self, case: CaseRecord) -> Path:
        return self.path / case.folder

    def scenario(self, case: CaseRecord, scenario: ScenarioRecord) -> Path:
        return self.case(case) / scenario.folder

    def scenario_file(self, case: CaseRecord, scenario: ScenarioRecord) -> Path:
        """Named so that a run of this file reports the scenario under its own name, where a file can have it."""
        return self.scenario(case, scenario) / f"{scenario.folder.partition('-')[2]}.yaml"

    def side(self, case: CaseRecord, scenario: ScenarioRecord, side: SideName) -> Path:
        return self.scenario(case, scenario) / side

    def save(self, record: RunRecord) -> None:
        shown = secrets.masked_record(record.model_dump(mode="json"))
        paths.write_atomically(self.path / RECORD, to_json(shown, indent=1).decode())

    def load(self) -> RunRecord:
        if not (self.path / RECORD).is_file():
            raise BadInput(f"{self.path}: not a run folder; it has no {RECORD}")
        record = _read(self.path / RECORD, RunRecord)
        migrations.upgrade_run(record)
        return record

    def history(self, case: CaseRecord, scenario: ScenarioRecord, side: SideName) -> History | None:
        history = load_history(self.side(case, scenario, side))
        return history and history.model_copy(update={"scenario": scenario.name})

    def remove(self, case: CaseRecord, scenario: ScenarioRecord) -> None:
        """A folder stays if it holds a file of the user's."""
        self.scenario_file(case, scenario).unlink(missing_ok=True)
        sides = [emptied(self.side(case, scenario, side)) for side in get_args(SideName)]
        for folder in (*sides, self.scenario(case, scenario)):
            with contextlib.suppress(OSError):
                folder.rmdir()


def emptied(side: Path) -> Path:
    """Of the files that a run writes."""
    for name in SIDE_FILES:
        (side / name).unlink(missing_ok=True)
    return side


def load_history(folder: Path) -> History | None:
    path = folder / "history.json"
    if not path.is_file():
        return None
    history = _read_history(path)
    if not history.is_in_order:
        raise BadInput(f"{path}: damaged: its turns are not numbered in order")
    return history


def save_history(history: History, folder: Path) -> None:
    shown = secrets.masked_history(history.model_dump(mode="json"))
    paths.write_atomically(folder / "history.json", to_json(shown, inf_nan_mode="null").decode())


def copy_file(source: str, target: str) -> None:
    """From one run folder to another. What was not masked there is masked here."""
    if Path(source).name == "history.json":
        save_history(_read_history(Path(source)), Path(target).parent)
    elif Path(source).suffix == ".log":
        redaction.copy_log(Path(source), Path(target))
    else:
        shutil.copy2(source, target)


def _read_history(path: Path) -> History:
    history = _read(path, History, migrations.upgrade_stored_history)
    migrations.upgrade_history(history)
    return history


def _read(path: Path, kind: type[Stored], upgrade: Callable[[dict[str, Any]], None] | None = None) -> Stored:
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path}: larger than the limit of {MAX_BYTES >> 30} GiB")
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: damaged: not valid JSON: {error}") from None
    if not isinstance(data, dict) or data.get("version") != 1:
        raise BadInput(f"{path}: not of format version 1, which this turncheck reads")
    if upgrade:
        upgrade(data)
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{path}: damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
