"""What the official clients make of a real server's responses, and of edits of them."""

import re
import subprocess
import sys

import pytest

import turncheck
from turncheck.checks.registry import judge
from turncheck.checks.verdict import compare
from turncheck.http import responses
from turncheck.http.client import Raw
from turncheck.runtimes.llama_cpp.server import LlamaServer

FORMS = {api: f"both-forms-{api}" for api in ("chat", "messages", "responses")} | {"completions": "both-forms-chat"}
SCENARIOS = [*dict.fromkeys(FORMS.values()), "choices"]
NO_STOP = (r"event: content_block_stop\n.*\n\n", "")
WRONG_TOTAL = (r'"total_tokens":\d+', '"total_tokens":1')


@pytest.fixture(scope="module")
def recorded(unpatched):
    (case,) = turncheck.run(unpatched, *SCENARIOS).cases
    return {each.record.name.partition("@")[0]: next(iter(each.histories.values())) for each in case.scenarios}


def only(history, api, stream):
    """The turns that `edited` changes."""
    return {each.number for each in history.turns if (each.request.api, each.response.is_stream) == (api, stream)}


def edited(history, api, stream, *edits):
    copy = history.model_copy(deep=True)
    for pattern, replacement in edits:
        turns = [each for each in copy.turns if each.number in only(history, api, stream)]
        assert any(re.search(pattern, each.response.body) for each in turns)
        for turn in turns:
            body = re.sub(pattern, replacement, turn.response.body).encode()
            raw = Raw(turn.response.status, turn.response.content_type, body)
            turn.response = responses.read(turn.request, raw, LlamaServer.dialect)
    return copy


def codes(results):
    return {each.code for each in results if each.check == "contract" and each.status == "fail"}


def brought(before, after):
    return codes(compare([(before, after)], 128, {}).regressed)


@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
def test_a_healthy_server_breaks_only_the_responses_helper(recorded, api):
    """The pinned build is older than `output_index`."""
    history = recorded[FORMS[api]]
    results = [each for each in judge(history) if each.check == "contract"]
    assert len(results) == len(history.turns)
    failed = {each.turn: each.code for each in results if each.status != "pass"}
    assert failed.keys() <= only(history, "responses", True)
    assert set(failed.values()) == ({"breaks-client"} if api == "responses" else set())
    assert brought(history, history.model_copy(deep=True)) == set()


@pytest.mark.parametrize(
    ("api", "stream", "edit", "code"),
    [
        ("chat", False, (r'"arguments":"(\\.|[^"])*"', '"arguments":{"q":"7"}'), "wrong-type"),
        ("chat", False, WRONG_TOTAL, "usage-mismatch"),
        ("chat", False, ('"finish_reason":"stop"', '"finish_reason":"length"'), "unlike-whole"),
        ("chat", True, (r'"tool_calls":\[\{"index":0,', '"tool_calls":[{'), "breaks-client"),
        ("chat", True, ("chat.completion.chunk", "chat.completion"), "breaks-client"),
        ("chat", True, (r'data: .*"id":"\w+","type":"function".*\n\n', r"\g<0>\g<0>"), "stream-mismatch"),
        ("chat", True, (r'"delta":\{"content":"\."', '"delta":{"content":"!"'), "unlike-whole"),
        ("chat", True, WRONG_TOTAL, "usage-mismatch"),
        ("completions", False, (r'"created":(\d+)', r'"created":"\1"'), "wrong-type"),
        ("completions", True, (r'"text":"\."', '"text":""'), "unlike-whole"),
        ("messages", False, (r'"text":"[^"]*"', '"text":["a"]'), "wrong-type"),
        ("messages", True, NO_STOP, "stream-mismatch"),
        ("messages", True, ('"index":1,"delta"', '"index":0,"delta"'), "stream-mismatch"),
        ("messages", True, ("event: .*\n", ""), "breaks-client"),
        ("messages", True, (r'"stop_sequence":"\."', '"stop_sequence":null'), "unlike-whole"),
        ("messages", True, (r'"usage":\{"output_tokens":', r"\g<0>1"), "unlike-whole"),
        ("responses", False, WRONG_TOTAL, "usage-mismatch"),
    ],
)
def test_what_a_client_minds_fails_on_one_side(recorded, api, stream, edit, code):
    history = recorded[FORMS[api]]
    after = edited(history, api, stream, edit)
    broken_anyway = only(history, "responses", True)
    assert code in codes(each for each in judge(after) if each.turn not in broken_anyway)
    assert code in brought(history, after)


