"""Flags, variables and configuration files for llama-server: the user's own, and a scenario's."""

import shlex
from dataclasses import replace

import psutil
import pytest
import small_templates
from support import PINNED, write

import turncheck
from turncheck.builds import sources
from turncheck.errors import Unsupported
from turncheck.runtimes import registry
from turncheck.runtimes.llama_cpp import command_line
from turncheck.runtimes.llama_cpp.features import own_flags
from turncheck.runtimes.llama_cpp.models import accessories, generated
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM
from turncheck.runtimes.target import Target
from turncheck.scenario.schema import Scenario, Step
from turncheck.settings import Settings

HELP = """\
--spec-draft-n-max N     tokens to draft
--spec-ngram-mod-n-max N
--spec-ngram-simple-size-n N
--draft, --draft-max N   the argument has been removed. use --spec-draft-n-max or
                         --spec-ngram-mod-n-max
--spec-ngram-size-n N    the argument has been removed. use the respective
                         --spec-ngram-*-size-n
--draft-min N            the argument has been removed.
-ctxcp, --ctx-checkpoints N
-c, --ctx-size N
--parallel N, --cache-prompt, --no-cache-prompt, --swa-full
"""


@pytest.fixture
def executable(unpatched):
    if unpatched.startswith("image:"):
        pytest.skip("needs a native build")
    return unpatched


def with_flags(line):
    return Scenario.model_validate({"version": 1, "server": {"flags": line}, "steps": [{"user": "Hello."}]})


def passed_on(line):
    return shlex.join(command_line.cache_flags(with_flags(line), 1, command_line.Build(HELP, None, str)))


def script(folder, text):
    path = write(folder, {"server": f"#!/bin/sh\n{text}\n"}) / "server"
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    "flags", ["--alias foo", "-a zoo,bar", "--no-slots --no-webui --no-warmup --metrics --reasoning-format deepseek"]
)
def test_a_flag_that_changes_no_answer_is_unaffected(unpatched, flags):
    (case,) = turncheck.verify(before=unpatched, after_args=[flags], scenarios=["tool-call"]).cases
    assert case.verdict == "unaffected"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--api-key k", "give its URL"),
        ("--api_prefix /llama", "give its URL"),
        ("--ssl-key-file k --ssl-cert-file c", "give its URL"),
        ("--port=1", "chooses the address"),
        ("-m other.gguf", "use --model"),
        ("--offline -hf nobody/nothing", "downloads a model"),
        ("--offline --gpt-oss-20b-default", "downloads a model"),
        ("--log-disable", "read the server's log"),
        ("-lv 1", "needs 3 or more"),
        ("--log-file server.log", "in the run folder"),
        ("--chat-template llama3", "--after-template"),
        ("--version", "prints something and ends"),
    ],
)
def test_a_flag_that_cannot_work_is_refused_with_its_cause(unpatched, flags, cause):
    with pytest.raises(turncheck.BadInput, match=cause):
        turncheck.verify(before=unpatched, after_args=[flags], scenarios=["short-chat"])


@pytest.mark.parametrize(
    ("command", "cause"), [('"$@" --api-prefix /llama', "adds --api-prefix"), ('--api-prefix /llama "$@"', "HTTP 404")]
)
def test_a_script_that_moves_the_routes_is_named(executable, tmp_path, command, cause):
    outcome = turncheck.run(script(tmp_path, f"exec {shlex.quote(executable)} {command}"), "short-chat")
    assert outcome.exit_code == 3
    assert cause in outcome.cases[0].record.scenarios[0].failure.message


def test_the_model_learns_a_template_that_is_given_as_a_flag(unpatched, tmp_path):
    file = write(tmp_path, {"own.jinja": small_templates.APPENDS}) / "own.jinja"
    outcome = turncheck.run(unpatched, "tool-call", server_args=[f"--chat-template-file {file}"])
    assert "protocol" not in {each.check for each in outcome.findings}
    assert outcome.cases[0].scenarios[0].histories["target"].conditions.language.phrases


@pytest.mark.quick
def test_a_removed_flag_becomes_its_successors():
    assert passed_on("--draft-max 4").endswith(" --spec-draft-n-max 4 --spec-ngram-mod-n-max 4")
    assert passed_on("--spec-ngram-size-n 3").endswith("--ctx-size 1 --spec-ngram-simple-size-n 3")
    with pytest.raises(Unsupported, match="no longer has --draft-min"):
        passed_on("--draft-min 1")


@pytest.mark.quick
@pytest.mark.parametrize(
    "start",
    [
        "{name}=8 {other}=1 ./llama-server",
        "env -i {name}='8' {other}=1 llama-server",
        "export {name}=8 {other}=1\nllama-server",
        "export {name}=8; export {other}=1 && cd ~/llama-server && ./llama-server",
        "docker run --name llama-server -v ~/llama.cpp:/m -e {name}=8 --env={other}=1 ghcr.io/a/llama.cpp:server",
        "docker run -e{name}=8 -e {other} ghcr.io/a/llama.cpp:server",
        "set {name}=8\nset {other}=1\nC:\\bin\\llama-server.exe",
        '$env:{name} = "8"; $env:{other}="1"; .\\llama-server.exe',
    ],
)
def test_a_variable_is_passed_on_or_named(start):
    line = start.format(name="LLAMA_ARG_CTX_CHECKPOINTS", other="LLAMA_ATTN_ROT_DISABLE") + " -c 512"
    assert passed_on(line) == "--ctx-size 1 --ctx-checkpoints 8 -c 512"
    assert own_flags.ServerKeys.of(with_flags(line).server).left_out == ["LLAMA_ATTN_ROT_DISABLE"]


