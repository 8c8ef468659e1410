"""The builders and their cache, on a small C project with a recipe of its own."""

import contextlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock
from support import PINNED, commit, git, server_patch, turncheck_cli, turncheck_json, write

import turncheck
from turncheck.builds.tree import Tree
from turncheck.settings import Settings
from turncheck.system import containers, digests, machine, paths

DOCKERFILE = """ARG BASE
FROM ${BASE}
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev make
"""
PROJECT = {
    "Dockerfile": DOCKERFILE,
    "Makefile": "hello: main.o other.o\n\t$(CC) -static -o $@ $^\nmain.o: word.h\n",
    "main.c": '#include <stdio.h>\n#include "word.h"\nint main(void) { puts(WORD); }\n',
    "other.c": "int other;\n",
    "word.h": '#define WORD "one"\n',
}
PATCH = '--- a/word.h\n+++ b/word.h\n@@ -1 +1 @@\n-#define WORD "one"\n+#define WORD "two"\n'


@pytest.fixture
def project(tmp_path, own_cache):
    write(tmp_path, {"two.patch": PATCH})
    return write(tmp_path / "my project", PROJECT)


@pytest.fixture(autouse=True)
def one_toolchain_layer(request, tmp_path_factory):
    """Two workers that build it at once leave two layers, and the engine then serves either from its cache."""
    parameters = getattr(request.node, "callspec", None)
    if "docker" in request.fixturenames or (parameters and parameters.params.get("engine") == "container"):
        request.getfixturevalue("docker")
        context = write(tmp_path_factory.mktemp("toolchain"), {"Dockerfile": DOCKERFILE})
        with FileLock(tmp_path_factory.getbasetemp().parent / "toolchain.lock"):
            arguments = {"BASE": Settings().base_image}
            containers.build_image(context, "Dockerfile", "turncheck-test-layer", arguments, context / "log")


def recipe(engine, **changes):
    arguments = [f"BASE={Settings().base_image}"]
    return {"engine": engine, "build_command": "make", "build_result": "hello", "build_args": arguments} | changes


def says(built):
    if built.image:
        return containers.client().containers.run(built.image, remove=True, network_mode="none").decode().strip()
    return subprocess.run([built.target], capture_output=True, text=True, check=True).stdout.strip()


@pytest.mark.parametrize("incremental", [False, True])
def test_a_changed_input_never_gets_a_stale_binary(project, engine, incremental):
    settings, source = recipe(engine, incremental=incremental), Tree.read(project).digest
    assert says(turncheck.build(project, **settings)) == "one"
    patched = turncheck.build(project, [project.parent / "two.patch"], **settings)
    assert says(patched) == "two"
    assert ("other.c" in patched.log.read_text()) != incremental
    assert Tree.read(project, everything=True).digest == source

    earlier = (project / "word.h").stat()
    write(project, {"word.h": '#define WORD "six"\n'})
    os.utime(project / "word.h", ns=(earlier.st_atime_ns, earlier.st_mtime_ns))
    assert says(turncheck.build(project, **settings)) == "six"
    other_command = "echo '#define WORD \"ten\"' > word.h; make"
    assert says(turncheck.build(project, **settings | {"build_command": other_command})) == "ten"


def with_a_library(project, link_flags=""):
    """Linked as CMake does it: the program names the build folder as the place of its library."""
    makefile = f"""out/llama-server: main.c out/libword.so
\t$(CC) -o $@ main.c -Lout -lword -Wl,-rpath,"$(CURDIR)/out" {link_flags}
out/libword.so: word.c word.h
\tmkdir -p out && $(CC) -shared -fPIC -o $@ word.c
"""
    main = "#include <stdio.h>\nconst char *word(void);\nint main(void) { puts(word()); }\n"
    library = '#include "word.h"\nconst char *word(void) { return WORD; }\n'
    return write(project, {"Makefile": makefile, "main.c": main, "word.c": library})


@pytest.mark.parametrize("incremental", [False, True])
@pytest.mark.parametrize(
    ("engine", "result"), [("native", "out"), ("native", "out/llama-server"), ("container", "out")], indirect=["engine"]
)
def test_each_build_loads_its_own_libraries(project, engine, result, incremental, tmp_path):
    settings = recipe(engine, build_result=result, incremental=incremental)
    before = turncheck.build(with_a_library(project), **settings)
    after = turncheck.build(project, [project.parent / "two.patch"], **settings)
    assert (says(before), says(after)) == ("one", "two")
    if engine == "native":
        assert subprocess.check_output([before.export(tmp_path / "my export")], text=True) == "one\n"


def test_a_build_that_cannot_be_parted_from_its_folder_is_refused(project):
    with pytest.raises(turncheck.BrokenEnvironment, match=r"loads libword\.so from its build folder"):
        turncheck.build(with_a_library(project, "-Wl,--disable-new-dtags"), **recipe("native", build_result="out"))


