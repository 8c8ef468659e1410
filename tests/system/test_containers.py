"""What turncheck assumes of a container engine."""

import contextlib
import gc
import http.client
import json
import os
import signal
from pathlib import Path

import pytest
from support import eventually, turncheck_cli, write

from turncheck.settings import Settings
from turncheck.system import containers, process
from turncheck.system.container_pool import KeptContainers


def started(script, log, **access):
    return containers.start(Settings().base_image, ["sh", "-c", script], log, containers.Access(**access))


@pytest.mark.parametrize(("script", "code"), [("kill -ABRT $$; sleep 9", -signal.SIGABRT), ("exit 7", 7)])
def test_a_program_ends_as_it_would_natively(docker, tmp_path, script, code):
    with started(f"echo last words >&2; {script}", tmp_path / "log") as running:
        assert process.wait_for(running) == code
    assert (tmp_path / "log").read_text() == "last words\n"


def test_no_stream_is_left_to_the_garbage_collector(docker):
    """From Python 3.13 on, it may print a traceback for each."""

    def open_responses():
        return {id(each) for each in gc.get_objects() if type(each) is http.client.HTTPResponse and not each.closed}

    before = open_responses()
    assert containers.output_of(Settings().base_image, ["echo", "hello"]) == (0, "hello\n")
    assert open_responses() <= before


def test_a_server_is_given_time_to_end_by_itself(docker, tmp_path):
    script = "trap 'sleep 0.3; echo saved; exit' TERM; echo ready; while :; do sleep 0.1; done"
    with started(script, tmp_path / "log"):
        eventually((tmp_path / "log").read_text)
    assert (tmp_path / "log").read_text() == "ready\nsaved\n"


@pytest.mark.parametrize("helper", ["exit 1", "echo nonsense", None])
def test_a_failing_credential_helper_is_named(docker, tmp_path, own_cache, helper):
    write(tmp_path, {"config.json": json.dumps({"credsStore": "broken"}), "source/Dockerfile": "FROM scratch"})
    if helper:
        write(tmp_path, {"docker-credential-broken": f"#!/bin/sh\n{helper}"})
        (tmp_path / "docker-credential-broken").chmod(0o755)
    env = os.environ | {"DOCKER_CONFIG": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    flags = ["--engine=container", "--build-command=true", "--build-result=a"]
    done = turncheck_cli("build", tmp_path / "source", *flags, env=env)
    assert (done.returncode, "credential helper failed" in done.stderr, ".py" in done.stderr) == (3, True, False)


def test_only_images_of_the_given_names_are_removed(docker):
    for name in ("turncheck-test", "turncheck-test-other", "theirs/turncheck-test"):
        docker.api.tag(Settings().base_image, name, "1")
    assert containers.remove_images("turncheck-test") == 1
    for name in ("turncheck-test-other:1", "theirs/turncheck-test:1"):
        docker.api.remove_image(name)


@pytest.mark.quick
def test_under_selinux_only_turnchecks_files_are_relabelled(own_cache):
    own = containers.Access(writable={"/work": own_cache / "work"})
    assert containers.mount_settings(own, selinux=True) == {
        "binds": [f"{own_cache}/work:/work:rw,z"],
        "security_opt": ["no-new-privileges"],
    }
    users = containers.Access(writable=own.writable, read_only={"/model": Path("/home/me/model.gguf")})
    settings = containers.mount_settings(users, selinux=True)
    assert ("binds" in settings, "label=disable" in settings["security_opt"]) == (False, True)
    assert "label=disable" not in containers.mount_settings(users, selinux=False)["security_opt"]


@pytest.fixture
def kept(docker):
    with contextlib.closing(KeptContainers()) as kept:
        yield kept


@contextlib.contextmanager
def in_kept(kept, script, log, env=None, **access):
    with (
        kept.borrowed(Settings().base_image, containers.Access(**access)) as container,
        container.run(["sh", "-c", script], env or {}, log) as running,
    ):
        yield running


def said_in_kept(kept, script, folder, **options):
    log = folder / "log"
    log.write_text("")
    with in_kept(kept, script, log, **options) as running:
        return process.wait_for(running), log.read_text()


def test_a_kept_container_runs_one_program_after_another(kept, tmp_path):
    _, name = said_in_kept(kept, "cat /etc/hostname", tmp_path)
    assert said_in_kept(kept, "printf 'last words' >&2; kill -ABRT $$", tmp_path) == (-signal.SIGABRT, "last words")
    odd = "a 'b'\n$(c) é"
    assert said_in_kept(kept, 'printf %s "$ODD"; exit 7', tmp_path, env={"ODD": odd}) == (7, odd)
    assert said_in_kept(kept, "cat /etc/hostname", tmp_path) == (0, name)


def test_a_program_finds_nothing_of_the_one_before(kept, tmp_path):
    _, left = said_in_kept(kept, "touch ~/cache; setsid sleep 999 & echo $!", tmp_path, env={"FIRST": "1"})
    look = f'ls ~; printf %s "$FIRST"; cat /proc/{left.strip()}/cmdline 2> /dev/null; id -u'
    assert said_in_kept(kept, look, tmp_path)[1] == f"{containers.user()[0]}\n"


def test_programs_with_other_mounts_or_at_the_same_time_share_no_container(kept, tmp_path):
    said_in_kept(kept, "touch /tmp/mine", tmp_path)
    assert said_in_kept(kept, "test -e /tmp/mine", tmp_path, read_only={"/other": tmp_path})[0] == 1
    assert said_in_kept(kept, "test -e /tmp/mine", tmp_path)[0] == 0
    with in_kept(kept, "sleep 999", tmp_path / "other.log"):
        assert said_in_kept(kept, "test -e /tmp/mine", tmp_path)[0] == 1


def test_in_a_kept_container_a_server_is_given_time_to_end_by_itself(kept, tmp_path):
    script = "trap 'sleep 0.3; echo saved; exit' TERM; echo ready; while :; do sleep 0.1; done"
    with in_kept(kept, script, tmp_path / "log"):
        eventually((tmp_path / "log").read_text)
    assert (tmp_path / "log").read_text() == "ready\nsaved\n"


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_container_whose_program_would_not_end_is_removed(docker, kept, tmp_path, monkeypatch, is_killed):
    monkeypatch.setattr(containers, "GRACE", 0.5)
    with in_kept(kept, "trap '' TERM; touch /tmp/mine; echo ready; sleep 999", tmp_path / "log") as running:
        eventually((tmp_path / "log").read_text)
        if is_killed:
            running.kill()
            assert process.wait_for(running) == -signal.SIGKILL
    assert docker.api.containers(all=True, filters={"label": f"turncheck.process={os.getpid()}"}) == []
    assert said_in_kept(kept, "test -e /tmp/mine", tmp_path)[0] == 1
