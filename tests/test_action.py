"""Runs the action's own shell steps, as a runner would, against a local repository."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import ROOT, git

from harness import paths

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
INSTALL, VERIFY = (step for step in ACTION["runs"]["steps"] if "run" in step)
QUICK = "--scenario=short-chat\n--scenario=edit-at-checkpoint\n--generate=1"


def run_step(step, values, runner, **env):
    def evaluated(text):
        return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: values.get(match[1], ""), text)

    env = os.environ | env | {"RUNNER_TEMP": str(runner), "GITHUB_ACTION_PATH": str(ROOT)}
    env |= {name: evaluated(value) for name, value in step["env"].items()}
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, env=env, cwd=runner, capture_output=True, text=True, timeout=3000)


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runner")
    installed = run_step(INSTALL, {"steps.python.outputs.python-path": sys.executable}, folder)
    assert installed.returncode == 0, installed.stderr
    return folder


@pytest.fixture
def action(runner, llama_repository, tmp_path):
    def run(**inputs):
        inputs = {"repository": str(llama_repository), "runtime": "llama.cpp", "seed": "1", "args": QUICK} | inputs
        assert {name.replace("_", "-") for name in inputs} <= ACTION["inputs"].keys()
        return run_step(
            VERIFY,
            {f"inputs.{name.replace('_', '-')}": value for name, value in inputs.items()},
            runner,
            GITHUB_OUTPUT=str(tmp_path / "output"),
            GITHUB_STEP_SUMMARY=str(tmp_path / "summary"),
            GITHUB_SHA=git(llama_repository, "rev-parse", "HEAD"),
            TURNCHECK_CACHE=str(paths.cache_root()),
        )

    return run


def test_a_harmful_pull_request_fails(action, tmp_path):
    done = action(pull_request="1")
    assert done.returncode == 1, done.stderr
    assert "::error title=Regressed%3A state  edit-at-checkpoint%2C turn 3::" in done.stdout
    assert (tmp_path / "summary").read_text().startswith("## `pr-1`: regressed")
    assert (Path((tmp_path / "output").read_text().strip().removeprefix("folder=")) / "report.html").is_file()


def test_a_harmless_one_passes_though_its_base_has_a_failure(action, tmp_path):
    done = action(pull_request="2")
    assert done.returncode == 0, done.stderr
    assert "**Failing on both sides: 1**" in (tmp_path / "summary").read_text()


def test_a_waiver_is_visible(action, tmp_path):
    done = action(pull_request="1", accept="state:*\ncheckpoint-log:*", allowance="200")
    assert done.returncode == 0, done.stderr
    assert "::warning title=Waived" in done.stdout
    assert all(said in (tmp_path / "summary").read_text() for said in ("Waivers: state:*", "Allowance: 200"))


def test_two_builds_from_earlier_steps(action, unpatched, tmp_path):
    assert action(before=unpatched, after=unpatched).returncode == 0
    assert ": unaffected" in (tmp_path / "summary").read_text()


def test_a_push_only_fills_the_cache(action, unpatched):
    assert action(args="").stdout.splitlines()[-1] == unpatched


def test_an_input_is_never_a_shell_word(action, runner):
    assert action(before="$(touch planted)", after="`touch planted`; touch planted").returncode == 2
    assert not (runner / "planted").exists()
    assert not any("${{" in step["run"] for step in (INSTALL, VERIFY))
