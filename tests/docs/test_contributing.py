"""The steps to add a check and a server feature work as the manual gives them, on a copy of the project."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt
from support import ROOT, write

PAGE = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
# A file, the line that the manual adds to it, and the text before which that goes.
EDITS = [
    ("harness/turncheck/checks/codes.py", 'REASONING_LEAKED = "reasoning-leaked"', "CRASH = "),
    ("harness/turncheck/checks/registry.py", "reasoning,", "resources,\n"),
    ("harness/turncheck/checks/registry.py", "reasoning.Reasoning(),", "expected.Expected(),"),
    ("harness/turncheck/runtimes/llama_cpp/features/__init__.py", "similarity,", "sleep,\n"),
    ("harness/turncheck/runtimes/llama_cpp/features/__init__.py", "similarity.Similarity(),", "own_flags.OwnFlags(),"),
]


@pytest.fixture
def project(tmp_path):
    for folder in ("harness", "bugs", "scenarios", "patches", "containers"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    blocks = (each.content for each in MarkdownIt().parse(PAGE) if each.type == "fence")
    write(tmp_path, {found[1]: found[2] for each in blocks if (found := re.fullmatch(r"(?s)# (\S+/\S+)\n(.*)", each))})
    for name, line, follower in EDITS:
        assert f"`{name}`" in PAGE
        assert f"`{line}`" in PAGE
        text = (tmp_path / name).read_text(encoding="utf-8")
        if line not in text:  # someone may have followed the manual in this very checkout
            write(tmp_path, {name: text.replace(follower, f"{line}\n    {follower}", 1)})
    return tmp_path


def python(project, code, *arguments):
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(project / "harness"), str(project / "tests/checks")]),
    }
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True, check=False)


def test_the_new_check_passes_its_test(project, unpatched):
    code = "import sys, test_reasoning; test_reasoning.test_reasoning_in_the_reply_is_a_finding(sys.argv[1])"
    done = python(project, code, unpatched)
    assert done.returncode == 0, done.stderr


def test_the_new_feature_runs_and_can_fail(project, unpatched):
    def results():
        done = python(project, "from turncheck.cli import main; main()", "run", unpatched, "similar-slots", "--json")
        (run,) = (printed := json.loads(done.stdout))["runs"]
        return [each["check"] for each in printed["findings"]], [each["check"] for each in run["unknown"]]

    assert results() == ([], [])
    scenario = project / "scenarios/features/similar-slots.yaml"
    scenario.write_text(scenario.read_text().replace("similarity: 0.5", "similarity: 1"))
    assert results() == (["prefill"], ["expected"])
