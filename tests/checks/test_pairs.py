"""Changes that leave a server consistent with itself. Each is a script that adds flags to the real one."""

import shlex
import shutil

import pytest
from support import FIXTURES, RECENT, addresses, made_up_history, turncheck_cli, turncheck_json, write

import turncheck
from turncheck.builds import sources
from turncheck.checks.verdict import compare
from turncheck.history import Resources
from turncheck.runtimes.llama_cpp.models.script import CHAT_TEMPLATE
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM

TEMPLATE = CHAT_TEMPLATE.read_text()
TEMPLATES = {
    "counting": "{{- messages | length -}}" + TEMPLATE,
    "no-tool-results": TEMPLATE.replace(
        "if message.content is string", "if message.role == 'tool' -%}{%- elif message.content is string"
    ),
    "greeting": "{{- 'Hello. ' -}}" + TEMPLATE,
    "refusing": "{%- if messages[0].content | length > 900 -%}{{ raise_exception('no') }}{%- endif -%}" + TEMPLATE,
}


@pytest.fixture
def server(unpatched, tmp_path):
    """Takes flags, in which a template's name stands for its file."""
    write(tmp_path, TEMPLATES)

    def wrapped(flags=""):
        words = [str(tmp_path / word) if word in TEMPLATES else word for word in flags.split()]
        script = tmp_path / f"server-{len(list(tmp_path.iterdir()))}"
        script.write_text(f'#!/bin/sh\nexec {unpatched} "$@" {shlex.join(words)}\n')
        script.chmod(0o755)
        return script

    return wrapped


def kinds(findings):
    return {f"{each['check']}/{each['code']}" for each in findings}


def verified(*flags):
    code, result = turncheck_json("verify", *flags)
    return code, result["cases"][0]


@pytest.mark.parametrize(
    ("before", "after", "scenario", "kind"),
    [
        ("", "--chat-template-file counting", "tool-call", "cost/costlier-turn"),
        ("", "--cache-ram 0", "interleaved-chats", "cost/costlier-turn"),
        ("", "--parallel 1", "two-slots", "cost/costlier-turn"),
        ("", "--ctx-checkpoints 0", "edit-after-checkpoint", "cost/costlier-turn"),
        ("", "--ctx-size 256", "identical-resend", "answered/no-longer-answered"),
        ("", "--chat-template-file no-tool-results", "tool-call", "prompt/text-lost"),
        ("--cache-reuse 32", "", "trimmed-history", "cost/costlier-turn"),
    ],
)
def test_a_harmful_flag_is_a_regression(server, before, after, scenario, kind):
    code, case = verified("--before", server(before), "--after", server(after), "--scenario", scenario)
    assert (code, case["verdict"], kind in kinds(case["regressed"]), case["coverage"]) == (1, "regressed", True, None)


@pytest.mark.parametrize(
    ("after", "kind", "shown"),
    [
        ("--rope-freq-base 10", "answer/other-probabilities", "from a cold cache"),
        ("--reasoning-format none", "answer/other-reply", "in its text: before 'x.', after '<think>"),
        ("--chat-template-file greeting", "prompt/other-prompt", "token 1: behind '', before '<|im_start|>user"),
    ],
)
def test_a_difference_is_shown_and_can_be_accepted(server, tmp_path, after, kind, shown):
    scenario = "identical-resend@attention"
    sides = ["--before", server(), "--after", server(after), "--scenario", scenario, "--out", tmp_path / "run"]
    code, case = verified(*sides)
    assert (code, case["verdict"], kinds(case["differences"])) == (3, "inconclusive", {kind})
    assert shown in case["differences"][0]["message"]
    assert turncheck_cli("report", tmp_path / "run", "--accept", f"{kind.partition('/')[0]}:{scenario}").returncode == 0


@pytest.mark.parametrize(
    ("flags", "more"),
    [
        ("--chat-template-file refusing", []),
        ("--ctx-size 256", []),
        ("", ["--timeout=0.1", "--scenario=long-chat-reasoning-dropped"]),
    ],
    ids=["errors", "overflows", "hangs"],
)
def test_two_sides_that_answer_nothing_are_no_pass(server, flags, more):
    code, case = verified(
        "--before", server(flags), "--after", server(flags), *(more or ["--scenario=identical-resend"])
    )
    assert (code, case["verdict"], case["doubts"][0].partition(":")[0]) == (3, "inconclusive", "too little was judged")


