import re
import subprocess
import sys

import pytest
from support import ROOT, write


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


def test_it_does_nothing_unless_asked(project):
    assert " 1 skipped in " in project()


def test_scenario_files_are_tests(project, unpatched):
    said = project("--turncheck-target", unpatched)
    assert " 1 failed, 2 passed in " in said
    assert "FAIL prefill  short-chat, turn 2" in said


def test_scenarios_and_seeds_spread_over_workers(project, unpatched, tmp_path):
    settings = f"[pytest]\nturncheck_target = {unpatched}\nturncheck_seeds = 1\n"
    settings += "turncheck_known_failures = prefill:short-chat\n"
    write(tmp_path, {"pytest.ini": settings})
    said = project("-n", "2", "-v")
    assert re.search(r" 8 passed, 1 xfailed(, \d+ warnings?)? in ", said)
    assert all(f"[gw{worker}]" in said for worker in (0, 1))


def test_a_bad_scenario_names_its_line(project, tmp_path):
    write(tmp_path, {"scenarios/bad.yaml": "version: 1\nstep: []\n"})
    assert "bad.yaml:2: step: unknown key; did you mean `steps`?" in project("--turncheck-target", "unused")
