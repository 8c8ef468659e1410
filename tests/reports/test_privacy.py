"""What gets posted holds no text of the user's conversations, and no report holds a secret."""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from small_templates import APPENDS, template
from support import commit, git, serving, turncheck_cli, turncheck_json, write

import turncheck
from turncheck.reports import FILES, POSTED
from turncheck.store import privacy
from turncheck.store.folder import RunFolder
from turncheck.store.judgement import judge_folder
from turncheck.store.record import CaseRecord, Failure, RunRecord, ScenarioRecord

# Each text is one word over and over, so that any excerpt of it has that word.
CANARIES = {
    "system": "zebra",
    "user": "quokka",
    "tool": "walrus",
    "argument": "ocelot",
    "result": "narwhal",
    "reply": "ibex",
}
TEXTS = {part: f"{word} " * 30 for part, word in CANARIES.items()}
CALL = {"name": "walrus_walrus_walrus", "arguments": json.dumps({"ocelot": TEXTS["argument"]})}
REQUEST = {
    "max_tokens": 4,
    "tools": [{"type": "function", "function": {"name": CALL["name"], "parameters": {"type": "object"}}}],
    "messages": [
        {"role": "system", "content": TEXTS["system"]},
        {"role": "user", "content": TEXTS["user"]},
        {"role": "assistant", "content": "", "tool_calls": [{"id": "a", "type": "function", "function": CALL}]},
        {"role": "tool", "tool_call_id": "a", "content": TEXTS["result"]},
        {"role": "assistant", "content": TEXTS["reply"]},
        {"role": "user", "content": TEXTS["user"]},
    ],
}
RAISES = "{% if 'quokka' in message.content %}{{ raise_exception('cannot take ' + message.content) }}{% endif %}"
# A changed template for each part, which makes the evidence quote that part.
TEMPLATES = {
    "system": template(messages="messages if message.role != 'system'"),
    "user": template(thought=RAISES),
    "tool": APPENDS.replace("{{ call.function.name }}", "f"),
    "argument": APPENDS.replace("{{ call.function.arguments | tojson }}", "{}"),
    "result": template(content="{% if message.role != 'tool' %}{{ message.content }}{% endif %}"),
    "reply": template(content="{% if message.role != 'assistant' %}{{ message.content }}{% endif %}"),
}


def canaries_in(text):
    return {word for word in CANARIES.values() if word in text}


def all_text_of(folder):
    return "".join(each.read_text(errors="replace") for each in folder.rglob("*") if each.is_file())


@pytest.fixture
def private(tmp_path):
    """Under the name of a shipped scenario, which must not make it pass for one."""
    write(tmp_path, {"request.json": json.dumps(REQUEST)})
    assert turncheck_cli("import", tmp_path / "request.json", "--out", tmp_path / "short-chat.yaml").returncode == 0
    return tmp_path / "short-chat.yaml"


@pytest.fixture
def verify(unpatched, tmp_path):
    def run(changed, *flags, **env):
        write(tmp_path, {"before.jinja": APPENDS, "after.jinja": changed})
        sides = ["--before", unpatched, "--before-template=before.jinja", "--after-template=after.jinja"]
        outputs = ["--out=run", "--artifact=artifact", "--github"]
        env = os.environ | {"GITHUB_STEP_SUMMARY": str(tmp_path / "job.md"), "GITHUB_ACTIONS": ""} | env
        return turncheck_cli("verify", *sides, *outputs, *flags, cwd=tmp_path, env=env)

    return run


def posted(done, folder):
    annotations = re.findall("^::.*", done.stdout, re.MULTILINE)
    assert annotations
    texts = {name: (folder / "run" / name).read_text() for name in POSTED}
    return texts | {"annotations": "\n".join(annotations), "job": (folder / "job.md").read_text()}


@pytest.mark.parametrize("part", TEMPLATES)
def test_private_text_is_shown_locally_and_never_posted(verify, private, tmp_path, part):
    done = verify(TEMPLATES[part], "--scenario", private)
    assert done.returncode in (1, 3), done.stderr
    for local in (done.stdout, *((tmp_path / "run" / name).read_text() for name in FILES.keys() - POSTED)):
        assert CANARIES[part] in local
    for name, text in posted(done, tmp_path).items():
        assert not canaries_in(text), name
        assert re.search(r"short-chat.*turn 1(?s:.*)\d+ characters left out", text), name
    assert not canaries_in(all_text_of(tmp_path / "artifact"))


def test_it_is_posted_when_the_user_asks(verify, private, tmp_path):
    done = verify(TEMPLATES["system"], "--scenario", private, "--quote")
    assert all("zebra" in text for text in [*posted(done, tmp_path).values(), all_text_of(tmp_path / "artifact")])
    # Whoever judges the run again has to ask too.
    for flags in ([], ["--quote"]):
        turncheck_cli("report", tmp_path / "run", "--out", tmp_path / "again", *flags)
        assert ("zebra" in (tmp_path / "again/summary.md").read_text()) == bool(flags)


