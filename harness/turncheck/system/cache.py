"""Tells turncheck's entries from others' files in the cache's folder, and keeps them within a size.

Each entry has a stamp beside it. The stamp's date is the entry's last use, and its text the size, once measured.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from turncheck.errors import BadInput, BrokenEnvironment

DEFAULT_LIMIT = 10 << 30
DRAFT = ".draft-turncheck-"
_STAMP = ".turncheck-entry"


def limit() -> int:
    if not (chosen := os.environ.get("TURNCHECK_CACHE_SIZE")):
        return DEFAULT_LIMIT
    from pydantic import ByteSize, TypeAdapter, ValidationError  # slow to import

    try:
        return int(TypeAdapter(ByteSize).validate_python(chosen))
    except ValidationError:
        raise BadInput(f"TURNCHECK_CACHE_SIZE={chosen}: expected a size, such as 20GiB or 500MB") from None


def claim(entry: Path) -> None:
    """Marks an entry as just used. Only a claimed one may be written or replaced."""
    is_taken = any(entry.iterdir()) if entry.is_dir() else os.path.lexists(entry)
    if is_taken and not _stamp(entry).is_file():
        raise BrokenEnvironment(
            f"{entry} was not made by turncheck, or by a release too old to mark its entries; move or remove it, "
            "or name another TURNCHECK_CACHE"
        )
    _stamp(entry).write_bytes(b"")


def entries(root: Path) -> list[Path]:
    return sorted(each.with_name(each.name.removesuffix(_STAMP)) for each in root.glob(f"*/?*{_STAMP}"))


def drafts(root: Path) -> list[Path]:
    """What killed runs left half made or half removed."""
    return list(root.glob(f"*/{DRAFT}*"))


def size_of(path: Path) -> int:
    inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    total = 0
    for each in inside if path.is_dir() and not path.is_symlink() else [path]:
        with contextlib.suppress(FileNotFoundError):  # another run may be at work
            total += each.lstat().st_size
    return total


def remove(entry: Path) -> None:
    """Only while no other run can be using it."""
    if os.path.lexists(entry):
        # Moved first, so that a half-removed entry is never taken for a whole one.
        with tempfile.TemporaryDirectory(dir=entry.parent, prefix=DRAFT) as bin_:
            shutil.move(entry, bin_)
    lock = entry.with_name(f"{entry.name}.lock")
    if lock.is_file() and not lock.stat().st_size:
        lock.unlink()
    _stamp(entry).unlink(missing_ok=True)


def trim(root: Path, most: int, spared: Collection[Path]) -> None:
    """Drops the least recently used."""
    sizes = {each: _recorded_size(each) for each in entries(root)}
    total = sum(sizes.values())
    for entry in sorted(sizes, key=_last_used):
        if total > most and entry not in spared:
            remove(entry)
            total -= sizes[entry]


def _stamp(entry: Path) -> Path:
    return entry.with_name(entry.name + _STAMP)


def _last_used(entry: Path) -> float:
    return _stamp(entry).stat().st_mtime


def _recorded_size(entry: Path) -> int:
    """Measuring every entry after every run would take seconds."""
    stamp = _stamp(entry)
    if (recorded := stamp.read_bytes()).isdigit():
        return int(recorded)
    size, used = size_of(entry), _last_used(entry)
    if entry.is_dir():
        stamp.write_text(str(size))
        os.utime(stamp, (used, used))
    return size
