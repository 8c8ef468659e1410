"""What `import` sees in a request besides its text, and the files that it reads."""

import base64
import gzip
import json

import pytest
from support import FIXTURES, write

import turncheck
from turncheck.apis import bodies
from turncheck.diagnosis.capture import differences
from turncheck.reports import capture as report

pytestmark = pytest.mark.quick
REQUESTS = FIXTURES / "requests"
NOTHING = "nothing on the client's side"
CALL = {"id": "a", "type": "function", "function": {"name": "move", "arguments": '{"to": "B", "item": "nut"}'}}


@pytest.fixture
def imported(tmp_path):
    def run(*requests, **options):
        write(tmp_path, {"in.json": "".join(json.dumps(each) + "\n" for each in requests)})
        return turncheck.import_requests(tmp_path / "in.json", out=tmp_path, **options).requests

    return run


@pytest.mark.parametrize(
    ("pattern", "causes"),
    [
        ("changed-image.jsonl", [NOTHING, "changed image"]),
        ("changed-settings.jsonl", [NOTHING, "model or template settings", "changed adapters", "cache turned off"]),
        ("changed-call-id.jsonl", [NOTHING, "changed call id"]),
        ("sorted-argument-keys.jsonl", ["order of argument keys"] * 2),
        ("previous-response-id.jsonl", ["history kept by the server"] * 2),
        ("turn-*.json", [NOTHING] * 2),
        ("browser-export.har.json", [NOTHING]),
    ],
)
def test_the_right_answer(pattern, causes, tmp_path):
    found = turncheck.import_requests(*sorted(REQUESTS.glob(pattern)), out=tmp_path).requests
    assert [each.cause for each in found] == [None, *causes]
    assert [bool(each.miss) for each in found[1:]] == [
        each not in (NOTHING, "history kept by the server") for each in causes
    ]


def test_files_in_an_order_of_the_users_own_keep_it(tmp_path):
    found = turncheck.import_requests(REQUESTS / "turn-2.json", REQUESTS / "turn-1.json", out=tmp_path)
    assert found.requests[1].cause == "shortened history"