@pytest.mark.parametrize("form", ["--verbose", "--json"])
def test_a_runners_log_counts_as_posted(verify, private, form):
    done = verify(TEMPLATES["system"], "--scenario", private, form, GITHUB_ACTIONS="true")
    assert ("characters left out" in done.stdout, canaries_in(done.stdout + done.stderr)) == (True, set())


def test_shipped_and_generated_scenarios_are_quoted_and_uploaded_whole(verify, tmp_path):
    done = verify(TEMPLATES["system"], "--scenario=tool-call", "--generate=1", "--seed=1")
    assert all("left out" not in text for text in posted(done, tmp_path).values())
    assert "behind '" in (tmp_path / "job.md").read_text()
    run, artifact = (
        {each.relative_to(folder): each.read_bytes() for each in folder.rglob("[!.]*") if each.is_file()}
        for folder in (tmp_path / "run", tmp_path / "artifact")
    )
    assert run == artifact


def test_a_copy_without_the_private_scenarios_is_no_pass(verify, private, tmp_path):
    assert verify(APPENDS, "--scenario", private.rename(tmp_path / "mine.yaml"), "--scenario=tool-call").returncode == 0
    code, result = turncheck_json("report", tmp_path / "artifact")
    (case,) = result["cases"]
    assert (code, list(case["turns"])) == (3, ["tool-call"])
    assert "leaves out mine as private; run with --quote" in case["doubts"][0]


def test_the_log_of_a_server_at_a_url_is_private(unpatched, tmp_path):
    with serving(unpatched, tmp_path, "version: 1\nsteps: [{user: a}]") as server:
        flags = ["--log", tmp_path / "server.log", "--out", tmp_path / "run", "--artifact", tmp_path / "artifact"]
        turncheck_cli("run", server.url, "short-chat", *flags)
    assert {each.name for each in (tmp_path / "artifact").rglob("*")} == {"run.json", *POSTED}
    assert "log: slot" not in all_text_of(tmp_path / "artifact")


def assert_only_local(run, folder, canary):
    """Of `run`'s arguments. The canary must reach the local report, or else the test would prove nothing."""
    env = os.environ | {"GITHUB_STEP_SUMMARY": str(folder / "job.md"), "GITHUB_ACTIONS": "true"}
    done = turncheck_cli("run", *run, "--out=run", "--artifact=artifact", "--github", "-v", cwd=folder, env=env)
    assert canary in (folder / "run/result.json").read_text(), done.stdout + done.stderr
    again = turncheck_cli("report", "run", "--out=again", "--github", "--json", cwd=folder, env=env)
    logs = {"log": done.stdout + done.stderr, "json": again.stdout + again.stderr}
    for name, text in (posted(done, folder) | logs | {"artifact": all_text_of(folder / "artifact")}).items():
        assert canary not in text, name


@pytest.mark.parametrize(
    "step",
    [
        {"expect": {"reply": "zebra"}},
        {"body": {"response_format": {"type": "zebra"}}},
        {"body": {"tool_choice": "zebra"}, "stream": True},
        {"then": [{"route": "/tokenize", "body": {"content": "a"}, "has": {"zebra": 1}}]},
    ],
    ids=["an expectation", "a refusal", "a refused stream", "another route"],
)
def test_the_other_parts_of_a_scenario_are_private_too(unpatched, tmp_path, step):
    step = {"user": "zebra", "chat": "zebra", **step}
    then = {"then": step.pop("then")} if "then" in step else {}
    write(tmp_path, {"mine.yaml": json.dumps({"version": 1, "description": "zebra", "steps": [step], **then})})
    assert_only_local([unpatched, "mine.yaml"], tmp_path, "zebra")


def _choice(**choice):
    return json.dumps({"choices": [{"message": {"content": "a"}, "finish_reason": "stop"} | choice]})


def _call(name, arguments):
    call = {"id": "a", "type": "function", "function": {"name": name, "arguments": arguments}}
    return _choice(message={"tool_calls": [call]}, finish_reason="tool_calls")


ECHOES = {  # a status, a content type, and a body that repeats the user's text at %s
    "an error": (400, "application/json", '{"error": {"message": "cannot take %s", "type": "%s"}}'),
    "a proxy's page": (502, "text/html", "<p>%s</p>"),
    "an error in a stream": (200, "text/event-stream", 'data: {"error": {"message": "%s"}}\n\n'),
    "no JSON": (200, "application/json", "%s"),
    "a finish reason": (200, "application/json", _choice(finish_reason="%s")),
    "a tool's name": (200, "application/json", _call("%s", "{}")),
    "a call's arguments": (200, "application/json", _call("f", "%s")),
}


