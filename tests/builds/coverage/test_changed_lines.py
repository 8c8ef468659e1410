"""Which changed lines ran, with the shipped recipe and the real gcov, on a program that builds in a second."""

import os
import subprocess

import pytest
from support import write

from turncheck.builds import counters, sources
from turncheck.builds.coverage import c_text, changes, instrumentation
from turncheck.builds.coverage.meter import Meter
from turncheck.engine import sides
from turncheck.errors import BrokenEnvironment
from turncheck.runtimes import registry
from turncheck.runtimes.launch import Launch
from turncheck.settings import Settings
from turncheck.system import containers, process

# A line that ends in "// +WORD" is only in the changed tree, and one with "// -WORD" only in the other.
# WORD says what must be found of it; `none` is no line of code.
PROJECT = {
    "CMakeLists.txt": 'cmake_minimum_required(VERSION 3.20)\nproject("llama.cpp" C CXX)\n'
    "set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)\n"
    "if(LLAMA_BUILD_EXAMPLES)\nadd_subdirectory(examples/server)\nendif()\n",
    "examples/server/CMakeLists.txt": "add_executable(llama-server server.cpp ../../src/other.cpp)\n",
    "examples/server/server.cpp": """
#include "../../src/shared.h"
#include <cstdio>
#include <cstdlib> // +none
static void say(const char * text, int one, int other) { printf("%s %d %d // not a comment\\n", text, one, other); }
static void never_called() {
    say("dead", 1, 1); // +not_compiled
}
int main(int count, char **) {
    /* a comment // +none
       of two lines */ // +none
    say("start", 0, 0); // +ran
    const int folded = 4; // +ran
    for (int index = 0; index < 3; index++) {
        if (index == count + 50) {
            continue; // +unreached
        }
        say("loop", index, index);
        if (index == count + 60) {
            say("rare", 0, 0);
            break; // +unreached
        }
        say("call",
            index,
            6); // -none
            7); // +ran
    }
    if (count > 70)
        say("old", 0, 0); // -none
        say("no braces", 0, 0); // +unreached
    say("kept", 0, 0);
    say("removed", 0, 0); // -ran
    say("kept too", 0, 0);
    if (count > 80) {
        say("rare", 0, 0);
        say("removed", 1, 0); // -unreached
    }
    say("between", 0, 0);
    if (false) { // +unreached
        say("folded away", 0, 0); // +unreached
    } // +none
#ifdef WITH_GPU // +none
    say("gpu", 0, 0); // +not_compiled
#endif // +none
    say("before the switch", 0, 0);
#if 0 // +ran
    say("switched off", 0, 0);
#endif // +none
    if (count > 90) {
        say("rare", rarely(count), RARE_LIMIT);
    }
    return often(count) + other() > 1000;
}
""",
    "src/shared.h": """
#pragma once
constexpr int USED_ELSEWHERE = 3; // -none
constexpr int USED_ELSEWHERE = 4; // +ran
int other();
#define RARE_LIMIT 1 // -none
#define RARE_LIMIT 2 // +unreached
inline int often(int value) {
    value *= 3; // +ran
    return value;
}
inline int rarely(int value) {
    value *= 5; // +unreached
    return value;
}
""",
    "src/other.cpp": '#include "shared.h"\nint other() {\n    return USED_ELSEWHERE;\n}\n',
    "ggml/kernel.cu": "void kernel() {\n    launch(); // +not_compiled\n}\n",
    "tools/cli.cpp": "int main() {\n    puts(0); // +not_compiled\n}\n",
    "README.md": "Read me. // +not_compiled\n",
}


def side(leave_out):
    return {
        name: "".join(line for line in text.splitlines(keepends=True) if f"// {leave_out}" not in line)
        for name, text in PROJECT.items()
    }


def expected(word):
    """A removal is reported at the line that follows it."""
    found = set()
    for name, text in PROJECT.items():
        number = 1
        for line in text.splitlines():
            if line.endswith((f"// +{word}", f"// -{word}")):
                found.add((name, number))
            number += "// -" not in line
    return found


