"""An edit at one side's checkpoint favours a side, so both sides get their turn."""

import pytest
from support import turncheck_cli

import turncheck
from turncheck.checks.verdict import compare

SCENARIO, SECOND = "edit-at-checkpoint", "edit-at-checkpoint+aimed-at-after"


def verified(server, before="", after="", scenario=SCENARIO, **settings):
    flags = {"before_args": [before] * bool(before), "after_args": [after] * bool(after)}
    return turncheck.verify(before=server, after=server, scenarios=[scenario], **flags, **settings)


@pytest.mark.parametrize(("before", "after"), [("", "-ub 256"), ("-ub 256", ""), ("", "-ub 1024"), ("-ub 1024", "")])
def test_a_checkpoint_that_moves_is_no_regression(recent, tmp_path, before, after):
    (case,) = verified(recent, before, after, out=tmp_path / "run").cases
    assert (case.verdict, [each.record.name for each in case.scenarios]) == ("unaffected", [SCENARIO, SECOND])
    assert turncheck_cli("report", tmp_path / "run").returncode == 0


@pytest.mark.parametrize("after", ["--ctx-checkpoints 0", "--ctx-checkpoints 1", "-ub 2048", "-ub 1450"])
def test_a_checkpoint_that_is_lost_or_saves_next_to_nothing_is_one(recent, after):
    (case,) = verified(recent, after=after).cases
    assert (case.verdict, "costlier-turn" in {each.code for each in case.findings}) == ("regressed", True)


def test_a_waiver_covers_both_runs(recent):
    (case,) = verified(recent, after="-ub 1450", scenario=SECOND, accept=[f"cost:{SCENARIO}"]).cases
    assert (case.verdict, bool(case.comparison.accepted)) == ("unaffected", True)


def test_equal_checkpoints_need_no_second_run(recent):
    (case,) = verified(recent, after="--threads 2").cases
    assert [each.record.name for each in case.scenarios] == [SCENARIO]


def test_a_fault_at_each_sides_own_checkpoint_is_neither_fixed_nor_new(recent):
    (case,) = verified(recent, after="-ub 256").cases
    pairs = [(each.histories["before"], each.histories["after"]) for each in case.scenarios]

    def after_corrupting(history):
        response = history.turns[1].response
        response.logprobs = {token: value - 1 for token, value in response.logprobs.items()}
        return compare(pairs, 128, {})

    assert after_corrupting(pairs[1][1]).verdict == "regressed"
    both = after_corrupting(pairs[0][0])
    assert (both.verdict, [each.scenario for each in both.still_failing]) == ("unaffected", [SECOND])
