"""A crash that both builds have now and then is not the change's doing."""

import shlex

import pytest
from support import write

import turncheck


def crashing(server, folder, starts):
    """The real crash of llama-25636, on those of its starts that match the pattern. Otherwise it has the workaround."""
    script = f"""#!/bin/sh
case "$*" in *q8_0*) echo >> {shlex.quote(str(folder / "starts"))} ;; *) exec {shlex.quote(server)} "$@" ;; esac
case $(($(wc -l < {shlex.quote(str(folder / "starts"))}))) in {starts}) exec {shlex.quote(server)} "$@" ;; esac
exec {shlex.quote(server)} "$@" --cache-type-k f16
"""
    path = write(folder, {"server": script}) / "server"
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("before", "after", "moved"),
    [("6", "1", []), ("1", "3", []), ("0", "*", ["regressed"]), ("0", "1", ["regressed"]), ("*", "0", ["fixed"])],
)
def test_a_crash_counts_only_if_the_other_side_never_has_it(unpatched, tmp_path, before, after, moved):
    sides = {name: crashing(unpatched, tmp_path / name, each) for name, each in (("before", before), ("after", after))}
    (case,) = turncheck.verify(**sides, scenarios=["llama-25636"], state=False).cases
    of_crashes = [
        kind
        for kind in ("regressed", "fixed", "still_failing")
        if any(each.check == "alive" for each in getattr(case.comparison, kind))
    ]
    assert of_crashes == (moved or ["still_failing"])
