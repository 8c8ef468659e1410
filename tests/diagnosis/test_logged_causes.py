"""Logs of a real server with its default settings, each made by a known cause."""

import runpy

import pytest
from support import ROOT

import turncheck

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks/logged_causes.py"))
CHANGED, REWRITE, NEW, UNKNOWN = "prefix-changed", "template-rewrite", "new-conversation", "unknown"
TAKEN, EVICTED = "slot-taken", "ram-cache-evicted"
# Each request's cause, and the last one's candidates. The default log level leaves some causes open.
EXPECTED = {
    "growing_chat": ([None] * 4, ()),
    "two_chats_in_turn": ([None] * 6, ()),
    "title_request_between": ([None] * 3, ()),
    "restored_slot": ([None] * 3, ()),  # this build saves a slot's checkpoints with it
    "sleep": ([None, "server-slept"], ()),
    "clock_at_the_start": ([None, *[CHANGED] * 5], (CHANGED, REWRITE, NEW, "adapter-changed", "slot-choice")),
    "clock_after_the_system_text": ([None, CHANGED, CHANGED], (CHANGED, REWRITE, NEW)),
    "edited_message": ([None, None, CHANGED], (CHANGED, REWRITE, NEW)),
    "oldest_turn_dropped": ([None, None, None, CHANGED], (CHANGED, REWRITE, NEW)),
    "template_drops_reasoning": ([*[None] * 4, REWRITE], (REWRITE, CHANGED)),
    "branch_and_return": ([None, None, None, TAKEN], (TAKEN, CHANGED, NEW)),
    "pinned_to_another_slot": ([None, "pinned-slot"], ("pinned-slot", CHANGED, NEW)),
    "small_ram_cache": ([None, None, *[UNKNOWN] * 4, EVICTED], (EVICTED, CHANGED, NEW)),
    "too_large_for_the_ram_cache": ([None, None, EVICTED], (EVICTED, CHANGED, NEW)),
    "unrelated_questions": ([None, None, UNKNOWN, UNKNOWN], (NEW, CHANGED, REWRITE, TAKEN)),
    "long_message_after_a_short_one": ([None, UNKNOWN], ("slot-choice", CHANGED, NEW)),
    "cache_prompt_false": ([None, UNKNOWN], ("no-early-checkpoint", "cache-off", "adapter-changed")),
    "helper_with_the_same_system_text": ([None, UNKNOWN, UNKNOWN], (NEW, CHANGED, REWRITE, TAKEN)),
    "one_slot_and_no_ram_cache": ([None, None, UNKNOWN], (NEW, CHANGED, REWRITE, TAKEN)),
}
REPLAYED = ("clock_at_the_start", "small_ram_cache", "pinned_to_another_slot", "sleep")


@pytest.mark.parametrize("name", BENCHMARK["CONVERSATIONS"])
def test_the_exact_cause_of_every_request(recent, name, tmp_path):
    log = tmp_path / "server.log"
    true_causes = BENCHMARK["run"](recent, "hybrid", name, log)
    found = turncheck.diagnose(log, out=tmp_path)
    *_, last = rows = list(found.requests)
    assert ([each.cause for each in rows], last.candidates) == EXPECTED[name]
    assert BENCHMARK["grade"](log, true_causes) == ("cannot tell" if last.cause == UNKNOWN else "right")
    if name in REPLAYED:
        (again,) = turncheck.run(recent, found.scenario, state=False).folder.glob("*/*/target/server.log")
        assert list(turncheck.diagnose(again, out=tmp_path).requests)[-1].cause == last.cause
