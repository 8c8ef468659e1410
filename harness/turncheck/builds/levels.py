"""Finds the files of a source that a diff means. A level is how many leading folders its names lose."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from turncheck.builds.diffs import FileChange, shared_ending

_DEEPEST = 32


@dataclass(frozen=True)
class Names:
    """A diff's names at one level."""

    level: int
    needed: tuple[str, ...]  # must be in the source
    named: tuple[str, ...]


def files_of(change: FileChange, level: int) -> tuple[str, str] | None:
    """The file that git reads and the one that it writes. None if the names have no meaning at that level."""
    old, new = _stripped(change.old or "", level), _stripped(change.new or "", level)
    if change.by_git:
        # The lines that announce a rename have no a/ or b/, so git takes one folder less from them.
        if change.moved and (old, new) != tuple(_stripped(name, max(0, level - 1)) for name in change.moved):
            return None
        return (old, new) if old and new else None
    name = old if not new or (old and new.startswith(old)) else new  # `file`, sooner than `file.new`
    return (name, name) if name else None


def names_at(changes: Sequence[FileChange], level: int) -> Names | None:
    needed: list[str] = []
    named: dict[str, None] = {}
    for change in changes:
        if not (files := files_of(change, level)):
            return None
        if change.needs_its_file and files[0] not in named:
            needed.append(files[0])
        named |= dict.fromkeys(files)
    return Names(level, tuple(needed), tuple(named))


def plausible(changes: Sequence[FileChange], source: Collection[str]) -> list[int]:
    """The levels that the diff may mean, the likeliest first. Empty if nothing shows it."""
    shown = [level for change in changes if (level := _shown_level(change)) is not None]
    stated = max(shown, default=None)
    if stated is not None and not _prefixes_agree(changes, stated):
        return []
    if stated is not None and _is_certain(changes, stated):
        return [stated]
    candidates = [each for level in range(_DEEPEST) if (each := names_at(changes, level))]
    if not any(each.needed for each in candidates):
        return _for_new_files(candidates, stated, source)
    is_absolute = all(change.name.startswith(("/", "../")) for change in changes)
    fitting = [
        each.level
        for each in candidates
        if all(name in source for name in each.needed)
        # A bare name that is left after further folders were dropped is likely a namesake.
        and (is_absolute or each.level <= max(1, stated or 0) or any("/" in name for name in each.needed))
    ]
    if not fitting:
        return [stated or 0]
    if any(_old_name_is_another_file(change, fitting[0], source) for change in changes):
        return []
    return [stated] if stated and fitting[0] == stated else fitting


def _stripped(name: str, level: int) -> str:
    return re.sub("/+", "/", "/".join(name.split("/")[level:]))


def _shown_level(change: FileChange) -> int | None:
    """The folders in which the two names differ are no part of the file's own path."""
    if change.moved:
        return change.name.removesuffix(change.moved[1]).count("/")
    if change.old is None or change.new is None:
        return 1 if change.name.startswith(("a/", "b/")) else None
    old, new = change.old.split("/")[:-1], change.new.split("/")[:-1]
    return len(new) - shared_ending(old, new)


def _prefixes(change: FileChange, level: int) -> set[str]:
    return {"/".join(name.split("/")[:level]) for name in (change.old, change.new) if name}


def _prefixes_agree(changes: Sequence[FileChange], level: int) -> bool:
    """`git diff --no-index` names an added file by one side twice, but by a side that the other files have too."""

    def sides(change: FileChange) -> set[str]:
        return {prefix.rpartition("/")[2] for prefix in _prefixes(change, level)}

    known = {side for change in changes if _shown_level(change) == level for side in sides(change)}
    return all(sides(change) <= known for change in changes if _shown_level(change) is not None)


def _is_certain(changes: Sequence[FileChange], level: int) -> bool:
    """git writes names from the root, with no prefix or with one letter, such as a/ or w/."""
    if level == 0:
        return all(change.by_git and not change.name.startswith(("a/", "b/")) for change in changes)
    return all(re.fullmatch(r"\w", prefix) for change in changes for prefix in _prefixes(change, level))


def _for_new_files(candidates: list[Names], stated: int | None, source: Collection[str]) -> list[int]:
    """Only the folders that new files go into can show the level."""
    folders = {str(folder) for name in source for folder in PurePosixPath(name).parents} - {"."}
    fitting = [each.level for each in candidates if any(name.split("/")[0] in folders for name in each.named)]
    if stated:
        return [stated] if not fitting or stated in fitting else []
    return fitting or ([candidates[0].level] if len(candidates) == 1 else [])


def _old_name_is_another_file(change: FileChange, level: int, source: Collection[str]) -> bool:
    """As after `diff -u src/a.c /tmp/a.c`, where git goes by the second name."""
    if change.old is None or change.old.startswith(change.name):  # a backup, such as a.c.orig
        return False
    return change.old in source and change.old not in (files_of(change, level) or ())
