import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest
from support import FIXTURES, RECENT, eventually, turncheck_cli, turncheck_json, write

import turncheck
from turncheck.builds import sources
from turncheck.commands.reproduce import reproduce
from turncheck.errors import BadInput
from turncheck.reproducer.standalone import replies
from turncheck.settings import Settings
from turncheck.system import paths

# Answers /props as the real server does, and every other request with the status and body in its environment.
DOUBLE = """
    import http.server, json, os, sys, time
    if "--help" in sys.argv:
        sys.exit()
    given = dict(zip(sys.argv, sys.argv[1:]))
    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, status, text):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())
        def do_GET(self):
            self.answer(200, json.dumps({"model_alias": given["--alias"]}))
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            open(sys.argv[0] + ".asked", "w").close()
            time.sleep(float(os.environ.get("DELAY", 0)))
            self.answer(int(os.environ["STATUS"]), os.environ["BODY"])
    print("id 0 | task 0 | stop processing\\n" * 9, flush=True)
    http.server.HTTPServer(("127.0.0.1", int(given["--port"])), Handler).serve_forever()
"""
PLAIN_ANSWER = {"choices": [{"message": {"content": "a."}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 783}}


def made(what, folder, **choices):
    return reproduce(str(what), folder / "made", Settings(), **choices)


def command_and_environment(reproducer, *arguments, **variables):
    """Only python3 is on the path."""
    tools = reproducer.parent / "tools"
    if not tools.exists():
        tools.mkdir()
        (tools / "python3").symlink_to(os.path.realpath(sys.executable))
    environment = {"PATH": str(tools), "TMPDIR": str(reproducer.parent), **variables}
    return ["/bin/sh", reproducer / "reproduce.sh", *arguments], environment


def played(reproducer, *arguments, **variables):
    command, environment = command_and_environment(reproducer, *arguments, **variables)
    done = subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True, timeout=900)
    return done.returncode, done.stdout + done.stderr


def all_text(folder):
    return "".join(each.read_text(errors="replace") for each in folder.rglob("*") if each.is_file())


@pytest.fixture
def double(tmp_path):
    file = write(tmp_path, {"double": f"#!{sys.executable}{textwrap.dedent(DOUBLE)}"}) / "double"
    file.chmod(0o755)
    return file


@pytest.fixture(scope="module")
def buggy_run(recent, tmp_path_factory):
    names = ["llama-window-batches", "llama-22083", "slot-file-damaged@attention", "llama-choices-window"]
    return turncheck.run(recent, *names, out=tmp_path_factory.mktemp("buggy") / "run").folder


@pytest.mark.parametrize("scenario", ["short-chat", "llama-27813", "llama-slot-restore"])
def test_a_scenario_alone_tells_a_buggy_build_from_a_mended_one(scenario, unpatched, recent, tmp_path):
    moved = shutil.move(made(scenario, tmp_path).folder, tmp_path / "it's $moved, é")
    assert played(moved, unpatched)[0] == 1
    assert played(moved, recent)[0] == 0


@pytest.mark.parametrize(
    ("scenario", "evidence"),
    [
        ("llama-window-batches", "turn 2, state: log-probabilities differ"),
        ("llama-22083", "turn 3, prefill: prefilled 990"),
        ("slot-file-damaged@attention", "turn 4, alive: the server was ended by SIGABRT"),
        ("llama-choices-window", "turn 1, errors: HTTP 500"),
    ],
)
def test_each_finding_of_a_run_shows_without_a_path_of_this_machine(scenario, evidence, buggy_run, recent, tmp_path):
    folder = made(buggy_run, tmp_path, scenario=scenario).folder
    code, said = played(folder, recent)
    assert (code, evidence in said.splitlines()[-1]) == (1, True), said
    assert not [each for each in (paths.cache_root(), buggy_run.parent, recent) if str(each) in all_text(folder)]


def test_the_sizes_of_n_grams_get_the_names_that_an_old_build_has(prebuilt, recent, tmp_path):
    folder = made("llama-21233", tmp_path).folder
    code, said = played(folder, prebuilt(8224))
    assert (code, "idx_last_check > cur_len" in said, played(folder, recent)[0]) == (1, True, 0)


def test_the_log_stays_in_step_after_a_hang_up_on_a_refused_request(recent, tmp_path):
    text = "version: 1\nsteps: [{user: {filler: 200}}, {user: b, body: {tool_choice: x}, disconnect: true}, {user: c}]"
    code, said = played(made(write(tmp_path, {"own.yaml": text}) / "own.yaml", tmp_path).folder, recent)
    assert code == 0, said