@pytest.mark.parametrize(
    ("api", "stream", "edit"),
    [
        ("chat", False, ('"type":"function",', "")),
        ("chat", False, ('"chat.completion"', '"completion"')),
        ("chat", False, (',"type":"exceed_context_size_error"', ',"kind":"exceed_context_size_error"')),
        ("chat", True, (r'"delta":\{"content"', '"delta":{"role":"assistant","content"')),
        ("chat", True, (r'"chatcmpl-\w+"', lambda found: f'"chatcmpl-{found.start()}"')),
        ("messages", False, (',"signature":""', "")),
        ("responses", False, (r'"annotations":\[\],', "")),
    ],
)
def test_what_a_client_tolerates_counts_only_when_it_is_new(recorded, api, stream, edit):
    history = recorded[FORMS[api]]
    after = edited(history, api, stream, edit)
    assert {each.key for each in judge(after) if codes([each])} == {
        each.key for each in judge(history) if codes([each])
    }
    assert brought(history, after) == {"newly-violated"}
    assert brought(after, after) == brought(after, history) == set()


@pytest.mark.parametrize(
    ("api", "stream", "edit"),
    [
        ("responses", False, ('"input_tokens_details"', r'"output_tokens_details":{},\g<0>')),
        ("responses", True, ("event: response.completed", r'event: news\ndata: {"type":"news"}\n\n\g<0>')),
        ("messages", True, ("event: message_delta", r'event: ping\ndata: {"type":"ping"}\n\n\g<0>')),
    ],
)
def test_what_is_added_may_be_incomplete_or_unknown(recorded, api, stream, edit):
    history = recorded[FORMS[api]]
    assert compare([(history, edited(history, api, stream, edit))], 128, {}).verdict == "unaffected"


@pytest.mark.parametrize(
    "edit",
    [
        (r"event: response\.output_text\.delta\n.*\n\n", ""),
        (r"event: response\.output_item\.done\n.*\n\n", ""),
        (r'(output_text.done".*"text":")', r"\1x"),
        WRONG_TOTAL,
    ],
)
def test_a_violation_of_both_sides_hides_no_new_one(recorded, edit):
    history = recorded["both-forms-responses"]
    regressed = compare([(history, edited(history, "responses", True, edit))], 128, {}).regressed
    assert any(each.check == "contract" and "new with the change" in each.summary for each in regressed)


def test_choices_out_of_order_count_unless_timing_chose_their_slots(recorded):
    """The pinned build begins with the choices 1, 2 and 0."""
    out_of_order = recorded["choices"].model_copy(deep=True)
    in_order = edited(out_of_order, "chat", True, (r'"index":(\d)', lambda found: f'"index":{(int(found[1]) - 1) % 3}'))
    assert brought(in_order, out_of_order) == {"choices-out-of-order"}
    in_order.turns[0].overlapped = out_of_order.turns[0].overlapped = True
    assert brought(in_order, out_of_order) == set()
    assert codes(compare([(out_of_order, in_order)], 128, {}).fixed) == set()
    assert brought(in_order, edited(out_of_order, "chat", True, WRONG_TOTAL))


def test_a_recording_that_was_altered_is_unknown(recorded):
    history = edited(recorded["both-forms-messages"], "messages", True, NO_STOP, ('"text":"\\."', '"text":"***"'))
    history.turns[0].response.is_shortened = True
    history.turns[2].response.body = history.turns[2].response.body.replace('"output_tokens":', '"output_tokens":***')
    masked = {each.number for each in history.turns if '"***"' in each.response.body}
    unknown = {each.turn for each in judge(history) if (each.check, each.status) == ("contract", "unknown")}
    assert masked
    assert unknown == {1, 3, *masked}


@pytest.mark.quick
def test_the_clients_are_not_loaded_until_a_response_needs_them():
    script = "import sys, turncheck.checks.registry; sys.exit(bool({'openai', 'anthropic'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("fault", "scenario", "code"),
    [
        ("silent", "over-responses", "stream-mismatch"),
        ("unindexed", "over-responses", "breaks-client"),
        ("unclosed", "over-messages", "stream-mismatch"),
    ],
)
def test_a_real_fault_fails_with_no_other_side(faulty, fault, scenario, code):
    assert code in codes(turncheck.run(faulty(fault), scenario).findings)
