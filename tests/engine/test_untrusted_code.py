"""With no container engine, a stranger's code runs only if the user asks for that."""

import os

import pytest
from support import commit, git, turncheck_cli

pytestmark = pytest.mark.quick
RECIPE = ["--build-command=sh build.sh", "--build-result=server"]


@pytest.fixture
def repository(tmp_path):
    """Pull request 1 leaves a file behind when it is built."""
    (folder := tmp_path / "repository").mkdir()
    git(folder, "init", "--initial-branch=main")
    commit(folder, {"build.sh": "cp /bin/false server\n"})
    git(folder, "checkout", "--detach")
    head = commit(folder, {"build.sh": f"touch {tmp_path}/ran; cp /bin/false server\n"})
    git(folder, "update-ref", "refs/pull/1/head", head)
    git(folder, "checkout", "main")
    return folder, head


@pytest.fixture
def without_an_engine(own_cache, tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "TURNCHECK_ENGINE"}
    return lambda *words: turncheck_cli(*words, env=env | {"DOCKER_HOST": f"unix://{tmp_path}/absent"}, cwd=tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "verify --pr=1 --repo={folder}",
        "verify --before={folder} --after=pr:1 --repo={folder}",
        "verify --before=git+{folder}@{head} --after={folder}",
        "verify --before={folder} --after={folder} --untrusted",
        "verify --before=/bin/true --after=/bin/false --untrusted",
        "run pr:1 --repo={folder}",
        "run git+{folder}@refs/pull/1/head",
        "fuzz pr:1 --repo={folder}",
        "build pr:1 --repo={folder}",
        "build git+{folder}@{head}",
        "bisect short-chat --source={folder} --good=main --bad={head}",
    ],
)
def test_it_is_refused_before_anything_is_built(repository, without_an_engine, tmp_path, command):
    folder, head = repository
    done = without_an_engine(*[word.format(folder=folder, head=head) for word in command.split()], *RECIPE)
    assert (done.returncode, "--engine native" in done.stderr, "Building" in done.stderr) == (2, True, False)
    assert not (tmp_path / "ran").exists()


def test_the_user_may_ask_for_a_native_build(repository, without_an_engine, tmp_path):
    done = without_an_engine("build", "pr:1", "--repo", repository[0], "--engine=native", *RECIPE)
    assert (done.returncode, (tmp_path / "ran").exists()) == (0, True)


def test_a_branch_needs_no_flag(repository, without_an_engine):
    assert without_an_engine("build", f"git+{repository[0]}@main", *RECIPE).returncode == 0
