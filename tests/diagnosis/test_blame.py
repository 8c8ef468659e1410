"""The headline is the largest real loss, laid to whoever caused it, on whatever evidence a report has."""

import json

import pytest
from support import FIXTURES, write

import turncheck
from turncheck.reports import capture, causes, diagnosis

REPORTS = FIXTURES / "reports"
STARTED = "slot launch_slot_: id  0 | task 7 | processing task\n"
RELEASED = "slot      release: id  0 | task 7 | stop processing: n_tokens = 90, truncated = 0\n"
LOADING = "srv    load_model: loading model 'a.gguf'\n"


@pytest.fixture
def diagnose(tmp_path):
    def document(log):
        log = write(tmp_path, {"server.log": log}) / "server.log" if isinstance(log, str) else log
        return json.loads("".join(diagnosis.as_json(turncheck.diagnose(log, out=tmp_path))))

    return document


@pytest.mark.quick
def test_a_supervisor_saw_the_crash(diagnose):
    found = diagnose(REPORTS / "supervisor-saw-abort.log")
    assert (found["exit_code"], found["causes"][0]["cause"], found["causes"][0]["candidates"]) == (1, "crash", [])
    assert "segmentation fault" in found["answer"]["what"]
    assert '" 502 ' in found["findings"][0]["log"][0]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("log", "is_certain"),
    [
        ("[WARN] <small> ExitError >> exit status 3, exit code: 3\n", True),
        ("srv    operator(): instance name=small exited with status 6\n", True),
        (STARTED + 'level=ERROR source=server.go:9 msg="llama runner terminated" error="exit status 2"\n', True),
        ("Error: The model has crashed without additional information.\n", True),
        (STARTED + "curl: (52) Empty reply from server\n", False),
        (STARTED + LOADING, False),
    ],
)
def test_other_evidence_of_a_crash(diagnose, log, is_certain):
    (cause,) = diagnose(log)["causes"]
    assert (cause["cause"], not cause["candidates"]) == ("crash", is_certain)


@pytest.mark.quick
@pytest.mark.parametrize(
    "end",
    [
        RELEASED + LOADING,
        "...\n" + LOADING,
        RELEASED + "[DEBUG] <small> cmd.Wait() returned error: signal: terminated\n",
        RELEASED + "srv    operator(): instance name=small exited with status 0\n",
        RELEASED + '[INFO] Request ::1 "POST /v1/chat/completions HTTP/1.1" 200 502 "curl" 1s\n',
    ],
)
def test_an_orderly_end_is_no_crash(diagnose, end):
    assert diagnose(STARTED + end)["causes"] == []


@pytest.mark.quick
@pytest.mark.parametrize(("left_out", "place"), [("nothing", "22,215 of 31,270"), ("n_past", "about 22,045 of 31,270")])
def test_lengths_alone_show_a_changed_prefix_and_the_text_is_quoted(diagnose, left_out, place):
    lines = (REPORTS / "ik-shared-length-only.log").read_text().splitlines(keepends=True)
    found = diagnose("".join(each for each in lines if left_out not in each))
    assert (found["causes"][0]["cause"], len(found["requests"])) == ("prefix-changed", 1)
    assert all(each in found["answer"]["what"] for each in (place, "ninety pear", "ninety-one pear"))


@pytest.mark.quick
def test_upstreams_own_lines_of_a_mismatch_are_quoted(diagnose):
    lines = ["old: ... It is | 9 now", "new: ... It is | 10 now", "n_past = 40, slot.prompt.tokens.size() = 9000"]
    what = diagnose(STARTED + "".join(f"slot update_slots: id  0 | task 7 | {each}\n" for each in lines))["answer"][
        "what"
    ]
    assert "the cache has 'It is | 9 now', and the prompt 'It is | 10 now'" in what


@pytest.mark.quick
def test_an_agent_that_switches_modes_in_a_log(diagnose):
    found = diagnose(REPORTS / "agent-mode-switch.log")
    assert "request 3: the prompt parts from the cache at token 15,100, and 23,930 were" in found["answer"]["what"]
    assert [each["tokens_lost"] for each in found["requests"]] == [None, None, 22580, 0]
    first = found["causes"][0]
    assert (first["cause"], first["second_cost"]["tokens_lost"]) == ("prefix-changed", 15100 - 8192)


