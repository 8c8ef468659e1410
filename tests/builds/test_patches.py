import base64
import quopri
import re
import subprocess
import textwrap

import pytest
from support import ROOT, commit, git, write

from turncheck.builds import diffs, patches, sources
from turncheck.builds.tree import Tree
from turncheck.engine import cases
from turncheck.errors import AlreadyApplied, BadInput
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM

OLD = "".join(f"line {number}\n" if number != 4 else "\n" for number in range(1, 31))
NEW = OLD.replace("line 3\n", "three é\n").replace("line 25\n", "twenty-five\n")

MAIL = f"From {'0' * 40} Mon Sep 17 00:00:00 2001\nFrom: A <a@example.invalid>\nSubject: [PATCH] Change\n"
BYE = "--- a/gone.c\n+++ b/gone.c\n@@ -1 +1 @@\n-bye\n+hello\n"
RENAME = "diff --git a/gone.c b/here.c\nsimilarity index 100%\nrename from gone.c\nrename to here.c\n"


def added(name, mode="100644", line="x\n"):
    return f"diff --git a/{name} b/{name}\nnew file mode {mode}\n--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+{line}"


def encoded_mail(encoding, encode, text):
    return f"{MAIL}Content-Transfer-Encoding: {encoding}\n\n".encode() + encode(f"Why.\n---\n{text}".encode())


@pytest.fixture
def repository(tmp_path):
    return write(tmp_path / "repo", {"src/a.c": OLD, "gone.c": "bye\n", "old name.c": OLD + "!\n"})


@pytest.fixture(scope="module")
def diff(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diff")
    git(folder, "init")
    commit(folder, {"src/a.c": OLD})
    return git(write(folder, {"src/a.c": NEW}), "diff") + "\n"


@pytest.fixture
def apply(repository, tmp_path_factory):
    def applying(*texts):
        scratch, before = tmp_path_factory.mktemp("patching"), Tree.read(repository)
        series = [diffs.read(write(scratch, {f"{n}.patch": text}) / f"{n}.patch") for n, text in enumerate(texts)]
        tree = patches.patched(before, series, scratch / "out")
        assert Tree.read(repository).digest == before.digest
        return {name: file.path.read_text() for name, file in tree.files.items()}

    return applying


@pytest.mark.quick
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.rstrip("\n"),
        lambda text: text.replace("\n \n", "\n\n"),
        lambda text: f"Try this:\n\n```diff\n{text}```\n",
        lambda text: text.replace(" a/", " ").replace(" b/", " "),
        lambda text: text.replace("@@ -22,7 +22,7", "@@ -19,7 +19,7"),
        lambda text: text.replace(" a/", " old/tree/").replace(" b/", " new/tree/"),
        lambda text: encoded_mail("base64", base64.encodebytes, text),
        lambda text: encoded_mail("quoted-printable", quopri.encodestring, text).replace(b"\n", b"\r\n"),
        lambda text: f"{MAIL}\nNot this:\n\n{textwrap.indent(BYE, '    ')}---\n{text}-- \n2.39.5\n",
        lambda text: f"commit {'1' * 40}\nAuthor: A\n\n{textwrap.indent(BYE, '    ')}\n{text}",
        lambda text: f"{MAIL}\nA cover letter.\n\n{MAIL}\n---\n{text}",
    ],
)
def test_a_diff_as_people_save_it(apply, diff, save):
    assert apply(save(diff)) == {"src/a.c": NEW, "gone.c": "bye\n", "old name.c": OLD + "!\n"}


@pytest.mark.quick
def test_diff_u_with_absolute_paths(apply, repository, tmp_path):
    changed = write(tmp_path / "copy", {"src/a.c": NEW})
    text = subprocess.run(["diff", "-u", repository / "src/a.c", changed / "src/a.c"], capture_output=True).stdout
    assert apply(text)["src/a.c"] == NEW


