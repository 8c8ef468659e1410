import pytest

from turncheck.builds.steps import Steps
from turncheck.system import progress

pytestmark = pytest.mark.quick


def test_the_time_left_allows_for_the_large_files_that_come_last(tmp_path, monkeypatch):
    names = [f"{folder}/{number}.o" for folder in ("small", "large") for number in range(10)]
    log, plan, now = tmp_path / "log", tmp_path / "build.ninja", [0]
    plan.write_text("".join(f"build {name}: CXX\n" for name in names))
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    steps, work = Steps(log, plan, {"large/*": 4}), progress._Work("compiling", 0)
    for now[0], name in enumerate(names[:10], 1):
        with log.open("a") as file:
            file.write(f"[{now[0]}/20] Building CXX object {name}\n")
        work.update(*steps.read())
    assert (work.status(), steps.read()) == ("10 of 20, about 40 s left", None)
