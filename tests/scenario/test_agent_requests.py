"""What agents send, as steps of a scenario."""

import json

import pytest
from support import FIXTURES, write

import turncheck
from turncheck import apis
from turncheck.engine import replay
from turncheck.history import attribution
from turncheck.scenario import files

REPORTS = FIXTURES / "reports"
IMAGE = "data:image/png;base64,AAAA"


def loaded(folder, steps, **keys):
    text = json.dumps({"version": 1, "steps": steps, **keys})
    return files.load(write(folder, {"own.yaml": text}) / "own.yaml").scenario


def played(target, scenario, **settings):
    (case,) = turncheck.run(target, scenario, **settings).cases
    return case.scenarios[0].histories["target"], [(each.check, each.code, each.turn) for each in case.findings]


@pytest.mark.quick
@pytest.mark.parametrize(("api", "kind"), [("chat", "image_url"), ("messages", "image"), ("responses", "input_image")])
def test_an_image_in_a_tool_result_has_each_apis_form(api, kind):
    scenario = files.load(REPORTS / "image-in-tool-result.yaml").scenario.model_copy(update={"api": api})
    *_, last = replay.requests_of(scenario)
    sent = apis.body_of(api, last.body)
    result = sent["input"][-1]["output"] if api == "responses" else sent["messages"][-1]["content"]
    assert (result[0]["content"] if api == "messages" else result)[-1]["type"] == kind


def test_a_build_that_refuses_an_image_in_a_tool_result(prebuilt):
    history, findings = played(prebuilt(9222), REPORTS / "image-in-tool-result.yaml", state=False)
    assert (history.turns[1].response.status, [(each[0], each[2]) for each in findings]) == (400, [("errors", 2)])


BODIES = {
    "responses": {
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Look it up."}]},
            {"type": "function_call", "call_id": "own-id", "name": "find", "arguments": '{"url":"x"}'},
            {"type": "function_call_output", "call_id": "own-id", "output": "Seven."},
        ],
        "tools": [{"type": "function", "name": "find", "parameters": {"type": "object"}, "strict": False}],
        "max_output_tokens": 9,
        "store": False,
    },
    "messages": {
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": "Look it up."},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "find", "input": {"url": "x"}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "Seven."}]},
        ],
        "tools": [{"name": "find", "input_schema": {"type": "object"}}],
        "max_tokens": 9,
    },
}


@pytest.mark.quick
@pytest.mark.parametrize("api", BODIES)
def test_a_body_of_another_api_is_sent_as_it_stands(api, tmp_path):
    (request,) = replay.requests_of(loaded(tmp_path, [{"request": BODIES[api]}]))
    assert (request.api, apis.body_of(api, request.body)) == (api, BODIES[api] | {"stream": False})


def test_bodies_of_other_apis_are_judged(unpatched, tmp_path):
    scenario = loaded(tmp_path, [{"request": each} for each in BODIES.values()], model="attention")
    history, findings = played(unpatched, scenario)
    assert ([(each.request.api, each.answered) for each in history.turns], findings) == (
        [("responses", True), ("messages", True)],
        [],
    )
    assert [each.prompt.length for each in history.turns] == [each.counts.prompt for each in history.turns]


def in_responses(part):
    return {"request": {"input": [{"role": "user", "type": "tool_use", "content": [part]}]}}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([in_responses({"type": "input_image", "image_url": "file:///a"})], "data: URL"),
        (
            [{"request": {"messages": [{"role": "user", "content": [{"type": "image", "source": {"url": "a"}}]}]}}],
            "data: URL",
        ),
        ([{"request": {"input": [{"content": "a"}]}}], "steps[1].request: not a request body of the responses API"),
        ([{"user": "a"}, {"slot": "save"}], "steps[2].slot: no request follows"),
        ([{"user": "a"}, {"slot": "restore"}, {"user": "b"}], "steps[2].slot: no earlier step saves"),
        ([{"user": "a"}, {"slot": "save"}, {"wait": 1}, {"user": "b"}], "put a request between"),
        ([{"slot": "save", "stream": True}, {"user": "b"}], "only `slot` and `id_slot`"),
    ],
)
def test_mistakes(steps, message, tmp_path):
    with pytest.raises(turncheck.TurncheckError) as raised:
        loaded(tmp_path, steps)
    assert message in str(raised.value)


@pytest.mark.quick
def test_slot_actions_alone_keep_their_order_and_slots_when_saved(tmp_path):
    steps = [{"user": "a"}, {"slot": "save", "wait": 1}, {"slot": "restore", "id_slot": 1}, {"user": "b"}]
    saved = write(tmp_path, {"saved.yaml": files.dump(loaded(tmp_path, steps))}) / "saved.yaml"
    _, last = replay.requests_of(files.load(saved).scenario)
    assert (last.wait, last.slot_actions, last.pinned_slot) == (1, [("save", 0), ("restore", 1)], None)


def test_a_slot_that_is_saved_erased_and_restored(unpatched, tmp_path):
    """This build saves no checkpoints with a slot. It leaves an erased slot's behind, and another slot has none."""
    history, findings = played(unpatched, REPORTS / "slot-action-alone.yaml", state=False)
    assert (findings, history.turns[1].needed, history.turns[1].prefilled) == ([], 36, 36)
    actions = [{"slot": "save"}, {"slot": "erase"}, {"slot": "restore", "id_slot": 1}]
    steps = [{"user": {"filler": 300}, "id_slot": 0}, *actions, {"user": "And then?", "id_slot": 1}]
    _, findings = played(unpatched, loaded(tmp_path, steps, server={"slots": 2}), state=False)
    assert findings == [("prefill", "after-slot-restore", 2)]


def test_a_request_for_a_busy_slot_comes_second_and_its_miss_is_named(prebuilt):
    history, _ = played(prebuilt(9222), REPORTS / "busy-slot.yaml", state=False)
    misses = [(each.turn, each.cause) for each in attribution.misses(history, 128)]
    assert (misses, history.turns[2].prefilled) == ([(3, "slot-busy")], 1423)


def test_a_healthy_shift_is_no_finding(recent):
    (case,) = turncheck.run(recent, REPORTS / "healthy-shift.yaml").cases
    assert (case.findings, case.unknown, case.scenarios[0].histories["target"].turns[1].prefilled) == ([], [], 1)
