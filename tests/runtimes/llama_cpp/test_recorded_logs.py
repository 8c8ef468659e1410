"""Recorded logs of the scenario `ram-checkpoints` on each build, less the lines that are not the server's own.

`counts.json` has each turn's prompt and cached tokens, as the responses gave them.
"""

import json
from pathlib import Path

import pytest

import turncheck
from turncheck.history import Event
from turncheck.runtimes.llama_cpp.log_patterns import Reader

pytestmark = pytest.mark.quick

FOLDER = Path(__file__).parents[2] / "fixtures/llama/logs"
COUNTS = json.loads((FOLDER / "counts.json").read_text())


@pytest.mark.parametrize("build", COUNTS)
def test_a_live_run_reads_the_log(build):
    lines = (FOLDER / f"{build}.log").read_text().splitlines()
    events = [each for each in map(Reader().read, lines) if isinstance(each, Event)]

    def tokens(kind):
        return [each.tokens for each in events if each.kind == kind]

    assert tokens("prompt") == [prompt for prompt, _ in COUNTS[build]]
    assert tokens("prefilled") == [prompt - cached for prompt, cached in COUNTS[build]]
    assert len(tokens("started")) == len(tokens("finished")) == len(COUNTS[build])
    assert tokens("restored")
    assert set(tokens("restored")) <= set(tokens("created")) & {cached for _, cached in COUNTS[build]}
    assert {"erased", "stored", "saved", "swapped"} <= {each.kind for each in events}
    assert [each.line for each in events if each.kind == "unread" or each.is_reworded] == []


@pytest.mark.parametrize("build", COUNTS)
def test_diagnose_reads_the_log(build):
    requests = turncheck.diagnose(FOLDER / f"{build}.log").requests
    assert [[each.prompt, each.reused] for each in requests] == COUNTS[build]
