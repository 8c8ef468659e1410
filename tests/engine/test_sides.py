"""What two sides share, and what a runtime runs when no scenario is named."""

import shutil
from pathlib import Path

import pytest
from support import serving, turncheck_json

import turncheck
from turncheck.engine import selection
from turncheck.runtimes.registry import RUNTIMES


@pytest.mark.parametrize(
    ("how", "verdict"), [("copied", "inconclusive"), ("changed", "inconclusive"), ("linked", "unaffected")]
)
def test_two_executables_that_load_the_same_library_files(prebuilt, tmp_path, how, verdict):
    original, other = Path(prebuilt(9222)), tmp_path / "bin/llama-server"
    other.parent.mkdir()
    (tmp_path / "lib").symlink_to(original.parents[1] / "lib")
    if how == "linked":
        other.symlink_to(original)
    else:
        other.write_bytes(original.read_bytes() + b"\0" * (how == "changed"))
        shutil.copymode(original, other)
    outcome = turncheck.verify(before=original, after=other, scenarios=["identical-resend"])
    assert (outcome.cases[0].verdict, outcome.exit_code) == (verdict, 3 * (verdict == "inconclusive"))


def test_identical_builds_are_unaffected(recent, tmp_path):
    (case,) = turncheck.verify(before=recent, after=shutil.copy(recent, tmp_path), scenarios=["identical-resend"]).cases
    assert (case.verdict, case.record.same_build) == ("unaffected", True)


@pytest.mark.parametrize("name", RUNTIMES)
def test_a_runtimes_default_scenarios_suit_it(name):
    runtime = RUNTIMES[name](turncheck.Settings())
    suited = {each.scenario.runtime for each in selection.shipped_scenarios(runtime)}
    assert suited
    assert suited <= {None, name}


def test_any_openai_server_is_run_with_no_scenario_named(recent, tmp_path):
    with serving(recent, tmp_path, "version: 1\nsteps: [{user: a}]") as server:
        code, result = turncheck_json("run", server.url, "--runtime=openai", "--context=8192", "--shard=1/4")
    assert (code in (0, 1), result["turns"] > 0) == (True, True)
