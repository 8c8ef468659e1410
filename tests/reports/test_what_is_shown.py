"""A reader of a run's reports has what it takes to understand the run, and to make it again."""

import re

import pytest
import yaml
from support import write

import turncheck
from turncheck.reports import scenario_text

OWN = """version: 1
description: Two zebras take turns.
model: attention
server: {ram_cache: true}
tools: [walrus]
steps:
  - {user: {filler: 700}, chat: quokka}
  - {user: {filler: 700}, chat: ibex}
  - {user: "And the narwhal?", chat: quokka}
"""


@pytest.fixture(scope="module")
def lost_ram_cache(unpatched, tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("shown"), {"own.yaml": OWN})
    return turncheck.verify(
        before=unpatched, after_args=["--cache-ram 0"], scenarios=[folder / "own.yaml"], out=folder / "run"
    )


def test_the_summary_has_the_server_and_a_scenario_that_shows_the_same(lost_ram_cache, unpatched, tmp_path):
    summary = (lost_ram_cache.folder / "summary.md").read_text()
    assert [each for each in ("its version", "of the family attention", "--ctx-size 8192") if each not in summary] == []
    assert not re.search("zebra|walrus|quokka|ibex|narwhal", summary)
    posted = write(tmp_path, {"posted.yaml": re.search(r"(?s)```yaml\n(.*?)```", summary)[1]}) / "posted.yaml"
    again = turncheck.verify(before=unpatched, after_args=["--cache-ram 0"], scenarios=[posted])
    assert {(each.code, each.turn) for each in again.findings} == {(it.code, it.turn) for it in lost_ram_cache.findings}


def test_what_the_other_side_had_cached_was_not_needed(lost_ram_cache):
    before, after = (each.turns[2] for each in lost_ram_cache.cases[0].scenarios[0].histories.values())
    row = f"| 3 | {before.prefilled} | {after.prefilled} | {before.needed} |"
    assert before.needed < after.needed
    assert row in (lost_ram_cache.folder / "summary.md").read_text()
    assert f"{after.prefilled - before.needed} re-processed" in (lost_ram_cache.folder / "report.html").read_text()


def test_the_report_describes_each_scenario_and_links_to_its_files(lost_ram_cache):
    page = (lost_ram_cache.folder / "report.html").read_text()
    links = re.findall(r'href="(\d[^"]*)"', page)
    assert "Two zebras take turns." in page
    assert len(links) == 5
    assert all((lost_ram_cache.folder / each).is_file() for each in links)


def test_a_feature_that_one_side_used_is_covered(lost_ram_cache):
    assert (
        "the server's features other than the RAM prompt cache;" in (lost_ram_cache.folder / "summary.md").read_text()
    )


def test_several_slots_are_covered_on_a_server_that_has_them(unpatched):
    (case,) = turncheck.run(unpatched, "short-chat", server_args=["-np 2"], state=False).cases
    assert "several slots" not in case.record.not_covered


@pytest.mark.quick
@pytest.mark.parametrize(
    "step",
    [
        "{request: {messages: [{role: user, content: a}], user: b, zebra: 1}}",
        "{user: a, expect: {reply: a}, body: {stop: [zebra]}}",
        "{user: a, tools: [{name: f, parameters: {properties: {zebra: {}}}}]}",
    ],
)
def test_text_that_no_filler_can_stand_for_keeps_a_scenario_out(step):
    scenario = turncheck.Scenario.model_validate({"version": 1, "steps": [yaml.safe_load(step)]})
    assert "zebra" in "".join(scenario_text.lines(scenario, is_private=False))
    assert "zebra" not in "".join(scenario_text.lines(scenario, is_private=True) or ())
