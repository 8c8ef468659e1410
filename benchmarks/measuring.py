"""What the speed benchmarks share."""

import contextlib
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from turncheck.engine import cases

PINNED = cases.find("hybrid-checkpoint").file.source
TURNCHECK = [str(Path(sys.executable).with_name("turncheck"))]
# A child's peak memory starts at its parent's, so a small process starts the one that is measured.
_METER = (
    "import os, resource, subprocess, sys; code = subprocess.call(sys.argv[2:]);"
    "open(sys.argv[1], 'w').write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)); sys.exit(code)"
)


@dataclass
class Cost:
    wall: float = 0
    cpu: float = 0  # of child processes
    own_cpu: float = 0


@contextlib.contextmanager
def timed():
    def children():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    cost, start = Cost(), (time.perf_counter(), children(), time.process_time())
    yield cost
    cost.wall, cost.cpu, cost.own_cpu = (
        time.perf_counter() - start[0],
        children() - start[1],
        time.process_time() - start[2],
    )


def call(*command, allowed=(0,), **options):
    done = subprocess.run(
        list(map(str, command)), stderr=subprocess.PIPE, text=True, **{"stdout": subprocess.PIPE} | options
    )
    if done.returncode not in allowed:
        sys.exit(f"{command} exited with {done.returncode}:\n{(done.stdout or '')[-2000:]}{done.stderr[-2000:]}")
    return done


def megabytes(*command, **options):
    """The peak memory of the largest process, on Linux."""
    with tempfile.NamedTemporaryFile("r") as result:
        call(sys.executable, "-S", "-c", _METER, result.name, *command, **options)
        return int(result.read()) * 1024 / 1e6


def row(what, measured, against, unit, *, at_most=None, at_least=None):
    ratio = measured / against
    met = ratio <= at_most if at_most else ratio >= at_least if at_least else None
    target = f"at most {at_most}" if at_most else f"at least {at_least}" if at_least else ""
    verdict = {True: "met", False: "NOT MET", None: ""}[met]
    print(
        f"| {what} | {measured:,.4g} against {against:,.4g} {unit} | {ratio:.2f} | {target} | {verdict} |", flush=True
    )


def main(benchmarks):
    os.environ.setdefault("NO_COLOR", "1")
    for benchmark in benchmarks:
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                benchmark(Path(scratch))
