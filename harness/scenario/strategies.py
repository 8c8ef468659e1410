"""Hypothesis strategies for tool-call conversations, and seeded samples of them."""

from typing import Any
from unittest import mock

import hypothesis
from hypothesis import configuration
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers

from harness import paths
from harness.scenario.files import NamedScenario
from harness.scenario.schema import Scenario

_ODD_TEXTS = ["", "Grüße aus Köln", "список проектов", "検索結果 🙂", '{"ok": true, "rows": [1, 2]}', "a\n\nb\n"]
_TOOLS = 3


def _fillers(most: int) -> st.SearchStrategy[dict[str, int]]:
    # Around the checkpoint floor and the batch size, and anywhere.
    lengths = st.integers(1, 80) | st.integers(480, 540) | st.integers(1, most)
    return st.builds(lambda length: {"filler": length}, lengths)


@st.composite
def _steps(draw: st.DrawFn, after_call: bool, is_first: bool, is_last: bool) -> dict[str, Any]:
    kind = "user" if is_first else "tool" if after_call else draw(st.sampled_from(["user", "user", "edit", "resend"]))
    step: dict[str, Any] = {"stream": draw(st.booleans())}
    if kind == "user":
        step["user"] = draw(_fillers(1500))
    elif kind == "tool":
        step["tool"] = draw(_fillers(1500) | st.sampled_from(_ODD_TEXTS))
    elif kind == "edit":
        step["edit"] = {"at": "checkpoint", "offset": draw(st.integers(-1, 1))}
    else:
        step["resend"] = True
    if not is_last and (is_first or draw(st.booleans())):
        step["call"] = draw(st.lists(st.sampled_from(["lookup", "tool_2", "tool_3"]), min_size=1, max_size=2))
    return step


@st.composite
def conversations(draw: st.DrawFn) -> Scenario:
    """Each starts with a tool call, answers every call, and ends in a final answer."""
    count = draw(st.integers(3, 7))
    steps: list[dict[str, Any]] = []
    for index in range(count):
        steps.append(draw(_steps(bool(steps and steps[-1].get("call")), index == 0, index == count - 1)))
    return Scenario.model_validate(
        {
            "version": 1,
            "server": {"context": 32768},
            "system": draw(st.none() | _fillers(600)),
            "tools": _TOOLS,
            "thinking": draw(st.booleans()),
            "preserve_thinking": draw(st.booleans()),
            "steps": steps,
        }
    )


def sample(seed: int, count: int) -> list[NamedScenario]:
    if not count:
        return []
    drawn: list[Scenario] = []

    # Hypothesis starts with its simplest examples, so this draws more and keeps the last.
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count * 10,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(conversations())
    def collect(scenario: Scenario) -> None:
        if scenario not in drawn:
            drawn.append(scenario)

    configuration.set_hypothesis_home_dir(paths.cache_folder("hypothesis"))
    # Hypothesis also draws constants from whatever code is imported, which would change what a seed means.
    with mock.patch.object(providers.HypothesisProvider, "_maybe_draw_constant", return_value=None, create=True):
        collect()
    spread = drawn[:: -max(1, len(drawn) // (count + 1))][:count]
    return [NamedScenario(f"generated-{seed}-{number}", each) for number, each in enumerate(spread, 1)]
