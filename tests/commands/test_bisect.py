import os
import signal
import subprocess

import pytest
from support import COMMAND, FAULTS, PINNED, commit, git, turncheck_json, write

import turncheck
from turncheck.builds import sources
from turncheck.builds.tree import Tree
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM


@pytest.mark.slow
def test_a_fault_in_16_commits_of_the_real_source_with_an_interruption(tmp_path):
    repository = tmp_path / "llama é"
    sources.read(PINNED, UPSTREAM).tree.copy_to(repository)
    git(repository, "init")
    commits, small_file = [commit(repository)], repository / "common/log.cpp"
    sound = small_file.read_text()
    for number in range(1, 16):
        small_file.write_text(sound + "#error unfinished\n" * (number == 7))
        if number == 10:
            git(repository, "apply", FAULTS / "counters.patch")
        commits.append(commit(repository, {"NOTES": str(number)}))
    write(repository, {"NOTES": "not committed"})
    as_it_was = Tree.read(repository, everything=True).digest
    arguments = [
        "bisect",
        "--source",
        repository,
        "--good",
        "HEAD~15",
        "--bad",
        "HEAD",
        "tool-call",
        "--out",
        tmp_path / "out",
    ]

    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        printed = iter(process.stderr)
        next(line for line in printed if line[12:].startswith((" good", " bad")))
        next(line for line in printed if line.startswith(("Building", "Using")))
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    code, result = turncheck_json(*arguments)

    assert (code, result["first_bad"], result["sought"]) == (0, commits[10], "bad")
    assert {each["check"] for each in result["findings"]} == {"counters"}
    assert [(each["commit"], each["why"]) for each in result["steps"] if each["state"] == "skipped"] == [
        (commits[7], "it does not build")
    ]
    assert sum(each["resumed"] for each in result["steps"]) == 1
    assert Tree.read(repository, everything=True).digest == as_it_was


@pytest.fixture
def bisect(tmp_path, prebuilt, own_cache):
    """Over a history whose build is a script that starts one of two real servers, or fails with None."""

    def run(builds, good, bad):
        git(write(tmp_path / "r", {"n": ""}), "init")
        scripts = [
            {"server": f'#!/bin/sh\nexec {prebuilt(each)} "$@"\n' if each else "", "n": str(n)}
            for n, each in enumerate(builds)
        ]
        commits = [commit(tmp_path / "r", each) for each in scripts]
        scenario = write(tmp_path, {"s.yaml": "version: 1\nsteps: [{user: {filler: 900}}, {user: Go on.}]"}) / "s.yaml"
        recipe = {"engine": "native", "build_command": "test -s server && cp server out", "build_result": "out"}
        return commits, turncheck.bisect(
            scenario, source=tmp_path / "r", good=commits[good], bad=commits[bad], **recipe
        )

    return run


def test_the_commit_that_fixed_it(bisect):
    commits, found = bisect([8224, 8224, 9222, 9222, 9222], good=4, bad=0)
    assert (found.seeks_fix, found.commit) == (True, commits[2])
    assert all(os.path.isdir(each.evidence) for each in found.steps)  # noqa: PTH112


def test_a_skipped_neighbour_leaves_it_open(bisect):
    commits, found = bisect([9222, 9222, None, 8224], good=0, bad=3)
    assert (found.exit_code, found.commit, set(found.candidates)) == (3, None, set(commits[2:]))


@pytest.mark.parametrize(
    ("builds", "message"),
    [([9222, 9222], "passes at --bad too"), ([8224, 8224], "fails at --good too"), ([8224, 9222], "swap them")],
)
def test_both_ends_are_checked_first(bisect, builds, message):
    with pytest.raises(turncheck.TurncheckError, match=message):
        bisect(builds, good=0, bad=1)