def test_each_kind_of_changed_line(tmp_path, own_cache, engine):
    before, after = (
        sources.read(str(write(tmp_path / name, side(mark))), sources.Upstream()) for name, mark in ("b+", "a-")
    )
    changed = changes.changed_files(before.tree, after.tree)
    counted = instrumentation.counted_for(changed, after.tree)
    runtime = registry.create(None, Settings(engine=engine))
    subject = sides.SideSpec(after, counted=counted)
    ready = sides.make_ready(subject, runtime, tmp_path, "after", tmp_path / "exported")
    image = ready.target.value if engine == "container" else None
    meter = Meter(after.tree, changed, runtime.cache_code, counted, ready.notes, image)

    with ready.counting() as (counting, folder):
        assert meter.read(folder).coverage.ran == 0
        launch = Launch(counting.target, "llama-server")
        with launch.start(launch.entry_point(), tmp_path / "log", os.environ, containers.Access()) as running:
            assert process.wait_for(running) == 0
        coverage = meter.read(folder).coverage
    assert {(each.file, line) for each in coverage.files for line in each.ran} == expected("ran")
    assert set(coverage.unreached) == expected("unreached")
    assert coverage.not_compiled == len(expected("not_compiled"))
    assert [each.file for each in coverage.files if each.is_cache_code] == ["examples/server/server.cpp"]

    assert b".gcda" not in (tmp_path / "exported/llama-server").read_bytes()
    if engine == "native":
        assert subprocess.run([ready.target.value], capture_output=True).stderr == b""
        assert list(own_cache.glob("work/*/*/build/**/*.gcda")) == []


@pytest.mark.quick
@pytest.mark.parametrize(
    ("old", "new", "written", "removals"),
    [
        ("a();\nb();\n", "a(); // why\n\n/* b */\n\tb();\r\n", [], []),
        ("a();\nb();\nc();\n", "a();\n// b();\nc();\n", [], [3]),
        ('s = "x // y";\n', 's = "x // z";\n', [1], []),
        ('s = R"(\n/* x */\n)";\n', 's = R"(\n/* y */\n)";\n', [2], []),
        ("n = 1'000; // it's\n", "n = 1'000; // it isn't\n", [], []),
        ("c = '\"'; a(); // \"\n", "c = '\"'; b(); // \"\n", [1], []),
        ("f() {\na();\n}\ng() {\nb();\n}\n", "g() {\nb();\n}\nf() {\na();\n}\n", [], []),
        ("f() {\na();\n}\ng() {\nb();\n}\n", "g() {\nc();\n}\nf() {\na();\n}\n", [2], []),
        ("f() {\na();\n}\ng() {\nb();\n}\n", "f() {\nb();\n}\ng() {\na();\n}\n", [2, 5], []),
    ],
)
def test_only_code_counts_as_changed(old, new, written, removals):
    file = changes.ChangedFile("a.cpp", old, new)
    assert (file.written, file.removals) == (written, removals)


@pytest.mark.quick
def test_a_file_that_only_moved_has_no_changed_line(tmp_path):
    before, after = (
        sources.read(str(write(tmp_path / name, {name: "int a = 1;\n"})), sources.Upstream()) for name in ("a.h", "b.h")
    )
    assert changes.changed_names(before.tree, after.tree) == ["a.h", "b.h"]
    assert instrumentation.counted_for(changes.changed_files(before.tree, after.tree), after.tree) is None


@pytest.mark.quick
def test_blocks_of_classes_functions_and_initialisers_are_told_apart():
    code = c_text.CText("struct a : b<c> {\nint d[2] = {\n1, 2};\nauto e() const -> int {\nif (f) {\ng({\n1});\n}}};")
    kinds = [block and (block.kind, block.first) for block in map(code.block_after, range(1, 9))]
    assert kinds == [*[("scope", 1)] * 3, ("code", 4), *[("code", 5)] * 3, None]


@pytest.mark.quick
@pytest.mark.parametrize("linked", ["build/gcov.txt", "dependencies.txt"])
def test_a_link_that_a_build_left_brings_none_of_the_users_files_into_the_cache(tmp_path, linked):
    write(tmp_path, {"private": "mine", "work/build/gcov.txt": "gcov", "work/dependencies.txt": ""})
    (tmp_path / "work" / linked).unlink()
    (tmp_path / "work" / linked).symlink_to(tmp_path / "private")
    with pytest.raises(BrokenEnvironment, match=f"no {linked} inside its own folder"):
        counters.keep(counters.Counted((), ()), tmp_path / "work", "/work", tmp_path / "entry")
