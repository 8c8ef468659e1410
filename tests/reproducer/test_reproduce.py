import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest
from support import FIXTURES, PINNED, RECENT, eventually, turncheck_cli, turncheck_json, write

import turncheck
from turncheck.builds import sources
from turncheck.engine import cases
from turncheck.runtimes.llama_cpp.reproducer import driver
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM
from turncheck.system import paths

# Answers every POST with the status and body in its environment, for what no real server can be made to do.
DOUBLE = """
    import http.server, os, sys, time
    if "--help" in sys.argv:
        sys.exit()
    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, status, text):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())
        def do_GET(self):
            self.answer(200, "{}")
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            open(sys.argv[0] + ".asked", "w").close()
            time.sleep(float(os.environ.get("DELAY", 0)))
            if "BODY" not in os.environ:
                os._exit(1)
            self.answer(int(os.environ["STATUS"]), os.environ["BODY"])
    http.server.HTTPServer(("127.0.0.1", int(sys.argv[-1])), Handler).serve_forever()
"""
STORED = FIXTURES / "llama/run-v1"  # whose short-chat has a `prefill` finding
FIXES = [case for case in cases.all_shipped() if (case.file.source or "").startswith(RECENT)]
WITH_CLIENTS = {"PATH": str(Path(sys.executable).parent)}
BUGS = ["llama-window-batches", "llama-22083", "slot-file-damaged@attention", "llama-choices-window"]


def answer(prompt, **more):
    choices = [{"message": {"content": "a."}, "finish_reason": "stop"}]
    return json.dumps({"choices": choices, "usage": {"prompt_tokens": prompt}, **more})


def made(what, folder, **choices):
    return turncheck.reproduce(what, folder / "made", **choices)


def scenario_file(folder, text, name="own.yaml"):
    return write(folder, {name: f"version: 1\n{textwrap.dedent(text)}"}) / name


def command_and_environment(reproducer, *arguments, **variables):
    """Only python3 is on the path."""
    tools = reproducer.parent / "tools"
    if not tools.exists():
        tools.mkdir()
        (tools / "python3").symlink_to(os.path.realpath(sys.executable))
    environment = {"PATH": str(tools), "TMPDIR": str(reproducer.parent), **variables}
    return ["/bin/sh", reproducer / "reproduce.sh", *arguments], environment


def run_script(reproducer, *arguments, **variables):
    command, environment = command_and_environment(reproducer, *arguments, **variables)
    done = subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True, timeout=900)
    return done.returncode, done.stdout + done.stderr


def all_text(folder):
    return "".join(each.read_text(errors="replace") for each in folder.rglob("*") if each.is_file())


def lines_of_code(folder):
    return sum(len(each.read_text().splitlines()) for each in folder.rglob("*") if each.suffix in (".py", ".sh"))


@pytest.fixture
def double(tmp_path):
    file = write(tmp_path, {"double": f"#!{sys.executable}{textwrap.dedent(DOUBLE)}"}) / "double"
    file.chmod(0o755)
    return file


@pytest.fixture(scope="module")
def buggy_run(unpatched, tmp_path_factory):
    return turncheck.run(unpatched, *BUGS, out=tmp_path_factory.mktemp("buggy") / "run").folder


@pytest.mark.parametrize(
    ("scenario", "evidence"),
    [
        ("llama-window-batches", "turn 2, state: content: 'e.' (healthy: == 'm.')"),
        ("llama-22083", "turn 3, prefill: cached tokens"),
        ("slot-file-damaged@attention", "turn 4, alive: the server is still running: False"),
        ("llama-choices-window", "turn 1, errors: the request is answered: False"),
    ],
)
def test_each_finding_of_a_run_shows_in_a_short_script_that_works_anywhere(
    scenario, evidence, buggy_run, unpatched, tmp_path
):
    folder = shutil.move(made(buggy_run, tmp_path, scenario=scenario).folder, tmp_path / "it's $moved, é")
    code, printed = run_script(folder, unpatched)
    assert (code, evidence in printed.splitlines()[-1]) == (1, True), printed
    assert not [each for each in (paths.cache_root(), buggy_run.parent, unpatched) if str(each) in all_text(folder)]
    assert lines_of_code(folder) <= 400


