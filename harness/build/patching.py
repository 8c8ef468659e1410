"""Applies a patch series exactly, or refuses it. The source's own files are never written."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness.build import git
from harness.build.diffs import Patch
from harness.build.tree import Tree
from harness.errors import AlreadyApplied, BadInput, BrokenEnvironment

_LEVELS = (1, 0, *range(2, 12))  # leading folders to drop from the patch's paths


def patched(tree: Tree, patches: Sequence[Patch], scratch: Path) -> Tree:
    """The changed files of the result lie in `scratch`."""
    for number, patch in enumerate(patches):
        folder = scratch / str(number)
        folder.mkdir(parents=True)
        tree = _apply(tree, patch, folder)
    return tree


def _apply(tree: Tree, patch: Patch, folder: Path) -> Tree:
    if loose := [hunk for hunk in patch.hunks if not hunk.anchored]:
        raise BadInput(
            f"{patch.path}: {loose[0]} of {loose[0].file} has no context lines, so nothing shows where it belongs"
        )
    level, named = _level(tree, patch, folder)
    # A renamed or copied file's old name stands only in the patch's headers.
    named |= {os.fsdecode(name) for name in re.findall(rb"^(?:rename|copy) from (.+)$", patch.text, re.M)}
    touched = {name: file for name, file in tree.files.items() if name in named}
    Tree(touched).copy_to(folder)
    options = [f"-p{level}", *([] if all(hunk.has_context for hunk in patch.hunks) else ["--unidiff-zero"])]
    result = _git_apply(patch, folder, *options)
    if result.returncode:
        if _git_apply(patch, folder, *options, "--reverse", "--check").returncode == 0:
            raise AlreadyApplied(f"{patch.path.name}: this source already has that change")
        raise _refusal(patch, result.stderr.decode(errors="replace"), folder)
    untouched = {name: file for name, file in tree.files.items() if name not in touched}
    return Tree(untouched | Tree.read(folder, everything=True).files)


def _level(tree: Tree, patch: Patch, folder: Path) -> tuple[int, set[str]]:
    """`git diff` puts a/ before each path; `diff -u` puts whatever the user typed."""
    choices = []
    for level in _LEVELS:
        rows = _git_apply(patch, folder, f"-p{level}", "--numstat", "-z").stdout.split(b"\0")
        choices.append((level, {os.fsdecode(row.split(b"\t", 2)[2]) for row in rows if row.count(b"\t") >= 2}))
        # A file that is only being added says nothing, and at a deeper level may hit a namesake.
        if choices[-1][1] & tree.files.keys() or all(hunk.start == 0 for hunk in patch.hunks):
            return choices[-1]
    return choices[0]


def _git_apply(patch: Patch, folder: Path, *options: str) -> subprocess.CompletedProcess[bytes]:
    # Neither the user's settings nor a repository around the cache may loosen or redirect it.
    alone = {"GIT_CEILING_DIRECTORIES": str(folder.parent), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    try:
        return subprocess.run(
            ["git", "apply", "--whitespace=nowarn", *options],
            input=patch.text,
            cwd=folder,
            env=git.environment() | alone,
            capture_output=True,
        )
    except FileNotFoundError:
        raise BrokenEnvironment("git applies the patches, and is not installed") from None


def _refusal(patch: Patch, complaint: str, folder: Path) -> BadInput:
    quoted = complaint.splitlines()[:6]
    if missing := re.search(r"error: (.+): No such file", complaint):
        return BadInput(f"{patch.path}: does not apply: this source has no file {missing[1]}", quoted)
    if not (failed := re.search(r"patch failed: (.+):(\d+)", complaint)):
        return BadInput(f"{patch.path}: does not apply", quoted)
    file, line = failed[1], int(failed[2])
    hunk = next((each for each in patch.hunks if each.start == line and file in each.file), f"line {line}")
    hint = ""
    if "\xa0".encode() in patch.text:
        hint = "; the patch has no-break spaces, as text copied from a web page does"
    elif (folder / file).is_file() and (b"\r\n" in (folder / file).read_bytes()) != (b"\r\n" in patch.text):
        hint = "; one of the two has CRLF line ends and the other has not"
    return BadInput(f"{patch.path}: does not apply: {hunk} of {file} does not match this source{hint}", quoted)
