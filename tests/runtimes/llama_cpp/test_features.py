"""The server's features, on the newest source. Each check is shown to fail on a real fault."""

import shlex

import pytest
from support import RECENT, write

import turncheck
from turncheck.builds import sources
from turncheck.builds.coverage.changes import text_of
from turncheck.engine import selection
from turncheck.runtimes import registry
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM
from turncheck.settings import Settings

# Real behaviours of that build: see docs/upstream-bugs.md.
KNOWN = {
    ("ram-branches", "prefill/held-elsewhere"),
    ("ram-branches@hybrid", "prefill/held-elsewhere"),
    ("cache-reuse@recurrent", "state/after-shift"),
    ("cache-reuse@recurrent", "checkpoint-log/stale-restore"),
    ("sweep-window-edge", "state/stale-window"),
    ("sweep-window-lengths", "state/stale-window"),
    ("slot-file-damaged@attention", "alive/crash"),
}


def kinds(findings):
    return {f"{each.check}/{each.code}" for each in findings}


def scenario(folder, text):
    return write(folder, {"own.yaml": f"version: 1\n{text}"}) / "own.yaml"


def wrapped(folder, server, flags):
    script = folder / "wrapped"
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(server))} "$@" {flags}\n')
    script.chmod(0o755)
    return script


def test_every_feature_runs_and_a_healthy_server_passes(recent):
    chosen = selection.of_features(registry.create(None, Settings()), None)
    names = [each.name for each in chosen if not each.name.startswith(("agent", "long-chat", "long-tool-loop-"))]
    (case,) = turncheck.run(recent, *names).cases
    assert {(each.scenario, *kinds([each])) for each in case.results if each.status == "fail"} == KNOWN
    unjudged = {
        each.scenario for each in case.unknown if each.check in ("state", "expected", "translation", "memory", "routes")
    }
    assert unjudged <= {"slot-file-damaged@attention", "upstream-defaults@sliding"}  # a crash, and rounding
    assert case.record.not_covered == ["real chat templates", "real tokenizers", "GPUs"]  # the first two need a source
    assert [each for each in case.record.scenarios if each.skipped] == []


@pytest.mark.parametrize(
    ("fault", "scenario", "kind"),
    [
        ("adapter", "adapters", "counters/impossible-reuse"),
        ("batch", "adapters-queued", "state/among-chats"),
        ("choice", "choices@attention", "state/choices-differ"),
        ("shift", "context-shift", "state/after-shift"),
        ("reuse", "cache-reuse", "state/after-shift"),
        ("generation", "long-replies", "state/along-the-reply"),
        ("drafts", "draft-model@attention", "cost/fewer-drafts"),
        ("unsaved", "draft-model-returns", "cost/fewer-drafts"),
        ("forgotten", "draft-model-travels@attention", "cost/fewer-drafts"),  # on one turn only
        ("checkpoints", "checkpoint-limit", "memory/too-many-checkpoints"),
        ("fat", "checkpoint-limit@sliding", "memory/holds-more"),
        ("limit", "ram-eviction", "memory/ram-cache-overfull"),
        ("leak", "long-session", "memory/keeps-growing"),
        ("damage", "quantised-cache@attention", "state/among-chats"),
        ("damage", "flash-attention", "state/among-chats"),
        ("scratch", "half-precision", "answer/drifted"),
        ("opening", "over-responses", "protocol/malformed-response"),
        ("image", "images@attention", "state/corrupt-cache"),
        ("reasoning", "over-messages", "translation/unlike-chat"),
        ("awake", "sleep-gives-back", "memory/kept-while-asleep"),
        ("keep", "context-shift", "counters/wrong-shift"),
        ("endless", "long-replies", "protocol/past-the-limit"),
        ("finish", "short-chat", "protocol/wrong-finish-reason"),
        ("erased", "slot-routes", "routes/route-not-as-expected"),
        ("refusal", "context-limit", "answered/refused-otherwise"),
        ("grid", "image-grid", "prefill/checkpoint-unused"),
        ("rollback", "draft-head", "state/along-the-reply"),
        ("replay", "draft-grammar", "expected/not-as-expected"),
        ("index", "ngram-map-k", "alive/crash"),
        ("garbage", "choices", "protocol/misparsed"),
        ("silent", "over-responses", "response/part-gone"),
        ("unindexed", "over-responses", "response/part-gone"),
        ("untyped", "tool-call", "response/part-gone"),
        ("unclosed", "over-messages", "response/part-gone"),
        ("uncounted", "short-chat", "response/part-gone"),
        ("token", "short-chat@attention", "cost/only-loses"),
        ("slow", "identical-resend", "resources/far-slower"),
        ("hoard", "identical-resend", "resources/far-more-memory"),
        ("descriptors", "identical-resend", "resources/leaks-descriptors"),
    ],
)
def test_a_fault_in_a_feature_is_a_regression(faulty, fault, scenario, kind):
    (case,) = turncheck.verify(before=faulty("none"), after=faulty(fault), scenarios=[scenario]).cases
    assert (case.verdict, kind in kinds(case.comparison.regressed)) == ("regressed", True)


