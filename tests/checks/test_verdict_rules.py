import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import made_up_history

from turncheck.builds.coverage.record import Coverage, FileCoverage
from turncheck.checks import floor
from turncheck.checks.registry import CHECKS, judge
from turncheck.checks.verdict import compare
from turncheck.history import ColdRun, Counts, Event, Resources, Response

pytestmark = pytest.mark.quick


def verdict(before, after, must_fix=None, waivers=(), allowance=128):
    return compare([(before, after)], allowance, must_fix or {}, waivers=waivers).verdict


def statuses(history, turn=2):
    return {each.check: each.status for each in judge(history) if each.turn == turn}


def histories(turns=3):
    prefills = st.tuples(st.just(500), *(st.integers(500, 500 * (n + 1)) for n in range(1, turns)))
    return st.builds(lambda each, logged: made_up_history(*each, logged=logged), prefills, st.booleans())


def ends(turn, **response):
    turn.response, turn.cold = Response(**response), ColdRun(missing="not answered")


def in_state(name):
    """Five turns, of which the last is in that state."""
    history = made_up_history(
        500, 500, 500, 500, {"slow": 900, "slower": 2500, "redone": 2500, "gone": None}.get(name, 500)
    )
    *_, fourth, last = history.turns
    if name in ("wrong", "worse"):
        last.response.logprobs = {"1": -0.502 if name == "wrong" else -9.0, "2": -1.5}
    elif name == "redone":  # with no checkpoint to use, and so with no finding
        last.prompt.shared = 0
    elif name == "mute":
        last.cold = ColdRun(missing="lost")
    elif name in ("400", "500"):
        ends(last, status=int(name), error="no")
    elif name == "hang":
        ends(last, ended="timeout", error="no response")
    elif name in ("crash", "gone"):
        dying = last if name == "crash" else fourth
        ends(dying, ended="broken", error="closed")
        dying.exit_status = "was ended by SIGABRT"
    elif name == "garbled":
        last.response.malformed = ["the stream does not end"]
    return history


# Rows are the last turn before the change, and columns the same turn after it. `gone` crashed a turn earlier.
TABLE = """
         right  redone  slow  slower  wrong  worse  mute   garbled  400  500  hang  crash  gone
right    =      R       R     R       R      R      ?      R        R    R    R     R      R
redone   =      =       R     R       R      R      ?      R        R    R    R     R      R
slow     F      R       =     R       R      R      ?      R        R    R    R     R      R
slower   F      ?       =     =       R      R      ?      R        R    R    R     R      R
wrong    F      F       F     F       =      R      ?      R        R    R    R     R      R
worse    F      F       F     F       =      =      ?      R        R    R    R     R      R
mute     =      R       R     R       ?      ?      =      R        R    R    R     R      R
garbled  F      R       R     R       R      R      ?      =        R    R    R     R      R
400      F      F       F     F       R      R      F      R        =    R    R     R      R
500      F      F       F     F       R      R      F      R        R    =    R     R      R
hang     F      F       F     F       R      R      F      R        R    R    =     R      R
crash    F      F       F     F       R      R      F      R        R    R    R     =      R
gone     F      F       ?     ?       ?      ?      F      ?        ?    ?    R     R      =
"""
VERDICTS = {"=": "unaffected", "F": "fixed", "R": "regressed", "?": "inconclusive"}
STATES, *ROWS = (line.split() for line in TABLE.strip().splitlines())


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_every_pair_of_states(row):
    found = {after: verdict(in_state(row[0]), in_state(after)) for after in STATES}
    assert found == {after: VERDICTS[sign] for after, sign in zip(STATES, row[1:], strict=True)}


