"""Writes GGUF files, and keeps them in the cache."""

from collections.abc import Callable, Mapping
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from turncheck.system import digests, paths


def cached(name: str, key: str, write: Callable[[Path], None]) -> Path:
    """Written if it is missing or damaged. `key` is a digest of all that decides its bytes."""
    entry = paths.cache_folder("models") / f"{name}-{key[:12]}"
    file, recorded = entry / f"{name}.gguf", entry / "digest"
    with paths.locked(entry):
        if not (file.is_file() and recorded.is_file() and recorded.read_bytes() == digests.of_file(file).encode()):
            with paths.replacing_folder(entry) as draft:
                write(draft / file.name)
                (draft / file.name).chmod(0o644)
                (draft / "digest").write_text(digests.of_file(draft / file.name))
    return file


def finish(writer: gguf.GGUFWriter, tensors: Mapping[str, NDArray[np.float64]]) -> None:
    for name, weights in tensors.items():
        writer.add_tensor(name, weights.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
