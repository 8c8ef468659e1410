"""What `verify` adds where a change lies."""

import json

import pytest
from support import RECENT, ROOT

import turncheck
from turncheck.builds import literals
from turncheck.builds.coverage.changes import ChangedFile
from turncheck.commands.verify import Change, plan_case
from turncheck.engine import depth, selection
from turncheck.runtimes import registry
from turncheck.runtimes.llama_cpp.features.own_flags import ServerKeys
from turncheck.scenario import files, generator
from turncheck.settings import Settings

PARSER = """
void other() { use("far"); }
void parse() {
    auto kind = p.chars("[a-z]", 1);  // "comment"
    auto suffix = p.rule("a-name", p.literal(" ") + p.token("<|is|>") + kind);
    if (body.contains("mode")) {
        LOG("the mode is %s", mode);
        reply = p.literal("final") + SUFFIX p.token("<|text|>");
    }
}
"""
RUNTIME = registry.create(None, Settings())


def changed(old, new, name="common/chat.cpp"):
    return [ChangedFile(name, PARSER.replace("SUFFIX", old), PARSER.replace("SUFFIX", new))]


@pytest.mark.quick
def test_a_name_stands_for_the_literals_of_its_definition():
    found = literals.of(changed("suffix +", 'p.literal("new\\n") +'))
    assert (found.known, found.fragments[0]) == ([" ", "<|is|>", "a", "final", "<|text|>", "mode"], " <|is|>a")
    assert "new\n" in found.fragments


@pytest.mark.quick
def test_no_literal_makes_a_server_load_anything():
    words = '"url", "image_url", "http://127.0.0.1/", "file://x", "HTTPS", "filename", "t_max_predict_ms", "\\ud800"'
    made = depth.of_features(RUNTIME, changed(f"f({words}) +", ""), ["template-rare"])
    sent = json.dumps([each.model_dump() for named in made for each in named.scenario.then])
    assert "options+edited" in [each.name for each in made]
    assert [each for each in ("url", "http", "file:", "filename", "t_max") if each in sent.lower()] == []


@pytest.mark.quick
def test_the_drawn_conversations_resemble_those_that_reach_the_change():
    planned = files.find(["features"])
    reaching = [each for each in planned if each.scenario.server.speculation]
    space = selection.space(RUNTIME, False, ["attention", "hybrid", "recurrent", "sliding"], with_features=True)
    drawn = generator.sample(1, 150, space.without_timing())
    assert all(each.scenario.server.speculation for each in depth.most_alike(reaching, planned, drawn, 10)[:5])


@pytest.mark.quick
def test_each_rarer_flag_reaches_the_server():
    tuned = list(depth.tuned(RUNTIME, selection.combined(RUNTIME).scenarios()))
    assert [each.scenario.server.flags for each in tuned] == [it for each in RUNTIME.features for it in each.tunings]
    assert [flag for each in tuned for flag in ServerKeys.of(each.scenario.server).left_out] == []


@pytest.mark.slow
def test_a_form_of_reply_that_only_the_parsers_source_shows(tmp_path):
    """The template never writes it."""
    change = Change(source=RECENT, patches=[ROOT / "benchmarks/real_bugs/chat-19.patch"])
    found = literals.of(plan_case(1, None, change, Settings(), tmp_path).changed_files)
    made = files.of_source("replies-openai-gpt-oss-120b+edited", found).scenario
    scenarios = [files.save_beside_others(made, tmp_path / "edited.yaml")]
    (case,) = turncheck.verify(source=RECENT, patches=change.patches, scenarios=scenarios, engine="native").cases
    assert case.verdict == "regressed"
