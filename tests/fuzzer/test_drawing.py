"""Conversations from a seed, and from the public Hypothesis strategy."""

import subprocess
import sys

import hypothesis
import pytest
from hypothesis import given

import turncheck
from turncheck.engine import selection
from turncheck.runtimes import registry
from turncheck.runtimes.llama_cpp.features import asked_by
from turncheck.scenario import files, generator
from turncheck.scenario.schema import FAMILIES
from turncheck.system import digests

SPACE = selection.space(registry.create(None, turncheck.Settings()), False, FAMILIES, with_features=True)


@pytest.mark.quick
def test_a_seed_draws_what_it_drew():
    """If this changes on purpose, judge the cases that pin a seed again."""
    drawn = generator.sample(1, 20, generator.Space(SPACE.abilities, FAMILIES))
    assert digests.of_data([each.scenario.model_dump(exclude_defaults=True) for each in drawn])[:12] == "734673b1178c"


@pytest.mark.quick
def test_a_seed_needs_no_hypothesis():
    code = "import sys; from turncheck.scenario import generator; "
    code += "generator.sample(1, 1, generator.Space()); "
    assert subprocess.run([sys.executable, "-c", code + "sys.exit('hypothesis' in sys.modules)"]).returncode == 0


@pytest.mark.quick
def test_seeds_reach_every_feature_that_has_moves():
    asked = {feature for each in generator.sample(2, 300, SPACE) for feature in asked_by(each.scenario)}
    assert asked >= set(SPACE.features)


@pytest.mark.quick
@given(turncheck.conversations(families=["sliding"]))
def test_the_strategy_leaves_out_what_depends_on_timing(conversation):
    assert isinstance(conversation, turncheck.Scenario)
    assert conversation.model == "sliding"
    assert not any(step.disconnect or step.concurrent or step.wait for step in conversation.steps)


@pytest.mark.quick
@given(turncheck.conversations(attached=True))
def test_the_strategy_for_a_url_asks_nothing_of_the_servers_flags(conversation):
    assert conversation.model is None
    assert [each.name for each in asked_by(conversation) if each.needs_own_server] == []


@pytest.mark.quick
def test_a_wrong_family_is_refused():
    with pytest.raises(turncheck.BadInput, match="choose from"):
        turncheck.conversations(families=["hybird"])


@pytest.mark.quick
def test_a_failing_test_shrinks_and_shows_a_scenario_file(tmp_path):
    @given(turncheck.conversations(timing=True))
    def never_hangs_up(conversation):
        assert not any(step.disconnect for step in conversation.steps)

    with pytest.raises(AssertionError) as failure:
        never_hangs_up()
    (note,) = [each for each in failure.value.__notes__ if each.startswith("As a scenario file:\n")]
    (tmp_path / "shown.yaml").write_text(note.partition("\n")[2], encoding="utf-8")
    steps = files.load(tmp_path / "shown.yaml").scenario.steps
    assert (len(steps), any(step.disconnect for step in steps)) == (4, True)


@hypothesis.settings(max_examples=2, phases=[hypothesis.Phase.generate])
@given(conversation=turncheck.conversations(families=["attention"], features=False))
def test_run_plays_what_the_strategy_draws(recent, conversation):
    (case,) = turncheck.run(recent, conversation).cases
    (outcome,) = case.scenarios
    assert files.load(outcome.file).scenario == conversation
    assert sum(turn.response is not None for turn in outcome.histories["target"].turns) == len(conversation.steps)
    assert [each for each in case.findings if each.check != "prefill"] == []
