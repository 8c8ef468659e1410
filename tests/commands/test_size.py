import json
import resource

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import turncheck_cli, turncheck_json, write

import turncheck
from turncheck.commands import size
from turncheck.runtimes.flm import model_folder

MODELS = {"models": {"a": {"1b": {"default_context_length": 32768}, "8b": {"default_context_length": 32768}}}, "é": 1}


def test_the_reports_example():
    flags = ["--system=2000", "--tools=6000", "--history=16000", "--max-tokens=4096"]
    code, result = turncheck_json("size", *flags)
    assert (code, result["worst_case_prompt"], result["recommended"]) == (0, 28_096, 65_536)
    assert turncheck_cli("size", *flags).stdout.endswith("--ctx-len 65536\n")


@pytest.mark.quick
@pytest.mark.parametrize(
    ("worst", "recommended", "warning"),
    [
        (0, 32_768, ""),
        (16_384, 32_768, ""),
        (16_385, 65_536, ""),
        (65_537, 262_144, ""),
        (131_072, 262_144, ""),
        (131_073, 262_144, "clamped"),
        (262_145, 262_144, "the prompt cannot fit"),
    ],
)
def test_the_rounding_table(worst, recommended, warning):
    sizing = turncheck.size(history=worst, max_tokens=0)
    assert sizing.recommended == recommended
    assert [each[: len(warning)] for each in sizing.warnings] == [warning] * bool(warning)


def test_a_request_is_measured_in_bytes_or_in_tokens(tmp_path):
    messages = [{"role": "system", "content": "é" * 50}, {"role": "user", "content": "<think>" * 10}]
    body = write(tmp_path, {"b.json": "\ufeff" + json.dumps({"messages": messages, "max_tokens": 7})}) / "b.json"
    in_bytes = turncheck.size(request=body)
    in_tokens = turncheck.size(
        request=body, tokenizer=model_folder.path() / "models" / model_folder.NAME / "tokenizer.json"
    )
    assert (in_bytes.system, in_bytes.history, in_bytes.max_tokens, in_tokens.history) == (100, 70, 7, 10)


def test_a_scenario_is_measured_at_its_largest_request():
    sizing = turncheck.size(scenario="flm-session-32768")
    assert (sizing.system, sizing.recommended) == (2000, 65_536)


@pytest.mark.quick
@given(st.integers(1, 40_000), st.integers(1, 50_000))
def test_the_search_finds_the_limit_from_any_guess(limit, guess):
    worked = [40_000]
    size._search(lambda context: context >= limit and not worked.append(context), guess, enough=40_000)
    assert min(worked) == max(limit, size.LEAST_TRIED)


def test_the_limit_of_a_real_server_is_found_by_trying(unpatched):
    code, result = turncheck_json("size", "--scenario=identical-resend", "--target", unpatched)
    assert (code, result["least_context_tried"]) == (0, 1280)  # 1,052 tokens, and llama.cpp rounds up to 256


def test_one_model_is_changed_in_the_users_copy_with_a_backup(tmp_path):
    original = write(tmp_path, {"share/list.json": json.dumps(MODELS), "share/xclbins/k": ""}) / "share/list.json"
    copy = tmp_path / "my config/list.json"
    flags = ["--write", copy, "--model-list", original]
    first = turncheck_cli("size", "--history=20000", "--model=a:8b", *flags)
    assert first.stdout.splitlines()[-2:] == [
        f"export FLM_CONFIG_PATH='{copy}'",
        f"export FLM_XCLBIN_PATH={tmp_path}/share",
    ]
    earlier = copy.read_text()
    assert turncheck_cli("size", "--history=40000", "--model=a", *flags).returncode == 0
    sizes = {"1b": {"default_context_length": 131_072}, "8b": {"default_context_length": 65_536}}
    assert json.loads(copy.read_text()) == MODELS | {"models": {"a": sizes}}
    assert (copy.with_name("list.json.bak").read_text(), json.loads(original.read_text())) == (earlier, MODELS)

    latest = copy.read_text()
    refused = turncheck_cli("size", "--history=1", "--model=a:9b", *flags)
    assert (refused.returncode, "did you mean" in refused.stderr, copy.read_text()) == (2, True, latest)


@pytest.mark.parametrize("room", [0, 150])  # for neither file, and for the backup alone
def test_a_full_disk_leaves_the_list_as_it_was_and_no_backup(tmp_path, room):
    copy = write(tmp_path, {"list.json": json.dumps(MODELS)}) / "list.json"
    flags = ["--history=20000", "--model=a:8b", "--write", copy]
    done = turncheck_cli("size", *flags, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert (done.returncode, "is as it was" in done.stderr) == (3, True)
    assert (list(tmp_path.iterdir()), copy.read_text()) == ([copy], json.dumps(MODELS))
