"""The conversations that searches have found worth keeping, one small file each.

A file is named after its conversation, written whole or not at all, and never removed, so runs can share a folder.
"""

import re
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from turncheck.errors import BadInput
from turncheck.scenario.generator import Outline
from turncheck.scenario.schema import Scenario
from turncheck.store import migrations
from turncheck.system import digests, loaders, paths, progress
from turncheck.system.printable import counted
from turncheck.system.strict import Strict

MAX_ENTRY_BYTES = 4 << 20
_NAME = re.compile(r"conversation-[0-9a-f]{16}\.json")


class Entry(Strict):
    version: Literal[1]
    outline: Outline
    conversation: str  # a digest of what the outline stood for, which other settings or another release may change
    lines: list[str]  # that it ran, and no earlier entry did


def digest_of(scenario: Scenario) -> str:
    return digests.of_data(scenario.model_dump(mode="json", exclude_defaults=True))[:16]


class Corpus:
    def __init__(self, chosen: Path | None, runtime: str) -> None:
        """By default it is an entry of the cache, which `clean` and the cache's limit remove as a whole."""
        self.folder = chosen.expanduser().absolute() if chosen else paths.cache_folder("corpus") / runtime
        if chosen is None:
            paths.claim(self.folder)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if not any(self.folder.iterdir()):
                (self.folder / paths.MARKER).touch()  # so that it is no part of a source that it lies in
            with paths.scratch_beside(self.folder / "entry"):
                pass  # so that a folder that cannot be written is known before a long build
        except OSError as error:
            raise BadInput(f"--corpus {self.folder}: expected a folder to write in ({error.strerror})") from None

    def entries(self) -> list[Entry]:
        read = [_read(file) for file in sorted(self.folder.iterdir()) if _NAME.fullmatch(file.name)]
        if unread := read.count(None):
            progress.say(f"Leaving out {counted(unread, 'file')} of {self.folder}: damaged, or of a later release")
        return [each for each in read if each]

    def add(self, entry: Entry) -> None:
        text = entry.model_dump_json()
        paths.write_atomically(self.folder / f"conversation-{digests.of_data(text)[:16]}.json", text)


def _read(file: Path) -> Entry | None:
    try:
        entry = Entry.model_validate_json(loaders.read_text(file, MAX_ENTRY_BYTES)) if file.is_file() else None
    except (BadInput, ValidationError):
        return None
    return entry and entry.model_copy(update={"outline": migrations.upgraded_outline(entry.outline)})
