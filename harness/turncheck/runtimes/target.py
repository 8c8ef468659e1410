"""One thing to test that needs no more building."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import httpx

from turncheck.builds.sources import Source
from turncheck.errors import BadInput
from turncheck.system import redaction


@dataclass(frozen=True)
class Target:
    kind: Literal["executable", "image", "url"]
    value: str
    log: Path | None = None  # where an attached server writes
    cold: str | None = None  # the URL of an attached server's twin, which has its cache off
    counters: Path | None = field(default=None, compare=False)  # where a build that counts its lines writes them
    source: Source | None = field(default=None, compare=False)  # that turncheck built it from
    env: tuple[tuple[str, str], ...] = ()  # variables that its servers get besides

    def __str__(self) -> str:
        return f"image:{self.value}" if self.kind == "image" else self.value

    @classmethod
    def parse(cls, spec: str, log: Path | None = None, cold: str | None = None) -> "Target":
        redaction.learn([cold] if cold else [])
        if is_url(spec):
            redaction.learn([spec])
            return cls("url", _checked_url(spec), _checked_log(log), _checked_cold(cold, spec))
        if cold is not None:
            raise BadInput("a cold server is given only with a URL; turncheck makes the cold runs of what it starts")
        if log is not None:
            raise BadInput(f"{log}: a log is given only with a URL; turncheck keeps the log of what it starts")
        if spec.startswith("image:") and spec != "image:":
            return cls("image", spec.removeprefix("image:"))
        path = Path(spec).expanduser()
        found = str(path.absolute()) if path.is_file() else shutil.which(spec)
        if found is None:
            raise BadInput(
                f"{spec}: not found. A target is an executable, image:NAME, http://host:port, or a source to build"
            )
        if not os.access(found, os.X_OK):
            raise BadInput(f"{spec}: not executable; `chmod +x` fixes a build that came out of an archive")
        return cls("executable", found)


def is_url(spec: str) -> bool:
    return spec.startswith(("http://", "https://"))


def _checked_url(spec: str) -> str:
    try:
        url = httpx.URL(spec)
    except httpx.InvalidURL as error:
        raise BadInput(f"{spec}: {error}") from None
    if not is_url(spec) or not url.host or (url.port or 0) > 65535:
        raise BadInput(f"{spec}: expected http://host:port")
    return spec


def _checked_cold(cold: str | None, spec: str) -> str | None:
    if cold == spec:
        raise BadInput(f"{cold}: the cold server must be a second one, with its cache off")
    return None if cold is None else _checked_url(cold)


def _checked_log(log: Path | None) -> Path | None:
    if log is not None and not log.is_file():
        raise BadInput(f"{log}: no such log file")
    return log
