"""Sweeps: the requests that they stand for, the changes that call for them, and the faults that they show."""

import numpy as np
import pytest
from support import write

import turncheck
from turncheck.builds.coverage.changes import ChangedFile
from turncheck.engine import replay, selection
from turncheck.engine.relevance import Relevance
from turncheck.history.cache_model import common_length
from turncheck.runtimes import registry
from turncheck.scenario import files
from turncheck.settings import Settings

WINDOW = "model: sliding\nserver: {logical_batch: 16, micro_batch: 8, window: 242}\n"


def scenario(folder, text):
    return write(folder, {"own.yaml": f"version: 1\n{text}"}) / "own.yaml"


def kinds(findings):
    return {f"{each.check}/{each.code}" for each in findings}


@pytest.mark.quick
def test_a_sweep_has_a_sequence_for_each_combination(tmp_path):
    named = files.load(scenario(tmp_path, "steps: [{sweep: [{add: 2..3}, {drop: 0..2, add: 0..1}]}]"))
    requests = list(replay.requests_of(named.scenario))
    firsts, seconds = ([each.body["prompt"] for each in requests[start::2]] for start in (0, 1))
    shapes = [
        (len(first), len(first) - common_length(*map(np.array, (first, second))), len(second))
        for first, second in zip(firsts, seconds, strict=True)
    ]
    every = [(length, drop, length - drop + add) for length in (2, 3) for drop in (0, 1, 2) for add in (0, 1)]
    assert shapes == [each for each in every if each[2]]
    assert [each.may_use_cache for each in requests] == [False, True] * len(shapes)
    assert files.load(files.save_beside_others(named.scenario, tmp_path / "saved.yaml")).scenario == named.scenario


@pytest.mark.quick
@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("[{sweep: [{add: many}]}]", "steps[1].sweep[1].add: expected a list of changes"),
        ("[{sweep: []}]", "expected a list of changes"),
        ("[{sweep: [{add: 9..1}]}]", "makes no request"),
        ("[{sweep: [{add: 1..9999}, {add: 1..9999}]}]", "split the scenario"),
        ("[{sweep: [{add: 4000, times: 2}]}]", "limit of 4,000 tokens"),
        ("[{sweep: [{add: 1}], user: a}]", "has only a `sweep`"),
        ("[{sweep: [{add: 1..9}]}, {user: a}]", "steps[2]: in a scenario that sweeps"),
        ("[{aside: A key, api: completions, as_tokens: true}]", "letters a to z"),
    ],
)
def test_a_mistake_in_a_sweep_is_named(tmp_path, steps, message):
    with pytest.raises(turncheck.BadInput) as refusal:
        files.load(scenario(tmp_path, f"steps: {steps}"))
    assert message in str(refusal.value)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("path", "families"),
    [
        ("tools/server/server-slot-sched.cpp", {"hybrid", "recurrent", "sliding", "attention"}),
        ("src/llama-memory-recurrent.cpp", {"hybrid", "recurrent"}),
        ("src/llama-kv-cache.cpp", {"hybrid", "sliding", "attention"}),
        ("src/llama-kv-cache-dsv4.cpp", {"dsv4"}),
        ("common/chat.cpp", set()),
    ],
)
def test_a_change_is_swept_on_the_caches_that_it_can_touch(path, families):
    runtime = registry.create(None, Settings())
    chosen = selection.of_features(
        runtime, Relevance(runtime, [ChangedFile(path, "void f() {\n}\n", "void f() {\ni++;\n}\n")])
    )
    assert {each.scenario.family for each in chosen if each.name.startswith("sweep-")} == families


def test_upstreams_own_bug_neither_alarms_nor_hides_a_fault_after_it(faulty, tmp_path):
    steps = """steps:
  - sweep: [{add: 270}, {add: 16}, {drop: 21}]
  - sweep: [{add: 270}, {add: 16}, {drop: 16..17, add: 1}]
"""
    sweep = scenario(tmp_path, WINDOW + steps)

    def judged(fault):
        return turncheck.verify(before=faulty("none"), after=faulty(fault), scenarios=[sweep]).cases[0]

    healthy = judged("none")
    assert healthy.verdict == "unaffected"
    assert [(each.check, each.turn) for each in healthy.comparison.still_failing] == [("state", 3)]
    assert ("state", 6) in {(each.check, each.turn) for each in judged("window-rewind").comparison.regressed}
    assert "cost/only-loses" in kinds(each for each in judged("token").comparison.regressed if each.turn > 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "sweep", "kind"),
    [
        ("kept-checkpoint", "sweep-divergence", "state/stale-restore"),
        ("first-checkpoint", "sweep-lengths@recurrent", "checkpoint-log/stale-restore"),
        ("no-new-token", "sweep-window-edge", "state/corrupt-cache"),
        ("live-cell", "sweep-window-lengths", "state/stale-window"),
    ],
)
def test_a_fault_at_one_token_is_regressed(faulty, fault, sweep, kind):
    (case,) = turncheck.verify(before=faulty("none"), after=faulty(fault), scenarios=[sweep]).cases
    assert kind in kinds(case.comparison.regressed)


@pytest.mark.slow
def test_a_new_checkpoint_that_goes_unused_is_no_regression(tmp_path):
    sweep = scenario(tmp_path, "server: {micro_batch: 8}\nsteps: [{sweep: [{add: 5..6}, {add: 1}, {drop: 0}]}]")
    (case,) = turncheck.verify("hybrid-checkpoint", scenarios=[sweep]).cases
    assert "prefill" in {each.check for each in case.comparison.newly_reached}
    assert (case.comparison.regressed, case.comparison.lost) == ([], [])
