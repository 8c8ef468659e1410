"""The cases that fix the newest source. They share one build here; `turncheck verify --all` judges each alone."""

import shutil

import httpx
import pytest
from support import FAULTS, RECENT, addresses, serving, turncheck_json, write

import turncheck
from turncheck.checks import noise
from turncheck.engine import cases, selection
from turncheck.runtimes import registry
from turncheck.runtimes.llama_cpp.features import FEATURES
from turncheck.settings import Settings

FIXES = [case for case in cases.all_shipped() if (case.file.source or "").startswith(RECENT)]
PATCHES = [patch for case in FIXES for patch in case.patches]
# Patches that fix their own scenario and do harm in another: the check, scenario and turn that show it.
HARMS = {
    "ram-lookup": ("cost", "ram-unusable-match", 4),
    "ram-save": ("cost", "ram-idle-chat", 6),
    "window-edge": ("expected", "window-edge-short", 3),
    "choices-crowded": ("routes", "choices-refused", 1),
}
GUARDS = {scenario for _, scenario, _ in HARMS.values()}
SHIFT = """
version: 1
model: %s
server: {cache_reuse: 32, full_window: true, %s}
steps:
  - {user: [{filler: 200, seed: 1}, {filler: 200, seed: 2}, {filler: 200, seed: 3}]}
  - {user: [{filler: 200, seed: 1}, {filler: 200, seed: 3}], rewind: 1}
"""


@pytest.fixture(scope="module")
def judged():
    own = {case.located(name) for case in FIXES for name in case.file.must_fix}
    scenarios = sorted(own | {name for feature in FEATURES if not feature.is_slow for name in feature.quick})
    return turncheck.verify(source=FIXES[0].file.source, patches=PATCHES, scenarios=scenarios).cases[0]


@pytest.mark.slow
def test_together_they_fix_what_each_must_fix_and_harm_no_feature(judged):
    must_fix = {(name, check) for case in FIXES for name, checks in case.file.must_fix.items() for check in checks}
    assert judged.verdict == "fixed"
    assert {(each.scenario, each.check) for each in judged.comparison.fixed} >= must_fix
    assert judged.coverage.ran > 0.8 * judged.coverage.changed


def test_a_fix_that_costs_another_conversation_is_regressed(recent):
    harmful = turncheck.build(RECENT, [FAULTS / f"0.3.38/{name}.patch" for name in HARMS], engine="native").target
    scenarios = [f"--scenario={each}" for each in GUARDS]
    code, result = turncheck_json("verify", "--before", recent, "--after", harmful, *scenarios)
    (case,) = result["cases"]
    assert (code, case["verdict"]) == (1, "regressed")
    assert addresses(case["regressed"]) >= set(HARMS.values())


@pytest.mark.quick
def test_a_default_verify_has_the_scenarios_that_show_those_harms():
    chosen = selection.of_features(registry.create(None, Settings()), None)
    assert {each.name for each in chosen} >= GUARDS


@pytest.mark.slow
def test_a_slot_file_knows_its_adapter_by_content(judged, tmp_path):
    patched = judged.record.sides["after"].target
    plain = "version: 1\nmodel: attention\nsteps: [{user: a}]\n"
    with serving(patched, tmp_path, plain + "server: {adapters: 2}") as server:
        command = server.conditions.command
        first, second = command[command.index("--lora") + 1].split(",")

    def status_of(action, adapter, name):
        flags = [f"--slot-save-path {tmp_path} --lora {shutil.copy(adapter, tmp_path / name)}"]
        with (
            serving(patched, tmp_path, plain, server_args=flags) as server,
            httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client,
        ):
            client.post("/completion", json={"prompt": "A chat.", "n_predict": 1}).raise_for_status()
            return client.post(f"/slots/0?action={action}", json={"filename": "chat.bin"}).status_code

    assert status_of("save", first, "adapter.gguf") == 200
    assert status_of("restore", first, "renamed.gguf") == 200
    assert status_of("restore", second, "adapter.gguf") == 400


@pytest.mark.slow
def test_a_quantised_shift_of_windowed_latent_attention_is_fixed(judged, tmp_path):
    """What rounding leaves is too much for `state` to pass, so no case can claim this fix."""
    scenario = write(tmp_path, {"shift.yaml": SHIFT % ("dsa-sliding", "cache_type: q8_0")}) / "shift.yaml"
    sides = {name: side.target for name, side in judged.record.sides.items()}
    (case,) = turncheck.verify(**sides, scenarios=[scenario]).cases
    before, after = (case.scenarios[0].histories[side].turns[1] for side in ("before", "after"))
    assert noise.error_of(after, after.response) < noise.LOSSY_BOUND < noise.error_of(before, before.response)


def test_a_healthy_shift_passes_on_every_model_with_latent_attention(recent, tmp_path):
    written = {f"{family}.yaml": SHIFT % (family, "") for family in ("mla", "dsa", "dsa-sliding")}
    (case,) = turncheck.run(recent, write(tmp_path, written)).cases
    assert [each.histories["target"].turns[1].prefilled for each in case.scenarios] == [1, 1, 1]
    assert (case.findings, [each for each in case.unknown if each.check == "state"]) == ([], [])


def test_a_full_window_is_lost_in_the_ram_cache(recent):
    findings = turncheck.run(recent, "llama-full-window-restore").findings
    assert [(each.check, each.turn) for each in findings] == [("state", 3)]
