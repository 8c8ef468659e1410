"""Verdicts on the real llama-server."""

import shlex

import pytest
from support import FAULTS, PINNED, addresses, turncheck_cli, turncheck_json

import turncheck
from turncheck.checks.registry import PAIR_CHECKS
from turncheck.engine import cases


def test_the_sound_patch_fixes_the_short_chat():
    code, result = turncheck_json("verify", "hybrid-checkpoint", "--scenario", "short-chat", "--generate", "2")
    (case,) = result["cases"]
    assert (code, case["verdict"], case["regressed"]) == (0, "fixed", [])
    assert addresses(case["fixed"]) == {("prefill", "short-chat", 2)}
    before, after = (case["turns"]["short-chat"][side][1] for side in ("before", "after"))
    assert before["prefilled"] == before["prompt"]
    assert after["prefilled"] == after["needed"] < before["prefilled"]
    assert list(case["turns"]) == ["short-chat", "generated-1-1", "generated-1-2"]


def test_the_reported_patch_corrupts_only_an_edit_at_the_boundary(harmful_run):
    code, result, _ = harmful_run
    (case,) = result["cases"]
    assert (code, case["verdict"], case["expected"]) == (0, "regressed", "regressed")
    assert addresses(case["regressed"]) == {
        ("checkpoint-log", "edit-at-checkpoint", 2),
        ("checkpoint-log", "edit-at-checkpoint", 3),
        ("state", "edit-at-checkpoint", 3),
        ("state", "edit-at-checkpoint", 4),
    }


@pytest.mark.parametrize(("group", "key"), [("regressed", None), ("fixed", "findings")])
def test_a_findings_command_reproduces_it(harmful_run, group, key):
    finding = harmful_run[1]["cases"][0][group][0]
    code, again = turncheck_json(*shlex.split(finding["reproduce"])[1:])
    assert code == 1
    assert addresses([finding]) <= addresses(again[key] if key else again["cases"][0][group])


def test_the_model_makes_a_real_tool_call_and_then_answers(unpatched):
    outcome = turncheck.run(unpatched, "tool-call", "tool-call-streamed")
    assert outcome.exit_code == 0
    assert outcome.cases[0].unknown == []
    for scenario in outcome.cases[0].scenarios:
        call, answer, _ = (turn.response for turn in scenario.histories["target"].turns)
        assert (call.finish_reason, call.tool_calls[0].name) == ("tool_calls", "lookup")
        assert (answer.finish_reason, answer.tool_calls, len(answer.content)) == ("stop", [], 2)


@pytest.mark.parametrize(
    ("check", "scenario", "alone"),
    [
        ("alive", "tool-call", True),
        ("errors", "tool-call", True),
        ("prefill", "tool-call", True),
        ("checkpoint-log", "edit-before-checkpoint", False),
        ("counters", "tool-call", True),
        ("state", "tool-call", True),
        ("protocol", "tool-call", True),
    ],
)
@pytest.mark.slow
def test_each_check_catches_a_seeded_bug(unpatched, check, scenario, alone):
    faulty = turncheck.build(PINNED, [FAULTS / f"{check}.patch"]).target
    code, result = turncheck_json("verify", "--before", unpatched, "--after", faulty, "--scenario", scenario)
    (case,) = result["cases"]
    tripped = {each["check"] for each in case["regressed"]} - PAIR_CHECKS.keys()
    assert (code, case["verdict"]) == (1, "regressed")
    assert tripped == {check} if alone else check in tripped


@pytest.mark.parametrize(
    ("flags", "code", "verdict"),
    [
        ([], 0, "unaffected"),
        (["--fixes", "short-chat"], 1, "not-fixed"),
        (["--fixes", "tool-call"], 3, "inconclusive"),
    ],
)
@pytest.mark.slow
def test_a_harmless_patch(flags, code, verdict):
    patch = FAULTS / "harmless.patch"
    got, result = turncheck_json("verify", "--source", PINNED, "--patch", patch, "--scenario", "short-chat", *flags)
    assert (got, result["cases"][0]["verdict"]) == (code, verdict)
    assert addresses(result["cases"][0]["still_failing"]) == {("prefill", "short-chat", 2)}


