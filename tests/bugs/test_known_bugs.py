"""Findings get the name of the known bug that they are, and a new bug gets none."""

import itertools
import json
import re
import shlex
from pathlib import Path

import pytest
import yaml
from support import FIXTURES, PINNED, ROOT, turncheck_cli, turncheck_json, write

import turncheck
from turncheck.bugs import matching, records
from turncheck.commands.run import scenarios_named
from turncheck.engine import cases
from turncheck.history import Event
from turncheck.scenario import generator
from turncheck.store.known_bugs import met_in_search

REPORTS = Path(__file__).with_name("reports")  # each was written from upstream's report of that number
WITH_NO_EXPERIMENT = ("23206", "25070", "27813")


def written(text):
    return turncheck.Scenario.model_validate({"version": 1, **yaml.safe_load(text)})


# The shape of llama-pending-copy, with answers that are long enough to leave no copy pending.
PENDING_COPY = written("""
model: attention
server: {slots: 2, ram_cache: true}
steps:
  - {chat: a, user: {filler: 300}}
  - {chat: b, user: {filler: 300}}
  - {chat: c, user: {filler: 300}, n: 2}
  - {chat: a, user: {filler: 20}}
""")


def known(findings):
    return {each.known_bug and (each.known_bug.id, each.known_bug.certainty) for each in findings}


def wrapped(server, folder, flags):
    script = write(folder, {"wrapped": f'#!/bin/sh\nexec {shlex.quote(str(server))} "$@" {flags}\n'}) / "wrapped"
    script.chmod(0o755)
    return script


@pytest.mark.quick
def test_each_record_names_what_is_shipped():
    for bug in records.all_shipped().values():
        assert not bug.scenario or bug.own_scenario().scenario.runtime in (None, bug.runtime), bug.id
        assert not bug.patch or set(bug.patches) & set(cases.find(bug.case).patches), bug.id
        assert not bug.experiment or (bug.workaround and bug.scenario), bug.id


def test_scenarios_from_upstreams_reports_get_their_bugs(unpatched, tmp_path):
    code, result = turncheck_json("run", unpatched, REPORTS, "--out", tmp_path)
    named = {(each["scenario"], *map(each["known_bug"].get, ("id", "certainty"))) for each in result["findings"]}
    numbers = [each.stem for each in REPORTS.iterdir()]
    assert named == {(it, f"llama-{it}", "resembles" if it in WITH_NO_EXPERIMENT else "confirmed") for it in numbers}
    assert all(each["known_bug"]["upstream"].endswith(each["scenario"]) for each in result["findings"])
    assert (code, known(turncheck.report(tmp_path).findings)) == (1, {each[1:] for each in named})


def test_a_crash_keeps_its_name_if_it_takes_the_logs_last_lines(unpatched):
    outcome = turncheck.run(unpatched, REPORTS / "25636.yaml")
    history = outcome.cases[0].scenarios[0].histories["target"]
    (turn,) = history.turns
    turn.events = [each for each in turn.events or () if each.kind != "shifted"]
    assert [each.id for each in matching.candidates_in(history, outcome.findings, 0)[outcome.findings[0]]] == [
        "llama-25636"
    ]
    turn.events, turn.request.body["max_tokens"] = [Event(kind="prompt", line="", tokens=47)], 5
    assert list(matching.candidates_in(history, outcome.findings, 0).values()) == [[]]


def test_a_finding_that_survives_the_workaround_is_not_that_bug(unpatched, tmp_path):
    """The build has 24746, and the conversation has its shape. But this server never reuses a prompt."""
    server = wrapped(unpatched, tmp_path, "--no-cache-prompt")
    assert known(turncheck.run(server, REPORTS / "24746.yaml").findings) == {None}


def test_a_build_that_passes_a_bugs_own_scenario_has_not_got_it(recent):
    findings = turncheck.run(recent, REPORTS / "24746.yaml", server_args=["--no-cache-prompt"]).findings
    assert known(findings) == {None}


def test_a_regression_is_never_confirmed_and_its_name_changes_no_verdict(unpatched):
    sides = {"before": unpatched, "before_args": ["-b 512"], "scenarios": ["llama-window-batches"]}
    (case,) = turncheck.verify(**sides).cases
    regressed = [each for each in case.comparison.regressed if each.check == "state"]
    assert (case.verdict, known(regressed)) == ("regressed", {("llama-window-batches", "resembles")})


