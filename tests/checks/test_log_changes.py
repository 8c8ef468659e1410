"""A change to the log alone is no regression. The real server's log is rewritten on its way out."""

import shlex

import pytest

import turncheck
from turncheck.reports import text

SCENARIOS = ["tool-call", "ram-checkpoints"]
REWORDED = (
    r"s/restored context checkpoint \((.*)\)/resumed from a snapshot: \1/",
    r"s/created context checkpoint ([0-9]+) of/saved ckpt \1 \//",
    "s/erased invalidated context/dropping a stale/",
    "s/new prompt,/got a request:/",
    "s/processing task,/work begins,/",
    "s/stop processing:/the slot is free,/",
    "s/ - found better prompt with/RAM cache hit:/",
    "s/ - cache state: ([0-9]+) prompts/the RAM cache holds \\1 entries/",
    "s/(n_tokens|pos_min|pos_max) = /\\1=/g",
)


@pytest.fixture
def logging(unpatched, tmp_path):
    def server(*edits, unless_debugging=()):
        script = tmp_path / f"server-{len(list(tmp_path.iterdir()))}"
        debug, usual = (shlex.quote(";".join(each)) for each in (edits, unless_debugging or edits))
        script.write_text(
            f'#!/bin/bash\ncase "$*" in *--help*) exec {shlex.quote(unpatched)} --help;;\n'
            f'*"verbosity 5"*) edits={debug};; *) edits={usual};; esac\n'
            f'exec {shlex.quote(unpatched)} "$@" 2> >(sed -uE "$edits" >&2)\n'
        )
        script.chmod(0o755)
        return script

    return server


def judged(before, after, scenarios=SCENARIOS):
    (case,) = turncheck.verify(before=before, after=after, scenarios=scenarios, state=False).cases
    return case


def test_reworded_lines_are_read(unpatched, logging):
    case = judged(unpatched, logging(*REWORDED))
    assert (case.verdict, text.unread_log(case)) == ("unaffected", [])
    assert "checkpoint-log" not in {each.check for each in case.unknown}


def test_a_line_at_the_debug_level_is_read(unpatched, logging):
    quiet = logging("s/W (slot.*restored context)/D \\1/", unless_debugging=["/restored context/d"])
    case = judged(unpatched, quiet, ["tool-call"])
    assert (case.verdict, text.unread_log(case)) == ("unaffected", [])
    levels = {side: "--log-verbosity" in each.conditions.command for side, each in case.scenarios[0].histories.items()}
    assert levels == {"before": False, "after": True}


def test_a_reworded_line_with_a_wrong_figure_is_a_finding(unpatched, logging):
    case = judged(unpatched, logging("/restored context/s/n_tokens = /&1/", *REWORDED), ["tool-call"])
    assert (case.verdict, {each.code for each in case.comparison.regressed}) == ("regressed", {"phantom-checkpoint"})


def test_a_log_that_cannot_be_read_is_named_in_this_run_and_in_later_ones(unpatched, logging):
    terse = logging("s/restored context checkpoint.*/back in time/", "s/ - (found better|cache state).*//")
    for before in (unpatched, terse):
        case = judged(before, terse)
        assert case.verdict == "unaffected"
        assert "checkpoint-log, memory could not read the log" in text.closing(case)


def test_an_added_line_that_looks_like_an_event_is_no_regression(unpatched, logging):
    chatty = logging(r"/new prompt/{p;s/new prompt.*/loading checkpoint data, n_tokens = 7/}")
    assert judged(unpatched, chatty, ["tool-call"]).verdict == "unaffected"


def test_a_line_that_is_gone_from_a_log_that_is_otherwise_the_same_may_be_work_left_undone(unpatched, logging):
    case = judged(unpatched, logging("/cache state/d"), ["ram-checkpoints"])
    assert (case.verdict, {each.check for each in case.comparison.lost}) == ("inconclusive", {"memory"})
