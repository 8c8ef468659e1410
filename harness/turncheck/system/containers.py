"""The container engine. Every container runs without root, capabilities or the host's environment."""

import contextlib
import functools
import json
import os
import re
import socket
import tempfile
import threading
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import docker
import psutil
from docker.credentials.errors import StoreError
from docker.errors import DockerException, ImageNotFound, NotFound
from docker.types import LogConfig, Mount, Ulimit

from turncheck.errors import BrokenEnvironment
from turncheck.system import paths, process, progress, reaper
from turncheck.system.redaction import MaskedLog

NOBODY = 65534
FAILURES = (DockerException, OSError)  # requests' errors are OSErrors
_LOCAL_PREFIX = r"^(?:localhost|docker\.io/library)/"
GRACE = 5  # seconds from SIGTERM to SIGKILL
# The kernel drops the signals that process 1 does not handle, abort's among them, so the shell takes that place. The
# engine's own init is a separate package, which Podman often lacks. One pipe for both outputs keeps lines in order.
INIT = """(exec "$@") 2>&1 &
child=$!
exec 2> /dev/null
trap 'kill -TERM $child' TERM
while wait $child; code=$?; kill -0 $child; do :; done
exit $code"""

warnings.filterwarnings("ignore", module="docker.credentials")  # of a missing helper, which is an error next


@dataclass(frozen=True, kw_only=True)
class Access:
    """All that a container may reach."""

    read_only: Mapping[str, Path] = field(default_factory=dict)  # by path in the container
    writable: Mapping[str, Path] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    port: int | None = None
    devices: Sequence[Path] = ()


@functools.cache
def client() -> docker.DockerClient:
    try:
        engine = docker.from_env(timeout=300, max_pool_size=32)
        engine.ping()
    except FAILURES as error:
        raise BrokenEnvironment(
            "no container engine answers; start one, set DOCKER_HOST, or build with --engine native", [str(error)]
        ) from None
    return engine


def wanted(engine: Literal["auto", "container", "native"]) -> bool:
    if engine == "native":
        return False
    try:
        client()
    except BrokenEnvironment:
        if engine == "container":
            raise
        return False
    return True


@contextlib.contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except (StoreError, json.JSONDecodeError) as error:
        raise BrokenEnvironment(
            f"a Docker credential helper failed when turncheck tried to {doing}; fix or remove `credsStore` or "
            "`credHelpers` in Docker's config.json, or build with --engine native",
            [str(error)],
        ) from None
    except FAILURES as error:
        raise BrokenEnvironment(f"the container engine failed to {doing}", [str(error)]) from None


@functools.cache
def info() -> dict[str, Any]:
    with explained("describe itself"):
        return dict(client().info())


@functools.cache
def has_bridge() -> bool:
    with explained("list its networks"):
        return bool(client().api.networks(filters={"driver": "bridge"}))


def _has_security_option(name: str) -> bool:
    return any(f"name={name}" in option.split(",") for option in info().get("SecurityOptions") or [])


def user() -> tuple[int, int]:
    if _has_security_option("rootless"):
        return 0, 0  # the engine maps this to the user who runs it, who is not root
    return (os.getuid(), os.getgid()) if os.getuid() else (NOBODY, NOBODY)


def hand_over(folder: Path) -> None:
    """Lets containers write a folder that root made."""
    if os.getuid() == 0:
        for path in (folder, *folder.rglob("*")):
            os.lchown(path, *user())


def inspect_image(name: str) -> dict[str, Any] | None:
    with explained(f"look up the image {name}"):
        try:
            return dict(client().images.get(name).attrs)
        except ImageNotFound:
            return None


def require_image(name: str, remedy: str = "") -> dict[str, Any]:
    if (found := inspect_image(name)) is not None:
        return found
    progress.say(f"Pulling the image {name}")
    with explained(f"pull the image {name}{remedy}"):
        return dict(client().images.pull(name).attrs)


