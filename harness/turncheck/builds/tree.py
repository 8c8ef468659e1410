"""A source tree as a list of files and their digests. Reading one never changes it."""

import os
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from turncheck.errors import BrokenEnvironment
from turncheck.system import digests
from turncheck.system.paths import MARKER

VOCABULARIES = "vocabularies"  # the folder beside a cache entry's `tree`
# What people keep in a checkout that is no source: history, earlier builds, environments, models.
_SKIPPED_NAMES = {".git", "node_modules", "__pycache__"}
_SKIPPED_SUFFIXES = (".gguf", ".safetensors", ".o")
_SKIPPED_FOLDERS_HOLD = ("CMakeCache.txt", "pyvenv.cfg", "CACHEDIR.TAG", MARKER)


@dataclass(frozen=True)
class File:
    path: Path
    digest: str

    @classmethod
    def at(cls, path: Path) -> "File":
        if path.is_symlink():
            return cls(path, f"link {path.readlink()}")
        return cls(path, digests.of_file(path) + (" x" if path.stat().st_mode & 0o100 else ""))

    def copy_to(self, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        shutil.copyfile(self.path, target, follow_symlinks=False)
        if not target.is_symlink():
            target.chmod(0o755 if self.digest.endswith(" x") else 0o644)
        if File.at(target).digest != self.digest:
            raise BrokenEnvironment(f"{self.path} changed while it was being copied; run again")


@dataclass(frozen=True)
class Tree:
    files: dict[str, File]  # by relative path

    @classmethod
    def read(cls, root: Path, *, everything: bool = False) -> "Tree":
        root = root.resolve()
        files: dict[str, File] = {}

        def visit(folder: Path) -> None:
            for path in sorted(folder.iterdir()):
                if not everything and _is_skipped(path):
                    continue
                if path.is_symlink():
                    # What lies outside is not hashed, so it must not reach a build.
                    if Path(os.path.realpath(path)).is_relative_to(root):
                        files[path.relative_to(root).as_posix()] = File.at(path)
                elif path.is_dir():
                    visit(path)
                elif path.is_file():
                    files[path.relative_to(root).as_posix()] = File.at(path)

        visit(root)
        return cls(files)

    @cached_property
    def manifest(self) -> dict[str, str]:
        return {name: file.digest for name, file in self.files.items()}

    @cached_property
    def digest(self) -> str:
        return digests.of_data(self.manifest)

    def copy_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, file in self.files.items():
            file.copy_to(folder / name)


def seal_tree(entry: Path) -> None:
    """Records what a cache entry's `tree` folder holds."""
    (entry / "digest").write_text(Tree.read(entry / "tree").digest)


def stored_tree(entry: Path) -> Tree | None:
    """None if it is missing or damaged."""
    if not ((entry / "digest").is_file() and (entry / "tree").is_dir() and (entry / VOCABULARIES).is_dir()):
        return None
    found = Tree.read(entry / "tree")
    return found if (entry / "digest").read_bytes() == found.digest.encode() else None


def is_source_file(name: str) -> bool:
    return not (name in _SKIPPED_NAMES or name.endswith(_SKIPPED_SUFFIXES))


def _is_skipped(path: Path) -> bool:
    if not is_source_file(path.name):
        return True
    return path.is_dir() and any((path / name).exists() for name in _SKIPPED_FOLDERS_HOLD)