@pytest.mark.quick
def test_an_error_that_ends_an_anthropic_stream_is_read_as_one():
    stream = 'event: error\ndata: {"code": 500, "message": "no", "type": "server_error"}\n\n'
    reply = replies.read("/v1/messages", 200, stream)
    assert (reply.error, reply.malformed) == ("no", [])


def test_a_workaround_can_be_tried(buggy_run, recent, tmp_path):
    assert played(made(buggy_run, tmp_path).folder, recent, "--swa-full")[0] == 0


def test_a_stored_run_of_the_first_release_opens(unpatched, recent, tmp_path):
    code, said = turncheck_json("reproduce", FIXTURES / "llama/run-v1", "--out", tmp_path / "made")
    assert (code, [each["code"] for each in said["findings"]]) == (0, ["short-prompt"])
    assert [played(tmp_path / "made", each)[0] for each in (unpatched, recent)] == [1, 0]


@pytest.mark.quick
def test_a_case_of_a_run_is_chosen_by_its_name(tmp_path):
    run = FIXTURES / "llama/run-v1"
    name = turncheck.report(run, out=tmp_path / "report").cases[0].name
    assert turncheck.reproduce(run, tmp_path / "made", case=name).script.is_file()
    with pytest.raises(turncheck.BadInput, match=f"this run has {name}"):
        turncheck.reproduce(run, tmp_path / "other", case="other")


def test_a_costlier_turn_is_held_to_the_figure_from_before(recent, tmp_path):
    steps = "version: 1\nmodel: hybrid\nsteps: [{user: {filler: 900}}, {edit: {at: end}}]"
    scenario = write(tmp_path, {"edit.yaml": steps}) / "edit.yaml"
    run = turncheck.verify(
        before=recent, after_args=["--ctx-checkpoints 0"], scenarios=[scenario], out=tmp_path / "run"
    )
    reproducer = made(run.folder, tmp_path, check="cost")
    assert [each.code for each in reproducer.findings] == ["costlier-turn"]
    assert played(reproducer.folder, recent)[0] == 1
    assert played(reproducer.folder, recent, "--ctx-checkpoints", "8")[0] == 0


def test_with_no_server_the_bodies_are_those_of_a_live_run(unpatched, tmp_path):
    steps = """
        version: 1
        model: hybrid
        tools: 2
        thinking: true
        steps:
          - {user: {filler: 700}, call: lookup}
          - {tool: "é\\n\\n\\n<think>", pad_to_batch: 1}
          - {user: {filler: 600}}
          - {edit: {at: batch}}
          - {edit: {at: checkpoint, older: 1, offset: -1}}
          - {edit: {at: last-edit, offset: 3}}
          - {user: Go on., n: 1}
    """
    scenario = write(tmp_path, {"aimed.yaml": textwrap.dedent(steps)}) / "aimed.yaml"
    live = turncheck.run(unpatched, scenario, state=False, out=tmp_path / "run").cases[0].scenarios[0]
    folder = made(scenario, tmp_path).folder
    plan = json.loads((folder / "plan.json").read_text())
    plan["steps"][-1] |= {"checks": ["expected"], "expectation": {"reply": "never said"}}  # so that it keeps the bodies
    (folder / "plan.json").write_text(json.dumps(plan))
    assert played(folder, unpatched)[0] == 1
    sent = [json.loads(each.read_text()) for each in sorted(tmp_path.glob("reproduce-*/sent-*.json"))]
    assert sent == [turn.request.body for turn in live.histories["target"].turns]


