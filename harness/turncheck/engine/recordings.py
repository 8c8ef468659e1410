"""The unchanged side's histories and line counts, which the cache keeps for later runs on the same build."""

import functools
import json
import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from turncheck.builds.coverage.changes import ChangedFile
from turncheck.builds.coverage.places import Counts
from turncheck.engine.sides import Side
from turncheck.history import History
from turncheck.scenario.files import NamedScenario
from turncheck.store.folder import SIDE_FILES, load_history
from turncheck.system import digests, environment, paths

# Everything else is part of the key, so that a new setting or package is safe until it is listed here.
_SETTINGS_THAT_SHAPE_NOTHING = {
    *("accept", "allowance", "fail_fast", "fail_on", "min_coverage", "out", "project", "quote"),
    *("families", "generate", "search", "seeds", "shard", "jobs", "workers"),
}
_PACKAGES_THAT_SHAPE_NOTHING = {"checks", "cli", "reports"}
_VARIABLES_OF_A_LOGIN = re.compile("PATH|HOME|USER|LOGNAME|SHELL|TERM|TMPDIR|XDG_.*")


class Recordings:
    """One archive for each scenario. It is replaced whole, so that several runs can share them without a lock."""

    def __init__(self, side: Side, inputs: Mapping[str, str]) -> None:
        key = digests.of_data(side.build_digest, side.record.source_sha256, inputs, _circumstances(side))
        self._entry = paths.cache_folder("histories") / key[:24]
        paths.claim(self._entry)
        self._entry.mkdir(exist_ok=True)

    def restore(self, named: NamedScenario, folder: Path, *, cold: bool) -> History | None:
        """Puts the history and its logs in `folder`. A damaged archive counts as none."""
        try:
            with zipfile.ZipFile(self._archive(named, cold)) as archive:
                files = {name: archive.read(name) for name in archive.namelist() if name in SIDE_FILES}
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error):
            return None
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return load_history(folder)

    def keep(self, named: NamedScenario, folder: Path, *, cold: bool) -> None:
        with paths.scratch_beside(self._entry) as scratch:
            with zipfile.ZipFile(scratch / "draft", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for name in SIDE_FILES:
                    if (folder / name).is_file():
                        archive.write(folder / name, name)
            (scratch / "draft").replace(self._archive(named, cold))

    def counts(self, named: NamedScenario, file: ChangedFile) -> Counts | None:
        """How often the scenario runs each line of the unchanged file."""
        try:
            return dict(json.loads(zlib.decompress(self._counts(named, file).read_bytes())))
        except (OSError, zlib.error):
            return None

    def keep_counts(self, named: NamedScenario, file: ChangedFile, counts: Counts) -> None:
        with paths.scratch_beside(self._entry) as scratch:
            (scratch / "draft").write_bytes(zlib.compress(json.dumps(list(counts.items())).encode(), 1))
            (scratch / "draft").replace(self._counts(named, file))

    def _counts(self, named: NamedScenario, file: ChangedFile) -> Path:
        return self._entry / f"{digests.of_data(named.digest, file.name)[:24]}.counts"

    def _archive(self, named: NamedScenario, cold: bool) -> Path:
        return self._entry / f"{digests.of_data(named.digest, cold)[:24]}.zip"


def _circumstances(side: Side) -> list[object]:
    """All that shapes a history, apart from the build, the model and the scenario."""
    runtime = side.runtime
    settings = {key: str(value) for key, value in vars(runtime.settings).items()}
    named = [Path(part) for word in runtime.server_args for part in re.split("[=,]", word)]
    variables = {} if side.image else environment.for_server(*runtime.variables)
    return [
        runtime.name,
        {key: settings[key] for key in settings.keys() - _SETTINGS_THAT_SHAPE_NOTHING},
        [digests.of_file(each) for each in named if os.path.isfile(each)],  # noqa: PTH113 (a word may be too long)
        {name: value for name, value in variables.items() if not _VARIABLES_OF_A_LOGIN.fullmatch(name)},
        _own_code(),
    ]


@functools.cache
def _own_code() -> str:
    root = Path(__file__).resolve().parent.parent
    files = {each.relative_to(root): each for pattern in ("*.py", "*.jinja") for each in root.rglob(pattern)}
    return digests.of_data(
        {str(name): digests.of_file(files[name]) for name in files if name.parts[0] not in _PACKAGES_THAT_SHAPE_NOTHING}
    )