@pytest.mark.parametrize(("fault", "settings"), [("added", {}), ("token", {"allowance": 128})])
def test_an_added_field_and_an_allowed_loss_are_no_regression(faulty, fault, settings):
    scenarios = ["short-chat@attention", "tool-call-streamed@attention"]
    outcome = turncheck.verify(before=faulty("none"), after=faulty(fault), scenarios=scenarios, **settings)
    assert outcome.cases[0].verdict == "unaffected"


def test_a_reply_that_goes_on_after_a_disconnect_is_a_regression(faulty):
    sides = {"before": faulty("none"), "after": faulty("cancel")}
    (case,) = turncheck.verify(**sides, scenarios=["abandoned-reply"], timeout=15).cases
    assert (case.verdict, "alive/hang" in kinds(case.comparison.regressed)) == ("regressed", True)


def test_a_ram_cache_that_is_no_longer_looked_after_is_never_unaffected(faulty):
    (case,) = turncheck.verify(before=faulty("none"), after=faulty("upkeep"), scenarios=["ram-eviction"]).cases
    assert (case.verdict, {each.check for each in case.comparison.lost}) == ("inconclusive", {"memory"})


def test_a_crash_is_quoted_by_its_message_and_not_by_its_stack(recent):
    (finding,) = turncheck.run(recent, "llama-21815").findings
    assert finding.log[-1].startswith("ngram-map.cpp:242: common_ngram_map_draft: ")


def test_a_shift_in_a_reply_whose_tokens_the_stream_holds_back_is_no_finding(recent, tmp_path):
    text = """model: attention
long_replies: true
thinking: true
max_tokens: 40
tools: [lookup]
server: {speculation: draft, context_shift: true, context: 2048}
steps:
  - {user: "", call: [lookup, lookup], stream: true, pad_to_context: -2}
  - {user: "", chat: other, pad_to_context: -2}
"""
    outcome = turncheck.run(recent, scenario(tmp_path, text))
    shifted = outcome.cases[0].scenarios[0].histories["target"].turns[0]
    assert shifted.logged("cut")
    assert len(shifted.response.generated_ids) < shifted.counts.generated
    assert outcome.findings == []


def test_an_error_in_a_stream_of_anthropics_api_is_read_as_one(recent, tmp_path):
    sources.read(RECENT, UPSTREAM).tree.copy_to(tmp_path / "source")
    template = tmp_path / "source/models/templates/openai-gpt-oss-120b.jinja"  # its parser refuses mere letters
    text = "api: messages\nstream: true\nlong_replies: true\nsteps: [{user: a}]"
    outcome = turncheck.run(recent, scenario(tmp_path, text), chat_template=template)
    response = outcome.cases[0].scenarios[0].histories["target"].turns[0].response
    assert ("does not match the expected" in response.error, outcome.findings) == (True, [])


