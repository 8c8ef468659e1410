import fcntl
import os

from support import turncheck_json, write


def test_what_is_missing_comes_with_its_remedy(tmp_path, own_cache):
    bare = os.environ | {"CXX": "no-such-compiler", "DOCKER_HOST": f"unix://{tmp_path}/absent"}
    code, result = turncheck_json("doctor", env=bare)
    found = result["abilities"]
    assert (code, found["git"]["ok"], found["compiler"]["ok"], found["engine"]["ok"]) == (3, True, False, False)
    assert {"npu", "avx512", "cache"} <= found.keys()
    assert all(each["ok"] or each["remedy"] for each in found.values())
    assert turncheck_json("doctor")[0] == 0


def test_clean_keeps_runs_and_strangers_files_and_waits_for_others(own_cache):
    write(own_cache, {".turncheck": "", "builds/a/x": "x" * 1000, "builds/a.turncheck-entry": "", "mine/notes": ""})
    write(own_cache, {"runs/20260101-120000-abcdefgh/run.json": "{}"})
    assert turncheck_json("doctor")[1]["cache_bytes"] == 1002
    with (own_cache / ".turncheck").open() as marker:
        fcntl.flock(marker, fcntl.LOCK_SH)
        assert "another run is using" in turncheck_json("clean")[1]["error"]
    assert turncheck_json("clean")[1]["freed_bytes"] == 1000
    assert sorted(each.name for each in own_cache.iterdir()) == [".turncheck", "mine", "runs"]
    turncheck_json("clean", "--runs")
    assert not (own_cache / "runs").exists()