@pytest.mark.parametrize(
    ("before", "after", "must_fix", "expected"),
    [
        ((500, 500), (500, 628), None, "unaffected"),
        ((500, 500), (500, 629), None, "regressed"),
        ((500, 700), (500, 828), None, "unaffected"),
        ((500, 700), (500, 829), None, "regressed"),
        ((500, 1000, 500), (500, 500, 1500), None, "regressed"),
        ((500, 500, 500, 500), (500, 540, 540, 540), None, "unaffected"),
        ((500, 500, 500, 500), (500, 550, 550, 550), None, "regressed"),
        ((500, 1000, 500, 500, 500), (500, 500, 600, 600, 600), None, "regressed"),
        ((500,), (500,), None, "inconclusive"),
        ((None,), (None,), None, "inconclusive"),
        ((500, 500, None, None), (500, 500, None, None), None, "inconclusive"),
        ((500, 1000), (500, 1000), {"made-up": []}, "not-fixed"),
        ((500, 500), (500, 500), {"made-up": []}, "inconclusive"),
        ((500, 1000), (500, 500), {"made-up": ["errors"]}, "inconclusive"),
        ((500, 1000), (500, 500), {"absent": []}, "inconclusive"),
    ],
)
def test_allowances_floors_and_required_fixes(before, after, must_fix, expected):
    assert verdict(made_up_history(*before), made_up_history(*after), must_fix) == expected


def test_a_corrupt_reuse_excuses_a_cost_only_if_the_server_was_not_shifting_its_cache():
    before = in_state("wrong")
    before.turns[-1].response.counts = Counts(prompt=2500, prefilled=30, cached=2470, generated=2)
    assert verdict(before, in_state("right")) == "regressed"


def test_no_longer_reusing_another_adapters_tokens_is_a_fix():
    before, after = in_state("wrong"), in_state("right")
    before.turns[-1].response.counts = Counts(prompt=2500, prefilled=30, cached=2470, generated=2)
    for side in (before, after):
        side.turns[-1].request.body["lora"] = [{"id": 0, "scale": 0.5}]
    assert verdict(before, after) == "fixed"


def test_a_slot_restore_that_is_now_refused_mends_nothing():
    after = in_state("right")
    after.turns[-1].slot_action_refused = True
    assert verdict(in_state("wrong"), after) == "regressed"


@pytest.mark.parametrize(("state", "expected"), [("crash", "unaffected"), ("right", "inconclusive")])
def test_a_log_line_that_one_side_lacks_is_lost_evidence_unless_both_crashed(state, expected):
    before, after = in_state(state), in_state(state)
    before.features = after.features = ["context shift"]
    before.turns[-1].events = [Event(kind="cut", line="slot context shift", tokens=0)]
    assert verdict(before, after) == expected


@pytest.mark.parametrize(
    ("overlapped", "rounding", "error", "expected"),
    [
        (True, 0.004, 0.007, "unaffected"),
        (False, 0.004, 0.007, "inconclusive"),
        (True, 0, 0.007, "inconclusive"),
        (True, 0.004, 0.06, "inconclusive"),
        (True, 0.04, 0.2, "regressed"),
    ],
)
def test_rounding_that_timing_decides_is_no_lost_evidence(overlapped, rounding, error, expected):
    before, after = in_state("right"), in_state("right")
    for side in (before, after):
        side.conditions.lossy = side.conditions.generated = True
        side.turns[1].overlapped = overlapped
        side.turns[1].response.logprobs = {"1": -0.5 - rounding, "2": -1.5}
    after.turns[-1].response.logprobs = {"1": -0.5 - error, "2": -1.5}
    assert verdict(before, after) == expected


def test_cost_is_not_compared_where_timing_decides_it():
    before, after = made_up_history(500, 500, 500, 500), made_up_history(500, 500, 500, 500)
    after.turns[3].response.counts, after.turns[3].prompt.shared = Counts(prompt=2000, prefilled=2000, cached=0), 0
    assert verdict(before, after) == "regressed"
    before.turns[2].overlapped = after.turns[2].overlapped = True
    assert verdict(before, after) == "unaffected"


def with_other_token(history):
    tokens = history.turns[-1].prompt.tokens
    tokens.digest, tokens.added[10] = "another", 121
    return history