@pytest.mark.slow
def test_a_patch_that_rewords_a_line_and_moves_it_to_the_debug_level_is_still_read(tmp_path):
    patch = FAULTS / "reworded.patch"
    outcome = turncheck.verify(source=PINNED, patches=[patch], scenarios=["tool-call"], out=tmp_path / "run")
    sides = outcome.cases[0].comparison
    assert (outcome.exit_code, sides.verdict) == (0, "unaffected")
    assert {("checkpoint-log", 2), ("counters", 2), ("state", 2)} <= {(each.check, each.turn) for each in sides.passed}
    assert "resumed from a snapshot" in outcome.cases[0].new_log_lines[0].text


def test_a_case_with_another_verdict_than_it_expects(unpatched):
    code, result = turncheck_json(
        "verify", "hybrid-checkpoint", "--before", unpatched, "--after", unpatched, "--scenario=short-chat"
    )
    assert (code, result["cases"][0]["verdict"], result["cases"][0]["expected"]) == (1, "not-fixed", "fixed")


def test_conda_builds_differ_in_prefill(prebuilt):
    scenario = "--scenario=long-chat-reasoning-dropped"
    code, forward = turncheck_json("verify", "--before", prebuilt(8224), "--after", prebuilt(9222), scenario)
    assert (code, forward["cases"][0]["verdict"]) == (0, "fixed")
    assert addresses(forward["cases"][0]["fixed"]) == {("prefill", "long-chat-reasoning-dropped", 2)}
    backward = ["verify", "--before", prebuilt(9222), "--after", prebuilt(8224), scenario]
    assert turncheck_cli(*backward).returncode == 1
    # The older build does not say how many tokens were cached.
    assert turncheck_cli(*backward, "--allowance", "600", "--accept", "response:*").returncode == 0


def test_a_model_that_only_the_base_can_load_is_no_pass(prebuilt):
    old, new = prebuilt(8224), prebuilt(9222)
    options = {"scenarios": ["tool-call"], "families": ["hybrid", "sliding"]}
    # The older build writes a call's arguments into the prompt as one quoted string.
    (case,) = turncheck.verify(before=old, after=new, accept=["prompt:*"], **options).cases
    assert (case.verdict, "sliding models" in case.record.not_covered) == ("fixed", True)
    waivers = ["prefill:*", "prompt:*", "response:*", "contract:*"]
    (case,) = turncheck.verify(before=new, after=old, allowance=999, accept=waivers, **options).cases
    assert case.verdict == "inconclusive"
    assert any("runs only before the change" in each for each in case.doubts)


@pytest.mark.slow
def test_the_floor_exposes_the_slot_restore_bug_unless_its_companion_is_there():
    floor = cases.find("hybrid-checkpoint").patches[0]
    (case,) = turncheck.verify(source=PINNED, patches=[floor], scenarios=["llama-27813"]).cases
    assert (case.verdict, {each.check for each in case.comparison.regressed}) == (
        "regressed",
        {"checkpoint-log", "state"},
    )
    (case,) = turncheck.verify("hybrid-checkpoint", scenarios=["llama-27813", "llama-slot-restore"]).cases
    assert (case.verdict, {each.scenario for each in case.comparison.fixed}) == ("fixed", {"llama-slot-restore"})


def test_a_recent_release_is_judged_by_every_check(recent):
    scenarios = ["short-chat", "tool-call-streamed", "edit-at-checkpoint", "context-limit"]
    outcome = turncheck.run(recent, *scenarios)
    assert (outcome.findings, outcome.cases[0].unknown, outcome.exit_code) == ([], [], 0)