def test_the_cache_is_used_unless_it_is_damaged_or_the_compiler_changed(project, capfd, monkeypatch):
    def builds():
        capfd.readouterr()
        built = turncheck.build(project, **recipe("native"))
        assert says(built) == "one"
        return built, "Building" in capfd.readouterr().err

    first, compiled = builds()
    assert (compiled, builds()[1]) == (True, False)
    first.executable.write_bytes(b"damaged")
    assert builds()[1]
    monkeypatch.setenv("CFLAGS", "-O3")
    assert builds()[1]


def test_two_runs_share_a_cache(project):
    flags = ["--engine=native", "--build-command=make", "--build-result=hello", "--incremental"]
    series = [[], ["--patch", project.parent / "two.patch"]] * 2
    with ThreadPoolExecutor(4) as pool:
        paths = pool.map(lambda patch: turncheck_cli("build", project, *flags, *patch).stdout.splitlines()[-1], series)
    assert [subprocess.check_output([each], text=True) for each in paths] == ["one\n", "two\n"] * 2


def test_a_settings_file_and_an_export(project, engine, tmp_path):
    settings = f"""version: 1
containerfile: Toolchain
build_args: {{BASE: "{Settings().base_image}"}}
build_command: make && mkdir -p out/bin && cp hello out/bin/flm && cp word.h out
build_result: out
"""
    (project / "Dockerfile").unlink()
    write(tmp_path / "settings", {"recipe.yaml": settings, "Toolchain": DOCKERFILE})
    flags = ["--runtime=flm", "--engine", engine, "--recipe", tmp_path / "settings/recipe.yaml"]
    code, built = turncheck_json("build", project, *flags, "--export", tmp_path / "export")
    assert (code, built["engine"], built["exported"]) == (0, engine, str(tmp_path / "export/out/bin/flm"))
    assert digests.of_file(tmp_path / "export/out/bin/flm") == built["sha256"]
    assert (tmp_path / "export/out/word.h").is_file()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"build_command": "echo '#error seeded' >> main.c; make"}, "#error seeded"),
        ({"build_command": "true"}, "left no file at hello"),
        ({"build_command": "ln -s /etc/passwd hello"}, "left no file at hello"),
    ],
)
def test_a_failed_build(project, engine, changes, message):
    write(project, {"hello": "an old binary"})
    with pytest.raises(turncheck.BrokenEnvironment) as raised:
        turncheck.build(project, **recipe(engine, **changes))
    assert message in "\n".join([str(raised.value), *raised.value.quoted])


def test_without_an_engine_the_default_is_native_and_says_so(project):
    env = os.environ | {"DOCKER_HOST": f"unix://{project}/no.sock", "TURNCHECK_ENGINE": ""}
    flags = ["build", project, "--build-command=make", "--build-result=hello"]
    assert "natively (no container engine answers)" in turncheck_cli(*flags, env=env).stderr
    insisting = turncheck_cli(*flags, "--engine=container", env=env)
    assert (insisting.returncode, "no container engine answers" in insisting.stderr) == (3, True)


@pytest.fixture
def pull_request(project):
    """Its Makefile records its rights, and leaves a file for later builds to pick up."""
    git(project, "init", "--initial-branch=main")
    commit(project, {"Makefile": "-include ../left.mk\n" + PROJECT["Makefile"]})
    git(project, "checkout", "--detach")
    spy = "$(info $(shell id -u; env; grep -E 'CapEff|NoNewPrivs' /proc/self/status; cat /proc/mounts))\n"
    poison = "$(shell echo '$$(error poisoned)' > ../left.mk)\n"
    files = {"Makefile": spy + poison + PROJECT["Makefile"], "Dockerfile": DOCKERFILE + "RUN false\n"}
    git(project, "update-ref", "refs/pull/1/head", commit(project, files))
    git(project, "checkout", "main")
    return project


def test_a_pull_request_has_no_rights_and_cannot_poison_the_base(pull_request, docker, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "hunter2")
    settings = recipe("container", incremental=True, repo=pull_request)
    turncheck.build(pull_request, **settings)
    seen = turncheck.build("pr:1", **settings).log.read_text()
    assert f"\n{containers.user()[0]} " in "\n" + seen
    assert "CapEff:\t0000000000000000 NoNewPrivs:\t1" in seen
    assert "hunter2" not in seen
    assert "docker.sock" not in seen
    assert says(turncheck.build(pull_request, [pull_request.parent / "two.patch"], **settings)) == "two"


