"""What neighbouring releases of llama.cpp were once wrongly blamed for, each beside the fault that it resembles."""

import base64
import struct

import pytest
from support import made_up_history

from turncheck.checks.documents import Comparer
from turncheck.checks.verdict import compare
from turncheck.history import ColdRun, Event

pytestmark = pytest.mark.quick


def judged(before, after, check):
    sides = compare([(before, after)], 128, {})
    groups = {"regressed": sides.regressed, "differs": sides.differences, "lost": sides.lost}
    return {f"{name}: {each.code}" for name, group in groups.items() for each in group if each.check == check}


def with_checkpoints(*sizes):
    history = made_up_history(500, 500)
    for count, (turn, size) in enumerate(zip(history.turns, sizes, strict=True), 1):
        turn.events.append(Event(kind="created", line="created", tokens=turn.length, held=count, mebibytes=size))
    return history


def test_a_checkpoint_may_be_as_large_as_the_unchanged_sides_others():
    assert judged(with_checkpoints(0.01, 0.005), with_checkpoints(0.01, 0.01), "memory") == set()
    assert judged(with_checkpoints(0.005, 0.005), with_checkpoints(0.01, 0.01), "memory") == {"regressed: holds-more"}


def with_ram_cache(stored, prompts, size, common):
    history = made_up_history(500, 500)
    history.turns[1].prompt.common = [common]
    history.turns[1].events += [Event(kind="stored", line="saving", tokens=each) for each in stored]
    history.turns[1].events.append(Event(kind="saved", line="cache state", prompts=prompts, mebibytes=size))
    return history


@pytest.mark.parametrize(
    ("stored", "prompts", "common", "is_fault"),
    [([500, 1000], 2, 9, False), ([500, 1000], 2, 500, True), ([500], 1, 9, True)],
    ids=["another chat", "the same chat twice", "a larger copy"],
)
def test_the_ram_cache_may_hold_more_chats_and_no_more_of_each(stored, prompts, common, is_fault):
    found = judged(with_ram_cache([500], 1, 1, common), with_ram_cache(stored, prompts, 2, common), "memory")
    assert found == ({"regressed: holds-more"} if is_fault else set())


def listing(ids, logprobs, rated=None):
    history = made_up_history(500, 500)
    history.conditions.generated, response = True, history.turns[1].response
    response.generated_ids, response.generated_logprobs, response.counts.generated = ids, logprobs, 4
    response.top_logprobs = [[each, -9] for each in logprobs[:rated]] + [[]] * len(logprobs[rated or 4 :])
    return history


def test_lists_of_tokens_that_are_out_of_step_are_no_other_probabilities():
    whole = listing([1, 2, 3, 2], [-0.5, -1.0, -1.0, -2.0])
    assert judged(listing([1, 2], [-0.5, -2.0]), whole, "answer") == set()
    assert judged(listing([1, 2, 3, 2], [-0.5, -2.0, -1.0, -2.0]), whole, "answer") == {"differs: other-probabilities"}


@pytest.mark.parametrize(("rated_before", "verdict"), [(1, "inconclusive"), (4, "regressed")])
def test_a_fault_that_only_the_changed_side_can_show_is_not_laid_to_it(rated_before, verdict):
    ids, right = [1, 2, 3, 4], [-0.5, -1.0, -1.0, -1.0]
    before, after = listing(ids, right, rated_before), listing(ids, [-0.5, -1.5, -1.0, -1.0])
    for turn in (before.turns[1], after.turns[1]):
        turn.cold = ColdRun(logprobs=turn.cold.logprobs, generated_ids=ids, top_logprobs=[[each, -9] for each in right])
    assert compare([(before, after)], 128, {}).verdict == verdict


@pytest.mark.parametrize(("prefilled", "found"), [(300, set()), (650, {"regressed: costlier-turn"})])
def test_an_edit_may_cost_what_the_turn_before_it_no_longer_wastes(prefilled, found):
    before, after = made_up_history(500, 1000, 100), made_up_history(500, 500, prefilled)
    for history in (before, after):
        edit = history.turns[2]
        edit.request.body["messages"] = [{"role": "user", "content": "edited"}]
        edit.prompt.shared, edit.prompt.common, edit.events = 1400, [500, 1000], None
        history.turns[1].response.counts.generated = 400
    assert judged(before, after, "cost") == found


@pytest.mark.parametrize(("prefilled", "verdict"), [(499, "unaffected"), (500, "regressed")])
def test_more_checkpoints_count_only_if_no_conversation_gains(prefilled, verdict):
    before, after = with_checkpoints(0.01, 0.01), with_checkpoints(0.01, 0.01)
    after.turns[1].events[-1].held = 9
    other = made_up_history(500, 500, name="other"), made_up_history(500, prefilled, name="other")
    sides = compare([(before, after), other], 128, {}, any_loss_counts=True)
    assert (sides.verdict, len(sides.regressed)) == (verdict, verdict == "regressed")


@pytest.mark.parametrize(("generated", "found"), [(2, set()), (20, {"regressed: fewer-drafts"})])
def test_drafts_past_the_end_of_a_reply_were_no_saving(generated, found):
    before, after = made_up_history(500, 500), made_up_history(500, 500)
    for history, accepted in ((before, 8), (after, 0)):
        counts = history.turns[1].response.counts
        counts.generated, counts.drafted, counts.accepted = generated, 8, accepted
    assert judged(before, after, "cost") == found


@pytest.mark.parametrize(("reply", "found"), [("b.", set()), ("a.", {"regressed: costlier-turn"})])
def test_a_side_that_replied_otherwise_cannot_reuse_the_others_reply(reply, found):
    before, after = made_up_history(500, 498), made_up_history(500, 1000)
    after.turns[0].response.content = reply
    assert judged(before, after, "cost") == found


@pytest.mark.parametrize(("other", "count"), [(0.2500001, 0), (0.26, 1)])
def test_an_embedding_in_base64_may_round_as_any_other(other, count):
    was, now = ({"embedding": base64.b64encode(struct.pack("2f", 1, each)).decode()} for each in (0.25, other))
    assert was != now
    assert len(list(Comparer().differences(was, now))) == count


@pytest.mark.parametrize(("drafted", "found"), [(65, set()), (90, {"regressed: fewer-drafts"})])
def test_fewer_accepted_of_as_many_drafts_are_only_counted_otherwise(drafted, found):
    before, after = made_up_history(500, 500), made_up_history(500, 500)
    for history, figures in ((before, (65, 33)), (after, (drafted, 18))):
        counts = history.turns[1].response.counts
        counts.generated, counts.drafted, counts.accepted = 100, *figures
    assert judged(before, after, "cost") == found


@pytest.mark.parametrize(("was", "is_loss"), [("inf", False), ("fast", True)])
def test_a_rate_that_was_infinite_is_no_text_that_is_gone(was, is_loss):
    assert [each.is_loss for each in Comparer().differences({"rate": was}, {"rate": 9.5})] == [is_loss]


@pytest.mark.parametrize(("item", "is_loss"), [({"id": "c", "call_id": "b"}, False), ({"call_id": "b"}, True)])
def test_an_id_may_come_to_refer_to_an_added_one(item, is_loss):
    found = Comparer().differences([{"call_id": "a"}, {"item_id": "a"}], [item, {"item_id": "c"}])
    assert [each.is_loss for each in found] == [is_loss]