@pytest.mark.quick
def test_variables_have_the_limits_and_the_order_of_flags():
    line = "LLAMA_ARG_CTX_CHECKPOINTS=8 LLAMA_ARG_CACHE_PROMPT=0 LLAMA_ARG_SWA_FULL=true llama-server -ctxcp 2"
    assert passed_on(line) == "--ctx-size 1 --ctx-checkpoints 8 --no-cache-prompt --swa-full -ctxcp 2"
    line = "LLAMA_ARG_HF_REPO=a/b LLAMA_ARG_N_PARALLEL=9999 LD_PRELOAD=a.so llama-server"
    assert passed_on(line) == "--ctx-size 1"
    left_out = own_flags.ServerKeys.of(with_flags(line).server).left_out
    assert left_out == ["LLAMA_ARG_HF_REPO", "LLAMA_ARG_N_PARALLEL", "LD_PRELOAD"]


def test_a_reporters_old_command_runs_on_the_real_server(unpatched, tmp_path):
    line = "LLAMA_ARG_CTX_CHECKPOINTS=0 GGML_X=1 llama-server --draft-max 4 --alias a --api-prefix /b"
    text = f"version: 1\nserver: {{flags: '{line}'}}\nsteps: [{{user: {{filler: 900}}}}]"
    (case,) = turncheck.run(unpatched, write(tmp_path, {"own.yaml": text}) / "own.yaml").cases
    (turn,) = case.scenarios[0].histories["target"].turns
    assert (turn.answered, turn.logged("created")) == (True, [])
    assert "the scenarios' GGML_X, --alias, --api-prefix," in " ".join(case.record.not_covered)


@pytest.mark.parametrize("by_path", [False, True])
def test_a_server_that_turncheck_built_does_not_get_the_users_variables(executable, tmp_path, monkeypatch, by_path):
    monkeypatch.setenv("EMPLOYER", "private")
    monkeypatch.setenv("GGML_NO_BACKTRACE", "1")
    target = Target.parse(executable)
    if not by_path:
        wrapper = script(tmp_path, f'exec {shlex.quote(executable)} "$@"')
        target = replace(Target.parse(str(wrapper)), source=sources.read(PINNED, UPSTREAM))
    runtime = registry.create(None, Settings())
    runtime.prepare([False], tmp_path)
    with runtime.serve(target, Scenario(version=1, steps=[Step(user="")]), tmp_path) as server:
        port = server.url.rpartition(":")[2]
        (variables,) = [each.environ() for each in psutil.Process().children() if port in each.cmdline()]
    assert ("EMPLOYER" in variables, "GGML_NO_BACKTRACE" in variables) == (False, True)


def test_a_relative_path_in_a_flag_means_what_it_does_to_the_user(unpatched, tmp_path, monkeypatch):
    adapter = accessories.adapter(generated.path("hybrid"), 0).read_bytes()
    monkeypatch.chdir(write(tmp_path, {"a.gguf": adapter, "b.gguf": adapter, "slots/empty": ""}))
    flags = "--slot-save-path slots --lora-scaled a.gguf:0,b.gguf:0.0 --alias slots"
    (case,) = turncheck.run(unpatched, "short-chat", server_args=[flags]).cases
    history = case.scenarios[0].histories["target"]
    assert all(turn.answered for turn in history.turns)
    assert history.conditions.command[-2:] == ["--alias", "slots"]


def test_a_variable_of_the_users_own_is_named_as_left_out(unpatched, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_CTX_CHECKPOINTS", "0")
    (case,) = turncheck.run(unpatched, "tool-call").cases
    assert case.scenarios[0].histories["target"].turns[0].logged("created")
    assert "your LLAMA_ARG_CTX_CHECKPOINTS, which turncheck does not pass on" in case.record.not_covered


def test_the_users_configuration_file_is_hidden_and_any_other_is_reported(executable, tmp_path, monkeypatch):
    """The pinned server is older than these files, so a script looks for them and logs as a newer one does."""
    text = f"""\
for file in "{tmp_path}/etc/config.ini" "${{XDG_CONFIG_HOME:-$HOME/.config}}/llama.cpp/config.ini"; do
  if [ -f "$file" ]; then echo "0.00.000.100 I using config file: $file"; fi
done
exec {shlex.quote(executable)} "$@"
"""
    write(tmp_path, {"etc/config.ini": "", "mine/llama.cpp/config.ini": ""})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "mine"))
    result = (turncheck.run(script(tmp_path, text), "short-chat").folder / "result.json").read_text()
    assert f"it read {tmp_path}/etc/config.ini" in result
    assert "llama.cpp/config.ini" not in result


def test_why_a_cold_run_is_missing_holds_none_of_the_errors_text(executable, tmp_path):
    once = f'case "$*" in *--no-jinja*) exit 1;; esac\nexec {shlex.quote(executable)} "$@"'
    outcome = turncheck.run(script(tmp_path, once), "short-chat", out=tmp_path / "a-client")
    turns = outcome.cases[0].scenarios[0].histories["target"].turns
    assert {turn.cold.missing for turn in turns} == {"the server for the cold run did not start"}
    assert "state" in {each.check for each in outcome.cases[0].unknown}
    assert "cold.log" not in (outcome.folder / "summary.md").read_text()
