"""Logs of real servers, as they were written and as people paste them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FAULTS, FIXTURES, PINNED, turncheck_cli, turncheck_json, write

import turncheck

SCENARIOS = [
    "short-chat",
    "tool-call",
    "edit-at-checkpoint",
    "edit-after-checkpoint",
    "identical-resend",
    "context-limit",
    "llama-23013",
    "llama-23720",
]


@pytest.fixture
def diagnose(tmp_path):
    return lambda text: turncheck.diagnose(write(tmp_path, {"server.log": text}) / "server.log", out=tmp_path)


def logs_of(outcome, side="target"):
    return {
        each.record.name: (each.histories[side], each.file.parent / side / "server.log")
        for each in outcome.cases[0].scenarios
    }


@pytest.fixture(scope="module")
def live(unpatched):
    return logs_of(turncheck.run(unpatched, *SCENARIOS, state=False))


def failures(found):
    return {(each.check, each.turn) for each in found.findings}


def agrees_with_the_live_run(outcome):
    for name, (history, log) in logs_of(outcome).items():
        found = turncheck.diagnose(log)
        if not any(turn.overlapped for turn in history.turns):
            assert [each.prefilled for each in found.requests] == [turn.prefilled for turn in history.turns], name
            reused = [
                (row.reused, turn.counts.cached)
                for row, turn in zip(found.requests, history.turns, strict=True)
                if turn.answered
            ]
            assert all(one in (other, None) for one, other in reused), name
        assert len(found.requests) == len(history.turns), name
        # A log may find less, since it cannot tell who rewrote earlier turns, or more, where requests overlap.
        live = {(each.check, each.turn): each.status for each in outcome.cases[0].results if each.scenario == name}
        if not any(turn.overlapped for turn in history.turns):
            failed = {each for each, status in live.items() if status == "fail"}
            assert failures(found) == failed if name == "short-chat" else failures(found) <= failed, name


@pytest.mark.parametrize("verbosity", ["3", "4", "5"])
@pytest.mark.parametrize("build", ["8224", "9222", "0.3.21", "0.3.38"])
def test_a_log_alone_agrees_with_the_live_run(build, verbosity, request):
    fixture = {"0.3.21": "unpatched", "0.3.38": "recent"}.get(build)
    target = request.getfixturevalue(fixture) if fixture else request.getfixturevalue("prebuilt")(build)
    scenarios = SCENARIOS if verbosity != "5" else SCENARIOS[:2]
    agrees_with_the_live_run(turncheck.run(target, *scenarios, server_args=f"-lv {verbosity}", state=False))


@pytest.mark.parametrize(
    ("name", "number", "cause"),
    [
        ("short-chat", 2, "no-early-checkpoint"),
        ("context-limit", 4, "overflow"),
        ("edit-after-checkpoint", 2, "prefix-changed"),
    ],
)
def test_the_likely_cause(live, name, number, cause):
    assert list(turncheck.diagnose(live[name][1]).requests)[number - 1].cause == cause


@pytest.mark.parametrize(
    ("name", "second"), [("llama-23013", "checkpoint-evicted"), ("edit-at-checkpoint", "no-early-checkpoint")]
)
def test_an_edit_comes_with_its_second_cost(live, name, second):
    assert turncheck.diagnose(live[name][1]).tallies["prefix-changed"].second.cause == second


def test_a_healthy_log_has_no_finding_and_no_cause(live):
    code, result = turncheck_json("diagnose", "-", input=live["tool-call"][1].read_text())
    assert (code, result["runtime"], result["findings"], result["causes"]) == (0, "llama.cpp", [], [])
    assert [each["full_reprocess"] for each in result["requests"]] == [False, False, False]


@pytest.mark.parametrize(
    ("fault", "check", "cause"),
    [("alive", "alive", "crash"), ("prefill", "prefill", "checkpoint-unused"), ("errors", "errors", "error")],
)
@pytest.mark.slow
def test_a_seeded_bug(fault, check, cause):
    outcome = turncheck.run(
        turncheck.build(PINNED, [FAULTS / f"{fault}.patch"]).target, "edit-after-checkpoint", state=False
    )
    found = turncheck.diagnose(logs_of(outcome)["edit-after-checkpoint"][1])
    assert ((check, 2) in failures(found), list(found.requests)[1].cause) == (True, cause)


@pytest.mark.parametrize(("ends", "number"), [(False, 2), (True, 1)])
def test_an_abort_that_overtakes_the_lines_of_its_request(live, diagnose, ends, number):
    first, second, *_ = re.split(r"(?<=truncated = 0\n)", live["tool-call"][1].read_text())
    second = second if ends else second.partition("slot print_timing")[0]
    found = diagnose(f"{first}server.cpp:9: GGML_ASSERT(false) failed\n{second}")
    assert failures(found) == {("alive", number)}


@pytest.mark.slow
def test_an_unused_checkpoint_is_the_cause_on_a_turn_that_only_appends(tmp_path):
    write(tmp_path, {"appends.yaml": "{version: 1, thinking: true, steps: [{user: {filler: 900}}, {user: Go on.}]}"})
    target = turncheck.build(PINNED, [FAULTS / "prefill.patch"]).target
    log = logs_of(turncheck.run(target, tmp_path / "appends.yaml", state=False))["appends"][1]
    assert list(turncheck.diagnose(log).requests)[1].cause == "checkpoint-unused"


def test_the_reported_patchs_stale_restore(harmful_run):
    found = turncheck.diagnose(next(harmful_run[2].glob("*/*edit-at-checkpoint/after/server.log")))
    assert ("checkpoint-log", 2) in failures(found)
    assert list(found.requests)[1].cause == "stale-restore"


@pytest.mark.parametrize("name", ["llama-23206", "llama-27813", "llama-28302", "reasoning-dropped", "trimmed-history"])
def test_its_scenario_shows_the_same_again(unpatched, name):
    def first_miss(scenario):
        ((_, log),) = logs_of(turncheck.run(unpatched, scenario, state=False)).values()
        found = turncheck.diagnose(log)
        row = next(each for each in found.requests if each.cause)
        return found.scenario, (row.cause, row.prompt, row.prefilled, ("prefill", row.number) in failures(found))

    scenario, logged = first_miss(name)
    assert first_miss(scenario)[1] == logged


@pytest.mark.parametrize("name", ["short-chat", "llama-23013", "edit-at-checkpoint", "edit-after-checkpoint"])
def test_its_scenario_has_the_same_shape(live, unpatched, name):
    found = turncheck.diagnose(live[name][1])
    (history, _), *_ = logs_of(turncheck.run(unpatched, found.scenario, state=False)).values()
    assert len(history.turns) > 1
    assert [(turn.length, turn.prefilled) for turn in history.turns] == [
        (each.prompt, each.prefilled) for each in found.requests
    ][: len(history.turns)]


def test_two_servers_in_one_log(live, diagnose):
    one, other = (
        [f"[5000{port}] {line}" for line in live[name][1].read_text().split("\n")]
        for port, name in enumerate(SCENARIOS[:2])
    )
    mixed = diagnose("\n".join(line for pair in zip(one, other + [""] * 99, strict=False) for line in pair))
    assert sorted(each.prefilled for each in mixed.requests) == sorted(
        turn.prefilled for name in SCENARIOS[:2] for turn in live[name][0].turns
    )


@given(data=st.data())
def test_a_healthy_log_with_any_parts_cut_out_has_no_finding(live, tmp_path_factory, data):
    log = data.draw(
        st.sampled_from([live["tool-call"][1], live["llama-23013"][1], FIXTURES / "flm/healthy/server.log"])
    )
    text = log.read_text()
    text = text[max(0, text.find("selected slot") - 60) :]
    first, gap, after_gap, last = sorted(data.draw(st.lists(st.sampled_from(range(len(text))), min_size=4, max_size=4)))
    before_gap, rest = text[first:gap].rpartition("\n")[0], text[after_gap:last].partition("\n")[2]
    path = write(tmp_path_factory.getbasetemp(), {"cut.log": f"{before_gap}\n...\n{rest}"}) / "cut.log"
    try:
        assert failures(turncheck.diagnose(path)) == set()
    except turncheck.TurncheckError as error:
        assert "request" in str(error)  # noqa: PT017


def test_what_a_quiet_log_does_not_say_stays_unknown(diagnose):
    found = diagnose("slot update_slots: id 0 | task 9 | forcing full prompt re-processing due to lack of cache data")
    (row,) = found.requests
    assert (row.full_reprocess, row.prefilled, row.seconds_lost, row.cause, found.exit_code) == (
        True,
        None,
        None,
        "unknown",
        3,
    )
    assert "-lv 4" in found.more_detail


def test_both_flm_bugs_in_the_captures():
    found = {name: turncheck.diagnose(FIXTURES / f"flm/{name}/server.log") for name in ("before", "after", "healthy")}
    assert failures(found["before"]) == {("errors", 2), ("checkpoint-log", 5), ("checkpoint-log", 7)}
    assert failures(found["after"]) == {("prefill", 2), ("checkpoint-log", 5), ("checkpoint-log", 7)}
    assert (failures(found["healthy"]), [each.prefilled for each in found["healthy"].requests]) == (
        set(),
        [306, 75, 75],
    )


def test_an_flm_excerpt_without_lengths_names_both_causes(diagnose):
    kept = ("Use cached", "No valid", "Max length reached, stop")
    lines = (FIXTURES / "flm/before/server.log").read_text().split("\n")
    (finding,) = diagnose("\n".join([line for line in lines if any(each in line for each in kept)][:3])).findings
    assert (finding.check, "either that caused it, or the prompt really overflows" in finding.message) == (
        "errors",
        True,
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no line of a request"),
        (b"Dear all,\nit is slow.\n", "no line of a request"),
        ("slot".encode("utf-16-le"), "UTF-16"),
    ],
)
def test_a_file_with_no_server_lines_is_exit_3(content, message, tmp_path):
    done = turncheck_cli("diagnose", write(tmp_path, {"x.log": content}) / "x.log")
    assert (done.returncode, message in done.stderr) == (3, True)
