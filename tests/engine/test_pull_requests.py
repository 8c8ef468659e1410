"""Waivers, added scenarios and known failures, on the real server. The fork's "source" is the flags that start it."""

import json
import re

import pytest
from forks import SHORT_CHAT, Fork
from support import write

import turncheck
from turncheck.engine import pull_request
from turncheck.reports import github, terminal
from turncheck.store.folder import RunFolder

EDIT = "version: 1\nsteps:\n  - user: {filler: 1500}\n  - edit: {at: end}\n"
SETTINGS = "version: 1\nrecipe: {build_command: install server out, build_result: out}\nscenarios: chats\n"
ENTRY = "prefill/short-prompt in short-chat"
HARM = "--ctx-checkpoints 0"


@pytest.fixture
def server(unpatched):
    return lambda flags="": {"server": f'#!/bin/sh\nexec {unpatched} "$@" {flags}\n'}


@pytest.fixture
def fork(server, tmp_path):
    return Fork(tmp_path / "fork", {"turncheck.yaml": SETTINGS, "chats/edit.yaml": EDIT} | server())


def verified(fork, number, body=None, labels=(), **options):
    event = fork.event(number, body, labels)
    options |= {"scenarios": "identical-resend@attention", "out": event.with_name("run")}
    outcome = turncheck.verify(pr=number, repo=fork.folder, pr_event=event, **options)
    terminal.show(outcome)
    return outcome, (outcome.folder / "summary.md").read_text()


def label_of(fork, number):
    return f"turncheck-accept:{fork.head(number)[:32]}"


def test_only_a_label_for_this_commit_accepts_a_regression(fork, server):
    earlier = fork.pull_request({"README": ""})
    lax = SETTINGS + "flags: {allowance: 9999}\n"
    number = fork.pull_request(server(HARM) | {"turncheck.yaml": lax, "chats/edit.yaml": SHORT_CHAT})
    label = label_of(fork, number)
    outcome, summary = verified(fork, number, f"turncheck-accept: cost:*\n{label}", [label_of(fork, earlier)])
    assert (outcome.exit_code, {each.scenario for each in outcome.cases[0].comparison.regressed}) == (
        1,
        {"project-edit"},
    )
    assert f"a maintainer accepts this commit with the label {label}" in summary
    assert "Warning: The waiver cost:* matches no difference" in summary
    assert f"Warning: The label {label_of(fork, earlier)} accepts nothing" in summary
    assert turncheck.report(outcome.folder, fail_on="regressed").exit_code == 1

    outcome, summary = verified(fork, number, labels=["bug", label])
    assert (outcome.exit_code, len(label) <= 50) == (0, True)
    assert summary.startswith(f"## `pr-{number}`: unaffected, with ")
    assert f"from a maintainer's label: {label}" in summary


def test_a_difference_fails_unless_it_is_described_or_the_project_wants_only_a_warning(fork, server, tmp_path):
    number = fork.pull_request(server("--reasoning-format none"))
    outcome, summary = verified(fork, number)
    assert outcome.exit_code == 3
    lenient = turncheck.report(outcome.folder, fail_on="regressed", out=tmp_path / "lenient")
    assert (lenient.exit_code, lenient.cases[0].verdict) == (0, "inconclusive")
    assert next(github.annotations(lenient)).startswith("::warning title=turncheck%3A inconclusive")
    next(lenient.folder.glob("*/*/after/history.json")).unlink()
    assert turncheck.report(lenient.folder).exit_code == 3

    offered = summary.partition("add to the description: ")[2].partition(";")[0]
    outcome, summary = verified(fork, number, f"Plain replies.\r\n\r\n{offered} state:typo\r\n")
    assert (outcome.exit_code, "results waived" in summary.splitlines()[0]) == (0, True)
    assert "from the description: answer:" in summary
    assert any("The waiver state:typo matches nothing" in each for each in github.annotations(outcome))


def test_a_build_that_fails_is_never_only_a_warning(fork):
    assert verified(fork, fork.pull_request({"server": None}), fail_on="regressed")[0].exit_code == 3


def test_an_added_scenario_must_pass_whatever_the_branch_calls_known(fork):
    known = "known_failures: [{kind: prefill/short-prompt, scenario: '*', turns: 2}]\n"
    number = fork.pull_request({"chats/short.yaml": SHORT_CHAT, "turncheck.yaml": SETTINGS + known})
    outcome, summary = verified(fork, number, "turncheck-accept: *:*", fail_on="regressed")
    assert (outcome.exit_code, outcome.cases[0].verdict) == (1, "not-fixed")
    assert "project-short must be fixed" in summary
    assert "not quoted" not in summary


def test_a_known_failure_hides_no_new_or_worse_one(server, tmp_path):
    known = "known_failures: [{kind: prefill/short-prompt, scenario: short-chat, turns: 2}]\n"
    folder = write(tmp_path / "fork", {"turncheck.yaml": SETTINGS + known, "chats/edit.yaml": EDIT} | server())
    outcome = turncheck.run(folder, "short-chat", out=tmp_path / "run")
    assert (outcome.exit_code, outcome.findings) == (0, [])
    assert "**Known failures: 1**" in (outcome.folder / "summary.md").read_text()

    def judged_with(allowance=None, **entry):
        record = outcome.record.model_copy(deep=True)
        entries = record.cases[0].project.known_failures
        entries[0] = entries[0].model_copy(update=entry)
        RunFolder(outcome.folder).save(record)
        again = turncheck.report(outcome.folder, allowance=allowance, out=tmp_path / "again")
        return again.exit_code, " ".join(json.loads((again.folder / "result.json").read_text())["runs"][0]["warnings"])

    assert judged_with(turns=[3]) == (1, f"The known failure {ENTRY} was not found on turn 3; if fixed, remove it")
    assert judged_with(kind="prefill/template-rewrite")[0] == judged_with(scenario="other")[0] == 1
    code, warning = judged_with(allowance=10)
    size = float(re.search(r"has size (\d+) on turn 2", warning)[1])
    assert (code, judged_with(allowance=10, size=size)) == (1, (0, ""))


@pytest.mark.quick
@pytest.mark.parametrize(
    ("body", "waivers"),
    [
        (None, []),
        ("Why.\r\n\r\nturncheck-accept: prompt:a, answer:*\r\nMore text.", ["prompt:a", "answer:*"]),
        ("- `Turncheck-Accept: prompt:a`\n```\nturncheck-accept:\xa0'answer:b'\n```", ["prompt:a", "answer:b"]),
        ("<!-- If intended:\nturncheck-accept: *:*\n-->", []),
        ("<!--\nturncheck-accept: *:*", []),
        ("> turncheck-accept: *:*\nI did not write turncheck-accept: *:*", []),
    ],
)
def test_a_description_waives_on_a_line_of_its_own_that_shows(tmp_path, body, waivers):
    commit = {"sha": "a" * 40}
    event = {"pull_request": {"number": 7, "body": body, "base": commit, "head": commit}}
    path = write(tmp_path, {"event.json": json.dumps(event)}) / "event.json"
    assert pull_request.read(path, 7)[0].intended == waivers
    with pytest.raises(turncheck.BadInput, match="of pull request 7, not 8"):
        pull_request.read(path, 8)
