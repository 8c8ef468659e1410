"""Warm against cold on the real mlx-lm, which runs offline and on loopback."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT

import turncheck
from turncheck.http.client import Client
from turncheck.runtimes.launch import wait_until_ready
from turncheck.system import machine, process

pytestmark = pytest.mark.slow
TEMPLATE = ROOT / "harness/turncheck/runtimes/llama_cpp/models/chat_template.jinja"
# The server stores its cache under a key that is a token longer, and cannot take a prompt that equals a key.
FIX = """
from mlx_lm.models.cache import LRUPromptCache as _Cache

_insert, _fetch = _Cache.insert_cache, _Cache.fetch_nearest_cache


def _insert_what_is_held(self, model, tokens, cache, **options):
    held = min(len(tokens), *(each.offset for each in cache))
    for each in cache:
        each.trim(each.offset - held)
    _insert(self, model, tokens[:held], cache, **options)


def _leave_a_token(self, model, tokens):
    cache, rest = _fetch(self, model, tokens)
    for each in () if rest else cache:
        each.trim(1)
    return cache, rest or tokens[-1:]


_Cache.insert_cache, _Cache.fetch_nearest_cache = _insert_what_is_held, _leave_a_token
"""


@pytest.fixture(scope="module")
def serve(mlx_python, tmp_path_factory):
    """Starts a server, and gives its URL."""
    folder = tmp_path_factory.mktemp("mlx")
    (folder / "hub").mkdir()
    env = {"PATH": os.environ["PATH"], "HF_HOME": str(folder), "HF_HUB_OFFLINE": "1", "MLX_DISABLE_COMPILE": "1"}
    env["OPENBLAS_NUM_THREADS"] = "1"
    subprocess.run([mlx_python, Path(__file__).with_name("mlx_model.py"), folder, TEMPLATE], env=env, check=True)
    (package,) = Path(mlx_python).parents[1].glob("lib/*/site-packages/mlx_lm")
    with (shutil.copytree(package, folder / "fixed/mlx_lm") / "__init__.py").open("a") as file:
        file.write(FIX)

    def start(*, cache=10, drafts=False, fixed=False):
        port = machine.free_port()
        url, log = f"http://127.0.0.1:{port}", folder / f"{port}.log"
        command = [mlx_python, "-m", "mlx_lm", "server", "--host=127.0.0.1", f"--port={port}"]
        command += [f"--model={folder}/main", f"--prompt-cache-size={cache}"]
        command += [f"--draft-model={folder}/draft"] if drafts else []
        running = stack.enter_context(process.start(command, log, env | {"PYTHONPATH": f"{folder}/fixed" * fixed}))
        wait_until_ready(running, lambda: bool(Client(url, 5).ask("/v1/models")), log, 300)
        return url

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture(scope="module")
def cold(serve):
    return serve(cache=0)


@pytest.fixture(scope="module")
def healthy(serve):
    return serve()


def state_of(outcome):
    return [each.status for each in outcome.cases[0].results if each.check == "state"]


def test_a_healthy_server_passes_with_as_many_candidates_as_it_allows(healthy, cold):
    outcome = turncheck.run(healthy, "short-chat", runtime="openai", cold=cold)
    assert (outcome.exit_code, state_of(outcome)) == (0, ["pass"] * 3)
    last = outcome.cases[0].scenarios[0].histories["target"].turns[-1]
    assert (len(last.response.logprobs), last.counts.cached > 0) == (11, True)


def test_without_a_cold_server_state_is_unknown(healthy):
    assert state_of(turncheck.run(healthy, "short-chat", runtime="openai")) == ["unknown"] * 3


def test_a_cold_server_that_caches_is_refused(healthy, cold):
    outcome = turncheck.run(cold, "short-chat", runtime="openai", cold=healthy)
    assert (outcome.exit_code, "reused cached tokens" in outcome.cases[0].doubts[0]) == (3, True)


def test_a_draft_model_corrupts_the_cache_until_it_is_fixed(serve, cold, tmp_path):
    drafting, fixed = serve(drafts=True), serve(drafts=True, fixed=True)
    found = turncheck.run(drafting, "short-chat", runtime="openai", cold=cold)
    assert (found.exit_code, {each.check for each in found.findings}) == (1, {"state"})
    sides = {"before": drafting, "after": fixed, "before_cold": cold, "after_cold": cold}
    assert turncheck.verify(**sides, scenarios=["short-chat"], runtime="openai").cases[0].verdict == "fixed"
    script = turncheck.reproduce(found.folder, tmp_path / "bug").script
    assert [subprocess.run(["sh", script, each, cold]).returncode for each in (drafting, fixed)] == [1, 0]
