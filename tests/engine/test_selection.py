"""Which scenarios a diff calls for, and their order, which decides how soon a regression shows."""

import shutil

import pytest

from turncheck.builds.coverage.changes import ChangedFile
from turncheck.commands.verify import Change, plan_case
from turncheck.engine import cases, selection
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
    planned = [*first, *selection.of_features(runtime, diff).chosen, *plain]
    order = diff.order(planned)
    assert sorted(order) == list(range(len(planned)))
    return [planned[index].name for index in order]


def test_the_changed_line_counts_for_more_than_its_neighbours():
    near = "int id_slot;\n" + "\n" * 5
    names = in_order(ChangedFile(SERVER, near, f"{near}apply(lora);\n"))
    assert all("adapters" in name for name in names[:2])
    early = names[:25]
    assert any(name.startswith("pinned-slots") for name in early)
    assert "sleep-and-wake" not in early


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
    assert [each.name for each in deep if not each.name.startswith("replies-")] == called_for
    assert {"template-Qwen3-Coder", "vocabulary-llama-spm"} <= {each.name for each in (*deep, *quick)}


def test_a_users_case_is_judged_as_widely_as_their_patch(tmp_path):
    shipped = cases.find("hybrid-checkpoint")
    own = cases.find(str(shutil.copytree(shipped.folder, tmp_path / "own")))
    change = Change(before=shutil.which("true"), after=shutil.which("false"))

    def planned(case):
        return set(plan_case(1, case, change, Settings(generate=0), tmp_path).record.planned)

    assert {"ram-idle-chat", "llama-22083"} <= planned(own) - planned(shipped)
