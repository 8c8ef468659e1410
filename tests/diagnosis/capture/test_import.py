import copy
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import turncheck_cli, turncheck_json, write

import turncheck
from turncheck import apis
from turncheck.apis import bodies
from turncheck.diagnosis.capture import writer
from turncheck.diagnosis.capture.anonymizer import Anonymizer
from turncheck.engine import replay
from turncheck.scenario import files

PLACE = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "pattern": "^[A-Z].*$"},
        "days": {"type": "integer", "minimum": 3, "maximum": 14},
    },
}
NESTED = {
    "type": "object",
    "$defs": {"Place": PLACE},
    "properties": {"to": {"$ref": "#/$defs/Place"}, "unit": {"enum": ["°C", 7.5]}},
    "required": ["to"],
}
ARGUMENTS = '{"to": {"city": "Köln", "days": 4}}'
FIRST = {
    "messages": [
        {"role": "system", "content": "You plan trips.\n\nBe brief. " * 8},
        {"role": "user", "content": "Wetter in Köln?"},
        {"role": "assistant", "content": "", "reasoning_content": "I need the weather.", "tool_calls": [
            {"id": "a", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}]},
        {"role": "tool", "tool_call_id": "a", "content": "no: 007\n\t\x07🙂 "},
    ],
    "tools": [
        {"type": "function", "function": {"name": name, "description": f'The "{name}"\ntool.', "parameters": NESTED}}
        for name in ("weather", "trains")
    ],
    "max_tokens": 100,
}  # fmt: skip


def then(change=lambda body: None):
    body = copy.deepcopy(FIRST)
    body["messages"] += [{"role": "assistant", "content": "Rain."}, {"role": "user", "content": "Danke."}]
    change(body)
    return body


CHANGES = {
    "system text": (
        lambda body: body["messages"][0].update(content="You plan tours."),
        "the system message, character 11",
    ),
    "tool order": (lambda body: body["tools"].reverse(), "tool 1 (`trains` in place of `weather`)"),
    "changed tools": (lambda body: body["tools"].pop(), "tool 2 (`trains` is gone)"),
    "dropped reasoning": (lambda body: body["messages"][2].pop("reasoning_content"), "the reasoning of message 3"),
    "edited message": (
        lambda body: body["messages"][1].update(content="Wetter in Kiel?"),
        "message 2 (user), character 12",
    ),
    "another conversation": (
        lambda body: body.update(messages=[{"role": "user", "content": "A title?"}], tools=[]),
        "it has no",
    ),
}


@pytest.fixture
def imported(tmp_path):
    def run(*requests, **options):
        write(tmp_path, {"in.jsonl": "".join(json.dumps(each) + "\n" for each in requests)})
        return turncheck.import_requests(tmp_path / "in.jsonl", out=tmp_path, **options)

    return run


@pytest.mark.quick
@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
@pytest.mark.parametrize("cause", CHANGES)
def test_the_cause_of_a_miss(imported, cause, api):
    change, where = CHANGES[cause]
    sent = [apis.body_of(api, each) for each in (FIRST, then(change))]
    first, second = imported(*sent).requests
    assert (first.api, first.cause, second.miss, second.cause) == (api, None, cause != "another conversation", cause)
    assert second.differences[0].where.startswith(where)


@pytest.mark.quick
def test_a_request_that_only_appends_is_no_miss(imported):
    second = imported(FIRST, then()).requests[1]
    assert (second.miss, second.cause) == (None, "nothing on the client's side")


@pytest.mark.quick
def test_the_scenario_sends_what_was_imported(imported):
    sent = [FIRST, *(then(change) for change, _ in CHANGES.values()), then(), FIRST]
    (saved,) = imported(*sent).saved
    again = [bodies.read(each.body, "chat") for each in replay.requests_of(files.load(saved).scenario)]
    originals = [bodies.read(each, "chat") for each in sent]
    assert [(each.system, each.messages, each.tools) for each in again] == [
        (each.system, each.messages, each.tools) for each in originals
    ]


