import itertools

import pytest
from support import addresses, commit, git, made_up_history, turncheck_json, write

from turncheck.builds import diffs, patches
from turncheck.builds.tree import Tree
from turncheck.checks.verdict import compare
from turncheck.store.judgement import credit


@pytest.mark.slow
def test_the_fix_and_the_corruption_go_to_different_hunks(tmp_path):
    flags = ["--scenario=short-chat", "--scenario=edit-at-checkpoint", "--each-hunk", "--out", tmp_path]
    code, result = turncheck_json("verify", "hybrid-checkpoint-as-reported", *flags)
    (case,) = result["cases"]
    floor, search = sorted(case["hunks"], key=lambda each: "search" in each["name"])
    assert (code, case["verdict"], floor["verdict"], search["verdict"]) == (0, "regressed", "fixed", "regressed")
    assert (addresses(floor["fixed"]), floor["regressed"]) == ({("prefill", "short-chat", 2)}, [])
    assert (search["fixed"], ("state", "edit-at-checkpoint", 3) in addresses(search["regressed"])) == ([], True)
    assert all(
        "alone fixes prefill in short-chat" in (tmp_path / name).read_text() for name in ("summary.md", "report.html")
    )
    assert turncheck_json("report", tmp_path)[1]["cases"][0]["hunks"] == case["hunks"]


@pytest.mark.quick
def test_any_choice_of_hunks_lands_where_it_would_in_the_whole(tmp_path):
    def texts(chosen):
        same = "same\n" * 10
        first = "".join(same + "added\n" * 9 * (number in chosen) + "mark\n" for number in range(3)) + same
        return {"a": first, "b": "new" if 3 in chosen else "old"}

    repository = write(tmp_path / "r", texts(()))
    git(repository, "init")
    base = commit(repository)
    commit(repository, texts(range(4)))
    patch = diffs.parse(tmp_path / "p", git(repository, "format-patch", "--stdout", "-1").encode())
    git(repository, "checkout", base)
    for chosen in (each for size in (1, 2, 3) for each in itertools.combinations(range(4), size)):
        part = patches.with_only(patch, [patch.hunks[number] for number in chosen])
        tree = patches.patched(Tree.read(repository), [part], tmp_path / str(chosen))
        assert {name: file.path.read_text() for name, file in tree.files.items()} == texts(chosen)


@pytest.mark.quick
def test_a_hunk_of_a_series_lands_in_place_without_the_commits_before_it(tmp_path):
    def text(chosen):
        same = "same\n" * 10
        return "".join(same + "added\n" * 9 * (number in chosen) + "mark\n" for number in range(3)) + same

    repository = tmp_path / "r"
    git(write(repository, {"a": text(())}), "init")
    base = commit(repository)
    git(repository, "mv", "a", "b")
    for count in (1, 2, 3):
        commit(repository, {"b": text(range(count))})
    patch = diffs.parse(tmp_path / "p", git(repository, "format-patch", "--stdout", base).encode())
    git(repository, "checkout", base)
    for chosen in (each for size in (1, 2) for each in itertools.combinations(range(3), size)):
        part = patches.with_only(patch, [patch.hunks[number] for number in chosen])
        tree = patches.patched(Tree.read(repository), [part], tmp_path / "out")
        assert {name: file.path.read_text() for name, file in tree.files.items()} == {"b": text(chosen)}


@pytest.mark.quick
def test_a_hunk_that_fixes_only_with_another_is_credited_so():
    broken, healthy = made_up_history(500, 1000), made_up_history(500, 500)
    whole, part = compare([(broken, healthy)], 128, {}), compare([(broken, broken)], 128, {})
    hunk = credit("1", whole, part, part)
    assert (hunk.fixes, [each.check for each in hunk.needed_to_fix]) == ([], ["prefill"])
    unbuilt = compare([], 128, {}, ["the build failed"])
    hunk = credit("1", whole, unbuilt, unbuilt)
    assert (hunk.needed_to_fix, hunk.doubts) == ([], ["alone: the build failed", "without it: the build failed"])
