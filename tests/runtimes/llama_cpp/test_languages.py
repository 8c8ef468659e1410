"""The generated model in a real template's language and on a real tokenizer, and what `verify` then catches."""

import shlex

import pytest
import small_templates
from support import FAULTS, RECENT, turncheck_json, write

import turncheck
from turncheck.builds import sources
from turncheck.runtimes.llama_cpp.templates import files
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM


def real(name):
    return files.in_tree(sources.read(RECENT, UPSTREAM).tree)[name]


def histories(outcome):
    return [each.histories["target"] for each in outcome.cases[0].scenarios]


@pytest.mark.parametrize("name", ["openai-gpt-oss-120b", "mistralai-Mistral-Nemo-Instruct-2407"])
def test_calls_go_through_the_templates_own_parser(recent, name):
    outcome = turncheck.run(recent, "tool-call", "tool-call-streamed", chat_template=real(name), families=["attention"])
    assert (outcome.exit_code, outcome.cases[0].unknown) == (0, [])
    for history in histories(outcome):
        assert [call.name for call in history.turns[0].response.tool_calls] == ["lookup"]
    assert histories(outcome)[1].turns[0].counts.generated > 4  # a stream comes in pieces


def test_a_reply_that_is_sent_back_is_reused_whole(recent):
    outcome = turncheck.run(recent, "tool-call", chat_template=real("Qwen3-Coder"))
    first, second, *_ = histories(outcome)[0].turns
    assert second.counts.cached == first.length + first.counts.generated - 1


def test_a_language_that_the_server_does_not_read_is_unknown(recent):
    template = real("Mistral-Small-3.2-24B-Instruct-2506")
    outcome = turncheck.run(recent, "tool-call", chat_template=template, families=["attention"])
    assert outcome.findings == []
    assert ("errors", 1) in {(each.check, each.turn) for each in outcome.cases[0].unknown}


@pytest.mark.slow
def test_a_call_to_a_tool_that_is_no_longer_offered_is_unknown(tmp_path):
    text = """version: 1
model: attention
template: ibm-granite-granite-4.0
tools: [lookup]
steps: [{user: a, call: [lookup, lookup]}, {tool: b, tools: [read], call: [lookup, lookup]}]
"""
    scenario = write(tmp_path, {"s.yaml": text}) / "s.yaml"
    outcome = turncheck.run(RECENT, scenario, engine="native")
    assert outcome.findings == []
    assert ("errors", 2) in {(each.check, each.turn) for each in outcome.cases[0].unknown}


def test_each_side_writes_in_its_own_template(recent, tmp_path):
    file = write(tmp_path, {"a.jinja": small_templates.APPENDS}) / "a.jinja"
    for sides in ({"after_template": file}, {"before_template": file}):
        case = turncheck.verify(before=recent, scenarios=["tool-call"], families=["attention"], **sides).cases[0]
        assert (case.verdict, case.findings) == ("inconclusive", [])
        assert {each.check for each in case.differences} == {"prompt"}
        assert all(each.turns[0].response.tool_calls for each in case.scenarios[0].histories.values())


def test_a_flag_that_turns_the_parser_off_is_a_regression(recent):
    template = real("Qwen3.5-4B")
    outcome = turncheck.verify(
        before=recent, after_args=["--skip-chat-parsing"], chat_template=template, scenarios=["tool-call"]
    )
    assert "misparsed" in {each.code for each in outcome.cases[0].comparison.regressed}


@pytest.mark.parametrize(
    ("fault", "template", "check"),
    [("parser", "Kimi-K2-Instruct", "answered"), ("template", "ibm-granite-granite-4.0", "prompt")],
)
@pytest.mark.slow
def test_a_one_line_fault_is_a_regression(fault, template, check):
    patch = FAULTS / f"0.3.38/{fault}.patch"
    outcome = turncheck.verify(source=RECENT, patches=[patch], scenarios=[f"template-{template}"])
    case = outcome.cases[0]
    assert case.verdict == "regressed"
    found = next(each for each in case.comparison.regressed if each.check == check)
    if fault == "template":
        code, again = turncheck_json(*shlex.split(case.reproduce(found, "after"))[1:])
        assert (code, again["cases"][0]["verdict"]) == (1, "regressed")


@pytest.mark.parametrize("name", ["llama-spm", "gpt-2"])
@pytest.mark.slow
def test_a_reply_becomes_other_tokens_on_a_real_vocabulary_and_that_is_no_finding(name):
    outcome = turncheck.run(RECENT, f"vocabulary-{name}")
    assert (outcome.exit_code, outcome.cases[0].unknown) == (0, [])
    first, second, *_ = histories(outcome)[0].turns
    assert second.prompt.shared < first.length + first.counts.generated - 1
    assert second.response.tool_calls


def test_a_finished_build_skips_what_needs_a_source(recent):
    outcome = turncheck.run(recent, "real-template", "real-vocabulary")
    assert outcome.exit_code == 3
    assert all("comes from a source" in each.record.skipped for each in outcome.cases[0].scenarios)
