"""Standard output and error that a reader such as `head` may leave early."""

import io
import os
from typing import Any, TextIO


class _Unread(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def outliving_its_reader(stream: TextIO | None) -> TextIO:
    """Drops what nobody reads any more, so that the command still ends with its own exit code."""
    if stream is None:  # closed before the start
        return io.TextIOWrapper(io.FileIO(os.devnull, "w"), errors="backslashreplace")
    buffer = io.BufferedWriter(_Unread(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, errors="backslashreplace", line_buffering=True)
