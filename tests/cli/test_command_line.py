import os
import pty
import re
import shutil
import subprocess
import sys

import pytest
from support import COMMAND, FIXTURES, ROOT, commit, git, turncheck_cli, turncheck_json, write

import turncheck
from turncheck.cli import app

COMMANDS = [each.name for each in app.registered_commands]


@pytest.mark.parametrize("command", [[], *([each] for each in COMMANDS)], ids=str)
def test_every_help_has_examples(command):
    assert "Examples:\n    turncheck " in turncheck_cli(*command, "--help").stdout


def test_help_imports_no_heavy_library():
    imported = turncheck_cli("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "typer" in imported
    assert [name for name in ("pydantic", "httpx", "docker", "numpy", "hypothesis") if name in imported] == []


@pytest.mark.quick
def test_each_command_has_a_whole_summary():
    listing = turncheck_cli("--help").stdout.partition("Commands:")[2]
    assert (listing.count("..."), len(re.findall(r"\.$", listing, re.MULTILINE)) >= len(COMMANDS)) == (0, True)


@pytest.mark.quick
def test_the_everyday_flags_of_verify_come_first_and_the_others_in_groups():
    sections = re.split(r"^(?=[A-Z].*:$)", turncheck_cli("verify", "--help").stdout, flags=re.MULTILINE)
    everyday, *others = filter(None, (re.findall(r"^  (?:-\w, )?(--[\w-]+)", each, re.MULTILINE) for each in sections))
    assert {"--source", "--patch", "--before", "--after", "--pr", "--scenario"} <= set(everyday)
    assert max(map(len, [everyday, *others])) <= 12


def test_version_and_completion():
    assert turncheck_cli("--version").stdout == f"turncheck {turncheck.__version__}\n"
    asking = {"_TURNCHECK_COMPLETE": "complete_bash", "COMP_WORDS": "turncheck verify --sha", "COMP_CWORD": "2"}
    assert turncheck_cli(env=os.environ | asking).stdout.split() == ["--shard"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("verify hybrid-checkpiont", "did you mean `hybrid-checkpoint`?"),
        ("verify --patch x.patch", "--patch needs --source"),
        ("verify --source .", "--source needs --patch"),
        ("verify --source . --patch absent.patch", "absent.patch: No such file"),
        ("verify --before sh", "--before and --after go together"),
        ("verify --before sh --after sh --pr 1", "give one of"),
        ("verify --before sh --after sh --export x", "nothing is built"),
        ("verify --shard 4/3", "expected I/N"),
        ("verify --accept prefil:x", "did you mean `prefill`?"),
        ("run sh --artifact /", "name a new or empty folder"),
        ("run absent-server", "absent-server: not found"),
        ("run http://", "expected http://host:port"),
        ("run sh shortchat", "did you mean `short-chat`?"),
        ("run sh flm-short-tag", "is a scenario for --runtime flm"),
        ("run sh --runtime llama-cpp", "did you mean `llama.cpp`?"),
        ("run sh --model absent.gguf", "no such file"),
        ("build . --build-command make", "needs both"),
        ("build . --build-command make --build-result ../x", "inside the source tree"),
        ("report .", "not a run folder"),
        ("size", "give a conversation"),
    ],
)
def test_bad_input_is_exit_2_with_its_cause(arguments, message, tmp_path):
    code, result = turncheck_json(*arguments.split(), cwd=tmp_path)
    assert (code, message in result["error"]) == (2, True), result


def test_credentials_stay_out_of_the_run_folder(tmp_path):
    assert turncheck_cli("run", "http://me:hunter2@127.0.0.1:1", "short-chat", "--out", tmp_path).returncode == 3
    assert [path.name for path in tmp_path.rglob("*") if path.is_file() and "hunter2" in path.read_text()] == []


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_no_color_on_a_terminal(no_color, coloured):
    primary, secondary = pty.openpty()
    env = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    with subprocess.Popen([*COMMAND, "report", FIXTURES / "flm/run-v1"], stdout=secondary, env=env):
        shown = b""
        while b"Report" not in shown:
            shown += os.read(primary, 1 << 16)
    assert (b"32m" in shown) == coloured


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        pytest.param(["--version"], 0, marks=pytest.mark.quick),
        pytest.param(["--no-such-flag"], 2, marks=pytest.mark.quick),
        (["report", FIXTURES / "flm/run-v1"], 0),
        (["diagnose", FIXTURES / "flm/before/server.log"], 1),
    ],
)
def test_a_reader_that_leaves_does_not_change_the_exit_code(arguments, code, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, *arguments], cwd=tmp_path, stdout=writing, stderr=writing)
    os.close(writing)
    assert done.returncode == code


def test_each_mistake_in_a_file_gets_a_line(tmp_path):
    write(tmp_path, {"s.yaml": 'version: 1\nsteps:\n  - usr: a\n  - "b\\nc": d\n'})
    done = subprocess.run([*COMMAND, "size", "--scenario", "s.yaml"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.splitlines() == [
        "error: s.yaml:3: steps[1].usr: unknown key; did you mean `user`?",
        "error: s.yaml:4: steps[2].b\\nc: unknown key",
    ]


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed_outside_the_checkout_it_verifies_the_shipped_cases(way, tmp_path):
    ignored = shutil.ignore_patterns(".*", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    pip = [sys.executable, "-m", "pip"]
    if way == "wheel":
        subprocess.run([*pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
        package = next(tmp_path.glob("*.whl"))
    else:
        git(source, "init")
        package = f"git+file://{source}@{commit(source)}"
    subprocess.run([*pip, "install", "--quiet", "--no-deps", "--target", tmp_path / "site", package], check=True)
    shutil.rmtree(source)
    elsewhere = write(tmp_path / "elsewhere", {"note": ""})
    flags = ["--scenario=short-chat", "--scenario=edit-at-checkpoint"]
    code, result = turncheck_json(
        "verify", *flags, cwd=elsewhere, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    )
    assert (code, [each["verdict"] for each in result["cases"]], len(result["not_run"])) == (
        0,
        ["fixed", "regressed"],
        2,
    )
    assert (tmp_path / "site/turncheck/shipped/containers/null-npu/Containerfile").is_file()
