import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import made_up_history as history

from harness.checks import CHECKS, judge
from harness.history import ColdRun, Counts, Event
from harness.verdict import compare

pytestmark = pytest.mark.quick


def verdict(before, after, must_fix=None, waivers=(), allowance=128):
    return compare([(before, after)], allowance, must_fix or {}, waivers=waivers).verdict


def statuses(played, turn=2):
    return {each.check: each.status for each in judge(played) if each.turn == turn}


def histories(turns=3):
    prefills = st.tuples(st.just(500), *(st.integers(500, 500 * (n + 1)) for n in range(1, turns)))
    return st.builds(lambda each, logged: history(*each, logged=logged), prefills, st.booleans())


@pytest.mark.parametrize(
    ("before", "after", "must_fix", "expected"),
    [
        ((500, 500), (500, 628), None, "unaffected"),
        ((500, 500), (500, 629), None, "regressed"),
        ((500, 1000), (500, 500), None, "fixed"),
        ((500, 700), (500, 828), None, "unaffected"),
        ((500, 700), (500, 829), None, "regressed"),
        ((500, 1000, 500), (500, 500, 1500), None, "regressed"),
        ((500, 500), (500, None), None, "inconclusive"),
        ((500, None), (500, 1000), None, "unaffected"),
        ((None,), (None,), None, "inconclusive"),
        ((500, 1000), (500, 1000), {"made-up": []}, "not-fixed"),
        ((500, 500), (500, 500), {"made-up": []}, "inconclusive"),
        ((500, 1000), (500, 500), {"made-up": ["errors"]}, "inconclusive"),
        ((500, 1000), (500, 500), {"absent": []}, "inconclusive"),
    ],
)
def test_the_table_of_verdicts(before, after, must_fix, expected):
    assert verdict(history(*before), history(*after), must_fix) == expected


def test_different_requests_are_never_compared():
    after = history(500, 500)
    after.turns[1].request.body["max_tokens"] = 9
    assert verdict(history(500, 1000), after) == "inconclusive"


def test_a_disconnect_that_caught_only_one_side_is_not_compared():
    before, after = history(500, 1000), history(500, 500)
    before.turns[0].request.disconnect = after.turns[0].request.disconnect = True
    before.turns[0].events.append(Event(kind="cancelled", line="cancel task"))
    assert verdict(before, after) == "inconclusive"


def test_a_waiver_covers_only_what_it_names():
    sides = history(500, 500), history(500, 1000)
    assert verdict(*sides, waivers=["prefill:made-up"]) == "unaffected"
    assert verdict(*sides, waivers=["prefill:other", "state:*"]) == "regressed"


@given(histories())
def test_a_side_against_itself_is_unaffected(played):
    assert verdict(played, played) == "unaffected"


@given(histories(), histories())
def test_undoing_a_fix_is_a_regression(one, other):
    assert verdict(one, other) != "fixed" or verdict(other, one) == "regressed"


@given(histories(), histories(), st.sampled_from(["cold", "response"]))
def test_losing_evidence_never_gives_a_good_verdict(before, after, lost):
    setattr(after.turns[-1], lost, ColdRun(missing="lost") if lost == "cold" else None)
    assert verdict(before, after) in ("regressed", "inconclusive")


def test_every_check_passes_a_healthy_turn_and_knows_nothing_of_an_unreached_one():
    assert statuses(history(500, 500)) == dict.fromkeys(CHECKS, "pass")
    assert statuses(history(500, None)) == dict.fromkeys(CHECKS, "unknown")


def test_missing_evidence_is_unknown():
    played = history(500, 500, logged=False)
    played.turns[1].response.counts, played.turns[1].response.logprobs = Counts(), None
    unknown = {check for check, status in statuses(played).items() if status == "unknown"}
    assert unknown == {"prefill", "checkpoint-log", "counters", "state"}


def test_a_log_without_cache_lines_is_unknown():
    played = history(500, 500)
    for turn in played.turns:
        turn.events = [Event(kind="started", line="processing task"), Event(kind="finished", line="stop")]
    assert statuses(played)["checkpoint-log"] == "unknown"


@pytest.mark.parametrize(("control", "status"), [(None, "unknown"), (-0.52, "unknown"), (-0.5001, "fail")])
def test_state_on_an_unfamiliar_server_is_judged_against_its_noise(control, status):
    played = history(500, 500)
    played.conditions.exact = False
    played.turns[1].response.logprobs = {"1": -0.6, "2": -1.5}
    played.turns[1].cold.control = control and {"1": control, "2": -1.5}
    assert statuses(played)["state"] == status
