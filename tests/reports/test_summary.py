import json

import pytest
from synthetic_runs import FOLDER, case, findings, run

from turncheck.checks.verdict import Comparison
from turncheck.reports import FILES, github, markdown
from turncheck.store import judgement
from turncheck.store.record import PatchRecord, SideRecord
from turncheck.system.printable import without_folders

pytestmark = pytest.mark.quick


def test_the_summary_names_both_builds_and_no_local_path(tmp_path):
    source, patch = "/home/some one/my work/llama.cpp", PatchRecord(name="fix.patch", sha256="f" * 64)
    sides = {
        "before": SideRecord(target="/var/cache/1/llama-server", source=source, commit="c" * 40, sha256="1" * 64),
        "after": SideRecord(target="/var/cache/2/llama-server", source=source, commit="c" * 40, patches=[patch]),
    }
    failing = findings(1, message="/var/cache/work/src/llama-context.cpp:3999: GGML_ASSERT failed in /v1/chat/x")
    judged = case(comparison=Comparison(regressed=failing), sides=sides, unreached=1)
    judged.scenarios[0].file = tmp_path / "01-fix/01-chat/chat.yaml"
    (tmp_path / "01-fix/01-chat/after").mkdir(parents=True)
    (tmp_path / "01-fix/01-chat/after/server.log").write_text("build: 8943 (36b4d5b) with GNU 14.3.0\n")
    command = ["turncheck", "verify", "--source", source, "--patch=/home/some one/fix.patch"]
    summary = markdown.render(run(judged, command=command))

    assert [each for each in ("/home", "some one", "my work", "/var", str(tmp_path)) if each in summary] == []
    for fact in (
        "c" * 40,
        "f" * 64,
        "1" * 64,
        "8943 (36b4d5b)",
        "1,500 before, and 1,000 after",
        "0 of 3 changed lines ran",
        "tiny generated",
        ".../llama-context.cpp:3999: GGML_ASSERT failed in /v1/chat/x",
        "turncheck verify --source '.../llama.cpp' '--patch=.../fix.patch'",
    ):
        assert fact in summary


def test_a_users_own_model_is_not_called_generated():
    assert "generated" not in markdown.render(run(case(inputs={"model": "/models/real.gguf"})))


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("see https://github.com/ggml-org/llama.cpp/pull/13194", None),
        ("POST /v1/chat/completions at http://127.0.0.1:8080/a/b", None),
        ("state/stale-restore in src/a/b.cpp, 3 / 4, </think> and ../llama.cpp/build/x", None),
        ("loading '/tmp/a b/model.gguf' now", "loading '.../model.gguf' now"),
        ("git+/srv/git/llama@abc and git+file:///srv/llama@abc", "git+.../llama@abc and git+file://.../llama@abc"),
        ("--log=/var/log/x.log, path:/home/me/x (/usr/lib/y.so)", "--log=.../x.log, path:.../x (.../y.so)"),
    ],
)
def test_only_paths_of_this_machine_lose_their_folders(text, shared):
    assert without_folders(text) == (shared or text)


@pytest.mark.parametrize("line", ["saved to '{}'", 'saved to "{}"', "saved to {}", "{}:12: slow"])
def test_a_log_line_is_not_new_for_its_temporary_path(line):
    judged = case()
    before, after = judged.scenarios[0].histories.values()
    before.other_lines = [line.format("/tmp/tmpab_cd/slot.bin")]
    after.other_lines = [line.format("/tmp/tmpxyz/slot.bin"), "resumed from a snapshot"]
    assert judgement.new_log_lines(judged.scenarios) == [("chat", "resumed from a snapshot")]


@pytest.mark.parametrize(
    "unusual",
    [{}, {"inputs": {"model": "generated qwen3.6-moe, all weights zero"}}, {"inputs": {"model": "mine.gguf"}}],
    ids=str,
)
def test_every_report_points_to_the_script_where_there_can_be_one(unusual):
    outcome = run(case(comparison=Comparison(regressed=findings(1)), **unusual))
    texts = {name: render(outcome) for name, render in FILES.items()}
    texts["annotations"] = "\n".join(github.annotations(outcome))
    for name, text in texts.items():
        folder = "RUN_FOLDER" if name in ("summary.md", "annotations") else FOLDER
        assert (f"turncheck reproduce {folder} --scenario chat --out repro-chat --check state" in text) == (
            not unusual
        ), name
    assert json.loads(texts["result.json"])["cases"][0]["regressed"][0]["reproduce"].startswith("turncheck run ")
