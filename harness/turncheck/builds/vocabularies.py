"""The real tokenizers in llama.cpp's source. They are GGUF files, which are no part of a tree, or of a build's key."""

import re
import shutil
from pathlib import Path

KEPT_IN = "vocabularies"  # beside a cache entry's tree
_FILE = re.compile(r"models/ggml-vocab-([\w.-]+)\.gguf")


def is_one(path_in_source: str) -> bool:
    return _FILE.fullmatch(path_in_source) is not None


def in_folder(folder: Path) -> dict[str, Path]:
    """By name, such as llama-spm."""
    found = {file: _FILE.fullmatch(f"models/{file.name}") for file in sorted(folder.glob("*.gguf"))}
    return {match[1]: file for file, match in found.items() if match and not file.is_symlink()}


def copy(checkout: Path, entry: Path) -> None:
    (entry / KEPT_IN).mkdir()
    if not (checkout / "models").is_symlink():
        for file in in_folder(checkout / "models").values():
            shutil.copyfile(file, entry / KEPT_IN / file.name)
