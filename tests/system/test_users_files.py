"""turncheck removes or moves only what it can show that it made."""

import os
import shutil

import pytest
from support import commit, git, made_up_history, turncheck_cli, turncheck_json, write

import turncheck
from turncheck.apis import bodies
from turncheck.builds import exports
from turncheck.builds.git import Remote
from turncheck.commands import clean
from turncheck.diagnosis.capture.writer import ScenarioWriter
from turncheck.store.folder import RunFolder, save_history
from turncheck.store.record import CaseRecord, RunRecord, ScenarioRecord
from turncheck.system import cache, paths

pytestmark = pytest.mark.usefixtures("own_cache")
quick = pytest.mark.quick


def contents(folder):
    files = (each for each in folder.rglob("*") if each.is_file() and not each.name.startswith(".turncheck"))
    return {str(each.relative_to(folder)): each.read_text() for each in files}


def export(tmp_path, built):
    shutil.rmtree(tmp_path / "built", ignore_errors=True)
    exports.export([write(tmp_path / "built", built) / "src"], tmp_path / "out")


@quick
@pytest.mark.parametrize("mine", ["src/main.c", "src/server", "src"])
@pytest.mark.parametrize("built", ["src/server", "src"])
def test_an_export_refuses_to_touch_what_is_in_its_way(tmp_path, mine, built):
    write(tmp_path / "out", {mine: "mine"})
    with pytest.raises(turncheck.BadInput, match="is in the way"):
        export(tmp_path, {built: "built"})
    assert contents(tmp_path / "out") == {mine: "mine"}


@quick
def test_an_export_replaces_only_an_earlier_one(tmp_path):
    export(tmp_path, {"src/server": "1", "src/lib/old.so": "1", "src/same": "1"})
    write(tmp_path / "out", {"src/notes": "mine"})
    export(tmp_path, {"src/server": "2", "src/same": "1"})
    assert contents(tmp_path / "out") == {"src/server": "2", "src/same": "1", "src/notes": "mine"}
    write(tmp_path / "out", {"src/server": "edited"})
    with pytest.raises(turncheck.BadInput, match="is in the way"):
        export(tmp_path, {"src/server": "3"})


@quick
def test_an_export_follows_no_link(tmp_path):
    export(tmp_path, {"src/server": "1"})
    (tmp_path / "out/src/lib").symlink_to(write(tmp_path / "elsewhere", {"a.so": "mine"}))
    with pytest.raises(turncheck.BadInput, match="is in the way"):
        export(tmp_path, {"src/server": "1", "src/lib/a.so": "built"})
    assert contents(tmp_path / "elsewhere") == {"a.so": "mine"}


DATED = "runs/20260101-120000-abcd_123"
OURS = [
    "builds/entry/digest",
    "builds/entry.lock",
    "builds/entry.turncheck-entry",
    "pypi/.draft-turncheck-abcd_123/entry/half",
    f"{DATED}/run.json",
    f"{DATED}/01-run/01-chat/target/server.log",
]
OTHERS = [
    *(f"{kind}/theirs/file" for kind in ("builds", "git", "hypothesis", "models", "runs", "sources", "work")),
    f"sources/{'f' * 40}/main.c",
    "pypi/1.0/wheel",
    "logs/build.log",
    "work/.draft-chapter1/text",
    "letters/.old-ones/text",
    f"{DATED}/notes.txt",
]


@quick
def test_clean_tells_its_own_entries_from_others_files(own_cache):
    write(own_cache, dict.fromkeys([".turncheck", *OURS, *OTHERS], ""))
    clean.clean(runs=True, images=False)
    assert contents(own_cache).keys() == set(OTHERS)


def test_clean_removes_a_failed_builds_log(tmp_path, own_cache):
    with pytest.raises(turncheck.BrokenEnvironment):
        turncheck.build(write(tmp_path / "a", {"b": ""}), engine="native", build_command="false", build_result="c")
    assert list(own_cache.glob("logs/*.log"))
    copy = shutil.copytree(own_cache, tmp_path / "copy")  # this process still holds the lock of the original
    turncheck_cli("clean", env=os.environ | {"TURNCHECK_CACHE": str(copy)})
    assert contents(copy) == {}


@quick
def test_anothers_folder_with_an_entrys_name_is_not_replaced(own_cache):
    others = dict.fromkeys([*OTHERS, "pypi/0.3.21/wheel"], "theirs")
    write(own_cache, others)
    with pytest.raises(turncheck.BrokenEnvironment, match="was not made by turncheck"):
        turncheck.build("pypi:llama-cpp-python==0.3.21")
    assert others.items() <= contents(own_cache).items()


@quick
def test_the_least_recently_used_entries_go_first(own_cache):
    entries = {name: paths.cache_folder("builds") / name for name in ("spared", "old", "used-again", "new")}
    for age, entry in enumerate(entries.values()):
        paths.claim(entry)
        write(entry, {"file": "x" * 100})
        os.utime(f"{entry}.turncheck-entry", (age, age))
    paths.claim(entries["used-again"])
    write(own_cache, {"builds/theirs/file": "x" * 1000})
    cache.trim(own_cache, 250, [entries["spared"]])
    assert contents(own_cache / "builds").keys() >= {"spared/file", "used-again/file", "theirs/file"}
    assert [name for name, entry in entries.items() if not entry.exists()] == ["old", "new"]


