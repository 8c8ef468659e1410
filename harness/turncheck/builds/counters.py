"""Line counters: what a build is asked to count, what its cache entry keeps of that, and the counts of a run."""

import json
import os
import posixpath
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from turncheck.builds.tree import Tree
from turncheck.errors import BrokenEnvironment
from turncheck.system import containers, environment, process
from turncheck.system.container_pool import KeptContainers

UNITS = (".c", ".cc", ".cpp", ".cxx")
_REQUEST, _DEPENDENCIES, _GCOV = "counted.txt", "dependencies.txt", "build/gcov.txt"  # as the recipe names them
_KEPT, _DIGEST = "counting", "counting-digest"  # in a cache entry

# It complains of each object that has no counters, and those lines would break into its JSON.
_RUN_GCOV = 'find . -name "*.gcno" -exec "$0" --json-format --stdout {} + 2> /dev/null'
# Nothing is written among a container's counters from outside it, since it may have left links there.
_RUN_GCOV_ON_COPIES = f"""copies=$(mktemp -d) && cd "$copies" && trap 'rm -rf "$copies"' EXIT && cp -R "$1/." . &&
if [ -e "$2" ]; then cp -R "$2/." .; fi && {_RUN_GCOV}"""


@dataclass(frozen=True)
class Counted:
    files: tuple[str, ...]  # whose lines are counted
    units: tuple[str, ...]  # the source files that hold or include them


class Notes(BaseModel):
    gcov: str
    source_root: str  # as the compiler saw it
    compiled: frozenset[str]  # every file of the tree that the compiler read
    graphs: Path = Path()  # holds each object's .gcno file, at the path where its counters will be written


def ask_for(counted: Counted | None, folder: Path) -> None:
    lines: list[str] = []
    if counted:
        # No character that CMake, a shell or a regular expression would read in its own way.
        names = {re.sub(r"[^A-Za-z0-9_-]", ".", PurePosixPath(name).name) for name in counted.files}
        lines = ["|".join(sorted(names)), *counted.units]
    (folder / _REQUEST).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def keep(counted: Counted, folder: Path, seen_as: str, entry: Path) -> None:
    """`seen_as` is the compiler's name for `folder`. Keeps nothing if the compiler cannot count."""
    if not (folder / _GCOV).is_file():
        return
    for name in (_GCOV, _DEPENDENCIES):
        if not _is_written_in(folder, folder / name):
            raise BrokenEnvironment(f"the build left no {name} inside its own folder")
    graphs = entry / _KEPT / "graphs"
    graphs.mkdir(parents=True)
    compiled, wanted = set[str](), {*counted.files, *counted.units}
    for target, inputs in _objects(folder / _DEPENDENCIES, f"{seen_as}/src", f"{seen_as}/build"):
        compiled |= inputs
        # An object whose source the build itself wrote, such as one that holds the version, cannot be asked to count.
        if not (target.suffix == ".o" and inputs & wanted and any(name.endswith(UNITS) for name in inputs)):
            continue
        graph = folder / "build" / target.with_suffix(".gcno")
        if not _is_written_in(folder, graph):
            # Its lines would pass for ones that were not compiled.
            raise BrokenEnvironment(f"{min(inputs & wanted)} was compiled into {target.name} without line counters")
        copy = graphs / seen_as.lstrip("/") / "build" / target.with_suffix(".gcno")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(graph, copy)
    gcov = (folder / _GCOV).read_text(encoding="utf-8")
    notes = Notes(gcov=gcov, source_root=f"{seen_as}/src", compiled=frozenset(compiled))
    (entry / _KEPT / "notes.json").write_text(notes.model_dump_json(), encoding="utf-8")
    (entry / _DIGEST).write_text(Tree.read(entry / _KEPT, everything=True).digest)


def _is_written_in(folder: Path, file: Path) -> bool:
    """A build in a container may leave a link that leads to any file of the user's."""
    return file.is_file() and file.resolve().is_relative_to(folder.resolve())


def is_intact(entry: Path) -> bool:
    """A graph that is lost would make its lines pass for ones that were not compiled."""
    kept, digest = entry / _KEPT, entry / _DIGEST
    if not (kept.is_dir() and digest.is_file()):
        return not (kept.exists() or digest.exists())
    return digest.read_bytes() == Tree.read(kept, everything=True).digest.encode()


def kept_in(entry: Path) -> Notes | None:
    path = entry / _KEPT / "notes.json"
    if not path.is_file():
        return None
    return Notes.model_validate_json(path.read_bytes()).model_copy(update={"graphs": entry / _KEPT / "graphs"})


def _objects(listing: Path, source_root: str, build_root: str) -> Iterator[tuple[PurePosixPath, set[str]]]:
    """Reads `ninja -t deps`: each object, and the files of the tree that went into it."""
    for paragraph in listing.read_text(encoding="utf-8", errors="replace").split("\n\n"):
        heading, *inputs = paragraph.strip("\n").split("\n")
        paths = (os.path.normpath(PurePosixPath(build_root, each.strip())) for each in inputs)
        own = {path.removeprefix(f"{source_root}/") for path in paths if path.startswith(f"{source_root}/")}
        target = PurePosixPath(heading.rpartition(": #deps")[0])
        if not target.is_absolute() and ".." not in target.parts:
            yield target, own


def are_whole(notes: Notes, counters: Path) -> bool:
    """A server writes its counts as it ends, and none if it is killed."""
    graphs = notes.graphs.rglob("*.gcno")
    return all((counters / each.relative_to(notes.graphs)).with_suffix(".gcda").is_file() for each in graphs)


def line_counts(
    notes: Notes, counters: Path, image: str | None, kept: KeptContainers | None = None
) -> dict[str, dict[int, int]]:
    """By file and line. `image` is the one that the servers ran in, and has the gcov of their compiler."""
    if image:
        containers.hand_over(notes.graphs)
        access = containers.Access(read_only={"/graphs": notes.graphs, "/counters": counters.parent})
        command = ["sh", "-c", _RUN_GCOV_ON_COPIES, notes.gcov, "/graphs", f"/counters/{counters.name}"]
        code, output = (kept or containers).output_of(image, command, access)
    else:
        shutil.copytree(notes.graphs, counters, dirs_exist_ok=True)
        code, output = process.output_of(["sh", "-c", _RUN_GCOV, notes.gcov], environment.for_server(), counters)
    if code:
        raise BrokenEnvironment(f"{notes.gcov} {process.describe_exit(code)} while it read which lines ran")
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for document in map(json.loads, output.splitlines()):
        for file in document["files"]:
            path = posixpath.normpath(posixpath.join(document["current_working_directory"], file["file"]))
            of_file = counts[posixpath.relpath(path, notes.source_root)]
            for line in file["lines"]:  # once for each instance of a template
                of_file[line["line_number"]] += max(0, line["count"])  # threads that race can leave it negative
    return {name: dict(lines) for name, lines in counts.items()}
