"""Where the cache and the shipped data are."""

import atexit
import fcntl
import functools
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from turncheck.errors import BrokenEnvironment
from turncheck.system import cache, progress

MARKER = ".turncheck"  # in the cache and in run folders, which may lie inside a source tree
_used: set[Path] = set()  # cache entries whose paths this process may have handed out


def cache_root() -> Path:
    chosen = os.environ.get("TURNCHECK_CACHE")
    return (Path(chosen).expanduser() if chosen else user_cache_path("turncheck")).resolve()


def cache_folder(name: str) -> Path:
    folder = cache_root() / name
    try:
        _enter(folder.parent)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BrokenEnvironment(f"the cache {folder.parent}: {error.strerror}; TURNCHECK_CACHE names another") from None
    return folder


@functools.cache
def _enter(root: Path) -> BinaryIO:
    """Each run holds a shared lock while it lives. One that finds itself alone removes what killed runs left."""
    limit = cache.limit()
    root.mkdir(parents=True, exist_ok=True)
    marker = (root / MARKER).open("ab")
    if _is_alone(marker):
        for left in cache.drafts(root):
            shutil.rmtree(left, ignore_errors=True)
    fcntl.flock(marker, fcntl.LOCK_SH)
    atexit.register(_leave, root, marker, limit)
    return marker


def _leave(root: Path, marker: BinaryIO, limit: int) -> None:
    """The last run to end trims the cache, so that nothing is taken from under another."""
    with marker, suppress(OSError):  # the next run tries again
        if _is_alone(marker):
            cache.trim(root, limit, _used)


def _is_alone(marker: BinaryIO) -> bool:
    try:
        fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def cache_to_itself() -> Iterator[None]:
    with (cache_root() / MARKER).open("ab") as marker:
        if not _is_alone(marker):
            raise BrokenEnvironment(f"another run is using {cache_root()}; try again when it has ended")
        yield


def claim(entry: Path) -> None:
    """Marks a cache entry as turncheck's, and as just used."""
    cache.claim(entry)
    _used.add(entry)


def new_entry(kind: str, name: str) -> Path:
    """A claimed path in the cache that no other run has. `name` holds {} for its random part."""
    entry = cache_folder(kind) / name.format(uuid.uuid4().hex[:8])
    claim(entry)
    return entry


def shipped(name: str) -> Path:
    """`bugs`, `patches`, `scenarios` or `containers`: inside a wheel, or beside the package in a checkout."""
    package = Path(__file__).resolve().parent.parent
    in_wheel = package / "shipped" / name
    return in_wheel if in_wheel.is_dir() else package.parents[1] / name


@contextmanager
def locked(entry: Path) -> Iterator[None]:
    """Keep other runs off one cache entry, and claim it."""
    lock = FileLock(f"{entry}.lock")
    try:
        lock.acquire(timeout=2)
    except Timeout:
        progress.say(f"Waiting for another run that is using {entry}")
        lock.acquire()
    try:
        claim(entry)
        yield
    finally:
        lock.release()


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """On its file system, so that a rename is atomic. In the cache, the next run removes one that a killed run left."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=cache.DRAFT) as scratch:
        yield Path(scratch)


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Fill a draft that becomes a claimed entry only when whole, so an interruption leaves no half entry."""
    with scratch_beside(folder) as scratch:
        draft = scratch / "entry"
        draft.mkdir()
        yield draft
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)


def remove_empty_parents(removed: Path, root: Path) -> None:
    """The folders inside `root` that held nothing but `removed`."""
    with suppress(OSError):
        for parent in removed.relative_to(root).parents[:-1]:
            (root / parent).rmdir()


def write_atomically(path: Path, text: str, mode: int | None = None) -> None:
    """Without a `mode`, a file that is replaced keeps its own."""
    with scratch_beside(path) as scratch:
        draft = scratch / path.name
        draft.write_text(text, encoding="utf-8")
        if mode is not None:
            draft.chmod(mode)
        elif path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
