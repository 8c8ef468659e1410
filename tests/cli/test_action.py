"""Runs the action's own shell steps, as a runner would, against a local repository."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
import yaml
from forks import SHORT_CHAT, Fork
from support import FAULTS, HARMFUL, PINNED, ROOT, commit, git, write

from turncheck.builds import sources
from turncheck.cli import app
from turncheck.errors import BadInput
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM
from turncheck.system import paths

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
    assert all(line in (tmp_path / "summary").read_text() for line in ("Waivers: state:*", "Allowance: 200"))


def test_two_builds_from_earlier_steps(action, unpatched, tmp_path):
    assert action(before=unpatched, after=unpatched).returncode == 0
    assert ": unaffected" in (tmp_path / "summary").read_text()


def test_a_push_only_fills_the_cache(action, unpatched):
    assert action().stdout.splitlines()[-1] == unpatched


@pytest.mark.slow
def test_of_five_pull_requests_to_a_fork_only_the_regression_is_red(runner, tmp_path):
    sources.read(PINNED, UPSTREAM).tree.copy_to(tmp_path / "fork")
    template = "models/templates/ibm-granite-granite-4.0.jinja"
    reworded = (tmp_path / "fork" / template).read_text().replace("You are a helpful assistant", "You are an assistant")
    fork = Fork(
        tmp_path / "fork",
        {
            "turncheck.yaml": "version: 1\nscenarios: [chats]\nflags: {generate: 0}\n"
            "known_failures: [{kind: prefill/short-prompt, scenario: short-chat, turns: [2]}]\n",
            "chats/edit.yaml": next((ROOT / "scenarios").rglob("edit-at-checkpoint.yaml")).read_text(),
            "chats/granite.yaml": "template: ibm-granite-granite-4.0\n" + SHORT_CHAT,
        },
    )

    def judged(number, body=None):
        summary = write(tmp_path, {"summary": ""}) / "summary"
        values = {"inputs.repository": str(fork.folder), "inputs.args": "--scenario=short-chat"}
        values |= dict.fromkeys(("inputs.pull-request", "inputs.seed", "github.event.pull_request.number"), str(number))
        files = {"OUTPUT": tmp_path / "output", "STEP_SUMMARY": summary, "EVENT_PATH": fork.event(number, body)}
        env = {f"GITHUB_{name}": str(path) for name, path in files.items()}
        done = run_step(VERIFY, values, runner, TURNCHECK_CACHE=str(paths.cache_root()), **env)
        print(done.stderr, summary.read_text())
        return done.returncode, re.sub(r"^.*?: |\d+ ", "", summary.read_text().partition("\n")[0])

    # In the order that compiles least.
    assert [
        judged(fork.pull_request({template: reworded}), "Shorter.\r\n\r\nturncheck-accept: prompt:project-granite"),
        judged(fork.pull_request(patch=ROOT / "tests/harmless/rename.patch")),
        judged(fork.pull_request(patch=FAULTS / "reworded.patch")),
        judged(fork.pull_request({"chats/short.yaml": SHORT_CHAT}, patch=HARMFUL.with_name("checkpoint-floor.patch"))),
        judged(fork.pull_request({"chats/edit.yaml": None}, patch=HARMFUL), "turncheck-accept: *:*"),
    ] == [(0, "unaffected, with results waived"), (0, "unaffected"), (0, "unaffected"), (0, "fixed"), (1, "regressed")]
    command = (tmp_path / "summary").read_text().partition("Reproduce:")[2]
    assert (f"...{fork.head(5)}" in command, "--pr-event" in command) == (True, False)


@pytest.fixture
def arguments_for(tmp_path):
    """What the action passes to turncheck."""
    command = tmp_path / "turncheck-venv/bin/turncheck"
    write(command.parent, {command.name: '#!/bin/sh\nprintf "%s\\n" "$@"\n'})
    command.chmod(0o755)

    def run(values, **env):
        env |= {"GITHUB_SHA": "abc", "GITHUB_OUTPUT": str(tmp_path / "output"), "GITHUB_EVENT_PATH": "event.json"}
        done = run_step(VERIFY, values, tmp_path, **env)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run


@pytest.mark.quick
@pytest.mark.parametrize("separator", ["=", "\n"])
def test_a_push_takes_just_the_arguments_that_build_has(arguments_for, separator):
    commands = typer.main.get_command(app).commands
    # A push has no patch, and the action's output is no JSON.
    flags = [each for each in commands["verify"].params if each.opts[0] not in ("cases", "--patch", "--json")]
    written = {each.opts[0]: each.opts[0] if each.is_flag else f"{each.opts[0]}{separator}x" for each in flags}
    of_build = {each.opts[0] for each in commands["build"].params}
    expected = "\n".join(text for flag, text in written.items() if flag in of_build)
    passed = arguments_for({"inputs.args": "\n".join(written.values())})
    assert passed[passed.index("build") + 2 :] == expected.splitlines()


@pytest.mark.quick
def test_only_the_copy_that_was_made_for_posting_is_uploaded(arguments_for, tmp_path):
    passed = arguments_for({"inputs.pull-request": "7"})
    (upload,) = (step for step in ACTION["runs"]["steps"] if "upload-artifact" in step.get("uses", ""))
    folder = (tmp_path / "output").read_text().strip().removeprefix("folder=")
    uploaded = upload["with"]["path"].replace("${{ steps.verify.outputs.folder }}", folder)
    assert uploaded == passed[passed.index("--artifact") + 1] != passed[passed.index("--out") + 1]


@pytest.mark.quick
def test_the_events_commits_are_judged_unless_another_pull_request_is_named(arguments_for):
    event = {"github.event.pull_request.number": "7", "inputs.fail-on": "regressed"}
    passed = arguments_for(event | {"inputs.pull-request": "7"})
    assert {"--pr=7", "--pr-event=event.json", "--fail-on=regressed"} <= set(passed)
    assert "--pr-event=event.json" not in arguments_for(event | {"inputs.pull-request": "8"})


@pytest.mark.quick
def test_each_step_finds_the_library_of_a_python_in_another_tool_cache(tmp_path):
    needs_library = f'#!/bin/sh\n[ "${{LD_LIBRARY_PATH%%:*}}" = {tmp_path}/tools/lib ]\n'
    for name in ("tools/bin/python", "turncheck-venv/bin/python", "turncheck-venv/bin/turncheck"):
        (write(tmp_path, {name: needs_library}) / name).chmod(0o755)
    values = {"steps.python.outputs.python-path": str(tmp_path / "tools/bin/python")}
    assert [run_step(step, values, tmp_path).returncode for step in (INSTALL, VERIFY)] == [0, 0]


def test_the_cache_keeps_what_the_last_job_used_and_its_build_folder(tmp_path):
    (tmp_path / "turncheck-venv").symlink_to(Path(sys.executable).parents[1])
    settings = "version: 1\nrecipe: {build_command: install server out, build_result: out, incremental: true}\n"
    fork = Fork(tmp_path / "fork", {"turncheck.yaml": settings, "server": "first"})

    def push(sha):
        output = write(tmp_path, {"output": ""}) / "output"
        env = {"GITHUB_SHA": sha, "GITHUB_OUTPUT": str(output), "TURNCHECK_CACHE": ""}
        run_step(VERIFY, {"inputs.repository": str(fork.folder)}, tmp_path, **env)
        kept = [each.read_text() for each in (tmp_path / "turncheck-cache").glob("[bw]*/**/out")]
        return output.read_text(), kept

    assert push("master") == ("built=true\n", ["first"] * 2)
    second = commit(fork.folder, {"server": "second"})
    assert push(second) == push(second) == ("built=true\n", ["second"] * 2)
    assert push("no-such-commit") == ("", [])


@pytest.mark.quick
def test_pinned_commits_give_their_merge_base_whatever_was_pushed_since(tmp_path, own_cache):
    repository = write(tmp_path / "r", {"f": "fork point"})
    git(repository, "init")
    fork_point = commit(repository)
    base = commit(repository, {"f": "the base moved on"})
    git(repository, "checkout", "-b", "topic", fork_point)
    head = commit(repository, {"f": "the event"})
    git(repository, "update-ref", "refs/pull/7/head", commit(repository, {"f": "pushed since"}))
    before, after = sources.pull_request(7, sources.Upstream(str(repository)), f"{base}...{head}")
    assert [each.tree.files["f"].path.read_text() for each in (before, after)] == ["fork point", "the event"]
    assert after.untrusted_against == before
    with pytest.raises(BadInput, match="expected BASE"):
        sources.pull_request(7, sources.Upstream(str(repository)), head)


def test_an_input_is_never_a_shell_word(action, runner):
    assert action(before="$(touch injected)", after="`touch injected`; touch injected").returncode == 2
    assert not (runner / "injected").exists()
    assert not any("${{" in step["run"] for step in (INSTALL, VERIFY))
