"""Copies a build into a user's folder. A record there says which files an earlier export wrote; no others change."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from turncheck.builds.tree import File, Tree
from turncheck.errors import BadInput
from turncheck.system import paths

RECORD = ".turncheck-export.json"


def export(parts: Sequence[Path], folder: Path) -> None:
    """Each part is a file or a folder. One that does not exist takes away its earlier export."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise BadInput(f"--export {folder}: this is not a folder")
    wanted = {name: file for part in parts for name, file in _files_of(part).items()}
    present = {path.relative_to(folder).as_posix(): path for part in parts for path in _leaves(folder / part.name)}
    digests = {name: File.at(path).digest for name, path in present.items() if path.is_file() or path.is_symlink()}
    recorded = _read_record(folder)
    ours = {name for name, digest in digests.items() if digest in recorded.get(name, ())}
    same = {name for name, file in wanted.items() if digests.get(name) == file.digest}
    for name in sorted(present.keys() - ours - same):
        was_exported = any(_top(each) == _top(name) for each in recorded)
        if not was_exported or any(_overlap(name, each) for each in wanted):
            raise BadInput(
                f"--export {folder}: {present[name]} is in the way, and is not as an export left it; "
                "move it, or name another folder"
            )

    new = {name: file for name, file in wanted.items() if name not in same}
    folder.mkdir(parents=True, exist_ok=True)
    # Both versions are recorded first, so that an interrupted export can be made again.
    _write_record(folder, recorded | {name: [*recorded.get(name, ()), file.digest] for name, file in new.items()})
    with paths.scratch_beside(folder / RECORD) as scratch:
        Tree(new).copy_to(scratch)
        for name in ours - same:
            present[name].unlink()
            paths.remove_empty_parents(present[name], folder)
        for name in new:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).rename(folder / name)
    kept = {name: each for name, each in recorded.items() if name not in ours - same}
    _write_record(folder, kept | {name: [file.digest] for name, file in new.items()})


def _files_of(part: Path) -> dict[str, File]:
    if part.is_dir():
        return {f"{part.name}/{name}": file for name, file in Tree.read(part, everything=True).files.items()}
    return {part.name: File.at(part)} if part.exists() else {}


def _leaves(path: Path) -> Iterator[Path]:
    """Links are not followed."""
    if path.is_dir() and not path.is_symlink():
        for each in path.iterdir():
            yield from _leaves(each)
    elif os.path.lexists(path):
        yield path


def _top(name: str) -> str:
    return name.partition("/")[0]


def _overlap(one: str, other: str) -> bool:
    return PurePosixPath(one).is_relative_to(other) or PurePosixPath(other).is_relative_to(one)


def _read_record(folder: Path) -> dict[str, list[str]]:
    if not (folder / RECORD).exists():
        return {}
    try:
        return {name: list(each) for name, each in dict(json.loads((folder / RECORD).read_bytes())).items()}
    except (ValueError, TypeError):
        raise BadInput(f"--export {folder}: {RECORD} there is damaged; name another folder") from None


def _write_record(folder: Path, record: dict[str, list[str]]) -> None:
    paths.write_atomically(folder / RECORD, json.dumps(record, indent=1))
