"""What each kind of difference between the two sides' responses means. One side is a real run, the other an edit."""

import re

import pytest

import turncheck
from turncheck.checks.verdict import compare
from turncheck.http import responses
from turncheck.http.client import Raw
from turncheck.runtimes.llama_cpp.server import LlamaServer

SCENARIOS = ["tool-call", "tool-call-streamed", "over-messages", "over-responses", "choices", "context-limit"]


@pytest.fixture(scope="module")
def recorded(unpatched):
    """Each scenario twice, so that the sides differ in all that is volatile."""
    (case,) = turncheck.verify(before=unpatched, after=unpatched, scenarios=SCENARIOS).cases
    return {each.record.name.partition("@")[0]: each.histories for each in case.scenarios}


def judged(histories, pattern="^$", replacement="", **head):
    after = histories["after"].model_copy(deep=True)
    for turn in after.turns:
        was = turn.response
        body = re.sub(pattern, replacement, was.body).encode()
        raw = Raw(**{"status": was.status, "content_type": was.content_type, "body": body} | head)
        turn.response = responses.read(turn.request, raw, LlamaServer.dialect)
    assert head or pattern == "^$" or after != histories["after"]
    return compare([(histories["before"], after)], 128, {})


def codes(results):
    return {each.code for each in results if each.check == "response"}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_two_runs_of_one_build_are_equal(recorded, scenario):
    comparison = judged(recorded[scenario])
    passed = [each for each in comparison.passed if each.check == "response"]
    assert (comparison.verdict, len(passed)) == ("unaffected", len(recorded[scenario]["after"].turns))


@pytest.mark.parametrize(
    ("scenario", "pattern", "replacement"),
    [
        ("tool-call", '"object"', '"service_tier":"default","object"'),
        ("tool-call", r'("logprob":-\d+\.\d{5})\d+', r"\1"),
        ("tool-call", r'"system_fingerprint":"', r"\g<0>newer-"),
        ("tool-call-streamed", r"\A", ": keep alive\n\n"),
        ("tool-call-streamed", r'\A(.*)"role":"assistant",(.*\n\n)', r"\g<0>\1\2"),
        ("over-messages", "event: message_delta", 'event: ping\ndata: {"type":"ping"}\n\nevent: message_delta'),
    ],
    ids=["field", "rounding", "build", "comment", "empty chunk", "event"],
)
def test_what_is_added_or_volatile_is_no_difference(recorded, scenario, pattern, replacement):
    assert judged(recorded[scenario], pattern, replacement).verdict == "unaffected"


@pytest.mark.parametrize(
    ("scenario", "pattern", "replacement"),
    [
        ("tool-call", '"type":"function",', ""),
        ("tool-call", '"cached_tokens"', '"cached"'),
        ("tool-call", r'"created":(\d+)', r'"created":"\1"'),
        ("tool-call", r'"created":\d+', '"created":0'),
        ("tool-call", r'"model":"[^"]+', '"model":"gpt'),
        ("tool-call", r'"bytes":\[[\d,]+\]', '"bytes":null'),
        ("tool-call", r'"chatcmpl-\w+"', '"chatcmpl-1"'),
        ("tool-call-streamed", r'"chatcmpl-\w+"', lambda found: f'"chatcmpl-{found.start()}"'),
        ("tool-call-streamed", r'data: \{"choices":\[\],.*\n\n', ""),
        ("tool-call-streamed", '"role":"assistant",', ""),
        ("over-messages", r"event: content_block_stop\n.*\n\n", ""),
        ("over-messages", r'event: content_block_stop\n.*"index":0.*\n\n', ""),
        ("over-responses", r"event: response\.(?!created|completed).*\n.*\n\n", ""),
        ("over-responses", r'"item_id":"(\w+)"', r'"item_id":"\1x"'),
        ("context-limit", r'"n_ctx":', '"context":'),
    ],
)
def test_what_is_gone_is_a_regression(recorded, scenario, pattern, replacement):
    comparison = judged(recorded[scenario], pattern, replacement)
    assert (comparison.verdict, codes(comparison.regressed)) == ("regressed", {"part-gone"})


@pytest.mark.parametrize(
    ("scenario", "pattern", "replacement"),
    [
        ("tool-call", '"chat.completion"', '"completion"'),
        ("tool-call", r'"total_tokens":\d+', '"total_tokens":1'),
        ("tool-call", '"chatcmpl-', '"reply-'),
        ("tool-call", r'"bytes":\[\d+', '"bytes":[0'),
        ("over-responses", r'("type":"response\.reasoning_text\.delta".*"delta":")', r"\1!"),
        ("over-responses", r"(event: response\.created\n.*\n\n)((?:.*\n){3})", r"\1\2\2"),
        ("context-limit", r'"message":"', r"\g<0>Sorry: "),
    ],
)
def test_any_other_difference_is_shown(recorded, scenario, pattern, replacement):
    comparison = judged(recorded[scenario], pattern, replacement)
    assert (comparison.verdict != "unaffected", codes(comparison.differences)) == (True, {"other-response"})


def test_another_content_type_is_a_regression(recorded):
    assert codes(judged(recorded["tool-call"], content_type="text/plain").regressed) == {"part-gone"}


def test_another_choice_with_the_same_tokens_has_the_same_text(recorded):
    comparison = judged(recorded["choices"], r'("index":[12],"message":\{"role":"assistant","content":")', r"\1GARBAGE")
    assert "misparsed" in {each.code for each in comparison.regressed}