def test_a_command_trims_the_cache_and_keeps_its_own_result(tmp_path, monkeypatch):
    source = write(tmp_path / "source", {"file": ""})

    def build(word):
        return turncheck_json(
            "build", source, "--engine=native", f"--build-command=echo {word} > a", "--build-result=a"
        )

    first = build("one")[1]["path"]
    monkeypatch.setenv("TURNCHECK_CACHE_SIZE", "1B")
    second = build("two")[1]["path"]
    assert list(map(os.path.exists, (first, second))) == [False, True]
    monkeypatch.setenv("TURNCHECK_CACHE_SIZE", "plenty")
    assert build("two")[0] == 2


@quick
def test_a_fetched_commit_outlives_gits_pruning(tmp_path):
    git(write(tmp_path / "remote", {"file": ""}), "init")
    head, remote = commit(tmp_path / "remote"), Remote(str(tmp_path / "remote"))
    remote.fetch("HEAD")
    assert git(remote.clone, "for-each-ref", "--format=%(objectname)") == head


@pytest.mark.parametrize("incremental", [False, True])
def test_rebuild_runs_a_recipe_again(tmp_path, capfd, incremental):
    source = write(tmp_path / "source", {"Makefile": f"made:\n\tcp {tmp_path}/outside made\n"})
    recipe = {"engine": "native", "build_command": "make && cp made a", "build_result": "a", "incremental": incremental}

    def built(text, **settings):
        write(tmp_path, {"outside": text})
        return turncheck.build(source, **recipe, **settings).executable.read_text()

    assert (built("one"), built("two")) == ("one", "one")
    assert "Your recipe was not run again" in capfd.readouterr().err
    assert (built("two", rebuild=True), built("three")) == ("two", "two")


@pytest.mark.parametrize("linked", ["out", "sub"])
def test_a_link_that_a_build_left_is_not_followed(tmp_path, linked):
    mine = {"llama-server": "mine", "file": "mine"}
    source = write(tmp_path / "source", {"sub/file": "1", **dict.fromkeys("abcdefgh", "")})
    command = f"rm -rf {linked}; ln -s {write(tmp_path / 'mine', mine)} {linked}"
    for text in "12":
        write(source, {"sub/file": text})
        with pytest.raises(turncheck.BrokenEnvironment):
            turncheck.build(
                source, engine="native", build_command=command + "; false", build_result="out", incremental=True
            )
    assert contents(tmp_path / "mine") == mine


def saved_run(path):
    scenario = ScenarioRecord(name="chat", folder="01-chat")
    case = CaseRecord(name="run", folder="01-run", runtime="llama.cpp", scenarios=[scenario])
    folder = RunFolder.create(path)
    folder.save(RunRecord(turncheck="0", kind="run", created="", allowance=0, cases=[case]))
    save_history(made_up_history(500), write(folder.side(case, scenario, "target"), {"server.log": ""}))
    return folder


@quick
def test_a_reused_folder_sets_aside_only_the_run(tmp_path):
    saved_run(tmp_path / "out").close()
    run = contents(tmp_path / "out")
    mine = dict.fromkeys(["notes", "01-run/notes", "01-run/01-chat/target/my.log", "01-copy/after-build.log"], "mine")
    RunFolder.create(write(tmp_path / "out", mine))
    [earlier] = (tmp_path / "out/earlier").iterdir()
    assert contents(earlier) == run
    assert mine.items() <= contents(tmp_path / "out").items()


@quick
def test_the_folder_of_a_run_that_is_still_going_is_refused(tmp_path):
    going = saved_run(tmp_path / "out")
    before = contents(going.path)
    with pytest.raises(turncheck.BadInput, match="another run is still writing"):
        RunFolder.create(going.path)
    assert contents(going.path) == before


def test_a_real_run_is_set_aside_whole(tmp_path, unpatched):
    flags = ["run", unpatched, "short-chat", "--out", tmp_path / "out"]
    code = turncheck_cli(*flags).returncode
    run = contents(tmp_path / "out")
    note = write(next(tmp_path.glob("out/*/*/target")), {"notes": "mine"}) / "notes"
    assert turncheck_cli(*flags).returncode == code
    assert (contents(next(tmp_path.glob("out/earlier/*"))), note.read_text()) == (run, "mine")


@quick
def test_two_recordings_get_a_file_each(tmp_path):
    writers = {name: ScenarioWriter(tmp_path / "recording.yaml", "") for name in ("first", "second", "idle")}
    for name in ("first", "second"):
        writers[name].add(bodies.read({"messages": [{"role": "user", "content": name}]}, "chat"), "", None, {})
        writers[name].save()
    for writer in writers.values():
        writer.close()
    saved = contents(tmp_path)
    assert saved.keys() == {"recording.yaml", "recording-2.yaml"}
    assert "first" in saved["recording.yaml"]
    assert "second" in saved["recording-2.yaml"]
