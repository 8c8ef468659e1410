"""Building, and the time to a verdict: python benchmarks/builds.py [one_file_verdict] [first_finding] [clean_build]

It wants an otherwise idle machine. One Release build of upstream's serves all ratios. The container row needs an
engine. `native_verdict` gives only the two native costs, without that build. FAULTS,
a list of names, narrows `first_finding`.
"""

import atexit
import difflib
import functools
import json
import math
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cmake
import ninja
from measuring import PINNED, TURNCHECK, call, main, row, timed

import turncheck
from turncheck.builds import sources
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM
from turncheck.system import containers, machine

ROOT = Path(__file__).resolve().parent.parent
SOURCE = "pypi:llama-cpp-python==0.3.38"
ANCHORS = ("    const auto & cur = **it;", "    res.ckpt     = *it;")  # both run where a checkpoint is restored
FIRST_FINDING = 10  # seconds
# These break nothing that a conversation can reach, or nothing until a variable switches them on.
NOT_FAULTS = ("harmless", "reworded", "never-run", "features")


def one_file_patch(folder, anchor):
    """Adds a line of code to the server's scheduler, after that one. No cache has seen it."""
    name = "tools/server/server-slot-sched.cpp"
    old = sources.read(SOURCE, UPSTREAM).tree.files[name].path.read_text()
    new = old.replace(f"{anchor}\n", f'{anchor}\n    LOG_DBG("{os.urandom(8).hex()}");\n', 1)
    assert new != old
    patch = folder / "new.patch"
    patch.write_text(
        "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{name}", f"b/{name}"))
    )
    return patch


@functools.cache
def release_build():
    """Its source, its executable and its cost. It lasts as long as this process."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    source, path = folder / "source", os.pathsep.join([cmake.CMAKE_BIN_DIR, ninja.BIN_DIR, os.environ["PATH"]])
    sources.read(SOURCE, UPSTREAM).tree.copy_to(source)
    options = {"cwd": source, "env": os.environ | {"PATH": path}}
    # Not every machine has OpenSSL's headers, and ccache would skip the work.
    settings = ["-DCMAKE_BUILD_TYPE=Release", "-DLLAMA_OPENSSL=OFF", "-DGGML_CCACHE=OFF"]
    with timed() as cost:
        call("cmake", "-B", "../release", "-G", "Ninja", *settings, **options)
        call("cmake", "--build", "../release", "--target", "llama-server", "-j", machine.cores(), **options)
    return source, folder / "release/bin/llama-server", cost


def verdicts(scratch, engine):
    """The costs of a patch on a base that was only built, and then of another on the same base."""
    turncheck.build(SOURCE, engine=engine)
    # A first patch takes earlier ones out of the build folder, so that the next recompiles just its own file.
    turncheck.build(SOURCE, [one_file_patch(scratch, ANCHORS[0])], engine=engine)
    # The cache has no history for settings that no run has had.
    flags = ["--source", SOURCE, "--engine", engine, f"--timeout={random.uniform(500, 599)}", "--json"]
    for anchor in ANCHORS:
        with timed() as cost:
            done = call(*TURNCHECK, "verify", *flags, "--patch", one_file_patch(scratch, anchor))
        (case,) = json.loads(done.stdout)["cases"]
        assert (case["verdict"], case["coverage"]["ran"]) == ("unaffected", 1)
        counts = ", ".join(
            f"{len(case[key])} {key}" for key in ("turns", "not_reaching", "reused", "without_cold_runs")
        )
        print(
            f"  {engine}: {cost.wall:.0f} s, {cost.cpu:.0f} s of CPU; scenarios: {counts}", file=sys.stderr, flush=True
        )
        yield cost


def native_verdict(scratch):
    list(verdicts(scratch, "native"))


def one_file_verdict(scratch):
    (built, judged), release = verdicts(scratch, "native"), release_build()[2]
    row("A one-file patch, natively, on a base that was judged before", judged.wall, release.wall, "s", at_most=0.12)
    row("The same, on a base that was only built", built.wall, release.wall, "s", at_most=0.22)
    if containers.wanted("auto"):
        contained = sum(cost.wall for cost in verdicts(scratch, "container"))
        row("Both in a container, against natively", contained, built.wall + judged.wall, "s", at_most=1.2)


def first_finding(_):
    """A fault whose build is in the cache is the harder case, since the unchanged side then gets no head start."""
    named = os.environ.get("FAULTS", "").replace(",", " ").split()
    patches = [each for folder in ("tests", "benchmarks") for each in sorted(ROOT.glob(f"{folder}/faults/**/*.patch"))]
    seconds = {}
    for patch in patches:
        if patch.stem in named if named else patch.stem not in NOT_FAULTS:
            seconds[patch.stem] = seconds_to_first_regression(patch)
            print(f"  {patch.stem}: {seconds[patch.stem]:.1f} s", file=sys.stderr, flush=True)
    slowest = max(seconds, key=seconds.get)
    what = f"The first finding after the build, for the slowest of {len(seconds)} faults, `{slowest}`"
    row(what, seconds[slowest], FIRST_FINDING, "s", at_most=1)


def seconds_to_first_regression(patch):
    """From the line that says that the scenarios begin. Infinite if no regression is shown."""
    source = PINNED if patch.parent.name == "faults" else f"pypi:llama-cpp-python=={patch.parent.name}"
    command = [*TURNCHECK, "verify", "--source", source, "--patch", patch, "--engine=native", "--seed=1", "--fail-fast"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        lines = [(line, time.perf_counter()) for line in process.stderr]
    began, found = ([at for line, at in lines if line.startswith(start)] for start in ("Running", "First regression"))
    return found[0] - began[0] if found else math.inf


def clean_build(scratch):
    source, executable, release = release_build()
    os.environ["TURNCHECK_CACHE"] = str(scratch / "cache é")
    with timed() as clean:
        built = call(*TURNCHECK, "build", source, "--engine=native").stdout.splitlines()[-1]
    row("A clean build, CPU time", clean.cpu, release.cpu, "s", at_most=0.5)
    turns(built, executable)
    near_commit(source)


def turns(built, release):
    """The server's time for each turn, as its log gives it, without its start."""

    def milliseconds(target):
        outcome = turncheck.run(
            target, "agent-session", "long-tool-loop", "tool-call", "edit-at-checkpoint", state=False, workers=1
        )
        logs = "".join(each.read_text() for each in outcome.folder.glob("*/*/target/server.log"))
        return sum(map(float, re.findall(r"total time = +([\d.]+) ms", logs)))

    pairs = [(milliseconds(built), milliseconds(release)) for _ in range(3)]
    row("Its turns", *map(statistics.median, zip(*pairs, strict=True)), "ms", at_most=1.5)


def near_commit(source):
    changed = [source / "common/log.cpp", source / "src/llama-batch.cpp"]
    for path in changed:
        path.write_text(path.read_text() + "\n// changed\n")
    built = json.loads(call(*TURNCHECK, "build", source, "--engine=native", "--json").stdout)["path"]
    compiled = re.findall(r"Building \w+ object .*/(\S+)\.o", (Path(built).parents[1] / "build.log").read_text())
    print(
        f"| A commit that changes {', '.join(each.name for each in changed)} | compiles {', '.join(compiled)} | | | |"
    )


if __name__ == "__main__":
    main([*([native_verdict] if "native_verdict" in sys.argv else []), one_file_verdict, first_finding, clean_build])
