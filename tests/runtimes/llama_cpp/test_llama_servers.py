"""Starting, attaching to and stopping the real llama-server."""

import os
import signal
import subprocess

import psutil
import pytest
from support import COMMAND, PINNED, eventually, server_patch, turncheck_cli, turncheck_json, write

import turncheck
from turncheck.runtimes.llama_cpp.models import generated
from turncheck.runtimes.llama_cpp.models.script import CHAT_TEMPLATE
from turncheck.system import containers


def test_attaching_with_and_without_a_log(turncheck_server, tmp_path):
    env = os.environ | {"HTTP_PROXY": "http://127.0.0.1:1", "ALL_PROXY": "http://127.0.0.1:1"}
    arguments = ["run", turncheck_server.url, "edit-after-checkpoint"]
    code, logged = turncheck_json(*arguments, "--log", tmp_path / "server.log", env=env)
    assert (code, logged["runs"][0]["unknown"]) == (0, [])
    code, blind = turncheck_json(*arguments)
    assert code == 0
    assert {each["check"] for each in blind["runs"][0]["unknown"]} == {"checkpoint-log", "prefill"}


def test_the_users_own_model_template_and_flags(unpatched, tmp_path):
    folder = write(tmp_path / "my files é", {"own.gguf": generated.path("hybrid").read_bytes()})
    write(folder, {"own.jinja": "{{- 'OWN TEMPLATE ' -}}" + CHAT_TEMPLATE.read_text()})
    plain = turncheck.run(unpatched, "identical-resend")
    own = turncheck.run(
        unpatched,
        "identical-resend",
        model=folder / "own.gguf",
        chat_template=folder / "own.jinja",
        server_args=["-ub 64"],
    )
    first, own_first = (each.cases[0].scenarios[0].histories["target"].turns[0] for each in (plain, own))
    assert own.exit_code == 0
    assert own_first.length == first.length + len("OWN TEMPLATE ")
    assert own_first.logged("created")[0].tokens == own_first.length - 4 - 64
    assert own_first.cold.control


def test_a_noisy_but_healthy_setting_is_no_finding(unpatched):
    outcome = turncheck.run(unpatched, "tool-call", "edit-after-checkpoint", server_args=["-ctk q4_0 -ctv f16 -fa on"])
    assert (outcome.findings, outcome.exit_code) == ([], 0)


def test_an_overflow_is_refused_and_the_next_turn_works(unpatched):
    outcome = turncheck.run(unpatched, "context-limit")
    turns = outcome.cases[0].scenarios[0].histories["target"].turns
    assert [(turn.length, turn.answered) for turn in (turns[1], turns[3])] == [(2047, True), (2049, False)]
    assert turns[4].answered
    assert outcome.exit_code == 0


@pytest.mark.parametrize("body", ["{tool_choice: perhaps}", "{n: 99}"])
def test_the_log_still_counts_after_a_request_that_got_no_slot(unpatched, tmp_path, body):
    steps = f"""
  - user: {{filler: 300}}
  - {{user: Go on., keep: false, body: {body}, expect: {{refused: true}}}}
  - user: Go on.
  - edit: {{at: end, offset: -3}}
"""
    scenario = write(tmp_path, {"refused.yaml": f"version: 1\nsteps:{steps}"})
    (case,) = turncheck.run(unpatched, scenario).cases
    assert {each.status for each in case.results} == {"pass"}
    assert [each.turn for each in case.results if each.check == "checkpoint-log"] == [1, 2, 3, 4]
    assert [each.turn for each in case.results if each.check == "prefill"] == [3, 4]


def test_a_scenario_with_flags_of_its_own_still_gets_its_call(unpatched, tmp_path):
    text = "version: 1\nserver: {flags: --ubatch-size 16}\ntools: 1\nsteps: [{user: Look it up., call: lookup}]"
    (case,) = turncheck.run(unpatched, write(tmp_path, {"flags.yaml": text})).cases
    assert [each.status for each in case.results if each.check == "protocol"] == ["pass"]


def test_a_server_that_will_not_start_is_exit_3(unpatched, tmp_path):
    done = turncheck_cli("run", unpatched, "short-chat", "--server-arg=--no-such-flag", "--out", tmp_path / "run")
    assert done.returncode == 3
    assert "invalid argument: --no-such-flag" in done.stdout
    assert "--no-such-flag" in next(tmp_path.glob("run/*/*/target/server.log")).read_text()
    assert "<error" in (tmp_path / "run/junit.xml").read_text()


@pytest.mark.slow
def test_a_patch_that_does_not_compile_is_exit_3(tmp_path):
    patch = write(tmp_path, {"broken.patch": server_patch("#error seeded")}) / "broken.patch"
    code, result = turncheck_json("verify", "--source", PINNED, "--patch", patch, "--scenario", "short-chat")
    (case,) = result["cases"]
    assert (code, case["verdict"], case["regressed"]) == (3, "inconclusive", [])
    assert any("#error seeded" in line for line in case["failures"][0]["quoted"])


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_an_interrupted_run(unpatched, own_cache, tmp_path, sign):
    slow = "version: 1\nserver: {context: 300000}\nsteps:\n  - user: {filler: 280000}\n"
    write(tmp_path, {"slow/a.yaml": slow, "slow/b.yaml": slow})

    def servers():
        if not unpatched.startswith("image:"):
            return [
                each
                for each in psutil.process_iter(["cmdline"])
                if str(own_cache) in " ".join(each.info["cmdline"] or [])
            ]
        listed = containers.client().api.containers(all=True, filters={"label": "turncheck"})
        return [each for each in listed if str(own_cache) in str([mount["Source"] for mount in each["Mounts"]])]

    command = [*COMMAND, "run", unpatched, tmp_path / "slow", "--out", tmp_path / "run"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
        eventually(lambda: any("new prompt" in each.read_text() for each in tmp_path.glob("run/*/*/target/server.log")))
        assert servers()
        running.send_signal(sign)
        assert "Traceback" not in running.communicate(timeout=60)[1]
    assert running.returncode == (-sign if sign == signal.SIGKILL else 130)
    eventually(lambda: not servers())
    assert turncheck_json("report", tmp_path / "run")[0] == 3
