"""Judges recordings of the real FLM. `fixtures/README.md` says how they were made."""

import http.client
import io
import json
from types import SimpleNamespace

import pytest
from support import FIXTURES, addresses, turncheck_json

from turncheck.apis import ROUTES
from turncheck.checks.registry import judge
from turncheck.engine import cases
from turncheck.history import Conditions, Event, History, Request, Turn
from turncheck.history.cache_model import add_shared
from turncheck.http import responses
from turncheck.http.client import Raw
from turncheck.runtimes.flm import model_folder, server
from turncheck.runtimes.flm.log_patterns import Reader

pytestmark = pytest.mark.quick
RECORDED = cases.find("stale-checkpoint").folder / cases.RECORDED_RUN


def raw_response(data):
    if not data:
        return Raw(ended="abandoned")
    response = http.client.HTTPResponse(SimpleNamespace(makefile=lambda _: io.BytesIO(data)))
    response.begin()
    return Raw(response.status, response.headers["Content-Type"], response.read())


def events_by_request(lines):
    requests, reader = [[]], Reader()
    for event in filter(lambda each: isinstance(each, Event), map(reader.read, lines)):
        requests[-1].append(event)
        requests += [[]] if event.kind == "finished" else []
    return list(filter(None, requests))


def captured(name):
    folder = FIXTURES / "flm" / name
    lines = (folder / "server.log").read_text(encoding="utf-8").split("\n")
    history = History(scenario=name, runtime="flm", conditions=Conditions(no_answers="null NPU"))
    for number, events in enumerate(events_by_request(lines), 1):
        head, _, body = (folder / f"{number}.request.http").read_bytes().partition(b"\r\n\r\n")
        api = next(api for api, route in ROUTES.items() if route.encode() == head.split()[1])
        request = Request(api=api, body=json.loads(body))
        raw = raw_response((folder / f"{number}.response.http").read_bytes())
        turn = Turn(
            number=number, request=request, response=responses.read(request, raw, server.DIALECT), events=events
        )
        server.annotate(turn, history.turns)
        history.turns.append(turn)
    add_shared(history.turns)
    return history


def failures(history):
    return {(each.check, each.turn): each for each in judge(history) if each.status == "fail"}


def test_nothing_is_found_in_the_healthy_capture():
    history = captured("healthy")
    assert failures(history) == {}
    passed = {(each.check, each.turn) for each in judge(history) if each.status == "pass"}
    assert {("checkpoint-log", 2), ("checkpoint-log", 3), ("counters", 2), ("errors", 3)} <= passed
    assert {each.status for each in judge(history) if each.check == "state"} == {"unknown"}
    assert history.turns[1].notes == ["FLM says `stop` where it reached max_tokens"]


def test_both_bugs_are_found_before_the_patch():
    found = failures(captured("before"))
    assert set(found) == {("errors", 2), ("checkpoint-log", 5), ("checkpoint-log", 7)}
    assert found["errors", 2].advice.startswith("send the full model tag")
    assert "from turn 4, which was another request" in found["checkpoint-log", 5].message


def test_the_reported_patch_leaves_the_stale_checkpoint_and_hides_it_from_the_counters():
    found = failures(captured("after"))
    assert set(found) == {("prefill", 2), ("checkpoint-log", 5), ("checkpoint-log", 7), ("counters", 7)}
    assert "holds 222 tokens, the log 732" in found["counters", 7].message


def test_lengths_that_do_not_add_up():
    history = captured("healthy")
    history.turns[1].prompt.length = 75
    assert "which makes 381, but the prompt has 75" in failures(history)["checkpoint-log", 2].message


@pytest.mark.parametrize(("fits", "status"), [(True, "fail"), (False, "pass"), (None, "unknown")])
def test_the_same_refusal_is_judged_by_whether_the_prompt_fits(fits, status):
    history = captured("before")
    history.turns[4].prompt.fits = fits
    assert [each.status for each in judge(history) if (each.check, each.turn) == ("errors", 5)] == [status]


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"prompt_tokens": 75}, (None, 75, None)),
        ({"prompt_tokens": 381, "prompt_tokens_details": {"cached_tokens": 306}}, (381, 75, 306)),
    ],
)
def test_both_meanings_of_prompt_tokens(usage, counts):
    read = responses.read(Request(body={}), Raw(200, body=json.dumps({"usage": usage}).encode()), server.DIALECT).counts
    assert (read.prompt, read.prefilled, read.cached) == counts


