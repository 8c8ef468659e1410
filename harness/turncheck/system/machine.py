"""What this machine has."""

import os
import socket
from dataclasses import dataclass
from pathlib import Path

import psutil

BYTES_PER_COMPILER = 1536 << 20


@dataclass(frozen=True)
class Requirement:
    name: str
    ok: bool
    found: str
    remedy: str


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_busy() -> bool:
    return os.getloadavg()[0] > cores()


def compile_jobs(cores: int, memory: int) -> int:
    return max(1, min(cores, memory // BYTES_PER_COMPILER))


def available_memory() -> int:
    available = int(psutil.virtual_memory().available)
    # Inside a container the kernel still reports the whole machine's memory.
    cgroup = Path("/sys/fs/cgroup/memory.max")
    limit = cgroup.read_text().strip() if cgroup.exists() else "max"
    return available if limit == "max" else min(available, int(limit))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # closed connections do not count
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
