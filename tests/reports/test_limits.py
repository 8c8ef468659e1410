"""Every format says what a good result does not stand on."""

import shutil
from pathlib import Path

import pytest
from support import ROOT, turncheck_cli, write

NOT_JUDGED = "correctness was not judged"


def headlines(done, folder):
    """The start of each format."""
    annotation = next(line for line in done.stdout.splitlines() if line.startswith("::") and "=turncheck" in line)
    return {
        "terminal": done.stdout.splitlines()[0],
        "annotation": annotation,
        "summary.md": "".join((folder / "summary.md").read_text().splitlines()[:3]),
        "junit.xml": (folder / "junit.xml").read_text().partition("<system-out>")[2].splitlines()[0],
        "report.html": (folder / "report.html").read_text().partition("<header>")[2].partition("</header>")[0],
    }


@pytest.fixture(autouse=True)
def no_job_summary(monkeypatch):
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


@pytest.mark.parametrize("flags", [[], ["--no-state"]], ids=str)
def test_a_run_without_cold_runs_says_that_correctness_was_not_judged(unpatched, tmp_path, flags):
    done = turncheck_cli("run", unpatched, "tool-call", "--github", "--out", tmp_path, *flags)
    assert done.returncode == 0
    for name, text in headlines(done, tmp_path).items():
        assert (NOT_JUDGED in text, "no cold run was made" in text) == (bool(flags), bool(flags)), name
    assert ('"correctness_not_judged": null' in (tmp_path / "result.json").read_text()) == (not flags)


def test_a_users_recipe_says_that_the_changed_lines_were_not_counted(unpatched, tmp_path, own_cache):
    line = f'exec "{unpatched}" "$@"\n'
    source = write(tmp_path / "source", {"server.sh": f"#!/bin/sh\n{line}"})
    write(tmp_path, {"a.patch": f"--- a/server.sh\n+++ b/server.sh\n@@ -1,2 +1,3 @@\n #!/bin/sh\n+:\n {line}"})
    recipe = ["--build-command", "cp server.sh server && chmod +x server", "--build-result=server"]
    change = ["--source", source, "--patch", tmp_path / "a.patch", "--scenario=tool-call"]
    done = turncheck_cli("verify", *change, *recipe, "--github", "--out", tmp_path / "run")
    assert done.returncode == 0, done.stdout + done.stderr
    for name, text in headlines(done, tmp_path / "run").items():
        assert "changed lines were not counted, since the builds use your own recipe" in text, name


def test_a_recording_of_flm_says_both(tmp_path):
    done = turncheck_cli("report", ROOT / "patches/stale-checkpoint/recorded-run", "--github", "--out", tmp_path)
    for name, text in headlines(done, tmp_path).items():
        assert "changed lines were not counted" in text, name
        assert f"{NOT_JUDGED}, since state is unknown on every turn: " in text, name


@pytest.mark.parametrize("is_a_copy", [False, True], ids=["the same program", "another program"])
def test_two_programs_on_the_same_libraries_are_inconclusive(prebuilt, tmp_path, is_a_copy):
    before = after = Path(prebuilt(9222))  # turncheck's own builds are linked statically
    if is_a_copy:
        (tmp_path / "bin").mkdir()
        (tmp_path / "lib").symlink_to(before.parents[1] / "lib")
        after = Path(shutil.copy(before, tmp_path / "bin"))
        after.write_bytes(after.read_bytes() + b"\0")
    sides = ["--before", before, "--after", after]
    done = turncheck_cli("verify", *sides, "--scenario=tool-call", "--github", "--out", tmp_path / "run")
    assert done.returncode == (3 if is_a_copy else 0), done.stdout + done.stderr
    for name, text in headlines(done, tmp_path / "run").items():
        assert ("inconclusive" if is_a_copy else "unaffected") in text, name
        assert ("libllama.so" in (done.stdout if name == "terminal" else text)) == is_a_copy, name
