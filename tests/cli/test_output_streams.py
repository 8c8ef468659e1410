import os
import subprocess

import pytest
from support import COMMAND, FIXTURES, write


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        pytest.param(["--version"], 0, marks=pytest.mark.quick),
        pytest.param(["--no-such-flag"], 2, marks=pytest.mark.quick),
        (["report", FIXTURES / "flm/run-v1"], 0),
        (["diagnose", FIXTURES / "flm/before/server.log"], 1),
    ],
)
def test_a_reader_that_leaves_does_not_change_the_exit_code(arguments, code, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, *arguments], cwd=tmp_path, stdout=writing, stderr=writing)
    os.close(writing)
    assert done.returncode == code


def test_each_mistake_in_a_file_gets_a_line(tmp_path):
    write(tmp_path, {"s.yaml": 'version: 1\nsteps:\n  - usr: a\n  - "b\\nc": d\n'})
    done = subprocess.run([*COMMAND, "size", "--scenario", "s.yaml"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.splitlines() == [
        "error: s.yaml:3: steps[1].usr: unknown key; did you mean `user`?",
        "error: s.yaml:4: steps[2].b\\nc: unknown key",
    ]