@pytest.mark.parametrize(("flags", "expected"), [(["--swa-full"], 0), (["--swa-full", "-fa", "on"], 3)])
def test_a_workaround_can_be_tried_and_its_rounding_is_no_bug(flags, expected, buggy_run, unpatched, tmp_path):
    code, printed = run_script(made(buggy_run, tmp_path, scenario=BUGS[0]).folder, unpatched, *flags)
    assert code == expected, printed


@pytest.fixture(scope="module")
def with_every_fix():
    """The build that the shipped cases' own test makes, so that it is compiled only once."""
    patches = [patch for case in FIXES for patch in case.patches]
    run = turncheck.verify(source=FIXES[0].file.source, patches=patches, scenarios=["short-chat"], search=0)
    return run.cases[0].record.sides["after"].target


@pytest.mark.slow
@pytest.mark.parametrize("bug", [name for case in FIXES for name in case.file.must_fix])
def test_each_shipped_bug_is_there_without_its_patch_and_gone_with_it(bug, recent, with_every_fix, tmp_path):
    folder = made(bug, tmp_path).folder
    results = [run_script(folder, each, **WITH_CLIENTS) for each in (recent, with_every_fix)]
    assert [code for code, _ in results] == [1, 0], results
    assert lines_of_code(folder) <= 400


def test_a_shipped_bug_with_no_patch_is_there(recent, tmp_path):
    code, printed = run_script(made("llama-22083", tmp_path).folder, recent)
    assert code == 1, printed


@pytest.mark.parametrize("bug", ["llama-choices-order", "llama-responses-prefill"])
def test_the_official_client_judges_a_stream_where_it_is_installed(bug, recent, tmp_path):
    folder = made(bug, tmp_path).folder
    code, printed = run_script(folder, recent, **WITH_CLIENTS)
    assert (code, "errors of the official client: ['openai: " in printed.replace('"', "'")) == (1, True), printed
    assert "pip install openai" in (folder / "README.md").read_text()
    assert lines_of_code(folder) <= 400


@pytest.mark.parametrize(
    ("fault", "scenario"), [("unindexed", "over-responses"), ("untyped", "tool-call"), ("unclosed", "over-messages")]
)
def test_a_part_that_a_change_takes_from_a_response_is_asserted(fault, scenario, faulty, tmp_path):
    servers = faulty(fault), faulty("none")
    run = turncheck.verify(before=servers[1], after=servers[0], scenarios=[scenario]).folder
    folder = made(run, tmp_path, check="response").folder
    results = [run_script(folder, each) for each in servers]
    assert [code for code, _ in results] == [1, 0], results


def test_a_shipped_bug_needs_no_target(unpatched, tmp_path):
    code, printed = turncheck_json("reproduce", "short-chat", "--out", tmp_path / "made")
    assert (code, [each["code"] for each in printed["findings"]]) == (0, ["short-prompt"])
    assert "llama-cpp-python==0.3.21" in (tmp_path / "made/README.md").read_text()
    assert run_script(tmp_path / "made", unpatched)[0] == 1


def test_the_page_starts_with_the_symptom_and_has_what_is_known(buggy_run, tmp_path):
    folder = made(buggy_run, tmp_path, scenario=BUGS[0]).folder
    page = (folder / "README.md").read_text()
    assert page.startswith("# Wrong answer. A sliding-window model")
    facts = ["purges cells", "8646", "`-b 512`", "undo-purge.patch", "test_chat_completion.py", "forbids"]
    assert [each for each in facts if each not in page] == []
    assert page.index("## The regression test") < page.index("## As a script")
    assert (folder / "undo-purge.patch").is_file()


def test_a_workaround_in_the_environment_reaches_the_server(recent, tmp_path):
    folder = made("llama-mla-shift", tmp_path).folder
    assert [run_script(folder, recent, **each)[0] for each in ({}, {"LLAMA_ATTN_ROT_DISABLE": "1"})] == [1, 0]


