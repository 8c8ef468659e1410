"""A log is judged by the checks of a live run, which conclude nothing from a line that is absent."""

import pytest
from support import FIXTURES, write

import turncheck
from turncheck.checks import registry
from turncheck.checks.codes import Code
from turncheck.checks.findings import fail
from turncheck.diagnosis.analysis import CHECKS

pytestmark = pytest.mark.quick


def request(task, length, *lines, prefilled):
    messages = [
        "processing task",
        f"new prompt, n_ctx_slot = 8192, n_keep = 0, task.n_tokens = {length}",
        *lines,
        f"prompt eval time = 10.00 ms / {prefilled} tokens",
        f"stop processing: n_tokens = {length}, truncated = 0",
    ]
    return "".join(f"slot update_slots: id  0 | task {task} | {each}\n" for each in messages)


def checkpoint(words, tokens):
    return f"{words} (pos_min = {tokens - 1}, pos_max = {tokens - 1}, n_tokens = {tokens}, size = 0.005 MiB)"


def findings(folder, *requests):
    found = turncheck.diagnose(write(folder, {"server.log": "".join(requests)}) / "server.log", out=folder)
    return [(each.check, each.code, each.turn) for each in found.findings]


@pytest.mark.parametrize("name", CHECKS)
def test_a_change_to_a_check_reaches_logs_too(name, monkeypatch, tmp_path):
    monkeypatch.setattr(registry.CHECKS[name], "judge", lambda evidence: fail(Code.HANG, f"{evidence.turn.length}"))
    found = turncheck.diagnose(FIXTURES / "logs/timings-after-release.log", out=tmp_path)
    assert [(each.check, each.message) for each in found.findings] == [(name, "3000"), (name, "3150")]


@pytest.mark.parametrize(("length", "code"), [(63, Code.SHORT_PROMPT), (64, Code.NO_CHECKPOINT)])
def test_a_known_bug_narrows_the_code_of_a_finding(length, code, tmp_path):
    shared = f"n_past = {length}, slot.prompt.tokens.size() = {length}"
    second = request(2, 200, shared, "forcing full prompt re-processing", prefilled=200)
    assert findings(tmp_path, request(1, length, prefilled=length), second) == [("prefill", code, 2)]


def test_every_checkpoint_must_fit_in_its_prompt(tmp_path):
    created = [checkpoint(f"created context checkpoint {count} of 8", size) for count, size in ((1, 900), (2, 496))]
    assert findings(tmp_path, request(1, 500, *created, prefilled=500)) == [
        ("checkpoint-log", Code.LENGTHS_DISAGREE, 1)
    ]


def test_a_checkpoint_whose_creation_is_missing_is_no_phantom(tmp_path):
    first = request(1, 500, checkpoint("created context checkpoint 1 of 8", 496), prefilled=500)
    lines = "n_past = 500, slot.prompt.tokens.size() = 500", checkpoint("restored context checkpoint", 498)
    assert findings(tmp_path, first, request(9, 600, *lines, prefilled=102)) == []
