import re
import sys

import pytest
from support import FIXTURES, turncheck_cli
from synthetic_runs import FOLDER, case, findings, run

from turncheck.checks.assertions import ALIVE
from turncheck.checks.codes import Code
from turncheck.checks.findings import Result
from turncheck.checks.verdict import Comparison
from turncheck.reports import terminal
from turncheck.store.record import Failure, ScenarioRecord
from turncheck.system import redaction

pytestmark = pytest.mark.quick


@pytest.fixture
def shown(capsys, monkeypatch):
    def show(outcome, columns=None, **options):
        if columns:
            monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
            monkeypatch.setenv("COLUMNS", str(columns))
        terminal.show(outcome, **options)
        return re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)

    return show


def everything_wrong(name="fix", word="word "):
    scenario = word * 30

    def some(count, **fields):
        return findings(count, scenario, message=word * 300, **fields)

    comparison = Comparison(
        regressed=some(101),
        differences=some(102, check="answer"),
        lost=some(103, status="unknown"),
        accepted=some(104),
        fixed=some(105),
        still_failing=some(106),
        newly_reached=some(107),
        unknown=some(108, status="unknown"),
        doubts=[f"{number} {word * 100}" for number in range(109)],
    )
    return case(
        name,
        scenario,
        comparison,
        unreached=110,
        not_covered=[f"{number} {word * 3}" for number in range(111)],
        scenarios=[ScenarioRecord(name=f"s{number}", folder="02-s", skipped=word * 9) for number in range(112)],
        failure=Failure(message=word * 200, quoted=[word * 50] * 50),
    )


@pytest.mark.parametrize("word", ["word ", "漢字", "\x1b[2J\n"])
def test_the_worst_verdict_is_capped_and_counts_all_that_it_leaves_out(shown, word):
    text = shown(run(everything_wrong(word=word), accept=["state:*"] * 99))
    assert text.startswith("fix: regressed")
    assert (len(text.splitlines()) < 80, max(map(len, text.splitlines())) < 2000) == (True, True)
    for label, count in {
        "Regressed": r"9\d more findings",
        "Differs": "10[01] more unexplained",
        "Now unknown": "103 results",
        "Waived": "10[23] more results",
        "Fixed": "10[34] more findings",
        "Both fail": "106 findings",
        "Newly seen": "107 findings",
        "Unknown": "108 results",
        "Doubt": "and 105 more",
        "Not run": "330 changed lines",
        "Not covered": "111 areas",
        "Skipped": "112 scenarios",
    }.items():
        assert re.search(f"^{label} +{count}", text, re.MULTILINE), text
    assert (text.count("\nFAIL state/"), "Could not tell" in text) == (terminal.MAX_EXAMPLES, True)
    assert text.endswith(f"{FOLDER}/report.html\n")


def test_a_terminal_gets_sentences_wrapped_and_commands_whole(shown):
    failing = findings(3, message="word " * 70)
    lines = shown(run(case(comparison=Comparison(regressed=failing), unreached=9)), 80).splitlines()
    assert {line.split()[0] for line in lines if len(line) > 80} == {"as", "The", "Report"}


@pytest.mark.parametrize("count", [2, 5, 60])
def test_a_bad_case_is_never_lost_among_many(shown, count):
    good = [case(f"good-{number}", not_covered=["GPUs"]) for number in range(count - 1)]
    text = shown(run(*good, case("bad", comparison=Comparison(regressed=findings(3)))))
    assert len(text.splitlines()) <= terminal.MAX_VERDICTS + 40  # the details of two cases, and the ending
    assert (text.startswith("bad: regressed"), "FAIL state/" in text) == (True, True)
    listed = len(re.findall(r"^good-\d+: unaffected", text, re.MULTILINE))
    assert listed == len(good) or f"and {len(good) - listed} more cases: {len(good) - listed} unaffected" in text
    assert (f"the details of {count - 2} cases" in text) == (count > 2)


def test_a_crash_is_shown_before_waste_with_its_commands(shown):
    crash = Result("alive", "chat", 2, "fail", "the server was ended by SIGABRT", code=Code.CRASH, assertions=[ALIVE])
    text = shown(run(case(comparison=Comparison(regressed=[*findings(40, check="prefill"), crash]))))
    assert text.splitlines()[2:4] == ["FAIL alive/crash   chat, turn 2", "  the server was ended by SIGABRT"]
    assert "\n  reproduce: turncheck " in text
    assert f"\n  as a script: turncheck reproduce {FOLDER} --scenario chat --out " in text


def test_what_had_to_be_fixed_stands_apart_from_other_failures(shown):
    failing = [*findings(1, check="prefill"), *findings(1, check="counters")]
    comparison = Comparison(still_failing=failing, unfixed=["chat"])
    text = shown(run(case(comparison=comparison, must_fix={"chat": ["prefill"]})))
    assert (text.startswith("fix: not-fixed"), "\nNOT FIXED prefill/" in text) == (True, True)
    assert "\nBoth fail   1 finding: counters/" in text


def test_a_fix_gives_both_numbers_and_unchanged_turns_are_one_line(shown):
    text = shown(run(case(comparison=Comparison(fixed=findings(1, check="prefill")))))
    assert "\nFixed       chat, turn 2: prefills 500 tokens, down from 1,000" in text
    assert "\nUnchanged   1 of 2 counted turns" in text


def test_verbose_has_every_finding_and_every_gap(shown):
    outcome = run(case(comparison=Comparison(regressed=findings(90)), unreached=30))
    text = shown(outcome, verbose=True)
    assert (text.count("\nFAIL state/"), text.count("\nNot run: src/")) == (90, 30)


def test_clipping_leaves_no_piece_of_a_secret(shown, monkeypatch):
    monkeypatch.setattr(redaction, "_known", {})
    redaction.learn(["--hf-token", "zq81Lm0pWx4"])
    comparison = Comparison(regressed=findings(1, message="zq81Lm0pWx4" * 400))
    assert "zq" not in shown(run(case(comparison=comparison)), 80)


def test_cases_that_are_not_run_show_their_recordings_and_a_command(tmp_path):
    done = turncheck_cli("verify", "--runtime=flm", "--out", tmp_path)
    names, fixed, regressed, needs, command, blank, *_ = done.stdout.splitlines()
    assert (done.returncode, names, blank) == (3, "restore-failure, restore-failure-as-reported: not run", "")
    assert "a recording of 2026-12-25, not a live run, shows fixed (FLM v0.9.45" in fixed
    assert "not a live run, shows regressed" in regressed
    assert "the source of flm and your recipe" in needs
    assert command == "  turncheck verify restore-failure restore-failure-as-reported --source DIR --recipe FILE"


def test_a_saved_run_says_that_it_is_a_recording(tmp_path):
    brief, full = (turncheck_cli("report", FIXTURES / "flm/run-v1", "--out", tmp_path, *more) for more in ([], ["-v"]))
    assert len(brief.stdout.splitlines()) <= 40 < len(full.stdout.splitlines())
    for done in (brief, full):
        assert done.stdout.startswith("restore-failure: fixed")
        assert "Judged again from a recording" in done.stdout
    assert "--check checkpoint-log" in full.stdout  # a reproducer for a URL