@pytest.mark.quick
def test_a_format_patch_series_that_adds_renames_and_deletes(apply, repository):
    git(repository, "init")
    base = commit(repository)
    git(repository, "mv", "old name.c", "new é.c")
    git(repository, "rm", "gone.c")
    commit(repository, {"src/a.c": NEW, "added.c": "one\n"})
    commit(repository, {"added.c": "one\ntwo\n"})
    series = git(repository, "format-patch", "--stdout", base) + "\n"
    git(repository, "checkout", base)
    assert apply(series) == {"src/a.c": NEW, "new é.c": OLD + "!\n", "added.c": "one\ntwo\n"}
    with pytest.raises(AlreadyApplied):
        apply(series, series)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace(" line 27", " line 72"), "hunk 2 (@@ -22,7 +22,7 @@) of src/a.c does not match"),
        (lambda text: text.replace("src/a.c", "src/b.c"), "has no file src/b.c"),
        (lambda text: text + "+a line past the count\n", "does not have the lines that its header counts"),
        (lambda text: text[:-20], "does not have the lines that its header counts"),
        (lambda text: text.replace("\n ", "\n\xa0"), "no-break spaces"),
        (lambda text: text.replace("\n", "  \n"), "end in added spaces"),
        (lambda text: text.replace("\n@@", "\n\x1b[36m@@"), "colour codes"),
        (lambda _: added("x").replace("new file mode", "new\xa0file\xa0mode"), "no-break spaces"),
        (lambda text: text.replace(" line 27", "\tline 27"), "lacks the space before its tab"),
        (lambda _: "<html>not a patch</html>", "no diff in it"),
        (lambda _: "--- a/src/a.c\n+++ b/src/a.c\n@@ -5,0 +6 @@\n+anywhere\n", "has no context lines"),
        (lambda _: "--- /dev/null\n+++ b/../../escape\n@@ -0,0 +1 @@\n+x\n", "does not apply"),
        (lambda text: text + "\n+a line past the count\n", "does not have the lines that its header counts"),
        (lambda text: text + "...\n+more\n", "outside any hunk"),
        (lambda text: text.replace("-22,7 +22,7", "..."), "needs a header with line numbers"),
        (lambda text: text + BYE.replace("-1 +1", "..."), "needs a header with line numbers"),
        (lambda text: textwrap.indent(BYE, "  ") + text, "indented or quoted"),
        (lambda text: f"{MAIL}\n{textwrap.indent(BYE, '> ')}{MAIL}\n---\n{text}", "indented or quoted"),
        (lambda text: f"{text}Notes on the rest:\n{textwrap.indent(BYE, '  ')}", "indented or quoted"),
        (lambda text: text.replace("\n", "\r"), "CR alone"),
        (lambda text: text + "diff --git a/x b/x\nGIT binary patch\nliteral 0\nHcmV?d00001\n", "inside binary data"),
        (lambda text: text + "Only in b: new.c\n", "diff -ruN"),
        (lambda text: text + "Binary files a/x and b/x differ\n", "git diff --binary"),
        (lambda text: text + "diff --cc gone.c\n", "combined diff"),
        (lambda text: text + "*** a/x\n--- b/x\n***************\n*** 1 ****\n! bye\n", "context diff"),
        (lambda text: text + "diff a/gone.c b/gone.c\n1c1\n< bye\n---\n> hello\n", "without context"),
        (lambda text: text + "diff --git a/x b/x\nnew file mode 100644\nindex 0000000..1234567\n", "no content"),
        (lambda text: f"{MAIL}\nNot this:\n\n{BYE}---\n{text}", "message above holds a diff"),
        (lambda text: text.replace(" a/", " ").replace(" b/", " ") + BYE, "leading folders"),
        (lambda _: BYE + RENAME, "changes gone.c and then removes it"),
        (lambda _: BYE.replace("/gone.c", "/other/gone.c"), "has no file other/gone.c"),
        (lambda _: "--- /dev/null\n+++ new/x.c\n@@ -0,0 +1 @@\n+x\n", "leading folders"),
        (lambda _: added("gone.c"), "already has gone.c"),
        (lambda _: added("src"), "already has src"),
        (lambda _: added("gone.c/x"), "gone.c is no folder"),
        (lambda _: added("sub", "160000"), "submodule"),
        (lambda _: added("link", "120000", "../x\n\\ No newline at end of file\n"), "lead out of the source"),
        # With no context below it, a hunk belongs at the file's end. A new file beside it must not change that.
        (lambda _: added("x") + "--- a/src/a.c\n+++ b/src/a.c\n@@ -9 +9,2 @@\n line 9\n+end\n", "does not match"),
    ],
)
def test_a_patch_applies_exactly_or_is_refused(apply, diff, damage, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        apply(damage(diff))


@pytest.mark.quick
def test_a_change_that_is_already_there(apply, diff):
    with pytest.raises(AlreadyApplied):
        apply(diff, diff)


@pytest.mark.quick
def test_a_namesake_is_never_patched_in_a_files_place(apply, repository, diff):
    write(repository, {"a.c": OLD})
    unprefixed = diff.replace(" a/", " ").replace(" b/", " ")
    result = apply(unprefixed)
    assert (result["src/a.c"], result["a.c"]) == (NEW, OLD)
    plain = unprefixed[unprefixed.index("--- ") :]
    with pytest.raises(BadInput, match=re.escape("fits both src/a.c and a.c")):
        apply(plain)
    with pytest.raises(BadInput, match="leading folders"):
        apply(plain.replace("+++ src/a.c", "+++ /tmp/a.c"))


@pytest.mark.quick
@pytest.mark.parametrize(
    "sides",
    ["a/src/n.c\n+++ b/src/n.c", "/dev/null\n+++ src/n.c", "src/n.c\t(nonexistent)\n+++ src/n.c\t(working copy)"],
)
def test_a_plain_diff_that_only_adds_a_file(apply, sides):
    assert apply(f"--- {sides}\n@@ -0,0 +1 @@\n+x\n")["src/n.c"] == "x\n"


@pytest.mark.quick
def test_a_file_that_a_source_leaves_out_can_be_added_but_not_changed(apply, repository):
    assert apply(added("new.gguf"))["new.gguf"] == "x\n"
    write(repository, {"old.gguf": "bye\n"})
    with pytest.raises(BadInput, match="leaves it out"):
        apply(BYE.replace("gone.c", "old.gguf"))


@pytest.mark.parametrize("case", cases.all_shipped(), ids=lambda case: case.name)
def test_shipped_patches_apply_with_plain_git(case, tmp_path):
    if case.file.source:
        names = re.findall(r"^--- a/(.+)", "".join(patch.read_text() for patch in case.patches), re.MULTILINE)
        tree = sources.read(case.file.source, UPSTREAM).tree
        for name in names:
            tree.files[name].copy_to(tmp_path / name)
    else:
        # Only each hunk's own context, far from the line that its header names.
        hunks = [hunk for patch in case.patches for hunk in diffs.read(patch).hunks]
        for name in {hunk.file.removeprefix("b/") for hunk in hunks}:
            own = [line for hunk in hunks if hunk.file.endswith(name) for line in hunk.body]
            context = [line[1:].decode().rstrip("\n") for line in own if line[:1] == b" "]
            write(tmp_path, {name: "\n".join(["// other code"] * 40 + context + ["// more", ""])})
    before = (tmp_path / name).read_text()
    git(tmp_path, "init")
    for patch in case.patches:
        git(tmp_path, "apply", ROOT / patch)
    assert (tmp_path / name).read_text() != before
