"""On a real FLM that the user supplies.

TURNCHECK_TEST_FLM has no patch, TURNCHECK_TEST_FLM_PATCHED has that of `restore-failure`, and
TURNCHECK_TEST_FLM_STALE_PATCHED those of `stale-checkpoint`.
"""

import os

import pytest
from support import addresses, turncheck_json

BEFORE, AFTER = os.environ.get("TURNCHECK_TEST_FLM"), os.environ.get("TURNCHECK_TEST_FLM_PATCHED")
STALE_PATCHED = os.environ.get("TURNCHECK_TEST_FLM_STALE_PATCHED")
FLAGS = ["--runtime=flm", "--null-npu"]
pytestmark = pytest.mark.skipif(not BEFORE, reason="needs a real FLM in TURNCHECK_TEST_FLM")


def test_healthy_turns_and_a_real_overflow_are_no_findings():
    code, result = turncheck_json("run", BEFORE, "flm-full-tag", "flm-full-tag-streamed", "flm-overflow", *FLAGS)
    assert (code, result["findings"]) == (0, [])
    assert {each["check"] for each in result["runs"][0]["unknown"]} == {"state", "protocol"}


def test_both_bugs():
    code, result = turncheck_json("run", BEFORE, "flm-short-tag", "flm-completions-between", *FLAGS)
    assert code == 1
    assert addresses(result["findings"]) == {
        ("errors", "flm-short-tag", 2),
        ("checkpoint-log", "flm-completions-between", 3),
    }


def test_no_context_is_large_enough_for_the_failed_restore():
    assert turncheck_json("size", "--scenario=flm-short-tag", "--target", BEFORE, *FLAGS)[0] == 1


@pytest.mark.skipif(not AFTER, reason="needs a patched FLM in TURNCHECK_TEST_FLM_PATCHED")
def test_the_guard_fixes_the_reported_scenario():
    sides = ["--before", BEFORE, "--after", AFTER]
    code, result = turncheck_json("verify", "restore-failure", *sides, "--scenario=flm-short-tag", *FLAGS)
    assert (code, result["cases"][0]["verdict"]) == (0, "fixed")


@pytest.mark.skipif(not STALE_PATCHED, reason="needs a patched FLM in TURNCHECK_TEST_FLM_STALE_PATCHED")
def test_the_stale_checkpoint_is_fixed():
    sides = ["--before", BEFORE, "--after", STALE_PATCHED]
    code, result = turncheck_json("verify", "stale-checkpoint", *sides, "--scenario=flm-stale-overflow", *FLAGS)
    assert (code, result["cases"][0]["verdict"]) == (0, "fixed")


def test_a_prompt_is_measured_on_a_class_that_fails_on_a_whole_reply_of_one_token():
    _, result = turncheck_json("run", BEFORE, "flm-stale-overflow", "--model=nanbeige4.1", *FLAGS)
    assert ("errors", "flm-stale-overflow", 3) in addresses(result["findings"])


def test_a_checkpoint_after_the_reply_is_no_finding():
    code, result = turncheck_json("run", BEFORE, "flm-full-tag-streamed", "--model=gemma4-it", *FLAGS)
    assert (code, result["findings"]) == (0, [])
