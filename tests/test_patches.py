import re
import subprocess

import pytest
from support import PINNED, ROOT, commit, git, write

from harness.build import diffs, patching, sources
from harness.build.tree import Tree
from harness.errors import AlreadyApplied, BadInput
from harness.jobs import cases

OLD = "".join(f"line {number}\n" if number != 4 else "\n" for number in range(1, 31))
NEW = OLD.replace("line 3\n", "three é\n").replace("line 25\n", "twenty-five\n")


@pytest.fixture
def repository(tmp_path):
    folder = write(tmp_path / "repo", {"src/a.c": OLD, "gone.c": "bye\n", "old name.c": OLD + "!\n"})
    git(folder, "init")
    commit(folder)
    return folder


@pytest.fixture
def diff(repository):
    write(repository, {"src/a.c": NEW})
    text = git(repository, "diff") + "\n"
    git(repository, "checkout", ".")
    return text


@pytest.fixture
def apply(repository, tmp_path_factory):
    def applying(*texts):
        scratch, before = tmp_path_factory.mktemp("patching"), Tree.read(repository)
        series = [diffs.read(write(scratch, {f"{n}.patch": text}) / f"{n}.patch") for n, text in enumerate(texts)]
        tree = patching.patched(before, series, scratch / "out")
        assert Tree.read(repository).digest == before.digest
        return {name: file.path.read_text() for name, file in tree.files.items()}

    return applying


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip("\n"),
        lambda text: text.replace("\n \n", "\n\n"),
        lambda text: f"Try this:\n\n```diff\n{text}```\n",
        lambda text: text.replace(" a/", " ").replace(" b/", " "),
        lambda text: text.replace("@@ -22,7 +22,7", "@@ -19,7 +19,7"),
    ],
)
def test_a_diff_as_people_save_it(apply, diff, save):
    assert apply(save(diff))["src/a.c"] == NEW


def test_diff_u_with_absolute_paths(apply, repository, tmp_path):
    changed = write(tmp_path / "copy", {"src/a.c": NEW})
    text = subprocess.run(["diff", "-u", repository / "src/a.c", changed / "src/a.c"], capture_output=True).stdout
    assert apply(text)["src/a.c"] == NEW


def test_a_format_patch_series_that_adds_renames_and_deletes(apply, repository):
    base = git(repository, "rev-parse", "HEAD")
    git(repository, "mv", "old name.c", "new é.c")
    git(repository, "rm", "gone.c")
    commit(repository, {"src/a.c": NEW, "added.c": "one\n"})
    commit(repository, {"added.c": "one\ntwo\n"})
    series = git(repository, "format-patch", "--stdout", base) + "\n"
    git(repository, "checkout", base)
    assert apply(series) == {"src/a.c": NEW, "new é.c": OLD + "!\n", "added.c": "one\ntwo\n"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace(" line 27", " line 72"), "hunk 2 (@@ -22,7 +22,7 @@) of src/a.c does not match"),
        (lambda text: text.replace("src/a.c", "src/b.c"), "has no file src/b.c"),
        (lambda text: text + "+a line past the count\n", "does not have the lines that its header counts"),
        (lambda text: text[:-20], "does not have the lines that its header counts"),
        (lambda text: text.replace("\n ", "\n\xa0"), "no-break spaces"),
        (lambda text: text.encode("utf-16"), "saved as UTF-16"),
        (lambda text: text.replace("\n", "  \n"), "end in added spaces"),
        (lambda text: text.replace("\n@@", "\n\x1b[36m@@"), "colour codes"),
        (lambda _: "<html>not a patch</html>", "no diff in it"),
        (lambda _: "--- a/src/a.c\n+++ b/src/a.c\n@@ -5,0 +6 @@\n+anywhere\n", "has no context lines"),
        (lambda _: "--- /dev/null\n+++ b/../../escape\n@@ -0,0 +1 @@\n+x\n", "does not apply"),
    ],
)
def test_a_patch_applies_exactly_or_is_refused(apply, diff, damage, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        apply(damage(diff))


def test_a_change_that_is_already_there(apply, diff):
    with pytest.raises(AlreadyApplied):
        apply(diff, diff)


@pytest.mark.parametrize("case", cases.all_shipped(), ids=lambda case: case.name)
def test_shipped_patches_apply_with_plain_git(case, tmp_path):
    if case.file.source:
        name = "tools/server/server-context.cpp"
        sources.read(PINNED, "").tree.files[name].copy_to(tmp_path / name)
    else:
        # Only each hunk's own context, far from the line that its header names.
        name = case.file.already_fixed.file
        context = [line[1:] for patch in case.patches for line in patch.read_text().splitlines() if line[:1] == " "]
        write(tmp_path, {name: "\n".join(["// other code"] * 40 + context + ["// more", ""])})
    before = (tmp_path / name).read_text()
    git(tmp_path, "init")
    for patch in case.patches:
        git(tmp_path, "apply", ROOT / patch)
    assert (tmp_path / name).read_text() != before
