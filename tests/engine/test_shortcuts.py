"""What `verify` leaves out where the sides are equal, and that it leaves out nothing where they are not."""

import shlex
import zipfile

import pytest
from support import FAULTS, PINNED, write

import turncheck
from turncheck.engine import comparison, selection, shortcuts
from turncheck.engine.reach import Reach
from turncheck.reports import json_document, text
from turncheck.runtimes import feature_registry, registry
from turncheck.settings import Settings
from turncheck.system import cache

SCENARIO = "tool-call@attention"
OWN = "version: 1\nsteps: [{user: A secret plan.}, {user: Go on.}]\n"


@pytest.fixture
def verified(tmp_path, unpatched, own_cache):
    """Each side is a source whose build is a script that starts the real server with some flags."""

    def source(name, flags):
        script = f'#!/bin/sh\nexec {shlex.quote(unpatched)} "$@" {flags}\n'
        return str(write(tmp_path / name, {"script": script}))

    def verify(flags="", scenario=SCENARIO, **options):
        sides = {"before": source("before", ""), "after": source("after", f"{flags} # changed")}
        recipe = {"build_command": "cp script server && chmod +x server", "build_result": "server"}
        return turncheck.verify(**sides, **recipe, scenarios=[scenario], workers=1, **options)

    return verify


@pytest.fixture
def all_spared(monkeypatch):
    real = shortcuts.Shortcuts
    monkeypatch.setattr("turncheck.engine.comparison.Shortcuts", lambda _, *rest: real({SCENARIO}, *rest))


def states(case):
    return [each for each in (*case.comparison.passed, *case.unknown) if each.check == "state"]


def test_equal_sides_need_no_cold_runs_and_the_second_run_no_unchanged_side(verified, all_spared):
    (first,), outcome = verified().cases, verified()
    (second,) = outcome.cases
    assert (first.verdict, first.reused, first.without_cold_runs) == ("unaffected", [], [SCENARIO])
    assert (second.verdict, second.reused, states(second)) == ("unaffected", [SCENARIO], [])
    assert json_document.document(outcome)["cases"][0]["reused"] == [SCENARIO]
    assert "reused" in text.provenance(outcome)

    (thorough,) = verified(thorough=True).cases
    assert (thorough.reused, thorough.without_cold_runs) == ([], [])
    assert states(thorough)


def test_sides_that_differ_run_live_and_with_cold_runs(verified, all_spared):
    for _ in ("with no recording", "with one"):
        (case,) = verified("--no-cache-prompt").cases
        assert (case.verdict, case.reused, case.without_cold_runs) == ("regressed", [], [])
        assert {each.status for each in states(case)} == {"pass"}


def test_a_recording_serves_only_its_own_settings_and_only_if_it_is_whole(verified, own_cache):
    verified()
    (archive,) = own_cache.glob("histories/*/*.zip")
    assert verified(context=4096).cases[0].reused == []
    archive.write_bytes(archive.read_bytes()[:-200])
    assert verified().cases[0].reused == []
    assert zipfile.is_zipfile(archive)
    assert archive.parent in cache.entries(own_cache)


def test_a_users_conversation_is_not_kept(verified, own_cache, tmp_path):
    (case,) = verified(scenario=str(write(tmp_path, {"own.yaml": OWN}) / "own.yaml")).cases
    assert (case.verdict, list(own_cache.glob("histories/*/*"))) == ("unaffected", [])


@pytest.mark.quick
def test_the_sample_follows_its_seed_and_has_each_kind_of_cache_and_each_feature():
    scenarios = selection.of_features(registry.create(None, Settings()), None)
    outside = shortcuts.outside_the_sample(scenarios, 1)

    def traits(some):
        return {trait for each in some for trait in (each.scenario.family, *feature_registry.asked_by(each.scenario))}

    assert traits(each for each in scenarios if each.name not in outside) == traits(scenarios)
    assert len(outside) > len(scenarios) * 0.7
    assert shortcuts.outside_the_sample(scenarios, 1) == outside != shortcuts.outside_the_sample(scenarios, 2)


@pytest.mark.slow
def test_reach_drops_no_scenario_that_shows_the_fault_and_is_measured_once(monkeypatch):
    monkeypatch.setattr(comparison, "outside_the_sample", lambda scenarios, _: {each.name for each in scenarios})
    measured, measure = [], Reach.is_measured
    monkeypatch.setattr(
        Reach, "is_measured", lambda *given, **more: measured.append(given[1].name) or measure(*given, **more)
    )

    def verified(**settings):
        measured.clear()
        return turncheck.verify(source=PINNED, patches=[FAULTS / "state.patch"], shard="3/25", **settings).cases[0]

    thorough, first, second = verified(thorough=True), verified(), verified()
    showing = {each.scenario for each in thorough.comparison.regressed}
    assert (thorough.not_reaching, bool(showing), bool(first.not_reaching)) == ([], True, True)
    assert showing == {each.scenario for each in second.comparison.regressed}
    assert set(first.not_reaching) - set(measured)
