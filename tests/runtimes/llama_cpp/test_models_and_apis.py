"""The four generated models, the three APIs and the richer conversations, on the real server."""

import os

import pytest
from support import FAULTS, PINNED, turncheck_cli, turncheck_json, write

import turncheck
from turncheck.http.client import Client
from turncheck.runtimes.launch import wait_until_ready
from turncheck.runtimes.llama_cpp.models import generated
from turncheck.scenario.schema import FAMILIES
from turncheck.system import machine, process


def turns_of(outcome, index=0):
    return outcome.cases[0].scenarios[index].histories["target"].turns


def run_text(target, folder, text, **settings):
    return turncheck.run(target, write(folder, {"s.yaml": f"version: 1\n{text}"}) / "s.yaml", **settings)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_model_calls_answers_and_is_judged_by_every_check(unpatched, family):
    outcome = turncheck.run(unpatched, f"tool-call@{family}", f"edit-after-checkpoint@{family}")
    assert (outcome.findings, outcome.cases[0].unknown, outcome.exit_code) == ([], [], 0)
    assert [turn.response.finish_reason for turn in turns_of(outcome)] == ["tool_calls", "stop", "stop"]


@pytest.mark.slow
def test_each_model_is_sensitive_to_a_damaged_cache(tmp_path):
    text = (
        "version: 1\nthinking: true\npreserve_thinking: true\nserver: {ram_cache: true}\n"
        "steps: [{user: {filler: 600}}, {aside: {filler: 600}}, {user: Go on.}]"
    )
    scenario = write(tmp_path, {"back.yaml": text}) / "back.yaml"
    outcome = turncheck.verify(
        source=PINNED, patches=[FAULTS / "ram-cache.patch"], scenarios=[scenario], families=FAMILIES
    )
    regressed = {(each.check, each.scenario) for each in outcome.cases[0].comparison.regressed}
    assert regressed == {("state", name) for name in ("back", "back@recurrent", "back@sliding", "back@attention")}


def test_a_users_change_runs_on_all_four_models(unpatched):
    code, result = turncheck_json("verify", "--before", unpatched, "--after", unpatched, "--shard=2/23")
    (case,) = result["cases"]
    assert (code, case["verdict"]) == (0, "unaffected")
    assert len({name.partition("@")[2] for name in case["turns"]}) > 1
    assert "GPUs" in case["not_covered"]
    assert {"speculative decoding", "images", "LoRA adapters"} & set(case["not_covered"])  # one shard has few features


@pytest.mark.parametrize(("asked", "long_ones"), [((), 1), (FAMILIES, 5)])
def test_long_conversations_are_spread_over_the_models_when_asked(unpatched, asked, long_ones):
    outcome = turncheck.verify(before=unpatched, after=unpatched, families=asked, generate=0, shard="99/99")
    planned = outcome.cases[0].record.planned
    assert {"short-chat@sliding", "long-tool-loop@sliding", "agent-session"} <= set(planned)
    assert (
        sum(name.startswith(("long-chat", "long-tool", "agent")) and name.endswith("@sliding") for name in planned)
        == long_ones
    )


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_another_api_gives_the_same_counts(unpatched, api):
    chat, other = (turncheck.run(unpatched, "tool-call", "tool-call-streamed", api=each) for each in ("chat", api))
    known = {"breaks-client"} if api == "responses" else set()  # this build's streams have no `output_index`
    assert ({each.code for each in other.findings}, other.cases[0].unknown) == (known, [])
    for index in (0, 1):
        counts = [
            [(turn.counts.prompt, turn.counts.cached) for turn in turns_of(each, index)] for each in (chat, other)
        ]
        assert counts[0] == counts[1]
        assert bool(turns_of(other, index)[0].response.tool_calls) == (api == "responses")


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_another_api_shows_a_real_fault_and_a_real_overflow(unpatched, api):
    outcome = turncheck.run(unpatched, "short-chat", "context-limit", api=api)
    assert [each.key for each in outcome.findings] == [("short-chat", "prefill", 2)]
    assert turns_of(outcome, 1)[3].response.too_long