@pytest.mark.quick
def test_an_agent_that_switches_modes_in_its_requests(tmp_path):
    def entry(system, task, messages, prompt, cached):
        tools = [{"name": "read"}, {"name": "task", "description": task}] if task else []
        turns = [{"role": ("user", "assistant")[at % 2], "content": f"Message {at}."} for at in range(messages)]
        body = {"messages": [{"role": "system", "content": system}, *turns], "tools": tools}
        usage = {"prompt_tokens": prompt, "prompt_tokens_details": {"cached_tokens": cached}}
        answer = {"content": {"text": json.dumps({"choices": [{"message": {"content": "."}}], "usage": usage})}}
        return {
            "request": {"url": "http://localhost/v1/chat/completions", "postData": {"text": json.dumps(body)}},
            "response": {"status": 200} | answer,
        }

    entries = [
        entry("Make a title.", None, 1, 2206, 0),
        entry("You write code.", "Builds.", 1, 30772, 0),
        entry("You write code.", "Plans.", 3, 32122, 8192),
        entry("You write code.", "Builds.", 5, 31072, 30768),
    ]
    file = write(tmp_path, {"in.har": json.dumps({"log": {"entries": entries}})}) / "in.har"
    found = turncheck.import_requests(file, out=tmp_path).requests
    assert [each.miss for each in found] == [None, False, True, False]
    headline = list(capture.closing_lines(found, [file]))[1]
    assert headline.startswith(
        "The largest loss is request 3, 22,580 tokens: the prompt's prefix changed (tool 2 (`task`)"
    )
    hidden = turncheck.import_requests(file, out=tmp_path, redact=True).requests
    assert "task" not in " ".join(capture.closing_lines(hidden, [file]))


@pytest.mark.quick
def test_checkpoints_of_several_prompts_are_given_up(diagnose):
    def line(words, last):
        return f"slot apply: id  0 | task 7 | {words} context checkpoint (pos_min = {last}, pos_max = {last})\n"

    def causes_with(*erased):
        goes_on = "slot update_slots: id  0 | task 7 | kv cache rm [2000, end)\n"
        log = line("restored", 1999) + "".join(line("erased invalidated", each) for each in erased) + goes_on
        return [each["cause"] for each in diagnose(log)["causes"]]

    assert (causes_with(2600, 2700, 2900), causes_with(2900)) == (["prefix-changed"], [])


def test_a_plain_prompt_that_lost_its_slot(unpatched, tmp_path):
    steps = [{"aside": {"filler": 400, "seed": seed}, "api": "completions"} for seed in (1, 2, 1)]
    file = write(tmp_path, {"plain.yaml": json.dumps({"version": 1, "model": "attention", "steps": steps})})
    (case,) = turncheck.run(unpatched, file / "plain.yaml", state=False).cases
    assert [(each["cause"], each["turns"][0]["turn"]) for each in causes.entries_of_run(case)] == [("slot-taken", 3)]


def test_a_template_that_loses_a_whole_reply(unpatched, tmp_path):
    def misses(template):
        (case,) = turncheck.run(unpatched, REPORTS / "thinking-off.yaml", chat_template=template, state=False).cases
        return case.scenarios[0].histories["target"].turns[1].prefilled, causes.entries_of_run(case)

    config = json.dumps({"chat_template": (text := (REPORTS / "thinking-off.jinja").read_text())})
    mended = text.replace(
        "</think>\\n\\n' }}{%- endif %}", "' }}{%- elif turn.role == 'assistant' %}<think>\n\n</think>\n\n{% endif %}"
    )
    write(tmp_path, {"tokenizer_config.json": config, "mended.jinja": mended})
    prefilled, (cause,) = misses(tmp_path / "tokenizer_config.json")
    assert (prefilled, cause["cause"], "line 9" in cause["next_step"]) == (425, "template-rewrite", True)
    assert misses(tmp_path / "mended.jinja") == (126, [])


def test_an_edit_is_the_cause_in_a_run_and_in_its_log(unpatched, diagnose, tmp_path):
    steps = [{"system": [{"filler": 1000}, end], "user": {"filler": 600}} for end in "AB"]
    file = write(tmp_path, {"edit.yaml": json.dumps({"version": 1, "steps": steps})}) / "edit.yaml"
    outcome = turncheck.run(unpatched, file, state=False)
    (log,) = outcome.folder.glob("*/*/target/server.log")
    for first in (causes.entries_of_run(outcome.cases[0])[0], diagnose(log)["causes"][0]):
        assert (first["cause"], first["second_cost"]["cause"]) == ("prefix-changed", "no-early-checkpoint")
        assert first["second_cost"]["tokens_lost"] > 1000
