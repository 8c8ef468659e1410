"""Building, against upstream's Release build of the same tree: python benchmarks/builds.py

It wants an otherwise idle machine. The container row needs an engine.
"""

import json
import os
import re
import statistics
from pathlib import Path

import cmake
import ninja
from measuring import PINNED, TURNCHECK, call, main, row, timed

import turncheck
from harness.build import sources
from harness.host import containers, machine


def one_file_patch(folder):
    name = "tools/server/server-context.cpp"
    anchor = " " * 36 + "bool do_reset = it == slot.prompt.checkpoints.rend();"
    patch = folder / "new.patch"
    patch.write_text(f"--- a/{name}\n+++ b/{name}\n@@ -2492,2 +2492,3 @@\n {anchor}\n+// {os.urandom(8).hex()}\n \n")
    return patch


def against_release(scratch):
    source, path = scratch / "source", os.pathsep.join([cmake.CMAKE_BIN_DIR, ninja.BIN_DIR, os.environ["PATH"]])
    sources.read(PINNED, "").tree.copy_to(source)
    options = {"cwd": source, "env": os.environ | {"PATH": path}}
    with timed() as release:
        # Not every machine has OpenSSL's headers, and ccache would skip the work.
        call(
            "cmake",
            "-B",
            "../release",
            "-G",
            "Ninja",
            "-DCMAKE_BUILD_TYPE=Release",
            "-DLLAMA_OPENSSL=OFF",
            "-DGGML_CCACHE=OFF",
            **options,
        )
        call("cmake", "--build", "../release", "--target", "llama-server", "-j", machine.cores(), **options)
    os.environ["TURNCHECK_CACHE"] = str(scratch / "cache é")
    with timed() as clean:
        built = call(*TURNCHECK, "build", source, "--engine=native").stdout.splitlines()[-1]
    row("A clean build, CPU time", clean.cpu, release.cpu, "s", at_most=0.5)
    turns(built, scratch / "release/bin/llama-server")
    for engine in ["native", *["container"] * containers.wanted("auto")]:
        turncheck.build(PINNED, engine=engine)
        for what, flags in (("", []), (", hybrid model only", ["--family=hybrid"])):
            flags = ["--source", PINNED, "--patch", one_file_patch(scratch), "--engine", engine, "--seed=1", *flags]
            with timed() as cost:
                call(*TURNCHECK, "verify", *flags)
            row(f"A one-file patch to its verdict, {engine}{what}", cost.wall, release.wall, "s", at_most=0.15)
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
    # The first commit takes the patches above out of the build folder.
    for commit in ([source / "README.md"], changed):
        for path in commit:
            path.write_text(path.read_text() + "\n// changed\n")
        built = json.loads(call(*TURNCHECK, "build", source, "--engine=native", "--json").stdout)["path"]
    compiled = re.findall(r"Building \w+ object .*/(\S+)\.o", (Path(built).parents[1] / "build.log").read_text())
    print(
        f"| A commit that changes {', '.join(each.name for each in changed)} | compiles {', '.join(compiled)} | | | |"
    )


if __name__ == "__main__":
    main([against_release])