@pytest.mark.parametrize(
    "command",
    [
        ["verify", "--pr=1"],
        ["verify", "--before={repo}", "--after=git+{repo}@refs/pull/1/head"],
        ["verify", "--before={repo}", "--after={copy}", "--untrusted"],
        ["run", "pr:1", "short-chat"],
        ["fuzz", "pr:1"],
        ["build", "pr:1"],
    ],
    ids=" ".join,
)
def test_untrusted_code_is_refused_without_a_container_engine(pull_request, tmp_path, command):
    copy = write(tmp_path / "copy", PROJECT | {"Makefile": "$(info )\n"})
    spy = f"--build-command=if grep -q info Makefile; then touch {tmp_path}/ran; fi; cp Makefile hello"
    flags = [*(each.format(repo=pull_request, copy=copy) for each in command), spy, "--build-result=hello"]
    env = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/no.sock", "TURNCHECK_ENGINE": ""}
    done = turncheck_cli(*flags, "--repo", pull_request, env=env)
    assert (done.returncode, (tmp_path / "ran").exists()) == (2, False)
    assert "give --engine native" in " ".join((done.stdout + done.stderr).split())


def test_a_cached_build_of_untrusted_code_is_refused_too(pull_request, monkeypatch):
    turncheck.build("pr:1", **recipe("native", repo=pull_request))
    monkeypatch.setattr(containers, "wanted", lambda engine: False)
    with pytest.raises(turncheck.BadInput, match="untrusted code"):
        turncheck.build("pr:1", **recipe("auto", repo=pull_request))


def test_a_native_build_of_a_pull_request_warns(pull_request, capfd):
    turncheck.build("pr:1", **recipe("native", repo=pull_request))
    assert "is untrusted code, and is built and run natively" in capfd.readouterr().err


@pytest.mark.parametrize("source", ["pr:1", "the user's"])
def test_a_native_build_gets_only_the_variables_that_it_needs(pull_request, monkeypatch, source):
    variables = {
        "DEPLOY": "private",
        "CARGO_REGISTRY_TOKEN": "made-up-1",
        "CFLAGS": "-O1",
        "NAMED": "by the command",
        "GIVEN": "by a flag",
        "https_proxy": "http://me:made-up-2@127.0.0.1:1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    settings = recipe("native", repo=pull_request, build_command="env > hello; : ${NAMED}", build_args=["GIVEN"])
    seen = turncheck.build(source if source == "pr:1" else pull_request, **settings).executable.read_text()
    passed = {name for name, value in variables.items() if f"{name}={value}" in seen.splitlines()}
    assert passed == {"CFLAGS", "NAMED", "GIVEN", *([] if source == "pr:1" else ["https_proxy"])}


def test_an_export_to_a_folder_named_by_a_string(project, tmp_path):
    assert turncheck.build(project, **recipe("native")).export(str(tmp_path / "kept")) == tmp_path / "kept/hello"
    assert (tmp_path / "kept/hello").is_file()


@pytest.mark.quick
def test_compile_jobs_are_limited_by_memory():
    assert [machine.compile_jobs(16, gigabytes << 30) for gigabytes in (1, 6, 64)] == [1, 4, 16]


@pytest.fixture
def build_folder_to_itself(monkeypatch):
    """If another worker's patch came between two builds, the second would compile it out again."""
    locked, held = paths.locked, set()

    def lock_for_the_whole_test(entry):
        if entry.parent.name != "work":
            return locked(entry)
        if entry not in held:
            held.add(entry)
            stack.enter_context(locked(entry))
        return contextlib.nullcontext()

    with contextlib.ExitStack() as stack:
        monkeypatch.setattr(paths, "locked", lock_for_the_whole_test)
        yield


@pytest.mark.slow
def test_a_new_patch_to_llama_cpp_recompiles_only_its_file(tmp_path, build_folder_to_itself):
    def build_with(comment):
        text = server_patch(f"// {comment}")
        return turncheck.build(PINNED, [write(tmp_path, {"new.patch": text}) / "new.patch"])

    build_with(os.urandom(8).hex())
    assert compiled_for(build_with(os.urandom(8).hex())) == ["server.cpp.o"]


@pytest.mark.slow
def test_a_patch_to_a_precompiled_header_reaches_the_files_that_include_it(tmp_path):
    name, mark = "tools/mtmd/models/models.h", os.urandom(8).hex()
    line = f'__attribute__((used)) static const char turncheck_mark[] = "{mark}";'
    write(tmp_path, {"new.patch": f"--- a/{name}\n+++ b/{name}\n@@ -1,2 +1,3 @@\n #pragma once\n+{line}\n \n"})
    turncheck.build(PINNED)
    built = turncheck.build(PINNED, [tmp_path / "new.patch"])
    assert "llava.cpp.o" in compiled_for(built)
    assert built.executable.read_bytes().count(mark.encode()) > 20
    assert "-Winvalid-pch" not in built.log.read_text()


def compiled_for(built):
    return [line.rpartition("/")[2] for line in built.log.read_text().splitlines() if "Building" in line]