def test_a_build_that_takes_template_options_only_over_chat_is_no_finding(prebuilt):
    outcome = turncheck.run(prebuilt(8224), "identical-resend@attention", api="messages")
    assert (outcome.findings, "translation" in {each.check for each in outcome.cases[0].unknown}) == ([], True)


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_another_api_shows_a_corrupt_state(api):
    (case,) = turncheck.verify("hybrid-checkpoint-as-reported", scenarios=["edit-at-checkpoint"], api=api).cases
    assert ("edit-at-checkpoint", "state", 3) in [each.key for each in case.comparison.regressed]


def test_concurrent_requests_and_a_disconnect_while_generating(unpatched, tmp_path):
    steps = "[{user: {filler: 700}}, {user: {filler: 900}, chat: b, concurrent: true}, "
    steps += "{user: a, disconnect: generation}, {user: b}]"
    outcome = run_text(unpatched, tmp_path, f"server: {{slots: 2, unified: true}}\nsteps: {steps}")
    first, second, left, last = turns_of(outcome)
    assert (first.overlapped, second.overlapped, left.response.ended, last.answered) == (True, True, "abandoned", True)
    assert last.events
    compared = {each.turn for each in outcome.cases[0].results if (each.check, each.status) == ("state", "pass")}
    assert (outcome.exit_code, compared) == (0, {1, 2, 4})


def test_a_refused_request_is_abandoned_without_waiting_for_its_prefill(unpatched, tmp_path):
    steps = "[{user: a}, {user: b, body: {tool_choice: other}, disconnect: true}, {user: c}]"
    _, left, last = turns_of(run_text(unpatched, tmp_path, f"steps: {steps}", timeout=10**6))
    assert (left.response.ended, last.answered) == ("abandoned", True)


def test_lengths_and_edits_land_on_batch_and_window_boundaries(unpatched, tmp_path):
    steps = "[{user: {filler: 700}, pad_to_batch: 1}, {edit: {at: batch, older: 1}}, {edit: {at: window, offset: 1}}]"
    first, at_batch, at_window = turns_of(
        run_text(unpatched, tmp_path, f"model: sliding\nserver: {{batch: 64}}\nsteps: {steps}")
    )
    assert (first.length, at_batch.prompt.shared, at_window.prompt.shared) == (769, 639, 769 - 128)


def test_the_openai_runtime_on_what_llama_server_offers(turncheck_server):
    code, result = turncheck_json("run", turncheck_server.url, "identical-resend", "--runtime=openai")
    assert (code, result["findings"]) == (0, [])
    assert {each["check"] for each in result["runs"][0]["unknown"]} == {"checkpoint-log", "counters"}
    assert result["runs"][0]["turns"]["identical-resend"]["target"][1]["prefilled"] == 4


def test_the_api_key_comes_from_the_environment_and_is_never_stored(unpatched, tmp_path):
    if unpatched.startswith("image:"):
        pytest.skip("needs a native build")
    port, log = machine.free_port(), tmp_path / "log"
    command = [unpatched, "-m", str(generated.path("hybrid")), "--port", str(port), "--api-key", "hunter2"]
    flags = ["run", f"http://127.0.0.1:{port}/v1", "tool-call", "--runtime=openai", "--out"]
    with process.start(command, log, {}) as running:
        wait_until_ready(running, lambda: bool(Client(f"http://127.0.0.1:{port}", 5).ask("/health")), log, 120)
        wrong = turncheck_cli(*flags, tmp_path / "wrong", env=os.environ | {"TURNCHECK_API_KEY": "other"})
        right = turncheck_cli(*flags, tmp_path / "right", env=os.environ | {"TURNCHECK_API_KEY": "hunter2"})
    assert (wrong.returncode, "TURNCHECK_API_KEY" in wrong.stdout, right.returncode) == (3, True, 0)
    assert not [each for each in (tmp_path / "right").rglob("*.*") if "hunter2" in each.read_text()]


def test_a_remote_servers_noise_is_measured(turncheck_server):
    outcome = turncheck.run(turncheck_server.url, "identical-resend")
    assert all(turn.cold.control for turn in turns_of(outcome))
