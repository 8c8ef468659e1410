"""What FLM needs of a machine."""

import os
from collections.abc import Iterator
from pathlib import Path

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
