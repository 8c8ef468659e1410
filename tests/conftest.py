import os
import shlex
import shutil
import signal
import subprocess

import hypothesis
import pytest
from support import FAULTS, HARMFUL, PINNED, RECENT, commit, git, turncheck_json

import turncheck
from turncheck.builds import sources
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM
from turncheck.system import containers

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


# A test run in the background inherits an ignored SIGINT, and would pass that on to what it interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


# These build llama.cpp once more, or need a container engine.
SLOW_FIXTURES = {"recent", "docker", "llama_repository", "faulty", "miscounting"}


def pytest_itemcollected(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if SLOW_FIXTURES & set(item.fixturenames) or {"container", "0.3.38"} & set(map(str, parameters)):
        item.add_marker(pytest.mark.slow)


def need(present, what):
    """CI installs every tool, so there a missing one is a failure."""
    if not present:
        (pytest.fail if os.environ.get("TURNCHECK_TEST_REQUIRE_TOOLS") else pytest.skip)(f"needs {what}")
    return present


@pytest.fixture(scope="session")
def docker():
    need(containers.wanted("auto"), "a container engine")
    return containers.client()


@pytest.fixture(autouse=True)
def default_engine(request, monkeypatch):
    if "docker" in request.fixturenames:
        monkeypatch.setenv("TURNCHECK_ENGINE", "auto")


@pytest.fixture(params=["native", "container"])
def engine(request):
    if request.param == "container":
        request.getfixturevalue("docker")
    else:
        need(shutil.which("cc"), "a C compiler")
    return request.param


@pytest.fixture(scope="session")
def chromium():
    return need(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium on PATH")


@pytest.fixture(scope="session")
def prebuilt():
    folder = need(os.environ.get("TURNCHECK_TEST_BUILDS"), "conda-forge's builds in TURNCHECK_TEST_BUILDS")
    return lambda number: f"{folder}/{number}/bin/llama-server"


@pytest.fixture(scope="session")
def mlx_python():
    return need(os.environ.get("TURNCHECK_TEST_MLX"), "the Python of a venv with mlx-lm in TURNCHECK_TEST_MLX")


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNCHECK_CACHE", str(tmp_path / "cache é"))
    return tmp_path / "cache é"


@pytest.fixture(scope="session")
def unpatched():
    return turncheck.build(PINNED).target


@pytest.fixture(scope="session")
def recent():
    return turncheck.build(RECENT).target


@pytest.fixture(scope="session")
def faulty(tmp_path_factory):
    """One build holds all of these faults, and FAULT switches one on."""
    more = ("replies", "boundaries", "arrivals", "pairs", "requests")
    patches = [FAULTS / "features.patch", *(FAULTS / f"0.3.38/{name}.patch" for name in more)]
    server = turncheck.build(RECENT, patches, engine="native").target

    def with_fault(name):
        script = tmp_path_factory.mktemp("fault") / "server"
        script.write_text(f'#!/bin/sh\nFAULT={name} exec {shlex.quote(server)} "$@"\n')
        script.chmod(0o755)
        return script

    return with_fault


@pytest.fixture(scope="session")
def harmful_run(tmp_path_factory):
    """A live run of the reported patch, as (exit code, JSON, folder)."""
    folder = tmp_path_factory.mktemp("harmful") / "run"
    scenarios = ["short-chat", "tool-call", "edit-before-checkpoint", "edit-at-checkpoint", "edit-after-checkpoint"]
    flags = [f"--scenario={each}" for each in scenarios]
    return (*turncheck_json("verify", "hybrid-checkpoint-as-reported", *flags, "--out", folder), folder)


@pytest.fixture(scope="session")
def llama_repository(tmp_path_factory):
    """llama.cpp as a git repository. Pull request 1 carries the harmful hunk, and 2 a harmless one."""
    folder = tmp_path_factory.mktemp("llama-repository")
    sources.read(PINNED, UPSTREAM).tree.copy_to(folder)
    git(folder, "init", "--initial-branch=master")
    base = commit(folder)
    for number, patch in enumerate([HARMFUL, HARMFUL.parents[2] / "tests/faults/harmless.patch"], 1):
        git(folder, "checkout", "--detach", base)
        subprocess.run(["git", "apply", patch], cwd=folder, check=True)
        git(folder, "update-ref", f"refs/pull/{number}/head", commit(folder))
    git(folder, "checkout", "master")
    return folder
