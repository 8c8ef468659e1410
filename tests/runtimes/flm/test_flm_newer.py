"""What was read in FLM's newer source, and reproducers for a URL. No FLM runs here: the servers are doubles."""

import contextlib
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import FIXTURES, write

import turncheck
from turncheck.commands import verify
from turncheck.engine import cases
from turncheck.history import History
from turncheck.reports import diagnosis
from turncheck.runtimes.flm import runtime, server
from turncheck.settings import Settings

pytestmark = pytest.mark.quick
RECORDED = cases.find("stale-checkpoint").folder / cases.RECORDED_RUN


@contextlib.contextmanager
def double(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, '{"version": "1"}')

        def do_POST(self):
            self.reply(*answer(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))

        def reply(self, status, text):
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if text.startswith("data:") else "application/json")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{listening.server_port}"
        finally:
            listening.shutdown()


def with_a_prefix_cache(first=-0.5, drift=0):
    """A token is a character. `first` is the log-probability of a cold run's likeliest, and a resume adds `drift`."""
    saved = []

    def answer(route, body):
        if route != "/v1/chat/completions":
            saved.clear()
            return 200, "{}"
        prompt, count = "".join(each["content"] or "" for each in body["messages"]), min(body["max_tokens"], 40)
        cached = max((len(each) for each in saved if prompt[:-1].startswith(each)), default=0)
        saved.append(prompt)
        rivals = [{"token": "a", "logprob": first + drift * bool(cached)}, {"token": "b", "logprob": -2}]
        tokens = {"content": [{**rivals[0], "top_logprobs": rivals}] * count} if body.get("logprobs") else None
        message = {"delta" if body.get("stream") else "message": {"role": "assistant", "content": "a" * count}}
        usage = {"prompt_tokens": len(prompt), "completion_tokens": count}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        whole = json.dumps({"choices": [{**message, "logprobs": tokens, "finish_reason": "length"}], "usage": usage})
        return 200, f"data: {whole}\n\ndata: [DONE]\n\n" if body.get("stream") else whole

    return answer


@pytest.mark.parametrize(
    ("model", "statuses"),
    [({}, ["pass"] * 3), ({"drift": 0.1}, ["pass", "fail", "fail"]), ({"first": -2}, ["unknown"] * 3)],
    ids=["healthy", "a wrong resume", "a model that computes nothing"],
)
def test_state_is_judged_where_flm_gives_probabilities(model, statuses, monkeypatch):
    monkeypatch.setattr(server, "CLEARING_SECONDS", 0)
    with double(with_a_prefix_cache(**model)) as url:
        (case,) = turncheck.run(url, "short-chat", runtime="flm", model="qwen3.5:4b").cases
    assert [each.status for each in case.results if each.check == "state"] == statuses


@pytest.mark.parametrize("message", ["Prompt does not fit in the context window: 9", "Prefill failed (see server log)"])
def test_newer_refusals_may_be_overflows(message):
    assert re.search(server.DIALECT.too_long, message)


NEWER_LOG = """\
[FLM]  Start prefill...
[FLM]  No saved prefix matches: nothing is saved, yet; prefilling 9120 tokens
[FLM]  Prefill chunk 1/2 with 4096 tokens
[FLM]  Prefill chunk 2/2 with 4000 tokens
[FLM]  Prefill chunk 1/1 with 1024 tokens
[FLM]  Start generating...
[FLM]  Start prefill...
[FLM]  Prefix cache: resuming at 9120 of 9245 tokens
[FLM]  Prefill chunk 1/1 with 125 tokens
"""


@pytest.mark.parametrize("text", [NEWER_LOG, (FIXTURES / "reports/flm-prefix-cache.log").read_text()], ids=range(2))
def test_prefix_lines_follow_the_start_of_the_prefill(text, tmp_path):
    found = turncheck.diagnose(write(tmp_path, {"flm.log": text}) / "flm.log")
    assert [(each.reused, each.prefilled) for each in found.requests] == [(0, 9120), (9120, 125)]
    assert found.exit_code == 0


@pytest.mark.parametrize("tag", ["qwen3.6-moe", "qwen3.6-moe:35b-a3b"])
def test_the_full_tag_is_advised_only_to_those_who_sent_a_short_one(tag, tmp_path):
    lines = (FIXTURES / "flm/before/server.log").read_text().replace('"qwen3.6-moe"', f'"{tag}"').split("\n")
    found = turncheck.diagnose(write(tmp_path, {"flm.log": "\n".join(lines[:101])}) / "flm.log")
    said = str([*diagnosis.as_json(found)])
    assert ("full model tag" in said, "verify stale-checkpoint" in said) == (":" not in tag, True)


@pytest.mark.parametrize("scenario", ["flm-short-tag", "flm-api-chat-between"])
def test_a_reproducer_tells_the_recorded_sides_apart(scenario, tmp_path, monkeypatch):
    monkeypatch.setattr(server, "CLEARING_SECONDS", 0)
    script = turncheck.reproduce(RECORDED, tmp_path / "bug", scenario=scenario).script
    assert 'curl -sS "$URL/v1/chat/completions"' in script.with_name("README.md").read_text()

    def exit_code(side):
        (path,) = RECORDED.glob(f"*/*-{scenario}/{side}/history.json")
        turns = History.model_validate_json(path.read_bytes()).turns

        def answer(_, body):
            return next((each.response.status, each.response.body) for each in turns if each.request.body == body)

        with double(answer) as url:
            return subprocess.run(["sh", script, url]).returncode

    assert (exit_code("before"), exit_code("after")) == (1, 0)
    wrong = [["http://127.0.0.1:1"], ["flm"], []]
    assert [subprocess.run(["sh", script, *each]).returncode for each in wrong] == [3, 3, 2]


CLASSES = ["gemma4e", "gpt_oss", "lfm2", "llama3", "nanbeige", "qwen3", "qwen3_5vl", "qwen3_6_moe"]
COUNT = "        this->total_tokens = restore_idx;\n"
RESTORE = f"\n    if (meta_info.restore_allowed) {{\n{COUNT}\n"


def planned(folder, classes):
    """On a source that has only lines which the report quotes."""
    files = {f"src/common/AutoModel/modeling_{name}.cpp": text for name, text in classes.items()}
    change = verify.Change(source=str(write(folder / "source", files)))
    settings = Settings(runtime=runtime.Flm.name, build_command="true", build_result="flm")
    plan = verify.plan_case(1, cases.find("stale-checkpoint"), change, settings, folder / "scratch")
    return plan.sides["after"].patches[-1].path.stem, [each.split("modeling_")[1] for each in plan.record.unpatched]


def test_each_version_gets_its_series_and_the_classes_left_are_named(tmp_path):
    ten = dict.fromkeys(CLASSES, RESTORE) | {"qwen3": RESTORE * 3}
    assert planned(tmp_path / "1", ten) == ("other-model-classes", [])
    assert planned(tmp_path / "2", ten | {"qwen3_5_omni": RESTORE, "new": RESTORE}) == ("omni-class", ["new.cpp"])
    assert planned(tmp_path / "3", ten | {"qwen3": RESTORE * 4}) == ("other-model-classes", ["qwen3.cpp"])
    later = {"qwen3_6_moe": f"\n{COUNT}\n", "qwen3": RESTORE}
    assert planned(tmp_path / "4", later) == ("discard-after-restore", ["qwen3.cpp"])
    with pytest.raises(turncheck.BadInput, match=r"(?s)run on v0\.9\.45.*only read against a later"):
        planned(tmp_path / "5", {"qwen3_6_moe": "\n"})
