"""Random commit series, in each form that git and diff write, must give the tree that git committed.

TURNCHECK_TEST_PATCH_SEEDS sets how many series are drawn.
"""

import os
import random
import subprocess

import pytest
from support import commit, git, write

from turncheck.builds import diffs, patches
from turncheck.builds.tree import Tree

pytestmark = pytest.mark.quick

SEEDS = range(int(os.environ.get("TURNCHECK_TEST_PATCH_SEEDS", "3")))
NAMES = ["a.txt", "src/a.txt", "src/src/a.txt", "é.c", "src/ü b.c", "x b/y z.c", 'say "hi"', "tab\there", "new/f"]
LINES = ["same\n", "same\n", "\n", "-- \n", "-- a/x\n", "++ b/x \r\n", "@@ -1 +1 @@\n", "From here\n", "é=\r\n"]
GIT_FORMS = [
    "format-patch --stdout",
    "format-patch --stdout --no-prefix --cover-letter",
    "format-patch --stdout --attach -C --find-copies-harder",
    "format-patch --stdout --no-renames --no-stat -U1",
    "diff --binary",
    "diff --binary --no-prefix",
    "diff --binary --src-prefix=old/ --dst-prefix=new/ -C --find-copies-harder",
    "-c core.quotePath=false diff --binary --stat --patch",
]


def text(draw):
    lines = [draw.choice([*LINES, f"line {draw.random()}\n"]) for _ in range(draw.randint(1, 20))]
    return "".join(lines) + draw.choice(["", "", "no newline"])


def change(draw, folder, *, text_only):
    present = sorted(Tree.read(folder).files)
    old = folder / draw.choice(present)
    name = draw.choice([each for each in NAMES if each not in present] or [f"more {draw.random()}"])
    new = folder / name
    new.parent.mkdir(parents=True, exist_ok=True)
    moves = ["add", "edit", "edit", "rename", "copy", "delete"]
    move = draw.choice(moves if text_only else [*moves, "rename", "mode", "link", "binary", "empty"])
    if move == "rename":
        old.rename(new)
    elif move == "delete" and len(present) > 2:
        old.unlink()
    elif move == "link":
        old.unlink()
        old.symlink_to("elsewhere")
    elif move in ("binary", "empty"):
        new.write_bytes(b"\0" + draw.randbytes(80) if move == "binary" else b"")
    elif move == "add" or old.is_symlink():
        write(folder, {name: text(draw)})
    elif move == "copy":
        new.write_bytes(old.read_bytes())
    elif move == "mode":
        old.chmod(old.stat().st_mode ^ 0o111)
    else:
        lines = old.read_bytes().splitlines(keepends=True)
        place = draw.randint(0, len(lines))
        lines[place : place + draw.randint(0, 2)] = [text(draw).encode()]
        old.write_bytes(b"".join(lines))


def start(seed, folder):
    draw = random.Random(seed)
    same = text(draw)  # namesakes with one content, so that a hunk fits at several levels
    write(folder / "old", dict.fromkeys(NAMES[:3], same) | {name: text(draw) for name in NAMES[3:6]})
    before = Tree.read(folder / "old")
    before.copy_to(folder / "new")
    return draw, before


def assert_each_gives(expected, before, commands, cwd, scratch):
    for command in commands:
        written = subprocess.run(command, cwd=cwd, capture_output=True).stdout
        patch = diffs.parse(scratch / " ".join(command), written)
        assert patches.patched(before, [patch], scratch).manifest == expected.manifest, command


@pytest.mark.parametrize("seed", SEEDS)
def test_what_git_writes(seed, tmp_path):
    draw, before = start(seed, tmp_path)
    repository = tmp_path / "new"
    git(repository, "init")
    base = commit(repository)
    for number in range(3):
        for _ in range(4):
            change(draw, repository, text_only=False)
        commit(repository, {"count": f"{number}\n"})
    sender = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    commands = [["git", *sender, *form.split(), base] for form in GIT_FORMS]
    assert_each_gives(Tree.read(repository), before, commands, repository, tmp_path / "out")


@pytest.mark.parametrize("seed", SEEDS)
def test_diffs_of_two_folders(seed, tmp_path):
    draw, _ = start(seed, tmp_path)
    for _ in range(6):
        change(draw, tmp_path / "new", text_only=True)
    for side in ("old", "new"):
        write(tmp_path / side, {"side": side})
    commands = [
        ["diff", "-ruN", "old", "new"],
        ["diff", "-ruNp", str(tmp_path / "old"), str(tmp_path / "new")],
        ["git", "diff", "--no-index", "old", "new"],
    ]
    assert_each_gives(Tree.read(tmp_path / "new"), Tree.read(tmp_path / "old"), commands, tmp_path, tmp_path / "out")
