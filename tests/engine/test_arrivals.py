"""Requests that arrive at a stated moment of another."""

import pytest
from pydantic import ValidationError
from support import made_up_history

import turncheck
from turncheck.checks.verdict import compare
from turncheck.history import Counts, Event, History, attribution
from turncheck.history.arrivals import PREFILL_ENDED, Arrival, spans
from turncheck.runtimes.llama_cpp.features.concurrency import Arrivals
from turncheck.scenario import files, generator
from turncheck.scenario.schema import Scenario

LONG = {"long_replies": True, "model": "attention"}
ENDLESS = {"aside": "Go.", "max_tokens": 8000, "disconnect": "generation"}


def scenario(*steps, **keys):
    return Scenario.model_validate({"version": 1, "steps": steps, **keys})


def history_in(folder):
    (path,) = folder.rglob("history.json")
    return History.model_validate_json(path.read_text())


@pytest.mark.quick
@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"arrives": 1}, "a step of another `chat`"),
        ({}, {"chat": "b", "arrives": 1, "concurrent": True}, "takes the place of `concurrent`"),
        ({"max_tokens": 5}, {"chat": "b", "arrives": 5}, "raise its `max_tokens`"),
        ({"disconnect": True}, {"chat": "b", "arrives": 1}, "hangs up during its prefill"),
        ({}, {"chat": "b", "arrives": 0}, "greater than or equal to 1"),
        ({}, {"chat": "b", "arrives": "soon"}, "'prefill'"),
    ],
)
def test_a_moment_that_cannot_come_is_refused(first, second, message):
    with pytest.raises(ValidationError, match=message):
        scenario({"user": "a", **first}, {"user": "b", **second})


@pytest.mark.quick
def test_the_log_shows_in_which_part_of_a_request_another_starts():
    lines = [("started", 0), ("started", 1), (PREFILL_ENDED, 0), ("finished", 1), ("started", 1), ("finished", 0)]
    events = [Event(kind=kind, slot=slot, line="") for kind, slot in [*lines, ("finished", 1)]]
    first, second, third = spans(events)
    assert [first.holds(each.started, "prefill") for each in (second, third)] == [True, False]
    assert [first.holds(each.started, 3) for each in (second, third)] == [False, True]
    assert not second.holds(third.started, 3)
    assert spans(events[:-1]) is None


@pytest.mark.quick
@pytest.mark.parametrize(
    ("arrival", "verdict"),
    [
        (Arrival(busy=[2]), "regressed"),
        (Arrival(busy=[2], on_time=False), "unaffected"),
        (Arrival(busy=[]), "unaffected"),
        (None, "unaffected"),
    ],
)
@pytest.mark.parametrize("side", [0, 1])
def test_reuse_is_compared_only_where_both_sides_prove_the_same_order(arrival, verdict, side):
    sides = made_up_history(500, 500, 500), made_up_history(500, 500, 500)
    for each in sides:
        _, busy, arriving = each.turns
        busy.overlapped = arriving.overlapped = arriving.request.concurrent = True
        busy.arrival, arriving.arrival, arriving.request.arrives = Arrival(), Arrival(busy=[2]), 3
    sides[side].turns[2].arrival = arrival
    sides[1].turns[2].response.counts = Counts(prompt=1500, prefilled=1500, cached=0)
    comparison = compare([sides], 128, {})
    assert comparison.verdict == verdict
    assert ("made-up", "cost", 3) in [each.key for each in comparison.regressed or comparison.unknown]


@pytest.mark.quick
@pytest.mark.parametrize(("moved_in", "counts"), [(2, False), (3, True)])
def test_only_a_checkpoint_that_moved_earlier_excuses_a_loss(moved_in, counts):
    sides = made_up_history(500, 500, 500), made_up_history(500, 500, 500)
    for each in sides:
        _, first, queued = each.turns
        first.overlapped = queued.overlapped = queued.request.concurrent = True
        first.arrival, queued.arrival = Arrival(), Arrival(ended=1)
    turns = sides[1].turns
    turns[moved_in - 1].events.append(Event(kind="created", tokens=7, line=""))
    turns[2].events.append(Event(kind="reprocess", line=""))
    turns[2].response.counts = Counts(prompt=1500, prefilled=1500, cached=0)
    assert ("cost" in {each.check for each in compare([sides], 128, {}).regressed}) == counts


