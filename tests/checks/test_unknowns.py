"""Checkpoints are followed wherever a server moves them. The faults are edits of a real server's history."""

import pytest

import turncheck
from turncheck.checks.checkpoint_log import CheckpointLog
from turncheck.checks.evidence import each_turn
from turncheck.checks.prefill import Prefill
from turncheck.history import Counts, Event, Request, Response, Turn
from turncheck.runtimes import log_tasks
from turncheck.runtimes.llama_cpp.log_patterns import Reader

SCENARIOS = ("ram-checkpoints", "idle-slots", "slot-moved", "choices-unified@attention", "crowded-cache")


@pytest.fixture(scope="module")
def histories(recent):
    (case,) = turncheck.run(recent, *SCENARIOS).cases
    return {each.record.name: each.histories["target"] for each in case.scenarios}


@pytest.fixture
def history_of(histories):
    return lambda name: histories[name].model_copy(deep=True)


def not_passed(history):
    judged = [
        (evidence.turn.number, check.name, check.judge(evidence))
        for evidence in each_turn(history, 128)
        for check in (Prefill(), CheckpointLog())
    ]
    return {(turn, name): each.code or each.status for turn, name, each in judged if each and each.status != "pass"}


def start_over(turn):
    """As if it had found no checkpoint."""
    turn.events = [each for each in turn.events if each.kind not in ("restored", "erased", "prefilled")]
    turn.response.counts = Counts(prompt=turn.length, prefilled=turn.length, cached=0)


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_turn_of_a_healthy_server_is_judged(history_of, name):
    assert not_passed(history_of(name)) == {}


def test_a_prompt_that_the_server_cuts_short_is_one_finding(prebuilt):
    (finding,) = turncheck.run(prebuilt(9222), "llama-nul-cuts-prompt").findings
    assert (finding.check, finding.known_bug.id) == ("counters", "llama-nul-cuts-prompt")


@pytest.mark.parametrize(("name", "number"), [("ram-checkpoints", 3), ("slot-moved", 5)])
def test_a_checkpoint_that_does_not_come_back_is_a_finding(history_of, name, number):
    history = history_of(name)
    start_over(history.turns[number - 1])
    assert not_passed(history)[number, "prefill"] in ("other-slot", "after-slot-restore")


@pytest.mark.parametrize(("owner", "code"), [(1, "stale-restore"), (2, "dropped-checkpoint")])
def test_a_wrong_checkpoint_after_the_ram_cache_is_a_finding(history_of, owner, code):
    """Its own past the edit, or the one that the other chat left in the slot."""
    history = history_of("ram-checkpoints")
    (restored,) = history.turns[2].logged("restored")
    restored.tokens = history.turns[owner - 1].logged("created")[-1].tokens
    assert not_passed(history)[3, "checkpoint-log"] == code


def test_a_model_without_checkpoints_must_reuse_what_its_slot_shares(history_of):
    history = history_of("choices-unified@attention")
    turn = next(
        each
        for each in history.turns[1:]
        if each.reused > 128 and not any(map(each.continues, history.turns[: each.number - 1]))
    )
    start_over(turn)
    assert not_passed(history)[turn.number, "prefill"] != "unknown"


@pytest.mark.parametrize("kind", ["stored", "swapped", "emptied"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_a_line_that_a_patch_drops_makes_no_finding(history_of, name, kind):
    history = history_of(name)
    for turn in history.turns:
        turn.events = [each for each in turn.events if each.kind != kind]
    assert set(not_passed(history).values()) <= {"unknown"}


def test_slot_actions_among_overlapping_requests_are_followed(recent):
    (case,) = turncheck.run(recent, "arrival-slot-actions").cases
    history = case.scenarios[0].histories["target"]
    if any(turn.overlapped and not turn.arrival for turn in history.turns):
        pytest.skip("the order of the requests was not seen")
    assert not_passed(history) == {}


def tied(lines, *counts):
    reader = Reader()
    events = [each for each in map(reader.read, lines) if isinstance(each, Event)]
    turns = [
        Turn(number=number, request=Request(body={"prompt": str(number)}), response=Response(counts=each))
        for number, each in enumerate(counts, 1)
    ]
    log_tasks.tie(events, turns)
    return [turn.events and [(each.kind, each.task) for each in turn.events] for turn in turns]


def interleaved(first, second):
    return [
        "slot launch_slot_: id  0 | task 4 | processing task, is_child = 0",
        "srv          load:  - found better prompt with f_keep = 0.986, f_sim = 0.880",
        "slot launch_slot_: id  1 | task 5 | processing task, is_child = 0",
        f"slot update_slots: id  1 | task 5 | new prompt, n_ctx_slot = 4096, n_keep = 0, task.n_tokens = {second}",
        f"slot update_slots: id  0 | task 4 | new prompt, n_ctx_slot = 4096, n_keep = 0, task.n_tokens = {first}",
        "slot print_timing: id  1 | task 5 | ",
        f"prompt eval time =       9.00 ms /   {second} tokens",
    ]


@pytest.mark.quick
def test_overlapping_lines_go_to_the_turn_of_that_length():
    assert tied(interleaved(423, 273), Counts(prompt=273), Counts(prompt=423)) == [
        [("swapped", None), ("started", 5), ("prompt", 5), ("prefilled", 5)],
        [("started", 4), ("prompt", 4)],
    ]


@pytest.mark.quick
def test_requests_that_cannot_be_told_apart_get_no_lines():
    assert tied(interleaved(273, 273), Counts(prompt=273), Counts(prompt=273)) == [None, None]