def with_other_probabilities(history):
    turn = history.turns[-1]
    turn.response.logprobs = turn.cold.logprobs = {"1": -0.8, "2": -1.5}
    return history


def with_other_reply(history):
    history.turns[-1].response.content = "b."
    return history


@pytest.mark.parametrize(
    ("change", "check", "code", "shown"),
    [
        (with_other_token, "prompt", "other-prompt", "part at token 511"),
        (with_other_probabilities, "answer", "other-probabilities", "has -0.5 before and -0.8 after"),
        (with_other_reply, "answer", "other-reply", "before 'a.', after 'b.'"),
    ],
)
def test_a_difference_is_unexplained_until_it_is_accepted(change, check, code, shown):
    sides = made_up_history(500, 500), change(made_up_history(500, 500))
    (difference,) = compare([sides], 128, {}).differences
    assert (difference.check, difference.code, shown in difference.message) == (check, code, True)
    assert (verdict(*sides), verdict(*sides, waivers=[f"{check}:made-up"])) == ("inconclusive", "unaffected")


@pytest.mark.parametrize(
    ("files", "least", "is_enough"),
    [
        ([{"is_cache_code": True, "ran": [1], "unreached": [2, 3]}], None, True),
        ([{"is_cache_code": True, "ran": [1], "unreached": [2, 3]}], 34, False),
        ([{"is_cache_code": True, "ran": [1], "unreached": [2], "not_compiled": 9}], 50, True),
        ([{"is_cache_code": True, "unreached": [2]}, {"ran": [1]}], None, False),
        ([{"unreached": [2]}], None, True),
        ([{"is_cache_code": True, "not_compiled": 3}], 100, True),
        (None, None, True),
        (None, 1, False),
    ],
)
def test_how_much_of_a_change_must_run(files, least, is_enough):
    coverage = files and Coverage(files=[FileCoverage(file="f", **each) for each in files])
    assert (floor.of_coverage(coverage, least) is None) == is_enough


def test_different_requests_are_never_compared():
    after = made_up_history(500, 500)
    after.turns[1].request.body["max_tokens"] = 9
    assert verdict(made_up_history(500, 1000), after) == "inconclusive"


def test_a_disconnect_that_caught_only_one_side_is_not_compared():
    before, after = made_up_history(500, 1000), made_up_history(500, 500)
    before.turns[0].request.disconnect = after.turns[0].request.disconnect = True
    before.turns[0].events.append(Event(kind="cancelled", line="cancel task"))
    assert verdict(before, after) == "inconclusive"


def test_a_waiver_covers_only_what_it_names():
    sides = made_up_history(500, 500), made_up_history(500, 1000)
    assert verdict(*sides, waivers=["prefill:made-up"]) == "unaffected"
    assert verdict(*sides, waivers=["prefill:other", "state:*"]) == "regressed"


@given(histories())
def test_a_side_against_itself_is_unaffected(history):
    assert verdict(history, history) == "unaffected"


@given(histories(), histories())
def test_undoing_a_fix_is_a_regression(one, other):
    assert verdict(one, other) != "fixed" or verdict(other, one) == "regressed"


@given(histories(), histories(), st.sampled_from(["cold", "response"]))
def test_losing_evidence_never_gives_a_good_verdict(before, after, lost):
    setattr(after.turns[-1], lost, ColdRun(missing="lost") if lost == "cold" else None)
    assert verdict(before, after) in ("regressed", "inconclusive")


def test_every_check_passes_a_healthy_turn_and_knows_nothing_of_an_unreached_one():
    of_every_turn = CHECKS.keys() - {"sanitizer", "memory", "translation", "expected", "routes", "drafts", "parser"}
    assert statuses(made_up_history(500, 500)) == dict.fromkeys(of_every_turn, "pass")
    assert statuses(made_up_history(500, None)) == dict.fromkeys(of_every_turn - {"contract"}, "unknown")