def test_the_test_for_upstream_fails_only_with_the_bug(recent, tmp_path):
    tree = tmp_path / "tree"
    utils = sources.read(RECENT, "").tree.files["tools/server/tests/utils.py"].path.read_bytes()
    write(tree, {"utils.py": utils, "wget.py": ""})  # it imports that, and nothing here is downloaded
    for name in ("llama-window-batches", "short-chat"):
        reproduce(name, tree / "unit" / name, Settings())
    environment = os.environ | {"LLAMA_SERVER_BIN_PATH": recent, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-rA", "-v", "--basetemp", tmp_path / "temp", "unit"]
    said = subprocess.run(command, cwd=tree, env=environment, capture_output=True, text=True, timeout=900).stdout
    for kind in ("", "_in_full"):
        assert f"FAILED unit/llama-window-batches/test_llama_window_batches{kind}.py" in said
        assert f"PASSED unit/short-chat/test_short_chat{kind}.py" in said
    assert "Max absolute difference" in said
    assert "log-probabilities differ" in said


@pytest.mark.quick
@pytest.mark.parametrize(
    ("status", "body"), [(500, '{"error": "no"}'), (401, "who?"), (200, "{}"), (200, json.dumps(PLAIN_ANSWER))]
)
def test_a_server_that_gives_no_evidence_gives_no_verdict(status, body, double, tmp_path):
    folder = made(write(tmp_path, {"one.yaml": "version: 1\nsteps: [user: Hi]"}) / "one.yaml", tmp_path).folder
    code, said = played(folder, double, STATUS=str(status), BODY=body)
    assert code == 3, said


@pytest.mark.quick
def test_a_server_that_does_not_start_and_a_damaged_folder_give_no_verdict(tmp_path):
    folder = made("short-chat", tmp_path).folder
    assert [played(folder, *each)[0] for each in ([], ["/no/such"], [shutil.which("true")])] == [2, 2, 3]
    (folder / "reproducer/checks.py").write_text("cut (")
    assert played(folder, shutil.which("true"))[0] == 3


@pytest.mark.quick
@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_stops_the_server_and_its_wrapper(sign, double, tmp_path):
    wrapper = write(tmp_path, {"wrapper": f'#!/bin/sh\n"{double}" "$@"\nexit $?\n'}) / "wrapper"
    wrapper.chmod(0o755)
    command, environment = command_and_environment(made("short-chat", tmp_path).folder, wrapper, DELAY="600")
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as script:
        eventually((tmp_path / "double.asked").exists)
        started = psutil.Process(script.pid).children(recursive=True)
        script.send_signal(sign)
        assert script.wait(120) == 130
    assert len(started) == 2
    eventually(lambda: not [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE])


@pytest.mark.quick
def test_a_scenarios_text_stays_text_and_its_secrets_stay_out(tmp_path):
    key, harm = "sk-" + "A1b2" * 8, '$(touch harmed) `touch harmed` \'""" {{ 7 * 7 }} <script>'
    scenario = {"version": 1, "description": f"{harm} /home/me/x.log", "steps": [{"user": f"{harm} key={key} ok"}]}
    name = "$(touch harmed)'.yaml"
    reproducer = made(write(tmp_path, {name: json.dumps(scenario)}) / name, tmp_path)
    body = json.loads((reproducer.folder / "requests/01.json").read_text())
    assert body["messages"][0]["content"] == f"{harm} key={'x' * len(key)} ok"
    assert not [each for each in (key, "/home/me") if each in all_text(reproducer.folder)]
    assert "<script>" not in (reproducer.folder / "README.md").read_text()
    assert "harmed)" not in "".join(each.read_text() for each in reproducer.folder.glob("*.[sp][hy]"))


@pytest.mark.quick
def test_no_file_of_the_user_is_overwritten(tmp_path):
    write(tmp_path, {"made/notes.txt": "mine", "other/test_short_chat.py": "mine"})
    assert made("short-chat", tmp_path).script.exists()
    assert (tmp_path / "made/notes.txt").read_text() == "mine"
    done = turncheck_cli("reproduce", "short-chat", "--out", tmp_path / "other")
    assert (done.returncode, "already has test_short_chat.py" in done.stderr) == (2, True)
    assert [(each.name, each.read_text()) for each in (tmp_path / "other").iterdir()] == [
        ("test_short_chat.py", "mine")
    ]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("what", "choices", "reason"),
    [
        (FIXTURES / "flm/run-v1", {}, "for the runtime flm"),
        (FIXTURES / "llama/run-v1", {"scenario": "absent"}, "it has findings in short-chat"),
        ("template-Qwen3-Coder", {}, "give one with --target"),
        ("short-chat", {"scenario": "short-chat"}, "is no run folder"),
        ("short-chat", {"target": "http://127.0.0.1:1"}, "starts its own server"),
        ("features", {}, "name one scenario"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(what, choices, reason, tmp_path):
    with pytest.raises(BadInput, match=reason):
        made(what, tmp_path, **choices)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("scenario", ["stop-word", "slot-routes", "mixed-apis"])
def test_a_healthy_build_passes_every_check(scenario, recent, tmp_path):
    code, said = played(made(scenario, tmp_path).folder, recent)
    assert code == 0, said