def test_a_saved_run_of_format_1_is_judged_again():
    code, result = turncheck_json("report", FIXTURES / "flm/run-v1")
    (case,) = result["cases"]
    assert (code, result["live"], case["verdict"]) == (0, False, "fixed")
    assert addresses(case["fixed"]) == {("errors", "flm-short-tag", 2), ("errors", "flm-short-tag-streamed", 2)}
    assert addresses(case["newly_reached"]) == {
        ("prefill", "flm-short-tag", 2),
        ("prefill", "flm-short-tag-streamed", 2),
    }
    stale = {
        ("checkpoint-log", name, 3) for name in ("flm-api-chat-between", "flm-completions-between", "flm-disconnect")
    }
    assert addresses(case["still_failing"]) == stale
    assert {"flm-full-tag", "flm-overflow"} <= case["turns"].keys()


def judged_again(folder):
    code, result = turncheck_json("report", folder)
    (case,) = result["cases"]
    assert (code, result["live"], case["verdict"]) == (0, False, "fixed")
    return case


def recorded_history(run, scenario, side):
    (path,) = (FIXTURES / "flm" / run).glob(f"*/*-{scenario}/{side}/history.json")
    return History.model_validate_json(path.read_bytes())


STALE_OVERFLOW = {("errors", "flm-stale-overflow", 3), ("checkpoint-log", "flm-stale-overflow", 3)}


def test_the_stale_checkpoint_case_fixes_both_bugs():
    case = judged_again(RECORDED)
    assert addresses(case["fixed"]) == STALE_OVERFLOW | {
        ("checkpoint-log", "flm-api-chat-between", 3),
        ("checkpoint-log", "flm-completions-between", 3),
        ("checkpoint-log", "flm-disconnect", 3),
        ("errors", "flm-model-switch", 3),
        ("errors", "flm-short-tag", 2),
        ("errors", "flm-short-tag-streamed", 2),
    }
    assert addresses(case["still_failing"]) == {("prefill", "flm-identical-resend", 3)}


def test_the_recording_is_of_the_shipped_patches():
    recorded = sorted(RECORDED.glob("*/after-*.patch"))
    shipped = cases.find("stale-checkpoint").patches
    assert [each.read_bytes() for each in recorded] == [each.read_bytes() for each in shipped]


def test_the_guard_alone_leaves_max_length_reached():
    assert addresses(judged_again(FIXTURES / "flm/stale-checkpoint-after-guard")["fixed"]) == STALE_OVERFLOW


@pytest.mark.parametrize("model", [each.short_tag for each in model_folder.MODELS if each is not model_folder.DEFAULT])
def test_each_other_class_has_both_bugs_and_loses_them(model):
    before, after = (
        {
            (check, scenario, turn)
            for scenario in ("flm-short-tag-streamed", "flm-stale-overflow")
            for check, turn in failures(recorded_history(f"classes/{model}", scenario, side))
        }
        for side in ("before", "after")
    )
    assert before == STALE_OVERFLOW | {("errors", "flm-short-tag-streamed", 2)}
    assert after <= {("prefill", "flm-short-tag-streamed", 2)}  # the short tag still reloads the model


@pytest.mark.parametrize("model", ["qwen3.5", "qwen3", "gemma4-it"])
def test_each_wording_of_a_failed_restore_is_read(model):
    (log,) = (FIXTURES / "flm/classes" / model).glob("*/*-flm-short-tag-streamed/before/server.log")
    second = list(events_by_request(log.read_text(encoding="utf-8").split("\n")))[1]
    assert {"restore-failed", "refused"} <= {event.kind for event in second}


def test_a_checkpoint_may_hold_the_reply_and_no_more():
    history = recorded_history("classes/gemma4-it", "flm-stale-overflow", "after")
    of_prompt, with_reply = history.turns[0].logged("created")
    assert (with_reply.tokens, failures(history)) == (of_prompt.tokens + history.turns[0].counts.generated, {})
    with_reply.tokens += 1
    assert set(failures(history)) == {("checkpoint-log", 1)}
