"""SHA-256 of files and of plain data."""

import hashlib
import json
from pathlib import Path


def of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def of_data(*parts: object) -> str:
    return of_bytes(json.dumps(parts, sort_keys=True).encode())


def of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
