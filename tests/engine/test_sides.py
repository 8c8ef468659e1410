"""What two sides share, and what a runtime runs when no scenario is named."""

import shutil
import subprocess
import sys

import pytest
from support import serving, turncheck_json, write

import turncheck
from turncheck.engine import selection
from turncheck.runtimes.registry import RUNTIMES


@pytest.fixture
def dynamic_build(unpatched, tmp_path):
    """A folder whose program starts the real server through a library beside it, as a shared build does."""
    library = f'#include <unistd.h>\nint serve(char **v) {{ v[0] = "{unpatched}"; return execv(v[0], v); }}'
    program = "int serve(char **);\nint main(int n, char **v) { return serve(v); }"
    folder = write(tmp_path / "before", {"library.c": library, "program.c": program})
    for words in ("-shared -fPIC library.c -o libllama.so", "program.c -o server -L. -lllama -Wl,-rpath,$ORIGIN"):
        subprocess.run(["cc", *words.split()], cwd=folder, check=True)
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="needs ldd")
@pytest.mark.parametrize(
    ("how", "verdict"),
    [("copied", "inconclusive"), ("changed", "inconclusive"), ("linked", "unaffected"), ("whole", "unaffected")],
)
def test_two_executables_must_not_load_the_same_library_files(dynamic_build, tmp_path, how, verdict):
    original, other = dynamic_build / "server", dynamic_build / "other"
    if how == "whole":
        other = shutil.copytree(dynamic_build, tmp_path / "after") / "server"
    elif how == "linked":
        other.symlink_to(original)
    else:
        other.write_bytes(original.read_bytes() + b"\0" * (how == "changed"))
        shutil.copymode(original, other)
    outcome = turncheck.verify(before=original, after=other, scenarios=["identical-resend"])
    assert (outcome.cases[0].verdict, outcome.exit_code) == (verdict, 3 * (verdict == "inconclusive"))


def test_identical_builds_are_unaffected(unpatched, tmp_path):
    copy = shutil.copy(unpatched, tmp_path)
    (case,) = turncheck.verify(before=unpatched, after=copy, scenarios=["identical-resend"]).cases
    assert (case.verdict, case.record.same_build) == ("unaffected", True)


@pytest.mark.parametrize("name", RUNTIMES)
def test_a_runtimes_default_scenarios_suit_it(name):
    runtime = RUNTIMES[name](turncheck.Settings())
    suited = {each.scenario.runtime for each in selection.shipped_scenarios(runtime)}
    assert suited
    assert suited <= {None, name}


def test_any_openai_server_is_run_with_no_scenario_named(unpatched, tmp_path):
    with serving(unpatched, tmp_path, "version: 1\nsteps: [{user: a}]") as server:
        code, result = turncheck_json("run", server.url, "--runtime=openai", "--context=8192", "--shard=4/8")
    # This build wastes the cache after a short prompt, which is a finding and no error.
    assert code == bool(result["findings"])
    assert {each["check"] for each in result["findings"]} <= {"prefill"}
