import re
import subprocess
import sys

import pytest
from support import ROOT, write

import turncheck
from turncheck.checks.codes import Code


@pytest.fixture
def project(tmp_path):
    scenarios = {
        f"scenarios/{name}.yaml": (ROOT / f"scenarios/{name}.yaml").read_text() for name in ("short-chat", "tool-call")
    }
    own_test = "def test_own(turncheck_server):\n    assert turncheck_server.client.http.get('/health').is_success\n"
    write(tmp_path, scenarios | {"pytest.ini": "[pytest]\n", "compose.yaml": "services: {}", "test_own.py": own_test})

    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-ra", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=1000).stdout

    return run


@pytest.fixture(params=["harness", "tests/harness"], ids=["on the path from the start", "put there by pytest"])
def own_harness(request, tmp_path):
    own_test = "import harness\n\ndef test_it_is_ours():\n    assert harness.OURS\n"
    write(tmp_path, {f"{request.param}/__init__.py": "OURS = True\n", "tests/test_ours.py": own_test})


def test_a_project_with_its_own_harness_package_pays_nothing(project, own_harness, tmp_path):
    probe = "import sys\n\ndef test_nothing_is_loaded():\n    assert 'pydantic' not in sys.modules\n"
    write(tmp_path, {"test_probe.py": probe})
    assert " 2 passed, 1 skipped in " in project()


def test_it_works_in_such_a_project_when_asked(project, own_harness, unpatched, tmp_path):
    (tmp_path / "scenarios/short-chat.yaml").unlink()
    api = "import turncheck\n\ndef test_api(turncheck_settings):\n"
    write(tmp_path, {"test_api.py": api + "    assert isinstance(turncheck_settings, turncheck.Settings)\n"})
    assert " 4 passed" in project("--turncheck-target", unpatched)


def test_the_api_works_beside_a_projects_own_harness_package(tmp_path):
    write(tmp_path, {"harness/__init__.py": "OURS = True\n"})
    code = "from turncheck import *; import harness; print(harness.OURS, size(scenario='short-chat').recommended)"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == f"True {turncheck.size(scenario='short-chat').recommended}\n", done.stderr


def test_it_does_nothing_unless_asked(project):
    assert " 1 skipped in " in project()


def test_scenario_files_are_tests(project, unpatched):
    printed = project("--turncheck-target", unpatched)
    assert " 1 failed, 2 passed in " in printed
    assert "FAIL prefill  short-chat, turn 2" in printed


def test_scenarios_and_seeds_spread_over_workers(project, unpatched, tmp_path):
    settings = f"[pytest]\nturncheck_target = {unpatched}\nturncheck_seeds = 1\n"
    # This seed's fifth conversation restores a slot, which this build gets wrong.
    settings += "turncheck_known_failures = prefill:short-chat *:generated-1-5\n"
    write(tmp_path, {"pytest.ini": settings})
    printed = project("-n", "2", "-v")
    assert re.search(r" 7 passed, 2 xfailed(, \d+ warnings?)? in ", printed)
    assert all(f"[gw{worker}]" in printed for worker in (0, 1))


@pytest.mark.parametrize(
    ("entry", "summary", "message"),
    [
        ("prefill:short-chat", "1 xfailed", ""),
        ("prefill/short-prompt:short-chat", "1 xfailed", ""),
        ("prefill/other-slot:short-chat", "1 failed", "FAIL prefill  short-chat, turn 2 (prefill/short-prompt)"),
        ("prefill:short-chat state:short-chat", "1 failed", "state:short-chat is in turncheck_known_failures"),
        ("prefill:tool-call", "1 failed", "prefill:tool-call is in turncheck_known_failures, and was not found"),
        ("*:tool-call", "1 failed", "*:tool-call is in turncheck_known_failures"),
        ("prefill:tool-*", "1 passed", ""),
    ],
)
def test_a_known_failure_must_show_with_its_code(project, unpatched, entry, summary, message):
    scenario = f"scenarios/{'tool-call' if 'tool' in entry else 'short-chat'}.yaml"
    printed = project(scenario, f"--turncheck-target={unpatched}", "-o", f"turncheck_known_failures={entry}")
    assert (f" {summary}" in printed.splitlines()[-1], message in printed) == (True, True), printed


@pytest.mark.quick
def test_our_own_known_failures_each_name_a_code_and_a_scenario_that_runs(pytestconfig):
    collected = {each.stem for each in (ROOT / "scenarios").rglob("*.yaml") if "features" not in each.parts}
    entries = [re.fullmatch(r"[\w-]+/(.+):(.+)", each) for each in pytestconfig.getini("turncheck_known_failures")]
    assert entries
    assert all(entries)
    assert {each[1] for each in entries} <= set(Code)
    assert {each[2] for each in entries} <= collected


def test_a_bad_scenario_names_its_line(project, tmp_path):
    write(tmp_path, {"scenarios/bad.yaml": "version: 1\nstep: []\n"})
    assert "bad.yaml:2: step: unknown key; did you mean `steps`?" in project("--turncheck-target", "unused")
