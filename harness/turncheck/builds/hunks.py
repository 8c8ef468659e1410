"""Cuts a patch down to some of its hunks."""

from collections.abc import Collection
from dataclasses import replace

from turncheck.builds.changes import FileChange, Hunk, Patch

_Gaps = list[tuple[int, int]]  # each hunk that is left out of a file: its line there, and its growth
_NOT_OF_THE_CONTENT = (b"diff --git ", b"old mode ", b"new mode ", b"rename ", b"copy ")


def only(patch: Patch, wanted: Collection[Hunk]) -> Patch:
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