@pytest.mark.parametrize(("has", "verdict"), [("{n_erased: 0}", "fixed"), ("{id_slot: 0}", "inconclusive")])
def test_a_route_that_answers_otherwise_is_never_unaffected(faulty, tmp_path, has, verdict):
    text = f"steps: [{{user: a}}, {{user: b}}]\nthen: [{{route: '/slots/0?action=erase', body: {{}}, has: {has}}}]"
    (case,) = turncheck.verify(
        before=faulty("none"), after=faulty("erased"), scenarios=[scenario(tmp_path, text)]
    ).cases
    assert case.verdict == verdict


def test_a_route_that_fails_on_both_sides_hides_no_other(faulty, tmp_path):
    text = """model: attention
steps: [{user: a}, {aside: Hi, api: completions, max_tokens: 1}]
then: [{route: /health, has: {status: other}}, {route: "/slots/0?action=erase", body: {}, has: {n_erased: 2}}]
"""
    (case,) = turncheck.verify(
        before=faulty("none"), after=faulty("erased"), scenarios=[scenario(tmp_path, text)]
    ).cases
    assert (case.verdict, kinds(case.comparison.regressed)) == ("regressed", {"routes/route-not-as-expected"})


def test_a_route_that_samples_answers_alike_on_both_sides(recent, tmp_path):
    text = """long_replies: true
steps: [{user: a}, {user: b}]
then:
  - {route: /completion, body: {prompt: Hi, n_predict: 30, temperature: 5}}
  - {route: /v1/responses, body: {input: Hi, max_output_tokens: 30, temperature: 5}}
  - {route: /v1/messages, body: {messages: [{role: user, content: Hi}], max_tokens: 30, temperature: 5}}
"""
    same = wrapped(tmp_path, recent, "")
    (case,) = turncheck.verify(before=recent, after=same, scenarios=[scenario(tmp_path, text)]).cases
    assert (case.verdict, case.comparison.differences) == ("unaffected", [])


def test_a_finding_of_memory_needs_no_other_side(faulty):
    outcome = turncheck.run(faulty("limit"), "ram-eviction")
    assert (outcome.exit_code, kinds(outcome.findings)) == (1, {"memory/ram-cache-overfull"})
    assert "turncheck run " in (outcome.folder / "junit.xml").read_text()


@pytest.mark.parametrize("as_a_script", [False, True])
def test_accepting_wrong_drafts_is_a_regression(recent, tmp_path, as_a_script):
    flags = "--spec-synth-len 4"
    after = {"after": wrapped(tmp_path, recent, flags)} if as_a_script else {"after_args": [flags]}
    (case,) = turncheck.verify(before=recent, scenarios=["ngram-drafts"], **after).cases
    assert (case.verdict, "state/wrong-draft" in kinds(case.comparison.regressed)) == ("regressed", True)


def test_a_feature_that_the_server_ignores_is_not_covered(recent):
    (case,) = turncheck.run(recent, "context-shift@hybrid").cases
    assert "context shift" in case.record.not_covered
    assert [each.check for each in case.unknown if "context shift" in each.message] == ["expected"]


def test_a_healthy_cache_reuse_is_no_finding_though_the_log_hides_it(prebuilt, tmp_path):
    by_flag = turncheck.run(prebuilt(9222), "trimmed-history", server_args=["--cache-reuse 32"])
    by_script = turncheck.run(wrapped(tmp_path, prebuilt(9222), "--cache-reuse 32"), "trimmed-history")
    assert (by_flag.findings, by_script.findings) == ([], [])
    # Only where turncheck knows of the flag beforehand can it choose the model that a shift leaves exact.
    assert ["state" in {each.check for each in run.cases[0].unknown} for run in (by_flag, by_script)] == [False, True]