def test_a_stored_run_of_the_first_release_opens(unpatched, tmp_path):
    assert run_script(made(STORED, tmp_path).folder, unpatched)[0] == 1


@pytest.mark.quick
def test_a_case_of_a_run_is_chosen_by_its_name(tmp_path):
    name = turncheck.report(STORED, out=tmp_path / "report").cases[0].name
    assert turncheck.reproduce(STORED, tmp_path / "made", case=name).script.is_file()
    with pytest.raises(turncheck.BadInput, match=f"this run has {name}"):
        turncheck.reproduce(STORED, tmp_path / "other", case="other")


@pytest.mark.parametrize(
    ("flag", "undone", "check"),
    [
        ("--ctx-checkpoints 0", "--ctx-checkpoints 8", "cost"),
        ("--reasoning-format none", "--reasoning-format auto", "answer"),
        ("--rope-freq-base 100", "--rope-freq-base 0", "answer"),
        ("--ctx-size 512", "--ctx-size 8192", "answered"),
    ],
)
def test_a_difference_is_held_to_what_was_before_the_change(flag, undone, check, unpatched, tmp_path):
    steps = "model: hybrid\nthinking: true\nsteps: [{user: {filler: 900}}, {edit: {at: end}}]"
    scenarios = [scenario_file(tmp_path, steps)]
    run = turncheck.verify(before=unpatched, after_args=[flag], scenarios=scenarios, out=tmp_path / "run")
    folder = made(run.folder, tmp_path, check=check).folder
    results = [run_script(folder, unpatched, *more) for more in ([], undone.split())]
    assert [code for code, _ in results] == [1, 0], results


def test_a_lost_call_is_asserted(unpatched, tmp_path):
    folder = made("tool-call", tmp_path, target=unpatched, server_args=["--skip-chat-parsing"]).folder
    assert [run_script(folder, unpatched, *more)[0] for more in ([], ["--no-skip-chat-parsing"])] == [1, 0]


def test_a_prompt_is_held_to_what_the_template_made_before(unpatched, tmp_path):
    text = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    text += "<|im_start|>assistant\n"
    write(tmp_path, {"old.jinja": text, "new.jinja": text.replace("{{ m.content }}", "{{ m.content | upper }}")})
    templates = {"before_template": tmp_path / "old.jinja", "after_template": tmp_path / "new.jinja"}
    run = turncheck.verify(before=unpatched, scenarios=["short-chat"], out=tmp_path / "run", **templates)
    folder = made(run.folder, tmp_path, check="prompt").folder
    results = [run_script(folder, unpatched, *more) for more in ([], ["--chat-template-file", tmp_path / "old.jinja"])]
    assert [code for code, _ in results] == [1, 0], results


def test_a_figure_of_the_log_is_asserted_and_a_silent_log_gives_no_verdict(unpatched, tmp_path):
    folder = made("llama-25070", tmp_path).folder
    tried = ([], ["--cache-type-k", "q4_0", "--cache-type-v", "q4_0", "--flash-attn", "on"], ["--log-disable"])
    results = [run_script(folder, unpatched, *more) for more in tried]
    assert [code for code, _ in results] == [1, 0, 3], results


def test_a_finding_at_which_the_script_would_stop_for_want_of_evidence_is_refused(unpatched, tmp_path):
    text = "steps: [user: Hi]\nthen: [{route: /props, has: {is_sleeping: null, total_slots: 2}}]"
    with pytest.raises(turncheck.BadInput, match="no plain assertion shows routes/"):
        made(scenario_file(tmp_path, text), tmp_path, target=unpatched)


def test_an_answer_of_another_route_is_asserted(unpatched, tmp_path):
    text = "steps: [user: Hi]\nthen: [{route: /props, has: {total_slots: 2}}]"
    folder = made(scenario_file(tmp_path, text), tmp_path, target=unpatched).folder
    assert [run_script(folder, unpatched, *more)[0] for more in ([], ["--parallel", "2"])] == [1, 0]


