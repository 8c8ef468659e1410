"""What FLM needs of a machine, and the null NPU, on which an unmodified `flm` runs without one."""

import os
from collections.abc import Iterator
from pathlib import Path

from turncheck.builds import builder
from turncheck.builds.recipe import shipped_recipe
from turncheck.builds.tree import Tree
from turncheck.errors import BrokenEnvironment
from turncheck.settings import Settings
from turncheck.system import containers
from turncheck.system.machine import Requirement


def has_avx512() -> bool:
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "avx512f" in cpuinfo.read_text().split()


def npu_devices() -> list[Path]:
    """AMD's only: Intel's NPUs appear under /dev/accel too."""
    return [
        Path("/dev/accel") / each.name
        for each in sorted(Path("/sys/class/accel").glob("accel*"))
        if (each / "device/driver").resolve().name == "amdxdna"
    ]


def requirements() -> Iterator[Requirement]:
    if devices := npu_devices():
        usable = all(os.access(each, os.R_OK | os.W_OK) for each in devices)
        yield Requirement("npu", usable, ", ".join(map(str, devices)), "join the group that owns it")
    else:
        yield Requirement(
            "npu", False, "no AMD NPU", "load the amdxdna driver; without an NPU, FLM runs on the null one"
        )
    present = has_avx512()
    remedy = "FLM's engine needs it, so judge FLM on another machine; other servers do not"
    yield Requirement("avx512", present, "present" if present else "this CPU lacks it", remedy)


NULL_LIBRARY = "libxrt_coreutil.so.2"
NO_ANSWERS = "the null NPU computes nothing, so the model's words mean nothing"
_HEADERS = [Path("/usr/include/xrt/xrt_bo.h"), Path("/opt/xilinx/xrt/include/xrt/xrt_bo.h")]


def require_avx512() -> None:
    if not has_avx512():
        raise BrokenEnvironment(
            "FLM's engine needs Linux on a CPU with AVX-512, even on the null NPU, and this machine is not one; "
            "attach to an FLM on another machine by its URL"
        )


def build_null_npu(settings: Settings, log: Path) -> builder.Build:
    if not containers.wanted(settings.engine) and not any(each.exists() for each in _HEADERS):
        raise BrokenEnvironment("building the null NPU needs a container engine, or XRT's headers (libxrt-dev)")
    recipe = shipped_recipe("null-npu", "../build/null-npu", "loopback-only", settings)
    assert recipe.shipped_folder
    return builder.build(Tree.read(recipe.shipped_folder), recipe, settings, "the null NPU", log)


def preloading(folder: str) -> list[str]:
    """The start of a command line whose program gets the library in `folder` in place of XRT's."""
    # A bare name would lose to the program's RPATH, and LD_PRELOAD cannot hold a path with a space.
    # The search path serves a launcher that closes the descriptor or sets LD_PRELOAD itself.
    script = (
        'export LD_LIBRARY_PATH="$0${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" LD_PRELOAD=/proc/self/fd/9; '
        f'exec "$@" 9< "$0/{NULL_LIBRARY}"'
    )
    return ["sh", "-c", script, folder]
