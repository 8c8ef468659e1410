"""Judges recordings of the real FLM. `fixtures/README.md` says how they were made."""

import http.client
import io
import json
from types import SimpleNamespace

import pytest
from support import FIXTURES, addresses, turncheck_json

from harness.apis import ROUTES
from harness.checks import judge
from harness.history import Conditions, History, Request, Turn
from harness.runtimes import logs
from harness.runtimes.by_messages import add_shared
from harness.runtimes.flm import server
from harness.runtimes.flm.log import Reader
from harness.wire import responses
from harness.wire.client import Raw

pytestmark = pytest.mark.quick


def raw_response(data):
    if not data:
        return Raw(ended="abandoned")
    response = http.client.HTTPResponse(SimpleNamespace(makefile=lambda _: io.BytesIO(data)))
    response.begin()
    return Raw(response.status, "event-stream" in response.headers["Content-Type"], response.read())


def captured(name):
    folder = FIXTURES / "flm" / name
    lines = (folder / "server.log").read_text(encoding="utf-8").split("\n")
    history = History(scenario=name, runtime="flm", conditions=Conditions(no_answers="null NPU"))
    for number, events in enumerate(logs.events_by_request(lines, Reader()), 1):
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
