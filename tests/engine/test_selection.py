"""Which scenarios a diff calls for, and their order, which decides how soon a regression shows."""

import shutil

import pytest

from turncheck.builds.coverage.changes import ChangedFile
from turncheck.commands.verify import Change, plan_case
from turncheck.engine import cases, depth, selection
from turncheck.engine.relevance import Relevance
from turncheck.runtimes import registry
from turncheck.runtimes.llama_cpp.features.real_vocabularies import MORE_VOCABULARIES
from turncheck.scenario import files
from turncheck.scenario.schema import FAMILIES
from turncheck.settings import Settings

pytestmark = pytest.mark.quick
SERVER = "tools/server/server-context.cpp"


def in_order(changed, first=()):
    runtime = registry.create(None, Settings())
    plain = selection.on_families(selection.shipped_scenarios(runtime), FAMILIES, runtime.settings)
    diff = Relevance(runtime, [changed])
    planned = [*first, *selection.of_features(runtime, diff), *plain]
    order = diff.order(planned)
    assert sorted(order) == list(range(len(planned)))
    return [planned[index].name for index in order]


def in_a_function(name):
    return ChangedFile(name, "void f() {\n}\n", "void f() {\ni++;\n}\n")


@pytest.mark.parametrize(
    ("changed", "wanted", "unwanted"),
    [
        (ChangedFile("README.md", "", "draft"), {"images"}, {"draft-model-travels", "kind-of-cache@msa"}),
        (in_a_function("src/llama-kv-cache.cpp"), {"draft-model-travels", "kind-of-cache@msa"}, {"agent-session"}),
        (in_a_function("src/llama-kv-cache.h"), {"agent-session", "sweep-divergence"}, set()),
    ],
)
def test_any_scenario_that_may_reach_the_change_is_planned(changed, wanted, unwanted):
    runtime = registry.create(None, Settings())
    names = {each.name for each in selection.of_features(runtime, Relevance(runtime, [changed]))}
    assert (wanted - names, names & unwanted) == (set(), set())


def test_the_templates_that_reach_a_parser_get_every_kind_of_reply():
    def deeper(path):
        runtime = registry.create(None, Settings())
        return {each.name for each in depth.of_features(runtime, [in_a_function(path)], ["template-rare"])}

    assert {"replies-rare", "replies-rare+shapes", "replies-rare+edited"} <= deeper("common/parsers/other.cpp")
    assert deeper("src/llama-kv-cache.cpp") == set()


def test_a_feature_whose_file_changed_comes_early_and_a_slow_one_late():
    names = in_order(in_a_function("src/llama-adapter.cpp"))
    assert names.index("adapters-queued") < names.index("sleep-gives-back") < names.index("long-tool-loop")


def test_plain_conversations_come_early_whatever_the_diff_points_to():
    names = in_order(ChangedFile(SERVER, "", "apply(lora);\n"))[:25]
    assert {"tool-call-streamed", "tool-call", "agent-session"} & set(names)
    assert {f"edit-after-checkpoint@{family}" for family in ("recurrent", "sliding", "attention")} <= set(names)


def test_a_changed_template_comes_first():
    changed = ChangedFile("models/templates/Some.jinja", "a", "b")
    assert in_order(changed, [files.of_source("template-Some")])[0] == "template-Some"


@pytest.mark.parametrize(
    ("changed", "called_for"),
    [
        ("README.md", []),
        ("models/templates/rare.jinja", ["template-rare"]),
        ("common/jinja/value.cpp", ["template-Qwen3-Coder", "template-kimi", "template-rare"]),
        ("common/parsers/kimi-k2.cpp", ["template-kimi", "template-Qwen3-Coder", "template-rare"]),
        ("src/unicode.cpp", [f"vocabulary-{name}" for name in MORE_VOCABULARIES]),
    ],
)
def test_the_diff_chooses_the_templates(changed, called_for):
    paths = [*(f"models/templates/{each}.jinja" for each in ("rare", "kimi", "Qwen3-Coder")), "src/llama-vocab.cpp"]
    deep, quick = selection.of_source(registry.create(None, Settings()), paths, [changed])
    assert [each.name for each in deep if each.name.startswith(("template-", "vocabulary-"))] == called_for
    assert {"template-Qwen3-Coder", "vocabulary-llama-spm"} <= {each.name for each in (*deep, *quick)}


def test_a_users_case_is_judged_as_widely_as_their_patch(tmp_path):
    shipped = cases.find("hybrid-checkpoint")
    own = cases.find(str(shutil.copytree(shipped.folder, tmp_path / "own")))
    change = Change(before=shutil.which("true"), after=shutil.which("false"))

    def planned(case):
        return set(plan_case(1, case, change, Settings(generate=0), tmp_path).record.planned)

    assert {"ram-idle-chat", "llama-22083"} <= planned(own) - planned(shipped)