@pytest.mark.quick
def test_only_a_bugs_own_patch_confirms_it(tmp_path):
    (case,) = turncheck.report(ROOT / "patches/stale-checkpoint/recorded-run", out=tmp_path).cases
    assert known(case.comparison.fixed) == {("flm-stale-checkpoint", "confirmed"), ("flm-failed-restore", "confirmed")}
    (other,) = turncheck.report(ROOT / "patches/restore-failure/recorded-run", out=tmp_path / "other").cases
    assert {certainty for _, certainty in known(other.comparison.fixed)} == {"resembles"}


@pytest.mark.quick
def test_a_log_names_the_bug_that_it_resembles(tmp_path):
    diagnosis = turncheck.diagnose(FIXTURES / "logs/slot-restore-reprocessed.log", out=tmp_path)
    assert known(diagnosis.findings) == {("llama-27813", "resembles")}
    assert known(turncheck.diagnose(FIXTURES / "logs/lone-abort.log", out=tmp_path).findings) == {None}


@pytest.mark.parametrize(
    ("fault", "scenario"),
    [
        ("damage", PENDING_COPY),
        ("reuse", "llama-mla-shift"),
        ("limit", "ram-eviction"),
        ("index", "ngram-map-k"),
        ("adapter", "adapters"),
        ("live-cell", "sweep-window-lengths"),
    ],
    ids=lambda each: each if isinstance(each, str) else "own",
)
def test_no_seeded_fault_is_confirmed_in_the_shape_of_a_known_bug(faulty, fault, scenario):
    healthy, faulted = (turncheck.run(faulty(each), scenario).findings for each in ("none", fault))
    # The turns of llama-mla-shift fail without the fault too, and must lose their name to it.
    upstreams = {each.key for each in healthy if scenario != "llama-mla-shift"}
    seeded = [each for each in faulted if each.key not in upstreams]
    assert seeded
    assert [each for each in seeded if each.known_bug and each.known_bug.certainty == "confirmed"] == []


def test_a_search_is_quiet_about_known_bugs_and_reports_a_new_error(faulty, monkeypatch, tmp_path):
    drafts = "model: attention\nlong_replies: true\nserver: {speculation: draft}\nsteps: [{user: a, image: 1}, user: b]"
    drawn = [records.all_shipped()[f"llama-{each}"].own_scenario().scenario for each in ("choices-window", "22083")]
    drawn.append(written(drafts))

    def search(fault):
        left = itertools.cycle(drawn)
        monkeypatch.setattr(generator, "written", lambda *_: next(left))
        return turncheck.fuzz(faulty(fault), requests=6, budget=900, workers=1, state=False)

    healthy = search("none")
    assert healthy.exit_code == 0
    assert met_in_search(healthy.cases[0]).keys() == {"llama-choices-window", "llama-22083"}
    assert {(each.code, each.known_bug) for each in search("image-draft").findings} == {("server-error", None)}


@pytest.mark.slow
def test_a_run_of_all_bugs_finds_just_those_that_the_records_give_the_build(tmp_path):
    done = turncheck_cli("run", PINNED, "bugs", "--out", tmp_path / "run", cwd=ROOT)
    answers = json.loads((tmp_path / "run/result.json").read_text())["known_bugs"]
    recorded = {each.id for each in records.with_scenarios("llama.cpp") if "0.3.21" in each.seen_on}
    assert (done.returncode, {name for name, answer in answers.items() if answer == "yes"}) == (1, recorded)
    assert re.search(r"llama-24746 +yes .*Fixed in .*leave `id_slot` out", done.stdout)


@pytest.mark.quick
def test_a_users_own_folder_of_that_name_stays_theirs(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"bugs/mine.yaml": "version: 1\nsteps: [user: Hi]"}))
    assert [each.name for each in scenarios_named(["bugs"], turncheck.Settings())] == ["mine"]


@pytest.mark.quick
def test_the_list_describes_all_that_is_shipped():
    _, listed = turncheck_json("list")
    for kind, name in [("scenarios", "short-chat"), ("cases", "window-batches"), ("bugs", "llama-24746")]:
        assert name in [each["name"] for each in listed[kind]]
        assert [each["name"] for each in listed[kind] if not each["description"]] == []
    assert "Scenarios:" not in turncheck_cli("list", "bugs").stdout
