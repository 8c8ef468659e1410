"""Dictated replies, under the real templates of the newest source."""

import pytest
from hypothesis import given, settings
from support import RECENT

import turncheck
from turncheck.builds import sources
from turncheck.errors import BadInput
from turncheck.runtimes.llama_cpp.features.any_reply import AnyReply
from turncheck.runtimes.llama_cpp.models import parrot
from turncheck.runtimes.llama_cpp.templates import files
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM
from turncheck.scenario import files as scenario_files

QWEN = "Qwen3.5-4B"


@pytest.fixture(scope="module")
def templates():
    return files.in_tree(sources.read(RECENT, UPSTREAM).tree)


def turns_of(outcome):
    (history,) = outcome.cases[0].scenarios[0].histories.values()
    return history.turns


def written(file, text):
    file.write_text(text, encoding="utf-8")
    return file


@pytest.mark.parametrize("template", [QWEN, "openai-gpt-oss-120b"])
def test_well_formed_replies_come_back_and_keep_the_cache(recent, template):
    outcome = turncheck.run(RECENT, f"replies-{template}")
    assert not outcome.findings
    turns = turns_of(outcome)
    assert all(turn.request.script.understood for turn in turns[:8])
    assert turns[0].response.tool_calls[0].name == "edit"
    sent_back = turns[2]
    assert sent_back.counts.cached >= sent_back.request.expectation.least_cached > turns[1].length


@settings(max_examples=4, deadline=None, derandomize=True)
@given(scenario=turncheck.replies("Qwen3-Coder"))
def test_the_well_formed_replies_that_hypothesis_writes_come_back(recent, scenario):
    well_formed = scenario.model_copy(update={"steps": scenario.steps[:8]})
    assert not turncheck.run(RECENT, well_formed).findings


def test_slips_change_what_the_model_writes(recent, tmp_path):
    steps = [
        f"{{user: Go, keep: false, says: {{text: 'a-b+c', slips: [{{kind: {kind}, at: 0, text: x}}]}}}}"
        for kind in ("drop", "repeat", "swap", "cut", "end", "insert")
    ]
    text = f"{{version: 1, model: attention, template: Qwen3-Coder, steps: [{', '.join(steps)}]}}"
    turns = turns_of(turncheck.run(RECENT, written(tmp_path / "slips.yaml", text)))
    assert [(turn.response.content, turn.response.finish_reason) for turn in turns] == [
        ("ab+c", "stop"),
        ("a--b+c", "stop"),
        ("ab-+c", "stop"),
        ("a-", "length"),
        ("a-", "stop"),
        ("xa-b+c", "stop"),
    ]


def test_a_call_that_the_limit_cuts_streams_alike_over_messages(recent, tmp_path):
    step = "user: Go, keep: false, call: lookup, says: {slips: [{kind: cut, at: 0.5}]}"
    text = f"{{version: 1, model: attention, api: messages, tools: 1, steps: [{{{step}}}, {{{step}, stream: true}}]}}"
    outcome = turncheck.run(recent, written(tmp_path / "cut.yaml", text))
    whole, streamed = (turn.response.tool_calls[0].arguments for turn in turns_of(outcome))
    assert whole != streamed
    assert not outcome.findings


def test_a_longer_generation_prompt_does_not_derail_the_model(recent, templates, tmp_path):
    text = templates["Qwen3-Coder"].read_text().replace("<|im_end|>", " <|im_end|>")
    changed = written(tmp_path / "changed.jinja", text)
    outcome = turncheck.verify(
        before=recent,
        after=recent,
        before_template=templates["Qwen3-Coder"],
        after_template=changed,
        scenarios=["replies-Qwen3-Coder"],
    )
    assert outcome.cases[0].verdict == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        ("none", "unaffected"),
        ("argument-space", "regressed"),
        ("brace-in-string", "regressed"),
        ("quote-in-string", "regressed"),
        ("trimmed-text", "regressed"),
        ("reasoning-newline", "regressed"),
        ("whole-numbers", "regressed"),
        ("call-while-thinking", "regressed"),  # a sloppy reply loses its call
    ],
)
def test_a_change_of_the_parser_is_seen(recent, faulty, templates, fault, verdict):
    outcome = turncheck.verify(
        before=recent, after=faulty(fault), scenarios=[f"replies-{QWEN}"], chat_template=templates[QWEN]
    )
    assert outcome.cases[0].verdict == verdict


@pytest.mark.quick
def test_a_change_chooses_its_templates():
    names = [QWEN, "Qwen3-Coder", "Kimi-K2-Thinking", "Kimi-K2-Instruct", "brand-new", "some-tts"]
    paths = [f"{files.FOLDER}/{each}.jinja" for each in names]

    def chosen(changed):
        deep, quick = AnyReply().scenarios_of_source(paths, [changed])
        assert quick == [f"replies-{QWEN}"]
        return [each.removeprefix("replies-") for each in dict.fromkeys(deep) if each != "formats"]

    assert chosen("src/llama-kv-cache.cpp") == []
    templates = {each.partition("+")[0] for each in chosen("common/chat-peg-parser.cpp")}
    assert templates == {QWEN, "Qwen3-Coder", "Kimi-K2-Thinking", "brand-new"}
    assert {each.partition("+")[0] for each in chosen("common/sampling.cpp")} == {QWEN}
    assert chosen("common/parsers/kimi-k2.cpp")[0] == "Kimi-K2-Thinking"
    assert chosen(paths[3]) == [
        f"Kimi-K2-Instruct{each}" for each in ("", "+1", "+shapes", "+schemas", "+drops", "+inserts")
    ]


@pytest.mark.quick
@settings(max_examples=20, deadline=None)
@given(scenario=turncheck.replies(QWEN))
def test_any_drawn_replies_are_a_scenario_that_survives_saving(tmp_path_factory, scenario):
    file = tmp_path_factory.mktemp("replies") / "drawn.yaml"
    file.write_text(scenario_files.dump(scenario), encoding="utf-8")
    assert scenario_files.load(file).scenario == scenario


@pytest.mark.quick
def test_markers_are_those_that_a_vocabulary_would_have():
    template = """<|end|> <think></think> <parameter={{ name }}></parameter> [CALL] <|"|> {{ a < b }}"""
    assert set(parrot.markers_in(template)) == {"<|end|>", "<think>", "</think>", "[CALL]", '<|"|>'}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("{user: b}", "all need it"),
        ("{resend: true, says: {}}", "goes with"),
        ("{user: b, says: {}, wait: 1}", "cannot"),
    ],
)
def test_a_step_that_cannot_be_dictated_is_refused(tmp_path, second, message):
    file = written(tmp_path / "s.yaml", f"{{version: 1, model: attention, steps: [{{user: a, says: {{}}}}, {second}]}}")
    with pytest.raises(BadInput, match=message):
        scenario_files.load(file)
