"""Logs of a real server with its default settings, each made by a known cause."""

import runpy

import pytest
from support import ROOT

import turncheck

PLAYING = runpy.run_path(str(ROOT / "benchmarks/logged_causes.py"))
REPLAYED = ("clock_at_the_start", "small_ram_cache", "pinned_to_another_slot", "sleep")


@pytest.mark.parametrize("name", PLAYING["PLAYS"])
def test_the_true_cause_or_an_honest_cannot_tell(recent, name, tmp_path):
    log = tmp_path / "server.log"
    assert PLAYING["grade"](log, PLAYING["played"](recent, "hybrid", name, log)) in ("right", "cannot tell")
    if name in REPLAYED:
        found = turncheck.diagnose(log, out=tmp_path)
        (again,) = turncheck.run(recent, found.scenario, state=False).folder.glob("*/*/target/server.log")
        assert list(turncheck.diagnose(again, out=tmp_path).requests)[-1].cause == list(found.requests)[-1].cause
