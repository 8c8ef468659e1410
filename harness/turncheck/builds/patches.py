"""Applies a patch series exactly, whole or some of its hunks, or refuses it. The source's files are never written."""

import bisect
import re
import subprocess
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from turncheck.builds import git
from turncheck.builds.diffs import Commit, FileChange, Hunk, Patch, shared_ending
from turncheck.builds.tree import Tree
from turncheck.errors import AlreadyApplied, BadInput

_DEEPEST = 32
_FROM_THE_ROOT = "make the patch with `git diff` in the source's root"

_Gaps = list[tuple[int, int]]  # each hunk that is left out of a file: its line there, and its growth
_NOT_OF_THE_CONTENT = (b"diff --git ", b"old mode ", b"new mode ", b"rename ", b"copy ")


class _Refused(BadInput):
    """Its message lacks the name of the patch."""


def patched(tree: Tree, patches: Sequence[Patch], scratch: Path) -> Tree:
    """The changed files of the result lie in `scratch`."""
    for patch in patches:
        if loose := [hunk for hunk in patch.hunks if not hunk.anchored]:
            raise BadInput(
                f"{patch.path}: {loose[0]} of {loose[0].file} has no context lines, so nothing shows where it belongs"
            )
        scratch.mkdir(parents=True, exist_ok=True)
        before = tree
        # One at a time, as `git am` does: given all at once, git brings back files that a later commit removes.
        for number, commit in enumerate(patch.commits, 1):
            try:
                tree = _apply(tree, commit, scratch)
            except _Refused as refusal:
                if _can_be_undone(before, patch, scratch):
                    raise AlreadyApplied(f"{patch.path.name}: this source already has that change") from None
                which = f"commit {number} of {len(patch.commits)} " if len(patch.commits) > 1 else ""
                raise BadInput(f"{patch.path}: {which}does not apply: {refusal}", refusal.quoted) from None
    return tree


@dataclass(frozen=True)
class _Names:
    """A diff's names at one level, which is how many leading folders they lose."""

    level: int
    needed: tuple[str, ...]  # must be in the source
    named: tuple[str, ...]


@dataclass(frozen=True)
class _Workbench:
    """A folder with copies of just the files that a commit names."""

    tree: Tree
    commit: Commit
    names: _Names
    folder: Path

    @classmethod
    def set_up(cls, tree: Tree, commit: Commit, level: int, scratch: Path) -> "_Workbench":
        if not (names := _names_at(commit.changes, level)):
            raise _Refused(f"its file names do not agree with each other; {_FROM_THE_ROOT}")
        folder = Path(tempfile.mkdtemp(dir=scratch))
        Tree({name: tree.files[name] for name in names.named if name in tree.files}).copy_to(folder)
        return cls(tree, commit, names, folder)

    def git_apply(self, changes: Sequence[FileChange], *options: str) -> subprocess.CompletedProcess[bytes]:
        arguments = ["apply", "--whitespace=nowarn", f"-p{self.names.level}", *options]
        if _was_made_without_context(self.commit):
            arguments.append("--unidiff-zero")
        return git.run_alone(arguments, b"".join(change.text for change in changes), self.folder)

    def accepts(self, changes: Sequence[FileChange]) -> bool:
        return self.git_apply(changes, "--check").returncode == 0

    def result(self) -> Tree:
        """git saw only a part of the source, so this checks what it would have checked of the rest."""
        named = set(self.names.named)
        untouched = {name: file for name, file in self.tree.files.items() if name not in named}
        written = Tree.read(self.folder, everything=True).files
        for name in sorted(named - written.keys()):
            if (self.folder / name).is_symlink():
                raise _Refused(f"the link {name} would lead out of the source")
        folders = {str(folder) for name in untouched for folder in PurePosixPath(name).parents}
        for name in written:
            if name in untouched or name in folders:
                raise _Refused(f"this source already has {name}")
            if blocking := [str(folder) for folder in PurePosixPath(name).parents if str(folder) in untouched]:
                raise _Refused(f"{name} cannot be made, because {blocking[0]} is no folder")
        return Tree(untouched | written)


def _was_made_without_context(commit: Commit) -> bool:
    """Only then may git drop its rule that a hunk with no context below it belongs at the file's end."""
    hunks = [hunk for change in commit.whole if not (change.adds or change.deletes) for hunk in change.hunks]
    bare = [hunk for hunk in hunks if not hunk.has_context]
    return bool(bare) and (len(bare) == len(hunks) or any(hunk.start > 1 for hunk in bare))


def _apply(tree: Tree, commit: Commit, scratch: Path) -> Tree:
    plausible = _plausible_levels(commit.whole, tree.files)
    if not plausible:
        raise _Refused(f"nothing shows which of the leading folders in its names are the source's; {_FROM_THE_ROOT}")
    bench, *others = (_Workbench.set_up(tree, commit, level, scratch) for level in plausible)
    if missing := [name for name in bench.names.needed if name not in tree.files]:
        raise _Refused(f"this source has no file {missing[0]}, or leaves it out as no part of a build")
    _refuse_joined_diffs(commit, bench.names.level)
    for other in others:
        if other.accepts(commit.changes) and bench.accepts(commit.changes):
            raise _Refused(f"it fits both {bench.names.named[0]} and {other.names.named[0]}; {_FROM_THE_ROOT}")
    done = bench.git_apply(commit.changes)
    if done.returncode:
        raise _Refused(_first_misfit(bench), done.stderr.decode(errors="replace").splitlines()[:6])
    return bench.result()