def test_redaction_keeps_lengths_on_the_real_server(imported, unpatched):
    sent = [FIRST, then(), then(CHANGES["edited message"][0]), then(CHANGES["tool order"][0])]
    plain, redacted = (imported(*sent, redact=redact).saved[0] for redact in (False, True))
    assert [
        word for word in ("trips", "Köln", "weather", "city", "Place", "A-Z", "7.5") if word in redacted.read_text()
    ] == []
    (case,) = turncheck.run(unpatched, plain, redacted).cases
    one, other = (
        [(turn.length, turn.prompt.common, turn.answered) for turn in each.histories["target"].turns]
        for each in case.scenarios
    )
    assert one == other
    assert all(answered for _, _, answered in one)


@pytest.mark.quick
@given(st.lists(st.text("abé🙂 ", max_size=8), max_size=12))
def test_redaction_keeps_lengths_and_shared_prefixes(texts):
    def shape(encoded):
        return [len(os.path.commonprefix([one, other])) for one in encoded for other in encoded]  # noqa: RUF071

    assert shape(list(map(str.encode, map(Anonymizer().text, texts)))) == shape(list(map(str.encode, texts)))


@pytest.mark.quick
def test_redacted_words_do_not_depend_on_the_text():
    assert Anonymizer().text("my password is swordfish") == Anonymizer().text("a wholly different line.")


@pytest.mark.parametrize(
    "save",
    [
        lambda requests: json.dumps(requests, indent=2),
        lambda requests: "\ufeff" + "\r\n\r\n".join(map(json.dumps, requests)),
        lambda requests: "".join(json.dumps(each, indent=1, ensure_ascii=False) for each in requests),
    ],
)
def test_files_as_people_save_them(imported, save, tmp_path):
    clean = imported(FIRST, then()).saved[0]
    write(tmp_path, {"other.json": save([FIRST, then()])})
    code, result = turncheck_json("import", tmp_path / "other.json", "--out", tmp_path)
    assert (code, result["saved"]) == (0, [str(tmp_path / "recording-2.yaml")])
    assert (tmp_path / "recording-2.yaml").read_text() == clean.read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no request in it"),
        (json.dumps(FIRST) + '\n{"messages": [', "not valid JSON: Expecting value: line 2"),
        ('{"other": "x"}', "no request in it"),
        ('{"messages": [{"role": "wizard"}]}', "the role 'wizard', which is none of"),
        ('{"messages": [{"content": "x"}]}', "a part of it has no `role`"),
        (json.dumps(FIRST | {"tools": [{"name": "t", "parameters": {"max": float("nan")}}]}), "not JSON compliant"),
        ('```json\n{"messages": [...]}\n```', "in.json:2: not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_input_names_its_cause_and_writes_nothing(content, message, tmp_path):
    done = turncheck_cli("import", "in.json", cwd=write(tmp_path, {"in.json": content}))
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert list(tmp_path.glob("*.yaml")) == []


@pytest.mark.quick
def test_a_recording_past_the_limits_goes_on_in_another_file(imported, monkeypatch):
    monkeypatch.setattr(writer.schema, "MAX_STEPS", 2)
    saved = imported(FIRST, then(), then()).saved
    last = list(replay.requests_of(files.load(saved[1]).scenario))
    assert [len(each.body["messages"]) for each in last] == [6]


@pytest.mark.parametrize("flags", [[], ["--redact"]])
def test_a_recording_is_readable_only_by_its_owner(tmp_path, flags):
    body = write(tmp_path, {"body.json": json.dumps(FIRST)}) / "body.json"
    assert turncheck_cli("import", body, *flags, "--out", tmp_path / "out.yaml", umask=0).returncode == 0
    assert (tmp_path / "out.yaml").stat().st_mode & 0o777 == 0o600
