"""Finds the paths of this machine in a text."""

import re
from collections.abc import Iterable

from turncheck.system.redaction import masked

_ROUTE = r"(?:v1|api|slots|chat)/"  # of a server's API
_QUOTED = rf"""(?<=')/(?!{_ROUTE})[^'\n]*(?=')|(?<=")/(?!{_ROUTE})[^"\n]*(?=")"""
# A slash inside a word or a web address starts no path.
_BARE = rf"""(?:(?<![\w.:/<~)\]-])|(?<=file://)|(?<=\w:))/(?!{_ROUTE})(?:[^\s/'"]+/)+[^\s/'",;)]*"""
_PATH = re.compile(f"{_QUOTED}|{_BARE}")


def without_paths(text: str) -> str:
    return _PATH.sub("", text)


def without_folders(text: str, known: Iterable[str] = ()) -> str:
    """Keeps only the last name of each path. A path with a space in it must be quoted, or among the `known`."""
    text = masked(text)  # a secret with a slash in it would not be recognised once it is cut
    for path in sorted(known, key=len, reverse=True):
        if " " in path and path.startswith("/"):
            text = text.replace(path, f"/folder/{path.rpartition('/')[2]}")
    return _PATH.sub(lambda found: _last_name(found[0]), text)


def _last_name(path: str) -> str:
    folder, _, name = path.rstrip("/").rpartition("/")
    return f".../{name}" if folder else path
