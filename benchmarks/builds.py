"""Building, against upstream's Release build of the same tree: python benchmarks/builds.py

It wants an otherwise idle machine. The container row needs an engine.
"""

import atexit
import functools
import json
import os
import re
import shutil
import statistics
import tempfile
from pathlib import Path

import cmake
import ninja
from measuring import PINNED, TURNCHECK, call, main, row, timed

import turncheck
from harness.build import sources
from harness.host import containers, machine


def one_file_patch(folder):
    """A line of code that conversations reach, in the server's largest file. No cache has seen it."""
    name = "tools/server/server-context.cpp"
    anchor = " " * 36 + "bool do_reset = it == slot.prompt.checkpoints.rend();"
    line = f'SLT_DBG(slot, "{os.urandom(8).hex()} %d", (int) do_reset);'
    patch = folder / "new.patch"
    patch.write_text(f"--- a/{name}\n+++ b/{name}\n@@ -2492,2 +2492,3 @@\n {anchor}\n+{line}\n \n")
    return patch


@functools.cache
def release_build():
    """Its source, its executable and its cost. It lasts as long as this process."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    source, path = folder / "source", os.pathsep.join([cmake.CMAKE_BIN_DIR, ninja.BIN_DIR, os.environ["PATH"]])
    sources.read(PINNED, "").tree.copy_to(source)
    options = {"cwd": source, "env": os.environ | {"PATH": path}}
    # Not every machine has OpenSSL's headers, and ccache would skip the work.
    settings = ["-DCMAKE_BUILD_TYPE=Release", "-DLLAMA_OPENSSL=OFF", "-DGGML_CCACHE=OFF"]
    with timed() as cost:
        call("cmake", "-B", "../release", "-G", "Ninja", *settings, **options)
        call("cmake", "--build", "../release", "--target", "llama-server", "-j", machine.cores(), **options)
    return source, folder / "release/bin/llama-server", cost


def one_file_verdict(scratch):
    release = release_build()[2]
    for engine in ["native", *["container"] * containers.wanted("auto")]:
        turncheck.build(PINNED, engine=engine)
        # A first patch takes earlier ones out of the build folder, so that the second recompiles just its own file.
        turncheck.build(PINNED, [one_file_patch(scratch)], engine=engine)
        flags = ["--source", PINNED, "--patch", one_file_patch(scratch), "--engine", engine, "--seed=1", "--json"]
        with timed() as cost:
            (case,) = json.loads(call(*TURNCHECK, "verify", *flags).stdout)["cases"]
        assert (case["verdict"], case["coverage"]["ran"]) == ("unaffected", 1)
        row(f"A one-file patch to its verdict, {engine}", cost.wall, release.wall, "s", at_most=0.2)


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
    main([one_file_verdict, clean_build])
