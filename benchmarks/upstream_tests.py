"""Runs llama.cpp's own cache tests without and with patches: python benchmarks/upstream_tests.py TREE BUILD CASES...

TREE is a copy of the cases' source with its models/ folder, and is patched for a while. BUILD is its configured CMake
build folder. Each further argument is one patched run: a case's name, or several with commas between them. The server's
tests need the packages in TREE/tools/server/tests/requirements.txt. The exit code is 1 if a test that passed unpatched
no longer does.
"""

import collections
import contextlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from measuring import call

from turncheck.engine import cases

UNIT_TESTS = ("test-kv-cache", "test-batch-alloc", "test-server-component")
SERVER_TESTS = ("test_slot_save.py", "test_kv_keep_only_active.py", "test_ctx_shift.py", "test_completion.py")
ABOUT_THE_CACHE = "not test_completion.py or cache or checkpoint or unified or slot"
# Of the 150 models that upstream generates: several with a sliding window, and one for each other kind of cache.
MODELS = """
    gemma2-dense gemma3-dense gemma4-dense gpt-oss-moe cohere2-dense llama4-moe lfm3-dense moshi-dense dots3note-moe
    llama-dense mamba-dense qwen35-dense deepseek2-moe glm-dsa-moe minimax-m3-moe qwen4exp-moe deepseek4-moe
""".split()


def build(tree, folder):
    call("cmake", "-S", tree, "-B", folder, "-DLLAMA_BUILD_TESTS=ON")
    targets = ["llama-server", "test-llama-archs", "test-llama-context", *UNIT_TESTS]
    call("cmake", "--build", folder, "--target", *targets)


def unit_tests(programs):
    codes = {name: subprocess.run([programs / name], capture_output=True).returncode for name in UNIT_TESTS}
    return {("unit programs", name): "passed" if code == 0 else "failed" for name, code in codes.items()}


def state_tests(programs, models, scratch):
    """Reads the program's table, which has a row for each of upstream's generated models and a column for each test."""
    chosen = Path(scratch) / "models"
    chosen.mkdir()
    for name in MODELS:
        (chosen / f"{name}.gguf").symlink_to((models / f"{name}.gguf").resolve(strict=True))
    done = call(programs / "test-llama-context", "--models", chosen, "-j", 1, cwd=scratch, allowed=(0, 1))
    words = {"OK": "passed", "FAIL": "failed", "SKIP": "skipped"}
    rows = [line.split() for line in re.sub(r"\x1b\[[\d;]*m", "", done.stdout).splitlines()]
    columns = next((row[1:] for row in rows if row[:1] == ["Model"]), [])
    found = {
        ("test-llama-context", f"{row[0]}, {column}"): words[word]
        for row in rows
        if row and row[0].endswith(".gguf") and set(row[1:]) <= words.keys()
        for column, word in zip(columns, row[1:], strict=True)
    }
    if not found:
        sys.exit(f"test-llama-context printed no table:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return found


def server_tests(tree, programs, scratch):
    folder = tree / "tools/server/tests"
    path = os.pathsep.join(map(str, [folder, Path(__file__).resolve().parent, *sys.path]))
    environment = os.environ | {"PYTHONPATH": path, "LLAMA_SERVER_BIN_PATH": str(programs / "llama-server")}
    flags = [
        "-p",
        "upstream_stand_ins",
        "-p",
        "no:turncheck",
        "-k",
        ABOUT_THE_CACHE,
        "--junitxml",
        scratch / "junit.xml",
    ]
    files = [folder / "unit" / name for name in SERVER_TESTS]
    (scratch / "tmp").mkdir()
    call(sys.executable, "-m", "pytest", *flags, *files, cwd=scratch, env=environment, allowed=(0, 1))
    found = {}
    for test in ElementTree.parse(scratch / "junit.xml").iter("testcase"):
        marks = {each.tag for each in test}
        result = "failed" if marks & {"failure", "error"} else "skipped" if "skipped" in marks else "passed"
        found[test.attrib["classname"].rpartition(".")[2] + ".py", test.attrib["name"]] = result
    return found


def measure(title, tree, folder):
    build(tree, folder)
    programs, models = folder / "bin", folder / "models-for-state-tests"
    if not models.exists():
        models.mkdir()
        call(programs / "test-llama-archs", "-s", 1, "-o", models)
    with tempfile.TemporaryDirectory() as scratch:
        found = unit_tests(programs) | state_tests(programs, models, scratch)
        found |= server_tests(tree, programs, Path(scratch))
    print(title)
    for group in dict.fromkeys(group for group, _ in found):
        counts = collections.Counter(result for (each, _), result in found.items() if each == group)
        print(f"  {group}: {', '.join(f'{count} {result}' for result, count in sorted(counts.items()))}", flush=True)
    return found


@contextlib.contextmanager
def patched(tree, names):
    with contextlib.ExitStack() as stack:
        for patch in (patch for name in names for patch in cases.find(name).patches):
            command = [
                "patch",
                "--strip=1",
                "--fuzz=0",
                "--no-backup-if-mismatch",
                "--directory",
                tree,
                "--input",
                patch,
            ]
            call(*command)
            stack.callback(call, *command, "--reverse")
        yield


def main(tree, folder, runs):
    before = measure("unpatched", tree, folder)
    for (group, name), result in before.items():
        if result == "failed":
            print(f"  fails unpatched: {group}: {name}")
    harmed = False
    for run in runs:
        with patched(tree, run.split(",")):
            after = measure(run, tree, folder)
        for (group, name), was in before.items():
            now = after.get((group, name), "missing")
            if now != was:
                print(f"  {was} unpatched, now {now}: {group}: {name}", flush=True)
                harmed |= was == "passed"
    return int(harmed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), sys.argv[3:]))