@pytest.mark.parametrize(
    "scenario", ["tool-call-streamed", "mixed-apis@attention", "together@attention", "context-shift"]
)
def test_the_script_of_a_healthy_run_passes_on_that_build(scenario, unpatched, tmp_path):
    reproducer = made(scenario, tmp_path, target=unpatched)
    code, printed = run_script(reproducer.folder, unpatched)
    assert (reproducer.findings, code, "ok      state" in printed) == ([], 0, True), printed
    assert "No bug was seen" in (reproducer.folder / "README.md").read_text()
    assert lines_of_code(reproducer.folder) <= 400


def test_the_script_of_a_healthy_run_fails_where_less_holds(unpatched, tmp_path):
    steps = "model: attention\nsteps: [{user: {filler: 900}}, {user: b, disconnect: true}, {user: c}, {user: d}]"
    folder = made(scenario_file(tmp_path, steps), tmp_path, target=unpatched).folder
    results = [run_script(folder, unpatched, *more) for more in ([], ["--no-cache-prompt"])]
    assert [code for code, _ in results] == [0, 1], results


def test_a_finding_with_no_plain_assertion_is_refused(buggy_run, tmp_path):
    run = shutil.copytree(buggy_run, tmp_path / "run")
    [file] = run.glob(f"*/*{BUGS[1]}/target/history.json")
    history = json.loads(file.read_text())
    history["turns"][0]["response"]["malformed"] = ["the stream has no end"]
    file.write_text(json.dumps(history))
    with pytest.raises(turncheck.BadInput, match="no plain assertion shows protocol/malformed-response"):
        made(run, tmp_path, check="protocol")
    assert [each.check for each in made(run, tmp_path, scenario=BUGS[1]).findings] == ["prefill"]


def test_the_sizes_of_n_grams_get_the_names_that_each_build_has(prebuilt, tmp_path):
    folder = made("llama-21233", tmp_path, target=prebuilt(8224)).folder
    assert [run_script(folder, prebuilt(each))[0] for each in (8224, 9222)] == [1, 0]