def remove_images(*names: str) -> int:
    with explained("remove an image"):
        # Podman puts localhost/ or docker.io/library/ before a name.
        listed = {tag for image in client().api.images() for tag in image.get("RepoTags") or []}
        tags = [tag for tag in listed if re.sub(_LOCAL_PREFIX, "", tag).partition(":")[0] in names]
        # Builds come before the toolchains that they stand on.
        for tag in sorted(tags, key=lambda tag: tag.rpartition("/")[2]):
            client().api.remove_image(tag)
    return len(tags)


def build_image(
    context: Path, containerfile: str, tag: str, arguments: Mapping[str, str], log: Path, *, afresh: bool = False
) -> None:
    with explained(f"build the image {tag}"), contextlib.closing(MaskedLog(log)) as output:
        for message in client().api.build(
            path=str(context),
            dockerfile=containerfile,
            tag=tag,
            buildargs=dict(arguments),
            network_mode=None if has_bridge() else "host",
            nocache=afresh,
            rm=True,
            forcerm=True,
            decode=True,
        ):
            output.write(message.get("stream", "").encode())
            if "error" in message:
                output.write(f"error: {message['error']}\n".encode())
                raise BrokenEnvironment(
                    f"the image {tag} did not build; the whole log is {log}", process.lines_that_matter(log)
                )


class _Running:
    """Copies a container's output to its log, and ends when the container does."""

    def __init__(self, name: str, log: Path) -> None:
        self._name = name
        self._output = client().api.attach(name, stream=True)
        self._copier = threading.Thread(target=self._copy, args=[log], daemon=True)
        self._copier.start()

    def _copy(self, log: Path) -> None:
        with contextlib.suppress(*FAILURES), contextlib.closing(MaskedLog(log)) as file:
            for chunk in self._output:
                file.write(chunk)

    def arguments(self) -> list[str]:
        return []

    def resident_bytes(self) -> int | None:
        return resident_bytes(self._name)

    def footprint(self) -> process.Footprint | None:
        return footprint(self._name)

    def stop(self) -> None:
        """Lets the program end by itself, since it may have files to write."""
        if self._copier.is_alive():
            with contextlib.suppress(*FAILURES):
                client().api.stop(self._name, timeout=GRACE)
                self._copier.join(GRACE)

    def close(self) -> None:
        self._copier.join(GRACE)
        if not self._copier.is_alive():
            # The stream's own `close` leaves the response to the garbage collector, and from Python 3.13 on that
            # prints a traceback.
            self._output._response.close()  # type: ignore[attr-defined]

    def kill(self) -> None:
        kill(self._name)

    def wait(self, seconds: float) -> int | None:
        self._copier.join(seconds)
        return None if self._copier.is_alive() else exit_code(self._name)


def resident_bytes(name: str) -> int | None:
    try:
        counted = client().api.stats(name, stream=False, one_shot=True)["memory_stats"]["stats"]
    except (*FAILURES, KeyError):
        return None
    size: int | None = counted.get("anon", counted.get("rss"))  # by the version of control groups
    return size


def footprint(name: str) -> process.Footprint | None:
    """None where the engine runs on another machine, whose process ids mean nothing here."""
    try:
        facts = client().api.inspect_container(name)
        is_here = facts["Id"] in Path("/proc", str(facts["State"]["Pid"]), "cgroup").read_text()
    except (*FAILURES, KeyError):
        return None
    return process.footprint(facts["State"]["Pid"]) if is_here else None


def kill(name: str) -> None:
    with contextlib.suppress(*FAILURES):
        client().api.kill(name)


def exit_code(name: str) -> int:
    with explained("say how a container ended"):
        return as_natively(int(client().api.wait(name, timeout=30)["StatusCode"]))


def as_natively(status: int) -> int:
    """A shell's exit status, made negative for a signal."""
    return 128 - status if status > 128 else status