def _refuse_joined_diffs(commit: Commit, level: int) -> None:
    """git removes before it writes, so a file that one diff writes and the next removes would stay."""
    written: dict[str, FileChange] = {}
    for change in commit.changes:
        old, new = _files_of(change, level) or ("", "")
        renames = old != new and not change.copies
        # Two renames are how one diff says that files changed places.
        if old in written and (change.deletes or (renames and not written[old].moved)):
            raise _Refused(f"it changes {old} and then removes it; give each diff its own --patch")
        if not change.deletes:
            written[new] = change


def _first_misfit(bench: _Workbench) -> str:
    changes = bench.commit.changes
    ends = [(index, count) for index, each in enumerate(changes) for count in range(1, max(1, len(each.hunks)) + 1)]

    def fails_up_to(end: tuple[int, int]) -> bool:
        index, count = end
        return not bench.accepts([*changes[:index], replace(changes[index], hunks=changes[index].hunks[:count])])

    if (place := bisect.bisect_left(ends, True, key=fails_up_to)) == len(ends):
        return "git cannot write its files"
    index, count = ends[place]
    change = changes[index]
    old, new = _files_of(change, bench.names.level) or ("", "")
    if (change.adds or old != new) and new in bench.tree.files:
        return f"this source already has {new}"
    if change.adds or not change.hunks:
        return f"git refuses the change to {new}"
    hint = ""
    if "\xa0".encode() in change.text:
        hint = "; the patch has no-break spaces, as text copied from a web page does"
    elif (file := bench.tree.files.get(old)) and file.path.is_file():
        differs = (b"\r\n" in file.path.read_bytes()) != (b"\r\n" in change.text)
        hint = "; one of the two has CRLF line ends and the other has not" if differs else ""
    return f"{change.hunks[count - 1]} of {old} does not match this source{hint}"


def _can_be_undone(tree: Tree, patch: Patch, scratch: Path) -> bool:
    try:
        for commit in reversed(patch.commits):
            if not (plausible := _plausible_levels(commit.whole, tree.files)):
                return False
            bench = _Workbench.set_up(tree, commit, plausible[0], scratch)
            if bench.git_apply(commit.changes, "--reverse").returncode:
                return False
            tree = bench.result()
    except _Refused:
        return False
    return True


def _files_of(change: FileChange, level: int) -> tuple[str, str] | None:
    """The file that git reads and the one that it writes. None if the names have no meaning at that level."""
    old, new = _stripped(change.old or "", level), _stripped(change.new or "", level)
    if change.by_git:
        # The lines that announce a rename have no a/ or b/, so git takes one folder less from them.
        if change.moved and (old, new) != tuple(_stripped(name, max(0, level - 1)) for name in change.moved):
            return None
        return (old, new) if old and new else None
    name = old if not new or (old and new.startswith(old)) else new  # `file`, sooner than `file.new`
    return (name, name) if name else None


def _names_at(changes: Sequence[FileChange], level: int) -> _Names | None:
    needed: list[str] = []
    named: dict[str, None] = {}
    for change in changes:
        if not (files := _files_of(change, level)):
            return None
        if change.needs_its_file and files[0] not in named:
            needed.append(files[0])
        named |= dict.fromkeys(files)
    return _Names(level, tuple(needed), tuple(named))


def _plausible_levels(changes: Sequence[FileChange], source: Collection[str]) -> list[int]:
    """The levels that the diff may mean, the likeliest first. Empty if nothing shows it."""
    shown = [level for change in changes if (level := _shown_level(change)) is not None]
    stated = max(shown, default=None)
    if stated is not None and not _prefixes_agree(changes, stated):
        return []
    if stated is not None and _is_certain(changes, stated):
        return [stated]
    candidates = [each for level in range(_DEEPEST) if (each := _names_at(changes, level))]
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


def _for_new_files(candidates: list[_Names], stated: int | None, source: Collection[str]) -> list[int]:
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
    return change.old in source and change.old not in (_files_of(change, level) or ())


def with_only(patch: Patch, wanted: Collection[Hunk]) -> Patch:
    """Renames, copies and changes of mode stay in, because later hunks may need them."""
    gaps: dict[str, _Gaps] = {}
    never_added: set[str] = set()
    commits = []
    for commit in patch.commits:
        kept = []
        earlier = dict(gaps)
        for change in commit.changes:
            old, new = change.moved or (_own_name(change), _own_name(change))
            inherited = [] if change.adds else (earlier if change.moved else gaps).get(old, [])
            hunks, gaps[new] = _renumbered(change, wanted, inherited)
            if not hunks and (old in never_added or (change.adds and change.hunks)):
                never_added.add(new)
            elif hunks or not change.hunks:
                never_added.discard(new)
                kept.append(replace(change, hunks=hunks))
            elif len(heading := tuple(line for line in change.heading if line.startswith(_NOT_OF_THE_CONTENT))) > 1:
                kept.append(replace(change, heading=heading, hunks=()))
        if kept:
            commits.append(replace(commit, changes=tuple(kept)))
    return replace(patch, commits=tuple(commits))


def _own_name(change: FileChange) -> str:
    """Without git's prefix, as the lines that announce a rename have it."""
    return change.name if change.old == change.new else change.name.partition("/")[2] or change.name


def _renumbered(change: FileChange, wanted: Collection[Hunk], inherited: _Gaps) -> tuple[tuple[Hunk, ...], _Gaps]:
    """git starts its search at a hunk's new line number, which counted the hunks that are now left out."""
    gaps = [(line + sum(hunk.growth for hunk in change.hunks if hunk.start < line), size) for line, size in inherited]
    kept = []
    for hunk in change.hunks:
        if hunk in wanted:
            shift = sum(growth for line, growth in gaps if line < hunk.new_start)
            kept.append(replace(hunk, new_start=max(0, hunk.new_start - shift)))
        else:
            gaps.append((hunk.new_start, hunk.growth))
    return tuple(kept), gaps