def test_the_test_for_upstream_fails_only_with_the_bug(buggy_run, unpatched, tmp_path):
    tree = tmp_path / "tree"
    utils = sources.read(PINNED, UPSTREAM).tree.files["tools/server/tests/utils.py"].path.read_bytes()
    write(tree, {"utils.py": utils, "wget.py": ""})  # it imports that, and nothing here is downloaded
    for name in BUGS:
        turncheck.reproduce(buggy_run, tree / "unit" / name, scenario=name)
    turncheck.reproduce("tool-call", tree / "unit/healthy", target=unpatched)
    plain = tree / "unit" / BUGS[0] / "test_llama_window_batches.py"
    with_workaround = plain.read_text().replace(
        "    server.start()\n", "    server.n_batch = 512\n    server.start()\n"
    )
    plain.with_name("test_workaround.py").write_text(with_workaround)
    environment = os.environ | {"LLAMA_SERVER_BIN_PATH": unpatched, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-rA", "-v", "--basetemp", tmp_path / "temp", "unit"]
    printed = subprocess.run(
        command, cwd=tree, env=environment | {"PORT": str(free_port())}, capture_output=True, text=True, timeout=900
    ).stdout
    assert [f"FAILED unit/{name}/" in printed for name in BUGS] == [True] * len(BUGS), printed
    assert "PASSED unit/healthy/test_tool_call.py" in printed
    assert f"PASSED unit/{BUGS[0]}/test_workaround.py" in printed
    assert [
        each
        for each in ("{'content': 'e.'} != {'content': 'm.'}", "assert 1516 >=", "assert 500 == 200")
        if each not in printed
    ] == []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.mark.parametrize("scenario", BUGS)
def test_a_server_that_gives_no_evidence_gives_no_verdict(scenario, buggy_run, double, tmp_path):
    folder = made(buggy_run, tmp_path, scenario=scenario).folder
    responses = [(401, "who?"), (200, "{}"), (200, "[1]"), (200, answer(3)), (200, answer(783))]
    results = [run_script(folder, double, STATUS=str(status), BODY=body) for status, body in responses]
    results.append(run_script(folder, double))  # which dies on the first request
    assert [code for code, _ in results] == [3] * len(results), results


@pytest.mark.quick
def test_an_error_that_ends_an_anthropic_stream_is_read_as_one():
    stream = 'event: error\ndata: {"code": 500, "message": "no", "type": "server_error"}\n\n'
    assert driver.read(200, stream)["answered"] is False


@pytest.mark.quick
def test_a_server_that_does_not_start_and_a_damaged_folder_give_no_verdict(tmp_path):
    folder = made(STORED, tmp_path).folder
    assert [run_script(folder, *each)[0] for each in ([], ["/no/such"], [shutil.which("true")])] == [2, 2, 3]
    (folder / "reproducer/driver.py").write_text("cut (")
    assert run_script(folder, shutil.which("true"))[0] == 3


@pytest.mark.quick
@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_stops_the_server_and_its_wrapper(sign, double, tmp_path):
    wrapper = write(tmp_path, {"wrapper": f'#!/bin/sh\n"{double}" "$@"\nexit $?\n'}) / "wrapper"
    wrapper.chmod(0o755)
    command, environment = command_and_environment(made(STORED, tmp_path).folder, wrapper, DELAY="600")
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as script:
        eventually((tmp_path / "double.asked").exists)
        started = psutil.Process(script.pid).children(recursive=True)
        script.send_signal(sign)
        assert script.wait(120) == 130
    assert len(started) == 2
    eventually(lambda: not [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE])


def test_a_scenarios_text_stays_text_and_out_of_the_page_and_its_secrets_stay_out(unpatched, tmp_path):
    key, harm = "sk-" + "A1b2" * 8, '$(touch harmed) `touch harmed` \'""" {{ 7 * 7 }} <script>'
    step = {"user": f"{harm} key={key} my diagnosis", "expect": {"reply": "my diagnosis"}}
    scenario = {"version": 1, "description": f"{harm} /home/me/x.log of my diagnosis", "steps": [step]}
    name = "$(touch harmed)'.yaml"
    done = turncheck_cli(
        "reproduce",
        write(tmp_path, {name: json.dumps(scenario)}) / name,
        "--target",
        unpatched,
        "--out",
        tmp_path / "made",
    )
    assert "the text of your conversation" in done.stdout, done.stderr
    folder = tmp_path / "made"
    body = json.loads((folder / "requests/01.json").read_text())
    assert body["messages"][0]["content"] == f"{harm} key={'x' * len(key)} my diagnosis"
    assert not [each for each in (key, "/home/me") if each in all_text(folder)]
    assert not [each for each in ("<script>", "diagnosis") if each in (folder / "README.md").read_text()]
    assert "harmed)" not in "".join(each.read_text() for each in folder.glob("*.[sp][hy]"))


@pytest.mark.quick
def test_no_file_of_the_user_is_overwritten(tmp_path):
    write(tmp_path, {"made/notes.txt": "mine", "other/test_short_chat.py": "mine"})
    assert made(STORED, tmp_path).script.exists()
    assert (tmp_path / "made/notes.txt").read_text() == "mine"
    done = turncheck_cli("reproduce", STORED, "--out", tmp_path / "other")
    assert (done.returncode, "already has test_short_chat.py" in done.stderr) == (2, True)
    assert [(each.name, each.read_text()) for each in (tmp_path / "other").iterdir()] == [
        ("test_short_chat.py", "mine")
    ]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("what", "choices", "reason"),
    [
        (FIXTURES / "flm/run-v1", {"scenario": "flm-disconnect"}, "no plain assertion"),
        (STORED, {"scenario": "absent"}, "it has findings in short-chat"),
        ("tool-call", {}, "give one with --target"),
        ("template-Qwen3-Coder", {}, "give one with --target"),
        ("short-chat", {"scenario": "short-chat"}, "is no run folder"),
        ("short-chat", {"target": "http://127.0.0.1:1"}, "starts its own server"),
        ("features", {}, "name one scenario"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(what, choices, reason, tmp_path):
    with pytest.raises(turncheck.BadInput, match=reason):
        made(what, tmp_path, **choices)
    assert not (tmp_path / "made").exists()
