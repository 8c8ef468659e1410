"""Turns the counters that servers wrote into a count for each line."""

import json
import posixpath
import shutil
from pathlib import Path
from typing import Any

import fastcov

from turncheck.builds.counters import Notes
from turncheck.errors import BrokenEnvironment
from turncheck.system import containers, environment, process

# It complains of each object that has no counters, and those lines would break into its JSON.
_GCOV = 'find . -name "*.gcno" -exec "$0" --json-format --stdout {} + 2> /dev/null'


def line_counts(notes: Notes, counters: Path, image: str | None) -> dict[str, dict[int, int]]:
    """By file and line. `image` is the one that the servers ran in, and has the gcov of their compiler."""
    shutil.copytree(notes.graphs, counters, dirs_exist_ok=True)
    if image:
        containers.hand_over(counters)
        access = containers.Access(read_only={"/counters": counters})
        code, output = containers.output_of(image, ["sh", "-c", f"cd /counters && {_GCOV}", notes.gcov], access)
    else:
        code, output = process.output_of(["sh", "-c", _GCOV, notes.gcov], environment.for_server(), counters)
    if code:
        raise BrokenEnvironment(f"{notes.gcov} {process.describe_exit(code)} while it read which lines ran")
    sources: dict[str, Any] = {}
    for line in output.splitlines():
        document = json.loads(line)
        for file in document["files"]:
            path = posixpath.normpath(posixpath.join(document["current_working_directory"], file["file"]))
            fastcov.distillSource(file | {"file_abs": posixpath.relpath(path, notes.source_root)}, sources, "", False)
    return {name: tests[""]["lines"] for name, tests in sources.items()}
