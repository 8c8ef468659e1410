"""`state` on a quantised real model. It downloads 270 MB, and so runs only when asked."""

import os
import subprocess
from pathlib import Path

import pytest
import real_weights
from support import FAULTS, RECENT, write

import turncheck

pytestmark = pytest.mark.skipif(
    not os.environ.get("TURNCHECK_TEST_REAL_WEIGHTS"), reason="downloads a model; set TURNCHECK_TEST_REAL_WEIGHTS=1"
)
FLAGS = ["-fa on -ctk q8_0 --threads 1"]
RECALL = """
version: 1
steps:
  - user: >-
      I keep bees on the roof of a school in Lisbon, and the oldest of my three hives is painted yellow.
      Which colour is it?
  - resend: true
  - user: And in which city is it?
"""


@pytest.fixture(scope="module")
def model(prebuilt, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real-weights")
    real_weights.convert(real_weights.download(), folder / "f16.gguf")
    quantize = Path(prebuilt(9222)).with_name("llama-quantize")
    subprocess.run([quantize, folder / "f16.gguf", folder / "q4.gguf", "Q4_K_M"], check=True, capture_output=True)
    return folder / "q4.gguf"


def test_a_healthy_server_gets_no_finding(recent, model):
    outcome = turncheck.run(recent, "identical-resend", "short-chat", model=model, server_args=FLAGS)
    assert outcome.findings == []
    assert outcome.cases[0].scenarios[0].histories["target"].turns[1].cold.noise > 0.1


@pytest.mark.slow
def test_a_corrupt_cache_is_still_caught(model, tmp_path):
    scenario = write(tmp_path, {"recall.yaml": RECALL}) / "recall.yaml"
    faulty = turncheck.build(RECENT, [FAULTS / "0.3.38/lost-cells.patch"]).target
    outcome = turncheck.run(faulty, scenario, model=model, server_args=FLAGS)
    assert ("state", "corrupt-cache") in {(each.check, each.code) for each in outcome.findings}
