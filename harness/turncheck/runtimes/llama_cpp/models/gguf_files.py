"""Reads the metadata of GGUF files, and writes GGUF files to the cache.

The gguf package's reader takes many seconds over a large vocabulary, and needs the tensors to be there.
"""

import mmap
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGUFValueType
from numpy.typing import NDArray

from turncheck.errors import BadInput
from turncheck.system import digests, paths

MAGIC = b"GGUF"
MAX_BYTES = 256 << 20  # of metadata
MAX_ITEMS = 4_000_000  # in all of its arrays
MAX_KEYS = 65_536
_FORMATS = {
    GGUFValueType.UINT8: "B",
    GGUFValueType.INT8: "b",
    GGUFValueType.UINT16: "H",
    GGUFValueType.INT16: "h",
    GGUFValueType.UINT32: "I",
    GGUFValueType.INT32: "i",
    GGUFValueType.FLOAT32: "f",
    GGUFValueType.BOOL: "?",
    GGUFValueType.UINT64: "Q",
    GGUFValueType.INT64: "q",
    GGUFValueType.FLOAT64: "d",
}


@dataclass(frozen=True)
class Field:
    value: Any
    kind: GGUFValueType
    item_kind: GGUFValueType | None = None  # of an array


def read_metadata(path: Path, wanted: Callable[[str], bool]) -> dict[str, Field]:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _Cursor(data).fields(wanted)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except EOFError:
        raise BadInput(f"{path}: ends inside its GGUF metadata; the download may be incomplete") from None
    except ValueError as error:
        raise BadInput(f"{path}: not a GGUF file that turncheck can read: {error}") from None


class _Cursor:
    def __init__(self, data: mmap.mmap) -> None:
        self._data, self._at, self._items = data, 0, 0

    def fields(self, wanted: Callable[[str], bool]) -> dict[str, Field]:
        if self._take(len(MAGIC)) != MAGIC:
            raise ValueError("it does not begin with GGUF, and may be a Git LFS pointer or a web page")
        if self._number("I") not in (2, 3):
            raise ValueError("only versions 2 and 3, little-endian, are known")
        _tensors, keys = self._number("Q"), self._number("Q")
        if keys > MAX_KEYS:
            raise ValueError(f"it has more than {MAX_KEYS:,} keys")
        found = {}
        for _ in range(keys):
            key, field = self._text(), self._field(GGUFValueType(self._number("I")))
            if wanted(key):
                found[key] = field
        return found

    def _field(self, kind: GGUFValueType) -> Field:
        if kind != GGUFValueType.ARRAY:
            return Field(self._values(kind, 1)[0], kind)
        item_kind, count = GGUFValueType(self._number("I")), self._number("Q")
        self._items += count
        if self._items > MAX_ITEMS:
            raise ValueError(f"its arrays hold more than {MAX_ITEMS:,} items")
        return Field(self._values(item_kind, count), kind, item_kind)

    def _values(self, kind: GGUFValueType, count: int) -> list[Any]:
        if kind == GGUFValueType.ARRAY:
            raise ValueError("it has an array of arrays, which llama.cpp does not load")
        if kind == GGUFValueType.STRING:
            return [self._text() for _ in range(count)]
        layout = struct.Struct(f"<{count}{_FORMATS[kind]}")
        return list(layout.unpack(self._take(layout.size)))

    def _text(self) -> str:
        return self._take(self._number("Q")).decode(errors="replace")

    def _number(self, code: str) -> int:
        return int.from_bytes(self._take(struct.calcsize(code)), "little")

    def _take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if self._at > len(self._data):
            raise EOFError
        if self._at > MAX_BYTES:
            raise ValueError(f"its metadata is larger than the limit of {MAX_BYTES >> 20} MiB")
        return self._data[start : self._at]


def cached(name: str, key: str, write: Callable[[Path], object], suffix: str = ".gguf") -> Path:
    """Written if it is missing or damaged. `key` is a digest of all that decides its bytes."""
    entry = paths.cache_folder("models") / f"{name}-{key[:12]}"
    file, recorded = entry / f"{name}{suffix}", entry / "digest"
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