@pytest.mark.slow
def test_a_change_that_stops_the_server_from_starting_is_a_regression(tmp_path):
    name = "src/llama-memory-hybrid-iswa.cpp"
    line = "llama_memory_context_ptr llama_memory_hybrid_iswa::init_full() {"
    lines = text_of(sources.read(RECENT, UPSTREAM).tree.files[name]).split("\n")
    number = lines.index(line) + 1
    after = lines[number]
    patch = (
        f'--- a/{name}\n+++ b/{name}\n@@ -{number},2 +{number},3 @@\n {line}\n+    GGML_ABORT("seeded");\n {after}\n'
    )
    patches = [write(tmp_path, {"abort.patch": patch}) / "abort.patch"]
    (case,) = turncheck.verify(source=RECENT, patches=patches, engine="native", seeds=[1], fail_fast=True).cases
    assert (case.verdict, "alive/crash" in kinds(case.comparison.regressed)) == ("regressed", True)
    assert len(case.scenarios) < len(case.record.planned) / 2


def test_a_reporters_command_line_and_request_go_in_as_they_are(recent, tmp_path):
    victim = write(tmp_path, {"mine.txt": "mine"}) / "mine.txt"
    text = f"""model: attention
server:
  flags: |
    CUDA_VISIBLE_DEVICES=0 ./build/bin/llama-server -m /models/a.gguf --mmproj /models/b.gguf -ngl 99 \\
      -c 4096 -np 2 -fa on --cache_ram=64 --host 0.0.0.0 --port 8080 --log-file {victim} --tools all
steps:
  - request: {{"model": "qwen", "messages": [{{"role": "user", "content": "Hello."}}], "cache_prompt": true}}
  - wait: 0.1
  - request: {{"messages": [{{"role": "user", "content": "Hello."}}], "temperature": 0.6}}
    expect: {{most_prefilled: 1}}
  - {{aside: Something else., expect: {{least_cached: 500}}}}
"""
    (case,) = turncheck.run(recent, scenario(tmp_path, text)).cases
    conditions = case.scenarios[0].histories["target"].conditions
    assert [each.key for each in case.results if each.status == "fail"] == [("own", "expected", 3)]
    assert (conditions.context, conditions.lossy, victim.read_text()) == (2048, True, "mine")
    assert not {"0.0.0.0", "8080", str(victim), "--tools", "/models/b.gguf"} & set(conditions.command)
    assert "the scenarios' CUDA_VISIBLE_DEVICES, -m, -ngl, --host, --port, --log-file, --tools," in " ".join(
        case.record.not_covered
    )


@pytest.mark.quick
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: [{user: a, scales: [1]}]", "one for each of the server's 0 `adapters`"),
        ("server: {slots: 2}\nsteps: [{user: a, id_slot: 2}]", "numbered from 0 to 1"),
        ("steps: [{user: a}, {wait: 1}]", "steps[2].wait: no request follows"),
        ("steps: [{aside: a, image: 1}]", "goes with a `user` or `tool` message"),
        ("body: {messages: []}\nsteps: [{user: a}]", "use the key `request`"),
        ("steps: [{request: {prompt: a}}]", "not a chat request: messages"),
        ("steps: [{user: a, body: {n: two}}]", "`n` must be a whole number"),
        ("steps: [{user: a}]\nthen: [{route: /tools}]", "then[1].route: expected one of /completion,"),
        ("steps: [{user: a}]\nthen: [{route: /slots, like: other}]", "no earlier request has this `name`"),
        ("steps: [{user: a}]\nthen: [{route: /v1/responses, body: {input: [{image_url: 'file:///a'}]}}]", "data: URL"),
        ("server: {adapters: 1, activated: true}\nsteps: [{user: a}]", "only a request in `then`"),
        ('server: {flags: "-c \'1"}\nsteps: [{user: a}]', "a quote is not closed"),
        (
            "steps: [{request: {messages: [{role: user, content: [{image_url: {url: 'file:///a.png'}}]}]}}]",
            "give it as a data: URL",
        ),
    ],
)
def test_a_mistake_in_a_features_key_is_named(tmp_path, text, message):
    with pytest.raises(turncheck.BadInput) as refusal:
        turncheck.run("unused", scenario(tmp_path, text))
    assert message in str(refusal.value)