def chat(*more, first="Move it.", call=CALL, **fields):
    user = {"role": "user", "content": first} if isinstance(first, str | list) else first
    start = [user, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": call["id"]}]
    return {"messages": [*start, *({"role": "user", "content": each} for each in more)], **fields}


def with_arguments(text):
    return CALL | {"function": {"name": "move", "arguments": text}}


def anthropic(data, mark, **fields):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    content = [image | mark, {"type": "text", "text": "What is it?"} | mark]
    return {"system": "Be brief.", "messages": [{"role": "user", "content": content}], **fields}


PICTURE = [{"type": "text", "text": "Move it."}, {"type": "image_url", "image_url": {"url": "a.png"}}]
MARK = {"cache_control": {"type": "ephemeral"}}
TOOL = {"type": "function", "function": {"name": "move"}}


@pytest.mark.parametrize(
    ("before", "now", "cause", "is_certain"),
    [
        (chat(), chat("On.", temperature=1, seed=7, max_tokens=9, stream=True, user="u"), NOTHING, None),
        (chat(), chat("On.", first=[{"type": "text", "text": "Move it."}], cache_prompt=True), NOTHING, None),
        (anthropic("AA", MARK), anthropic("AA", {}), NOTHING, None),
        (anthropic("AA", MARK), anthropic("BB", {}), "changed image", True),
        (chat(first=PICTURE), chat("On."), "changed image", True),
        (chat(first=PICTURE), chat("On.", first=PICTURE[::-1]), "changed image", True),
        (*(chat(first={"role": "user", "images": [each]}) for each in "AB"), "changed image", True),
        (anthropic("AA", {}), anthropic("AA", {}, thinking={"type": "enabled"}), "model or template settings", False),
        (chat(), chat("On.", tool_choice="none"), "model or template settings", False),
        (chat(), chat("On.", chat_template_kwargs={"enable_thinking": False}), "model or template settings", True),
        (chat(id_slot=0), chat("On.", id_slot=1), "changed slot", False),
        (*(chat(first={"role": "user", "notes": [{"text": each}]}) for each in "AB"), "another field", False),
        (chat(), chat("On.", cache_salt="x"), "another field", False),
        (chat(options={"num_ctx": 4096, "seed": 1}), chat("On.", options={"num_ctx": 8192}), "another field", False),
        (chat(), chat("On.", first={"role": "user", "name": "ann", "content": "Move it."}), "another field", False),
        (chat(), chat("On.", call=with_arguments('{"item": "nut", "to": "B"}')), "order of argument keys", True),
        (chat(), chat("On.", call=with_arguments('{"to":"B","item":"nut"}')), "edited message", False),
        (chat(tools=[TOOL]), chat("On.", tools=[TOOL, {"type": "web_search"}]), "changed tools", False),
    ],
)  # fmt: skip
def test_every_field_is_compared(imported, before, now, cause, is_certain):
    second = imported(before, now)[1]
    assert (second.cause, next((each.is_certain for each in second.differences), None)) == (cause, is_certain)


def test_redaction_hides_the_values_of_fields(imported):
    second = imported(chat(), chat("On.", call=CALL | {"id": "private"}, note="private"), redact=True)[1]
    assert (len(second.differences), "private" in " ".join(report.request_lines(second))) == (2, False)


def test_a_har_files_responses_give_the_counts(imported):
    def entry(second, body, cached):
        usage = {"prompt_tokens": 900, "prompt_tokens_details": {"cached_tokens": cached}}
        answer = json.dumps({"choices": [{"message": {"content": "Yes."}}], "usage": usage})
        return {
            "startedDateTime": f"2026-01-01T10:00:0{second}Z",
            "request": {"url": "http://localhost/v1/chat/completions?a=1", "postData": {"text": json.dumps(body)}},
            "response": {
                "status": 200,
                "content": {"text": base64.b64encode(answer.encode()).decode(), "encoding": "base64"},
            },
        }

    other = {"request": {"url": "http://localhost/v1/models"}}
    entries = [entry(2, chat("On.", "On."), 0), other, entry(0, chat(), 0), entry(1, chat("On."), 890)]
    found = imported({"log": {"entries": entries}})
    assert [(each.miss, each.likely_cause) for each in found] == [(None, None), (False, None), (True, "unknown")]
    with pytest.raises(turncheck.TurncheckError, match="no request in it"):
        imported({"log": {"entries": [other]}})


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: "".join(f'{{"custom_id": "1", "body": {line}}}\n' for line in text.splitlines()),
    ],
)
def test_files_as_tools_leave_them(save, tmp_path):
    write(tmp_path, {"saved": save((REQUESTS / "changed-image.jsonl").read_text())})
    assert turncheck.import_requests(tmp_path / "saved", out=tmp_path).requests[2].cause == "changed image"


@pytest.mark.parametrize("role", ["system", "user"])
def test_an_excerpt_that_starts_inside_a_key_shows_none_of_it(role):
    key = "sk-proj-Zq8Xw7Vu6Ts5Rq4Po3Nm2Lk1Jh0Gf9Ed"

    def body(ending):
        messages = [{"role": role, "content": f"Use {key} {ending}"}, {"role": "user", "content": "Hello."}]
        return bodies.read({"messages": messages}, "chat")

    found = differences.between(body("today"), body("never"))[0]
    assert (found.was[-5:], found.now[-5:]) == ("today", "never")
    assert key[-6:] not in found.was + found.now


def test_a_key_is_masked_before_an_error_is_shortened():
    role = "x" * 20 + " sk-proj-Zq8Xw7Vu6Ts5Rq4Po3Nm2Lk1Jh0Gf9Ed"
    with pytest.raises(turncheck.BadInput, match="has the role") as raised:
        bodies.read({"messages": [{"role": role}]}, "chat")
    assert "Zq8X" not in str(raised.value)
