"""Every two features meet in a conversation, and a fault that shows only there is found."""

import shutil

import pytest

import turncheck
from turncheck.commands.verify import Change, plan_case
from turncheck.engine import cases
from turncheck.engine.combinations import Combinations
from turncheck.errors import BadInput
from turncheck.runtimes.feature import Feature
from turncheck.runtimes.feature_registry import FAMILIES, FEATURES, asked_by
from turncheck.runtimes.llama_cpp.features import cache_reuse, images, ram_cache, slots
from turncheck.scenario import files
from turncheck.settings import Settings
from turncheck.store import merge

TWO_PROGRAMS = Change(before=shutil.which("true"), after=shutil.which("false"))


@pytest.fixture(scope="module")
def combined():
    return Combinations(FEATURES, list(FAMILIES)).scenarios()


class WithMoves(Feature):
    name = "only moves"

    def vary(self, scenario, pick):
        scenario["thinking"] = True


class WithKeys(Feature):
    name = "only keys"
    server_keys = ram_cache.ServerKeys
    quick = ("ram-eviction",)


@pytest.mark.quick
def test_a_new_feature_meets_all_others_with_no_code_for_that():
    features = [slots.Slots(), images.Images(), cache_reuse.CacheReuse(), WithMoves(), WithKeys()]
    written = [each.scenario for each in Combinations(features, ["attention", "mla"]).scenarios()]
    for has_new in (lambda each: each.thinking, lambda each: each.server.ram_limit):
        with_new = list(filter(has_new, written))
        assert {each.family for each in with_new} == {"attention", "mla"}
        assert {feature.name for each in with_new for feature in asked_by(each)} >= {each.name for each in features[:3]}
        assert {each.server.unified for each in with_new if each.server.slots > 1} == {False, True}
    assert not any(each.server.cache_reuse and images.Images().is_asked(each) for each in written)


@pytest.mark.quick
def test_without_evidence_no_pair_has_run():
    record = Combinations(FEATURES, list(FAMILIES)).record([])
    refused = [pair for pairs in record.refused.values() for pair in pairs]
    assert len(record.not_run) == record.wanted
    assert {("images", "context shift"), ("context shift", "hybrid models")} <= set(refused) - set(record.not_run)


@pytest.mark.quick
def test_a_users_change_gets_the_set_and_a_shipped_case_does_not(combined, tmp_path):
    def planned(case):
        plan = plan_case(1, case, TWO_PROGRAMS, Settings(generate=0), tmp_path)
        return [each for each in plan.scenarios if each.name.startswith("pairs-")]

    assert (planned(None), planned(cases.find("hybrid-checkpoint"))) == (combined, [])


@pytest.mark.quick
def test_the_set_takes_generated_models(tmp_path):
    change = Change(before="http://127.0.0.1:1", after="http://127.0.0.1:2", scenarios=["pairs"])
    with pytest.raises(BadInput, match="generated models"):
        plan_case(1, None, change, Settings(), tmp_path)


def test_every_pair_runs_and_a_build_equals_itself(recent):
    options = {"scenarios": ["pairs"], "families": ["attention", "hybrid-sliding"], "state": False}
    (case,) = turncheck.verify(before=recent, after=recent, **options).cases
    pairs = case.record.pairs
    assert (case.verdict, pairs.not_run) == ("unaffected", [])
    assert pairs.wanted > 100


def test_a_shard_says_which_pairs_it_did_not_run(recent):
    options = {"scenarios": ["pairs"], "families": ["mla"], "state": False}
    shards = [turncheck.verify(before=recent, after=recent, shard=f"{n}/2", **options).cases[0] for n in (1, 2)]
    assert all(each.record.pairs.not_run for each in shards)
    merged = merge._merged_pairs([each.record.pairs for each in shards])
    assert set(merged.not_run) < set(shards[0].record.pairs.not_run)


@pytest.mark.parametrize(
    ("fault", "features", "kind"),
    [
        ("past-the-end", ["speculative", "checkpoints"], "drafts/drafted-past-the-end"),
        ("idle-unsaved", ["several slots", "default settings"], "cost/costlier-turn"),
        ("ram-image", ["RAM", "images"], "cost/costlier-turn"),
        ("ram-adapter", ["RAM", "LoRA"], "cost/costlier-turn"),
        ("choice-draft", ["several answers", "speculative"], "cost/fewer-drafts"),
        ("image-draft", ["images", "speculative"], "errors/server-error"),
        ("checkpoint-draft", ["checkpoints", "speculative"], "cost/only-loses"),
        ("shift-draft", ["context shift", "speculative"], "cost/only-loses"),
        ("shift-adapter", ["context shift", "LoRA"], "cost/costlier-turn"),
        ("reuse-adapter", ["--cache-reuse", "LoRA"], "cost/only-loses"),
    ],
)
def test_a_fault_where_two_features_meet(faulty, combined, tmp_path, fault, features, kind):
    """Only to save time does this stop at the first conversation that has both and shows it."""

    def regressions(named):
        (path := tmp_path / f"{named.name}.yaml").write_text(files.dump(named.scenario))
        (case,) = turncheck.verify(before=faulty("none"), after=faulty(fault), scenarios=[path], state=False).cases
        return {f"{each.check}/{each.code}" for each in case.comparison.regressed}

    meeting = [each for each in combined if all(name in each.scenario.description for name in features)]
    assert any(kind in regressions(each) for each in meeting)


def test_a_model_must_accept_its_own_drafts(faulty):
    def found(fault):
        return {f"{each.check}/{each.code}" for each in turncheck.run(faulty(fault), "self-drafts@attention").findings}

    assert (found("none"), found("forgotten")) == (set(), {"drafts/draft-rejected"})