@pytest.mark.quick
@pytest.mark.parametrize("echo", ECHOES)
def test_what_a_server_echoes_is_private(tmp_path, echo):
    status, content_type, body = ECHOES[echo]

    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, "application/json", '{"data": [{"id": "m"}]}')

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "zebra" in (text := request["messages"][-1]["content"]):
                self.reply(status, content_type, body.replace("%s", text))
            else:
                self.reply(200, "application/json", _choice())

        def reply(self, status, content_type, content):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(content.encode())

        def log_message(self, *_):
            pass

    scenario = {"version": 1, "stream": "stream" in echo, "tools": [{"name": "f"}], "steps": [{"user": "zebra"}]}
    write(tmp_path, {"mine.yaml": json.dumps(scenario)})
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            assert_only_local([url, "mine.yaml", "--runtime=openai", "--model=m"], tmp_path, "zebra")
        finally:
            server.shutdown()


def test_the_scenario_that_diagnose_makes_from_a_log_has_none_of_its_text(unpatched, tmp_path):
    scenario = {"version": 1, "system": TEXTS["system"], "steps": [{"user": TEXTS["user"]}] * 2}
    write(tmp_path, {"mine.yaml": json.dumps(scenario)})
    turncheck_cli("run", unpatched, "mine.yaml", "--server-arg=--verbose", "--no-state", "--out=run", cwd=tmp_path)
    (log,) = (tmp_path / "run").rglob("server.log")
    assert "quokka" in log.read_text()
    done = turncheck_cli("diagnose", log, "--out", tmp_path / "made")
    assert "steps:" in all_text_of(tmp_path / "made")
    assert not canaries_in(done.stdout + all_text_of(tmp_path / "made"))


@pytest.mark.quick
@pytest.mark.parametrize("had_begun", [False, True])
def test_a_failure_of_the_whole_case_is_private_once_a_conversation_has_begun(tmp_path, had_begun):
    scenarios = [ScenarioRecord(name="mine", folder="01-mine")] if had_begun else []
    failure = Failure(message="cannot take zebra", quoted=["zebra"])
    case = CaseRecord(name="run", folder="01-run", runtime="openai", scenarios=scenarios, failure=failure)
    record = RunRecord(turncheck="0", kind="run", created="today", allowance=0, cases=[case])
    (tmp_path / "run").mkdir()
    RunFolder(tmp_path / "run").save(record)
    outcome = judge_folder(RunFolder(tmp_path / "run"), is_live=False)
    privacy.copy_for_posting(outcome, tmp_path / "artifact", POSTED)
    for text in (*(FILES[name](outcome) for name in POSTED), all_text_of(tmp_path / "artifact")):
        assert ("zebra" in text) != had_begun


@pytest.mark.quick
def test_a_scenario_added_to_a_checkout_is_private(tmp_path, monkeypatch):
    git(tmp_path, "init")
    commit(tmp_path, {"scenarios/ours.yaml": ""})
    write(tmp_path, {"scenarios/mine.yaml": ""})
    monkeypatch.setattr(privacy, "shipped", tmp_path.joinpath)
    monkeypatch.setattr(privacy, "_added_to_checkout", privacy._added_to_checkout.__wrapped__)
    records = [ScenarioRecord(name=name, folder="01", shipped=True) for name in ("ours", "mine", "mine@sliding")]
    assert list(map(privacy.is_private, records)) == [False, True, True]


def test_a_key_whose_prefix_an_excerpt_cuts_off_reaches_no_report(verify, tmp_path):
    key = "Zq8Lm0pWx4Tn7Rb2Vc5Yd9Kf3Hg6Js1A"
    write(tmp_path, {"key.yaml": f"version: 1\nsteps: [{{user: my key is sk-proj-{key}}}, {{user: more}}]"})
    added = "{{ message.content }}{% if message.role == 'user' %}!{% endif %}"
    done = verify(template(content=added), "--scenario=key.yaml", "--quote", "--verbose")
    for text in (done.stdout, *((tmp_path / "run" / name).read_text() for name in FILES)):
        assert "behind " in text
        assert not [start for start in range(len(key) - 5) if key[start : start + 6] in text]


def test_a_password_in_a_failed_builds_log_reaches_no_report(tmp_path, own_cache):
    script = "echo 'error: curl --user deploy:Tr0ub4dor3xyz https://example.invalid/a failed'; exit 1"
    source = write(tmp_path / "source", {"build.sh": script})
    outcome = turncheck.run(source, "short-chat", build_command="sh build.sh", build_result="server")
    for name in FILES:
        text = (outcome.folder / name).read_text()
        assert ("curl --user deploy:" in text, "Tr0ub4dor" in text) == (True, False), name
