"""`turncheck templates`, on the real server."""

import json

import pytest
import small_templates
from support import FIXTURES, RECENT, serving, turncheck_cli, turncheck_json, write

import turncheck
from turncheck.builds import sources
from turncheck.runtimes.llama_cpp.templates import files, lines
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM

HOSTILE = "<img src=x onerror=alert(1)>|`\x1b[31m"


@pytest.fixture(scope="module")
def own(recent, tmp_path_factory):
    folder = tmp_path_factory.mktemp("templates")
    texts = {name.lower(): text for name, text in vars(small_templates).items() if name.isupper() and name[0] != "_"}
    texts[HOSTILE] = small_templates.template(head="{{ messages | length }}" + HOSTILE)
    write(folder / "my files é", {f"{name}.jinja": text for name, text in texts.items()})
    code, document = turncheck_json("templates", recent, folder / "my files é", "--out", folder / "out")
    assert code == 0
    return {each["name"]: each for each in document["templates"]}, folder / "out"


def whens(row):
    return {(each["when"], each["reasoning_sent"]) for each in row["rewrites"]}


def test_a_template_that_only_appends_keeps_its_prefix_and_its_calls_are_parsed(own):
    row = own[0]["appends"]
    assert (row["rewrites_history"], row["rewrites"], row["tool_calls"]) == (False, [], True)
    assert [each["keeps_prefix"] for each in row["tried"]] == [True] * 6
    assert row["calls"]["written"] == '<call>{"name": "lookup", "arguments": {"q": "7"}}</call>'
    assert row["calls"]["streamed"]


def test_dropped_reasoning_is_found_with_its_place_its_cost_and_its_option(own):
    row = own[0]["drops_thoughts"]
    assert whens(row) == {("plain-chat", True), ("user-after-tool-loop", True)}
    assert row["option"] == {"memory": "whole"}
    chat, loop = row["rewrites"]
    assert (chat["place"], loop["place"]) == ("last-reply", "earlier-turns")
    assert "Thought 1" in loop["was"]
    assert "lookup" in loop["now"]
    assert 200 < chat["tokens_lost"] < 300
    assert 1200 < loop["tokens_lost"] <= loop["tokens_lost_hybrid"]


def test_other_ways_to_rewrite_are_found(own):
    rows = own[0]
    assert len(whens(rows["counts_messages"])) == len(whens(rows["tells_time"])) == 6
    assert whens(rows["forgets_old_turns"]) == {("plain-chat", True), ("plain-chat", False)}
    assert rows["counts_messages"]["option"] is None


def test_a_template_that_cannot_be_judged_is_a_row_and_no_pass(own):
    for name in ("broken", "leaves_out_messages"):
        row = own[0][name]
        assert row["refused"]
        assert (row["rewrites_history"], row["tool_calls"]) == (None, None)


def test_every_format_has_the_table_and_a_templates_text_stays_text(own):
    rows, folder = own
    assert [each["name"] for each in json.loads((folder / "result.json").read_text())["templates"]] == list(rows)
    page, summary = (folder / "report.html").read_text(), (folder / "summary.md").read_text()
    assert all("drops_thoughts" in text and "\x1b" not in text for text in (page, summary))
    assert "<img" not in page
    table = [line.replace("\\|", "") for line in summary.splitlines() if line.startswith("|")]
    assert [line.count("|") for line in table] == [9] * (len(rows) + 2)


def test_real_templates(recent):
    found = files.in_tree(sources.read(RECENT, UPSTREAM).tree)
    rewriting = ["Qwen-Qwen3-0.6B", "Qwen3.5-4B", "openai-gpt-oss-120b", "google-gemma-4-31B-it"]
    names = [*rewriting, "Qwen3-Coder", "GLM-4.7-Flash", "Mistral-Small-3.2-24B-Instruct-2506"]
    *rows, mistral = turncheck.templates(recent, *(found[name] for name in names)).templates
    assert [each.name for each in rows if each.rewrites_history] == rewriting
    assert all(each.tool_calls for each in rows)
    assert mistral.tool_calls is False  # a real fault: see docs/measurements.md


def test_an_older_build_needs_an_option_that_a_newer_one_sets(prebuilt):
    done = turncheck_cli(
        "templates", prebuilt(9222), files.in_tree(sources.read(RECENT, UPSTREAM).tree)["GLM-4.7-Flash"]
    )
    assert done.returncode == 0
    assert """--chat-template-kwargs '{"clear_thinking": false}'""" in done.stdout


def test_a_running_server_is_asked_about_its_own_template_and_gets_no_work(unpatched, tmp_path):
    with serving(unpatched, tmp_path, "version: 1\nsteps: [{user: Hello.}]") as server:
        (row,) = turncheck.templates(server.url).templates
        assert not any(slot.get("id_task", -1) >= 0 for slot in server.client.ask_for_list("/slots"))
        with pytest.raises(turncheck.BadInput, match="cannot load another template"):
            turncheck.templates(server.url, write(tmp_path, {"a.jinja": small_templates.APPENDS}) / "a.jinja")
    assert (row.rewrites_history, row.option, row.tool_calls) == (True, {"preserve_thinking": True}, None)


def test_thinking_off_is_tried_and_the_line_is_shown(unpatched):
    survey = turncheck.templates(unpatched, FIXTURES / "reports/thinking-off.jinja")
    (row,) = survey.templates
    (rewrite,) = row.rewrites
    assert (row.rewrites_history, row.option, rewrite.when, rewrite.place) == (True, None, "thinking-off", "last-reply")
    assert rewrite.tokens_lost <= rewrite.tokens_lost_hybrid < rewrite.tokens_lost + 20
    assert "line 9: {%- if enable_thinking is defined" in (survey.folder / "summary.md").read_text()


@pytest.mark.quick
def test_the_line_that_wrote_a_place_comes_with_its_condition():
    source = small_templates.DROPS_THOUGHTS.replace("%}", "%}\n")
    found = lines.writing(source, "<|assistant|><think>Hm.", len("<|assistant|><t"), opens_a_reply=False)
    assert ["loop.index0 > found.user" in found[0].text, found[1].text[:7], len(found)] == [True, "<think>", 2]


def test_a_server_that_cannot_start_is_not_attributed_to_the_template(recent, tmp_path):
    file = write(tmp_path, {"a.jinja": small_templates.APPENDS}) / "a.jinja"
    code, document = turncheck_json("templates", recent, file, "--server-arg=--no-such-flag")
    assert code == 3
    assert "did not start" in document["error"]
    assert turncheck_cli("templates", recent).returncode == 2
    assert turncheck_cli("templates", recent, file, "--out", tmp_path).returncode == 2
