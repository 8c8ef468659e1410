"""Tells turncheck's entries from others' files in the cache's folder, and keeps them within a size.

Each entry has a stamp beside it. The stamp's date is the entry's last use, and its text the size, once measured.
"""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from turncheck.errors import BadInput, BrokenEnvironment

DEFAULT_LIMIT = 10 << 30
DRAFT = ".draft-turncheck-"
_STAMP = ".turncheck-entry"
_LOCK = "../{name}.lock"
# Without a stamp, as earlier releases left them all, an entry is known by its name and by any one of these files.
_UNSTAMPED = {
    "bisect": (r"[0-9a-f]{24}\.json", []),
    "builds": (r"[0-9a-f]{24}", ["digest", _LOCK]),
    "git": (r"[0-9a-f]{16}", [_LOCK]),
    "hypothesis": (r"constants|unicode_data", []),
    "logs": (r"build-[0-9a-f]{8}\.log|size-\w{8}", ["server.log", "target-build.log", "null-npu.log"]),
    "models": (r"(hybrid|recurrent|sliding|attention|flm)-[0-9a-f]{12}", ["digest", _LOCK]),
    "pypi": (r"[0-9][0-9A-Za-z.]*", ["archive-sha256"]),
    "sources": (r"[0-9a-f]{40}", ["digest"]),
    "work": (r"[0-9a-f]{16}", ["0/manifest.json", _LOCK]),
}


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
    if is_taken and not _is_ours(entry):
        raise BrokenEnvironment(f"{entry} was not made by turncheck; move it, or name another TURNCHECK_CACHE")
    _stamp(entry).write_bytes(b"")


def entries(root: Path) -> list[Path]:
    stamped = {each.with_name(each.name.removesuffix(_STAMP)) for each in root.glob(f"*/?*{_STAMP}")}
    # The lock of an entry whose making failed stands alone.
    others = {
        each.with_suffix("") if each.suffix == ".lock" else each
        for kind in _UNSTAMPED
        for each in root.glob(f"{kind}/*")
    }
    return sorted(stamped | set(filter(_is_ours, others)))


def drafts(root: Path) -> Iterator[Path]:
    """What killed runs left half made or half removed."""
    yield from root.glob(f"*/{DRAFT}*")
    for kind in _UNSTAMPED:
        for each in root.glob(f"{kind}/.*"):
            holds_work = any(os.path.lexists(each / name) for name in ("entry", "manifest.json"))
            if re.fullmatch(r"\.old-[0-9a-f]{40}-\d+", each.name) or (
                re.fullmatch(r"\.draft-\w{8}", each.name) and holds_work
            ):
                yield each


def size_of(path: Path) -> int:
    inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    total = 0
    for each in inside if path.is_dir() and not path.is_symlink() else [path]:
        with contextlib.suppress(FileNotFoundError):  # another run may be at work
            total += each.lstat().st_size
    return total


def remove(entry: Path) -> None:
    """Only while no other run uses the cache."""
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


def _is_ours(entry: Path) -> bool:
    if _stamp(entry).is_file():
        return True
    if entry.parent.name not in _UNSTAMPED or entry.is_symlink():
        return False
    pattern, signs = _UNSTAMPED[entry.parent.name]
    if not re.fullmatch(pattern, entry.name):
        return False
    if entry.is_file():
        return entry.suffix in (".json", ".log")
    if not signs:
        return entry.is_dir()
    return any(os.path.lexists(entry / sign.format(name=entry.name)) for sign in signs)


def _last_used(entry: Path) -> float:
    return next((each.stat().st_mtime for each in (_stamp(entry), entry) if each.exists()), 0)


def _recorded_size(entry: Path) -> int:
    """Measuring every entry after every run would take seconds."""
    stamp = _stamp(entry)
    if stamp.exists() and (recorded := stamp.read_bytes()).isdigit():
        return int(recorded)
    size, used = size_of(entry), _last_used(entry)
    if entry.is_dir():
        stamp.write_text(str(size))
        os.utime(stamp, (used, used))
    return size
