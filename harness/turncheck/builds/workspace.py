"""Folders that builds run in. A kept one is brought up to date by content, so that only changes recompile."""

import contextlib
import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from turncheck.builds.tree import Tree
from turncheck.errors import BuildFailed
from turncheck.system import cache, digests, paths

_OUTPUTS = "outputs.json"
KEPT = 3  # for each recipe and toolchain, so that distant versions do not evict each other
_ROOM = 1 << 30  # that the cache must have for each but the first
NEAR = 0.2  # the share of files that may differ before a version gets a folder of its own


@contextlib.contextmanager
def empty(tree: Tree) -> Iterator[Path]:
    with _throwaway() as folder:
        _update(folder, tree)
        yield folder


@contextlib.contextmanager
def kept(family: str, tree: Tree, *, as_copy: bool) -> Iterator[Path]:
    """`as_copy` gives untrusted code the head start, and throws away all that it writes."""
    root = paths.cache_folder("work") / family
    with paths.locked(root):
        folder = _nearest(root, tree)
        if not as_copy:
            _update(folder, tree)
            try:
                yield folder
            except BuildFailed:
                _record_outputs(folder, tree)
                raise
            _record_outputs(folder, tree)
            return
        with _throwaway() as copy:
            if folder.is_dir():
                shutil.copytree(folder, copy, symlinks=True, dirs_exist_ok=True)
            _update(copy, tree)
            yield copy


def spare(family: str) -> None:
    """Whoever uses a build will soon patch it, so trimming the cache must not take its folder first."""
    paths.claim(paths.cache_folder("work") / family)


def forget(family: str) -> None:
    """So that nothing compiled so far reaches a later build."""
    root = paths.cache_folder("work") / family
    with paths.locked(root):
        for manifest in root.glob("*/manifest.json"):
            manifest.unlink()


def _throwaway() -> contextlib.AbstractContextManager[Path]:
    return paths.scratch_beside(paths.cache_folder("work") / "copy")


def _record_outputs(folder: Path, tree: Tree) -> None:
    sources = {folder / "src" / name for name in tree.files}
    outputs = (path for path in folder.rglob("*") if path not in sources and path.parent != folder and _is_plain(path))
    recorded = {path.relative_to(folder).as_posix(): digests.of_file(path) for path in outputs}
    paths.write_atomically(folder / _OUTPUTS, json.dumps(recorded))


def _drop_damaged_outputs(folder: Path) -> None:
    """A build tool goes by times, and would link a damaged object file."""
    for name, digest in _manifest(folder, _OUTPUTS).items():
        path = folder / name
        if path.resolve().is_relative_to(folder) and _is_plain(path) and digests.of_file(path) != digest:
            path.unlink()
    (folder / _OUTPUTS).unlink(missing_ok=True)  # an interrupted build leaves no record, so that its work is kept


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _manifest(folder: Path, name: str = "manifest.json") -> dict[str, str]:
    try:
        return dict(json.loads((folder / name).read_text()))
    except (OSError, ValueError, TypeError):
        return {}


def _nearest(root: Path, tree: Tree) -> Path:
    folders = [root / str(number) for number in range(min(KEPT, 1 + cache.limit() // _ROOM))]
    differing = {each: len(tree.manifest.items() - _manifest(each).items()) for each in folders}
    nearest = min(folders, key=differing.__getitem__)
    if differing[nearest] <= NEAR * len(tree.files):
        return nearest
    return next((each for each in folders if not _manifest(each)), nearest)


def _update(folder: Path, tree: Tree) -> None:
    had = _manifest(folder)
    # A killed compiler leaves half a file that is newer than its source. Only ninja's log tells it from a whole one.
    if not (folder / _OUTPUTS).exists() and not any(folder.rglob(".ninja_log")):
        had = {}
    if not had or _leads_outside(folder, had.keys() | tree.files.keys()):
        had = {}
        shutil.rmtree(folder, ignore_errors=True)
    source = folder / "src"
    source.mkdir(parents=True, exist_ok=True)
    _drop_damaged_outputs(folder)
    # Without its manifest an interrupted update counts as empty.
    (folder / "manifest.json").unlink(missing_ok=True)
    for name in had.keys() - tree.files.keys():
        (source / name).unlink(missing_ok=True)
    present = Tree.read(source, everything=True).manifest
    # A new header can shadow an old one of its name, which no dependency file knows.
    added = {PurePosixPath(name).name for name in tree.files.keys() - had.keys() if name.endswith((".h", ".hpp"))}
    stale = [
        name
        for name, digest in tree.manifest.items()
        if present.get(name) != digest or PurePosixPath(name).name in added
    ]
    if had and stale:
        _wait_until_after_last_build(folder)
    for name in stale:
        if (source / name).is_dir() and not (source / name).is_symlink():
            shutil.rmtree(source / name)
        tree.files[name].copy_to(source / name)
    paths.write_atomically(folder / "manifest.json", json.dumps(tree.manifest))


def _leads_outside(folder: Path, names: set[str]) -> bool:
    """A build may put a link in a folder's place, and the files behind it are not turncheck's to replace."""
    parents = {(folder / "src" / name).parent for name in names}
    return not all(each.resolve().is_relative_to(folder) for each in parents)


def _wait_until_after_last_build(folder: Path) -> None:
    """Build tools compare times, some to the second. Outputs from a clock that ran ahead are dropped."""
    outputs = {path: path.lstat().st_mtime for path in folder.rglob("*") if path.is_file()}
    for path, modified in list(outputs.items()):
        if modified > time.time() + 2 and not path.is_relative_to(folder / "src"):
            path.unlink()
    time.sleep(min(3.0, max(0.0, max(outputs.values(), default=0) + 1 - time.time())))
