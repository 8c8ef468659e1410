"""Splits a mailbox into its mails, and takes the diff out of each as `git am` does."""

import re
import tempfile
from pathlib import Path

from turncheck.builds import git_tools
from turncheck.errors import BadInput

_SEPARATOR = re.compile(rb"^(?=From \S+ .{0,40}\d\d:\d\d:\d\d .{0,20}\d{4})", re.M)
_HEADERS = re.compile(rb"(?:From .*\n)?((?:[!-9;-~]+:.*\n(?:[ \t].*\n)*+)++)")


def split(text: bytes) -> list[bytes]:
    """Text that is no mailbox is one piece."""
    return [piece for piece in _SEPARATOR.split(text) if piece]


def is_mail(piece: bytes) -> bool:
    headers = _HEADERS.match(piece)
    return bool(headers and re.search(rb"^(?:From|Subject|Content-Transfer-Encoding):", headers[1], re.M | re.I))


def message_and_diff(path: Path, mail: bytes) -> tuple[bytes, bytes]:
    """Both are decoded, and the diff may have been an attachment."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        done = git_tools.run(["mailinfo", "-n", "message", "diff"], mail, folder)
        if done.returncode:
            raise BadInput(f"{path}: git cannot read this mail", done.stderr.decode(errors="replace").splitlines()[:6])
        return (folder / "message").read_bytes(), (folder / "diff").read_bytes()
