"""A log file that gets a program's output line by line, with secrets masked."""

import shutil
from contextlib import closing
from pathlib import Path

from turncheck.system import redaction

_LONGEST_LINE = 1 << 20  # bytes that wait for the end of their line


class MaskedLog:
    def __init__(self, path: Path) -> None:
        self._file = path.open("ab")
        self._partial = b""

    def write(self, data: bytes) -> None:
        """An unfinished line waits, because a secret may arrive in two pieces."""
        data = self._partial + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - end > _LONGEST_LINE:
            end = data.rfind(b" ", end) + 1 or len(data)
        self._partial = data[end:]
        self._put(data[:end])

    def end_line(self) -> None:
        partial, self._partial = self._partial, b""
        self._put(partial)

    def close(self) -> None:
        with self._file:
            self.end_line()

    def _put(self, data: bytes) -> None:
        if data:
            self._file.write(redaction.in_bytes(data))
            self._file.flush()


def copy(source: Path, target: Path) -> None:
    """For a log that was written before its secrets were known."""
    target.write_bytes(b"")
    with source.open("rb") as file, closing(MaskedLog(target)) as log:
        shutil.copyfileobj(file, log)