def test_two_sides_that_want_a_key_are_no_pass(server):
    locked = server("--api-key not-a-real-key-1")
    code, case = verified("--before", locked, "--after", locked, "--scenario=short-chat")
    assert (code, case["verdict"]) == (3, "inconclusive")


def test_one_target_and_a_setting(unpatched):
    flags = ["--scenario=interleaved-chats", "--scenario=llama-22083"]
    code, case = verified(unpatched, "--after-arg=--cache-ram 0", *flags)
    # Without a RAM cache nothing is held that could go unused, which fixes nothing.
    assert (code, case["fixed"], addresses(case["lost"])) == (1, [], {("prefill", "llama-22083", 3)})
    again = turncheck_json(*shlex.split(case["regressed"][0]["reproduce"])[1:])[1]["cases"][0]
    assert addresses(again["regressed"]) == addresses(case["regressed"])

    done = turncheck_cli("verify", "--before", unpatched, "--after-arg=--threads 2", *flags)
    assert done.returncode == 0
    first = done.stdout.splitlines()[0]
    assert first.startswith("before-after: unaffected   7 turns")
    assert first.endswith("; both sides are the same build, with different settings")


def test_a_template_for_one_side(unpatched, tmp_path):
    template = write(tmp_path, TEMPLATES) / "no-tool-results"
    (case,) = turncheck.verify(after=unpatched, after_template=template, scenarios=["tool-call"]).cases
    assert "the text of message 3, the tool's (24 characters) has gone" in case.findings[0].summary
    assert "Entry 7 is a blue heron." in case.findings[0].excerpt
    (case,) = turncheck.verify(after=unpatched, before_template=CHAT_TEMPLATE, scenarios=["short-chat"]).cases
    assert case.verdict == "unaffected"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--after-arg=-ub 64"], "give --before TARGET"),
        (["--before=http://127.0.0.1:1", "--after-arg=-ub 64"], "cannot change a server that already runs"),
    ],
)
def test_a_setting_that_has_no_server_to_start(own_cache, flags, message):
    done = turncheck_cli("verify", *flags, "--scenario=short-chat")
    assert (done.returncode, message in done.stderr) == (2, True)


@pytest.mark.parametrize(("name", "turn", "needed"), [("llama-28276", 4, 77), ("llama-22083", 3, 77)])
def test_what_the_ram_cache_holds_could_have_been_reused(recent, name, turn, needed):
    (case,) = turncheck.run(recent, name).cases
    recorded = case.scenarios[0].histories["target"].turns[turn - 1]
    assert [(each.code, each.turn) for each in case.findings] == [("held-elsewhere", turn)]
    assert (recorded.needed, recorded.prefilled > 900) == (pytest.approx(needed, abs=3), True)


def test_a_release_that_rewrites_a_real_templates_history(recent, prebuilt):
    template = sources.read(RECENT, UPSTREAM).tree.files["models/templates/GLM-4.7-Flash.jinja"].path
    outcome = turncheck.verify(
        before=recent, after=prebuilt(9222), chat_template=template, scenarios=[FIXTURES / "reasoning-loop.yaml"]
    )
    assert (outcome.exit_code, "cost" in {each.check for each in outcome.findings}) == (1, True)


@pytest.mark.quick
def test_a_run_of_the_first_release_has_no_evidence_of_its_prompts(tmp_path):
    outcome = turncheck.report(shutil.copytree(FIXTURES / "llama/run-v1", tmp_path / "run"), out=tmp_path / "out")
    (case,) = outcome.cases
    assert (len(case.comparison.fixed), case.coverage, outcome.is_live) == (3, None, False)
    # Only where the lengths differ does it show anything: the older build writes a call's arguments in another way.
    assert [(each.scenario, each.turn) for each in case.differences] == [("tool-call", 2), ("tool-call", 3)]
    assert [each.check for each in case.unknown] == ["prompt"] * 4
    assert {"answered", "cost", "answer"} <= {each.check for each in case.comparison.passed}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("threads", "is_busy", "is_blamed"), [("2", True, False), ("2", False, True), ("1", True, True)]
)
def test_a_busy_machine_excuses_only_the_slowness_of_other_flags(threads, is_busy, is_blamed):
    before, after = made_up_history(100, 10), made_up_history(100, 10)
    before.conditions.command, after.conditions.command = ["old", "-t", "1"], ["new", "-t", threads]
    before.resources = [Resources(seconds={1: 0.1}, was_busy=is_busy)] * 2
    after.resources = [Resources(seconds={1: 9}, was_busy=is_busy)] * 2
    assert [each.code for each in compare([(before, after)], 128, {}).regressed] == ["far-slower"] * is_blamed
