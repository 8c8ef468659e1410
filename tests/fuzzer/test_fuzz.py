"""The search, on the real server. How well it finds and shrinks is measured in benchmarks/."""

import pytest
from support import FAULTS, PINNED, turncheck_cli, turncheck_json

import turncheck
from turncheck.checks.registry import CHECKS
from turncheck.fuzzer.shrinker import shrink
from turncheck.scenario import files
from turncheck.scenario.schema import Scenario


@pytest.fixture(scope="module")
def miscounting():
    return turncheck.build(PINNED, [FAULTS / "counters.patch"]).target


def test_a_finding_is_shrunk_saved_and_replayed(miscounting, tmp_path):
    # That release has bugs of its own, which the search may meet first.
    known = [f"--known={check}:*" for check in CHECKS if check != "counters"] + ["--known=counters:impossible-reuse"]
    code, result = turncheck_json("fuzz", miscounting, "--seed=1", "--budget=900", "--first", *known, "--out", tmp_path)
    assert (code, "counters" in {each["check"] for each in result["findings"]}) == (1, True)
    assert result["turns"] > result["runs"][0]["exercised"]["requests"] > 0
    (saved, *_) = result["saved"]
    assert len(files.find([saved])[0].scenario.steps) == 2
    assert [each.check for each in turncheck.run(miscounting, saved).findings] == ["counters"]
    assert "Exercised: " in (tmp_path / "summary.md").read_text()
    assert turncheck_json("report", tmp_path)[0] == 1


def test_a_clean_search_prints_its_seed_first_and_says_what_it_exercised(recent):
    done = turncheck_cli("fuzz", recent, "--seed=4", "--requests=20", "--budget=900", "--family=attention", "-v")
    assert (done.returncode, done.stderr.splitlines()[0]) == (0, "Seed 4")
    assert " state comparisons" in done.stdout
    assert "hybrid models" in done.stdout


def test_it_keeps_going_after_a_finding(miscounting):
    (case,) = turncheck.fuzz(miscounting, seeds=[1], requests=30, budget=900, known=["prefill:*"]).cases
    assert case.findings
    assert case.record.exercised["requests"] >= 30


LONG = {
    "version": 1,
    "tools": 2,
    "thinking": True,
    "server": {"batch": 64},
    "steps": [
        {"user": {"filler": 900}, "call": "lookup", "stream": True},
        {"tool": "x"},
        {"aside": "y"},
        {"edit": {"at": "checkpoint", "offset": 2}},
        {"user": "z"},
    ],
}


@pytest.mark.quick
def test_shrinking_keeps_only_what_matters():
    def has_an_edit_at_a_small_batch(scenario):
        return scenario.server.batch == 64 and any(step.edit for step in scenario.steps)

    small = shrink(Scenario.model_validate(LONG), has_an_edit_at_a_small_batch, lambda: True)
    assert small.model_dump(exclude_defaults=True).keys() == {"version", "server", "steps"}
    assert (len(small.steps), small.steps[1].edit.offset) == (2, 0)


@pytest.mark.quick
def test_shrinking_stops_when_time_is_up():
    scenario = Scenario.model_validate(LONG)
    assert shrink(scenario, lambda _: True, lambda: False) == scenario


@pytest.mark.quick
@pytest.mark.parametrize(
    ("pattern", "hint"),
    [
        ("prefill:the template rewrote earlier turns", "is no code"),
        ("prefill:another slot *", "is no code"),
        ("state:stale-restor", "stale-restore"),
        ("errors:the server answered with", "is no code"),
    ],
)
def test_known_takes_only_codes(pattern, hint):
    with pytest.raises(turncheck.BadInput, match=hint):
        turncheck.fuzz("absent", known=[pattern])
