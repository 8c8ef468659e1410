"""The order in which `verify` plays, which decides how soon a regression shows."""

import pytest

from turncheck.builds.coverage.changes import ChangedFile
from turncheck.engine import order as ordering
from turncheck.engine import plan, selection
from turncheck.runtimes import registry
from turncheck.scenario import files
from turncheck.scenario.schema import FAMILIES
from turncheck.settings import Settings

pytestmark = pytest.mark.quick
SERVER = "tools/server/server-context.cpp"


def played(changed, first=()):
    runtime = registry.create(None, Settings())
    plain = plan.on_families(plan.shipped_scenarios(runtime), FAMILIES, runtime.settings)
    planned = [*first, *selection.for_change(runtime, [changed]).chosen, *plain]
    order = ordering.for_change(planned, runtime.features, [changed])
    assert sorted(order) == list(range(len(planned)))
    return [planned[index].name for index in order]


def test_the_changed_line_counts_for_more_than_its_neighbours():
    near = "int id_slot;\n" + "\n" * 5
    names = played(ChangedFile(SERVER, near, f"{near}apply(lora);\n"))
    assert all("adapters" in name for name in names[:2])
    early = names[:25]
    assert any(name.startswith("pinned-slots") for name in early)
    assert "sleep-and-wake" not in early


def test_plain_conversations_come_early_whatever_the_diff_points_to():
    names = played(ChangedFile(SERVER, "", "apply(lora);\n"))[:25]
    assert {"tool-call-streamed", "tool-call", "agent-session"} & set(names)
    assert {f"edit-after-checkpoint@{family}" for family in ("recurrent", "sliding", "attention")} <= set(names)


def test_a_changed_template_comes_first():
    changed = ChangedFile("models/templates/Some.jinja", "a", "b")
    assert played(changed, [files.of_source("template-Some")])[0] == "template-Some"
