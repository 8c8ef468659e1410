"""Changes that must stay `unaffected`, with no waiver, and ones that did not run, on the real source."""

import pytest
from support import FAULTS, PINNED, ROOT, turncheck_cli, turncheck_json

import turncheck
from turncheck.runtimes.llama_cpp.models.script import CHAT_TEMPLATE

SCENARIOS = ["tool-call", "edit-after-checkpoint"]


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("comment", "the change has no line of code that could run"),
        ("debug-line", "1 of 1 changed line ran"),
        ("rename", "3 of 3 changed lines ran"),
        ("removal", "1 of 1 changed line ran"),
        ("header", "2 of 2 changed lines ran"),
        ("gpu-file", "1 changed line, not compiled here"),
        ("gpu-branch", "1 changed line, not compiled here"),
        ("readme", "1 changed line, not compiled here"),
    ],
)
@pytest.mark.slow
def test_a_harmless_patch(name, ending):
    flags = [f"--scenario={each}" for each in SCENARIOS]
    done = turncheck_cli("verify", "--source", PINNED, "--patch", ROOT / f"tests/harmless/{name}.patch", *flags)
    line = done.stdout.splitlines()[0]
    assert (done.returncode, line.split()[1], line.endswith(f"; {ending}")) == (0, "unaffected", True), line


@pytest.mark.parametrize(
    "setting", [{"after_args": ["--threads 2"]}, {"after_template": CHAT_TEMPLATE}], ids=["threads", "template"]
)
def test_a_harmless_setting(unpatched, setting):
    outcome = turncheck.verify(before=unpatched, scenarios=SCENARIOS, **setting)
    assert (outcome.exit_code, outcome.cases[0].verdict) == (0, "unaffected")


@pytest.mark.slow
def test_a_change_of_the_cache_that_never_runs_is_no_pass(tmp_path):
    flags = ["--patch", FAULTS / "never-run.patch", "--scenario=tool-call", "--search=2", "--seed=1", "--generate=0"]
    done = turncheck_cli("verify", "--source", PINNED, *flags, "--out", tmp_path, "--github")
    verdict = done.stdout.splitlines()[0]
    assert (done.returncode, verdict) == (3, "never-run: inconclusive   3 turns; 0 of 1 changed line ran")
    assert "none of those lines ran" in done.stdout
    assert "::warning file=src/llama-memory-hybrid.cpp,line=157,endLine=157,title=" in done.stdout
    assert '<tr class="added unreached">' in (tmp_path / "report.html").read_text()
    coverage = turncheck_json("report", tmp_path)[1]["cases"][0]["coverage"]
    assert coverage["unreached"] == [{"file": "src/llama-memory-hybrid.cpp", "line": 157}]
    assert (coverage["changed"], coverage["ran"], coverage["conversations_tried"]) == (1, 0, 2)


@pytest.mark.slow
def test_the_search_reaches_what_the_scenarios_do_not():
    def verified(**settings):
        patches = [FAULTS / "rarely-run.patch"]
        return turncheck.verify(source=PINNED, patches=patches, scenarios=["tool-call"], **settings).cases[0]

    blind = verified()
    assert (blind.verdict, blind.coverage.ran, len(blind.coverage.unreached)) == ("unaffected", 1, 1)
    assert verified(min_coverage=100).verdict == "inconclusive"
    found = verified(search=40, seeds=[1], generate=0)
    assert (found.coverage.unreached, found.record.conversations_tried < 40) == ([], True)
    # The fault is the same warm and cold, so only the other side shows it.
    assert (found.verdict, {each.scenario for each in found.differences}) == (
        "inconclusive",
        set(found.record.searched),
    )


@pytest.mark.slow
def test_a_server_that_crashed_is_reported_to_have_written_no_counts():
    done = turncheck_cli("verify", "--source", PINNED, "--patch", FAULTS / "alive.patch", "--scenario=tool-call")
    verdict = done.stdout.splitlines()[0]
    assert (done.returncode, verdict.endswith("1 server crashed or hung, and wrote no line counts")) == (1, True)
