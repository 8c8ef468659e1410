import sys

import pytest
from support import eventually

from turncheck.system import progress

pytestmark = pytest.mark.quick


@pytest.fixture
def clock(monkeypatch):
    """Time stands still until the test moves it, so that only the test's own ticks can print."""
    now = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    monkeypatch.setattr(progress, "_display", progress._Display())

    def wait(seconds):
        now[0] += seconds
        progress._display.tick()

    return wait


def test_a_log_gets_a_line_now_and_then_with_the_time_left(clock, capsys):
    with progress.meter("compiling") as show:
        show(40, 100)  # a rebuild starts from what is there
        for done in range(41, 71):
            clock(0.5)
            show(done, 100)
            clock(0.5)
    assert capsys.readouterr().err.splitlines() == [
        "  compiling: 55 of 100, about 45 s left",
        "  compiling: 70 of 100, about 30 s left",
    ]


def test_work_with_a_budget_counts_it_down(clock, capsys):
    with progress.meter("searching", seconds=20):
        clock(15)
        clock(15)
    assert capsys.readouterr().err == "  searching: 15 s so far, up to 5 s left\n  searching: 30 s so far\n"


def test_work_that_reports_nothing_is_not_silent(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LONGEST_SILENCE", 0)
    with progress.watching():
        eventually(lambda: "still working" in capsys.readouterr().err)


def test_short_work_is_silent_and_a_repeated_step_is_told_once(clock, capsys):
    for _ in range(2):
        with progress.watching(), progress.meter("scenarios") as show:
            progress.say("Generating 6 conversations")
            show(9, 10)
            clock(10)
            progress.say("Generating 6 conversations")
    assert capsys.readouterr().err == "Generating 6 conversations\n" * 2  # once for each run


def test_a_terminal_gets_a_bar_that_is_erased(clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress.meter("[red]scenarios") as show:
        show(0, 30)
        clock(70)
        show(10, 30)
        clock(0)
    shown = capsys.readouterr()
    assert all(each in shown.err for each in ("[red]scenarios", "━", "10 of 30, about 2 min 20 s left"))
    assert (shown.err.endswith("\x1b[2K"), shown.out) == (True, "")