@contextlib.contextmanager
def start(
    image: str, command: Sequence[str], log: Path, access: Access, cwd: str | None = None
) -> Iterator[process.Program]:
    log.touch()
    with contextlib.ExitStack() as afterwards, created(image, ["-c", INIT, "sh", *command], access, cwd) as name:
        with explained("start a container"):
            running = _Running(name, log)
            afterwards.callback(running.close)
            client().api.start(name)
        try:
            yield running
        finally:
            running.stop()


@contextlib.contextmanager
def created(
    image: str, shell_arguments: Sequence[str], access: Access, cwd: str | None = None, *, has_input: bool = False
) -> Iterator[str]:
    """The name of a container that is not yet started, and is removed after the block."""
    name = f"turncheck-{uuid.uuid4().hex[:12]}"
    api = client().api
    published = [access.port] if access.port and has_bridge() else []
    network = "none" if not (access.network or access.port) else "bridge" if has_bridge() else "host"
    _remove_orphans()
    with reaper.watching("container", name, lambda: _remove(name)):
        with explained("start a container"):
            api.create_container(
                image,
                entrypoint=["sh"],
                command=list(shell_arguments),
                stdin_open=has_input,
                name=name,
                labels={"turncheck": _this_machine(), "turncheck.process": str(os.getpid())},
                user="{}:{}".format(*user()),
                environment={"HOME": "/tmp", **access.env},
                working_dir=cwd,
                ports=published,
                healthcheck={"test": ["NONE"]},
                use_config_proxy=access.network,
                host_config=api.create_host_config(
                    **mount_settings(access, selinux=_has_security_option("selinux")),
                    network_mode=network,
                    port_bindings={port: ("127.0.0.1", port) for port in published},
                    cap_drop=["ALL"],
                    log_config=LogConfig(type="none"),
                    devices=[str(device) for device in access.devices],
                    group_add=sorted({str(device.stat().st_gid) for device in access.devices}),
                    # An accelerator's buffers are locked in memory.
                    ulimits=[Ulimit(name="memlock", soft=-1, hard=-1)] if access.devices else None,
                ),
            )
        yield name


def mount_settings(access: Access, *, selinux: bool) -> dict[str, Any]:
    """Under SELinux a container may use only files with its label, and only turncheck's own are relabelled."""
    shared = [
        (inside, outside, mode)
        for mode, mounts in (("ro", access.read_only), ("rw", access.writable))
        for inside, outside in mounts.items()
    ]
    options = ["no-new-privileges"]
    # Only the short form of a mount takes a label, and it cannot hold a colon.
    can_label = not access.devices and all(
        outside.is_relative_to(paths.cache_root()) and ":" not in f"{outside}{inside}" for inside, outside, _ in shared
    )
    if selinux and can_label:
        return {"binds": [f"{outside}:{inside}:{mode},z" for inside, outside, mode in shared], "security_opt": options}
    return {
        "mounts": [
            Mount(inside, str(outside), type="bind", read_only=mode == "ro") for inside, outside, mode in shared
        ],
        "security_opt": [*options, "label=disable"] if selinux else options,
    }


def _this_machine() -> str:
    """Process ids mean something only inside one namespace."""
    return f"{socket.gethostname()} {os.path.realpath('/proc/self/ns/pid').rpartition('/')[2]}"


@functools.cache
def _remove_orphans() -> None:
    """Those of a run that ended while the engine could not be reached."""
    with explained("list its containers"):
        for each in client().api.containers(all=True, filters={"label": f"turncheck={_this_machine()}"}):
            if not psutil.pid_exists(int(each["Labels"]["turncheck.process"])):
                _remove(each["Id"])


def _remove(name: str) -> None:
    with contextlib.suppress(NotFound, *FAILURES):
        client().api.remove_container(name, force=True, v=True)


def output_of(image: str, command: Sequence[str], access: Access | None = None) -> tuple[int, str]:
    with tempfile.NamedTemporaryFile() as log, start(image, command, Path(log.name), access or Access()) as running:
        return process.wait_for(running), log.read().decode(errors="replace")