@pytest.mark.quick
def test_drawn_orders_have_every_kind_of_arrival():
    space = generator.Space(frozenset({"settings"}), ["hybrid"], [Arrivals()])
    steps = [step for each in generator.sample(1, 120, space) for step in each.scenario.steps if step.arrives]
    assert {step.arrives for step in steps} == {"prefill", 1, 5, 40}
    assert {step.slot for step in steps} == {None, "save", "erase", "restore"}
    assert {None, 0, 1} <= {step.id_slot for step in steps}
    assert any(step.disconnect for step in steps)


def test_arrivals_in_a_free_slot_and_in_the_queue_are_proven(unpatched, tmp_path):
    free, waiting = {"user": "a", "arrives": 2}, {"user": "b", "arrives": 2, "id_slot": 0}
    written = scenario(ENDLESS, free, ENDLESS | {"id_slot": 0}, waiting, server={"slots": 2}, **LONG)
    assert turncheck.run(unpatched, written, out=tmp_path / "run").findings == []
    _, second, _, last = (each.arrival for each in history_in(tmp_path).turns)
    assert (second.busy, second.queued, second.on_time) == ([1], False, True)
    assert (last.busy, last.queued, last.on_time) == ([], True, True)


def test_a_moment_that_never_comes_is_unknown(unpatched, tmp_path):
    late = {"user": "b", "chat": "b", "arrives": 900, "expect": {"least_cached": 900}}
    path = tmp_path / "late.yaml"
    path.write_text(files.dump(scenario({"user": "a", "max_tokens": 1000}, late)))  # the reply ends by itself
    (case,) = turncheck.verify(before=unpatched, after=unpatched, scenarios=[path, "short-chat@attention"]).cases
    assert case.verdict == "unaffected"
    assert {("late", "expected", 2), ("late", "cost", 2)} <= {each.key for each in case.comparison.unknown}


def test_a_miss_for_a_busy_slot_is_named(unpatched, tmp_path):
    prompt = {"user": {"filler": 400, "seed": 4}}
    busy = {"resend": True, "max_tokens": 600}
    written = scenario(prompt, busy, prompt | {"chat": "b", "arrives": 1}, server={"slots": 2}, **LONG)
    turncheck.run(unpatched, written, out=tmp_path / "run", state=False)
    assert [(each.turn, each.cause) for each in attribution.misses(history_in(tmp_path), 128)] == [(3, "slot-busy")]


def test_more_concurrent_requests_than_the_server_has_threads_are_answered(unpatched, tmp_path):
    steps = [{"aside": {"filler": 30}, "concurrent": number > 0} for number in range(12)]
    assert turncheck.run(unpatched, scenario(*steps), out=tmp_path / "run", state=False).findings == []
    assert all(turn.answered and turn.overlapped for turn in history_in(tmp_path).turns)


@pytest.mark.parametrize(
    ("fault", "name", "check"),
    [
        ("queued-cold", "queued", "cost"),
        ("busy-adapters", "queued", "state"),
        ("busy-trimmed", "queued", "cost"),
        ("busy-ends-search", "slot-choice", "cost"),
        ("prefill-hole", "in-prefill", "state"),
        ("busy-save", "slot-actions", "cost"),
        ("busy-erase", "slot-actions", "state"),
        ("cancel-others", "hang-up", "state"),
    ],
)
def test_a_fault_that_takes_an_arrival_is_a_regression(faulty, fault, name, check):
    (case,) = turncheck.verify(before=faulty("none"), after=faulty(fault), scenarios=[f"arrival-{name}"]).cases
    assert (case.verdict, check in {each.check for each in case.comparison.regressed}) == ("regressed", True)