def test_missing_evidence_is_unknown():
    history = made_up_history(500, 500, logged=False)
    history.turns[1].response.counts, history.turns[1].response.logprobs = Counts(), None
    unknown = {check for check, status in statuses(history).items() if status == "unknown"}
    assert unknown == {"prefill", "checkpoint-log", "counters", "state"}


def test_a_log_without_cache_lines_is_unknown():
    history = made_up_history(500, 500)
    for turn in history.turns:
        turn.events = [Event(kind="started", line="processing task"), Event(kind="finished", line="stop")]
    assert statuses(history)["checkpoint-log"] == "unknown"


@pytest.mark.parametrize(("control", "status"), [(None, "unknown"), (-0.52, "unknown"), (-0.5001, "fail")])
def test_state_on_an_unfamiliar_server_is_judged_against_its_noise(control, status):
    history = made_up_history(500, 500)
    history.conditions.exact = False
    history.turns[1].response.logprobs = {"1": -0.6, "2": -1.5}
    history.turns[1].cold.control = control and {"1": control, "2": -1.5}
    assert statuses(history)["state"] == status


def test_a_slow_turn_may_get_slower_if_its_answer_was_wrong():
    before = in_state("slow")
    assert verdict(before, in_state("slower")) == "regressed"
    before.turns[-1].response.logprobs = in_state("wrong").turns[-1].response.logprobs
    assert verdict(before, in_state("slower")) == "fixed"


@pytest.mark.parametrize(
    ("prefills", "any_loss_counts", "expected"),
    [
        ((500, 510, 511), True, "regressed"),
        ((500, 510, 511), False, "unaffected"),
        ((500, 509, 530), True, "unaffected"),
        ((500, 530, 509), True, "regressed"),
        ((500, 510, 510), True, "unaffected"),
    ],
    ids=["only loses", "allowed", "also gains", "only makes up a little", "equal"],
)
def test_the_least_loss_counts_unless_something_is_gained(prefills, any_loss_counts, expected):
    pairs = [(made_up_history(500, 510, 510), made_up_history(*prefills))]
    assert compare(pairs, 128, {}, any_loss_counts=any_loss_counts).verdict == expected


@pytest.mark.parametrize(("prefilled", "status"), [(1, "pass"), (500, "unknown")])
def test_a_wholly_reused_prompt_needs_no_knowledge_of_the_cache(prefilled, status):
    history = made_up_history(500, prefilled)
    history.turns[1].prompt.shared = None
    assert statuses(history)["prefill"] == status


@pytest.mark.parametrize(("peak", "status"), [(50, "pass"), (None, "unknown")])
def test_resources_that_were_not_measured_are_unknown(peak, status):
    before, after = made_up_history(500, 500), made_up_history(500, 500)
    before.resources, after.resources = [Resources(peak_mebibytes=50)], [Resources(peak_mebibytes=peak)]
    comparison = compare([(before, after)], 128, {})
    assert [each.status for each in comparison.passed + comparison.unknown if each.check == "resources"] == [status]


@pytest.mark.parametrize(
    ("window", "fixes", "expected"), [(128, True, "inconclusive"), (None, True, "regressed"), (128, False, "regressed")]
)
def test_a_cost_that_the_model_cannot_tell_from_the_price_of_a_fix(window, fixes, expected):
    costlier = in_state("fine"), in_state("slower")
    for each in costlier:
        each.scenario, each.conditions.exact_shifts, each.conditions.window = "shifting", True, window
    pairs = [costlier, (in_state("wrong" if fixes else "fine"), in_state("fine"))]
    assert compare(pairs, 128, {}).verdict == expected


def test_a_cost_where_the_reuse_before_a_fix_was_not_judged():
    costlier = in_state("mute"), in_state("slower")
    for each in costlier:
        each.scenario = "lossy"
    assert compare([costlier], 128, {}).verdict == "regressed"
    assert compare([costlier, (in_state("wrong"), in_state("fine"))], 128, {}).verdict == "inconclusive"
