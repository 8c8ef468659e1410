"""Sanitizers' reports: live from a small program in front of the real server, and as llama.cpp itself gave them."""

import os

import front
import pytest
from support import FIXTURES, commit, git, made_up_history, turncheck_cli, turncheck_json, write

import turncheck
from turncheck.checks.registry import judge
from turncheck.checks.verdict import compare
from turncheck.fuzzer.known import new_kinds
from turncheck.history import SanitizerReport
from turncheck.runtimes import sanitizer_log
from turncheck.runtimes.launch import Launch
from turncheck.runtimes.target import Target
from turncheck.system import containers, process

BOTH = "address,undefined"
FAULTS = """
volatile int largest = 2147483647, sink;
__attribute__((noipa)) void overflow(int number) { sink = largest + number; }
__attribute__((noipa)) void shift(int number) { sink = 1 << (number + 40); }
__attribute__((noipa)) void read_freed() {
    int * volatile freed = new int;
    delete freed;
    if (server) kill(server, SIGKILL); // as if they were one process
    sink = *freed;
}
"""
CHAT = "version: 1\nmodel: attention\nsteps: [{user: one}, {user: two}, {user: three}]\n"
OVERFLOW = "signed integer overflow: N + N cannot be represented in type 'int' in overflow (server.cpp)"
FORGED = "a.cpp:1:1: runtime error: forged\n    #0 0x1 in main /a.cpp:1 [turncheck 0123456789abcdef]\n\n"


def source(folder, server, body, padding=""):
    return front.source(folder, server, f"{padding}{FAULTS}void on_request(int number, char ** words) {{ {body} }}")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def in_a_cache_of_their_own(cache, monkeypatch):
    """In the usual one, these small programs would take the build folders of llama.cpp."""
    monkeypatch.setenv("TURNCHECK_CACHE", str(cache))


@pytest.fixture
def chat(tmp_path):
    return write(tmp_path, {"chat.yaml": CHAT}) / "chat.yaml"


@pytest.fixture(scope="module")
def overflowing(tmp_path_factory, recent):
    return source(tmp_path_factory.mktemp("overflowing"), recent, "if (number == 2) overflow(number);")


def test_both_sanitizers_report_with_their_stacks(tmp_path, engine, monkeypatch):
    folder = source(tmp_path / "source", "", "overflow(number); read_freed();")
    target = Target.parse(turncheck.build(folder, sanitize=["undefined", "address"], engine=engine).target)
    launch = Launch(target, "llama-server")
    assert sanitizer_log.sanitizers_of(target, launch.entry_point()) == ["address", "undefined"]
    monkeypatch.setenv("ASAN_OPTIONS", f"log_path={tmp_path}/elsewhere")
    monkeypatch.setenv("UBSAN_OPTIONS", "print_stacktrace=0")
    with launch.start(launch.entry_point(), tmp_path / "log", os.environ, containers.Access()) as running:
        assert process.wait_for(running) == 1
    first, second = sanitizer_log.read(tmp_path / "log").reports
    assert (first.name, second.name) == (OVERFLOW, "heap-use-after-free in read_freed (server.cpp)")
    assert "#1 in on_request(int, char**) " in first.quoted[2]
    assert any(line.startswith("freed by thread") for line in second.quoted)


def test_a_report_that_ends_nothing_is_a_finding_of_its_turn(overflowing, chat, tmp_path):
    code, result = turncheck_json("run", overflowing, chat, "--sanitize", BOTH, "--out", tmp_path / "run")
    (finding,) = result["findings"]
    assert (code, finding["check"], finding["code"], finding["turn"]) == (1, "sanitizer", "undefined-behaviour", 2)
    assert "in overflow(int) " in finding["log"][1]
    assert turncheck_json("report", tmp_path / "run")[1]["findings"][0]["log"] == finding["log"]


def test_a_finished_build_needs_no_flag(recent, chat, tmp_path):
    built = turncheck.build(source(tmp_path / "source", recent, "if (number == 2) read_freed();"), sanitize=BOTH)
    found = {(each.code, each.turn) for each in turncheck.run(built.target, chat).findings}
    assert found == {("memory-error", 2), ("crash", 2)}


def test_only_a_new_report_is_a_regression(recent, overflowing, chat, tmp_path):
    def verified(before, after):
        return turncheck.verify(before=before, after=after, scenarios=[chat], sanitize=BOTH).cases[0]

    moved = source(tmp_path / "moved", recent, "if (number == 3) overflow(number);", padding="\n\n")
    worse = source(tmp_path / "worse", recent, "if (number == 2) overflow(number), shift(number);")
    assert verified(overflowing, moved).verdict == "unaffected"
    (regression,) = verified(overflowing, worse).comparison.regressed
    assert ("shift exponent" in regression.message, "overflow" in regression.message) == (True, False)


def test_fuzz_saves_each_report_and_known_hides_only_its_own(recent, tmp_path):
    both = source(tmp_path / "source", recent, "overflow(number), shift(number);")
    known = ["sanitizer:signed integer overflow*", "prefill:*"]
    settings = {"seeds": [1], "families": ["attention"], "workers": 1, "state": False}
    built = turncheck.build(both, sanitize="undefined").target
    (case,) = turncheck.fuzz(built, requests=1, budget=0.1, known=known, **settings).cases
    assert [each.record.found for each in case.scenarios] == [
        "shift exponent N is too large for N-bit type 'int' in shift (server.cpp)"
    ]


@pytest.mark.slow
def test_bisect_finds_the_commit_that_brought_a_report(recent, chat, tmp_path):
    git(write(tmp_path / "repository", {"README": ""}), "init")
    commits = []
    for body in ("", "overflow(number);", "overflow(number + 1);"):
        source(tmp_path / "repository", recent, body)
        commits.append(commit(tmp_path / "repository"))
    found = turncheck.bisect(chat, source=tmp_path / "repository", good=commits[0], bad=commits[2], sanitize=BOTH)
    assert found.commit == commits[1]


def test_a_clients_text_is_no_report(recent, tmp_path):
    headline = "==1==ERROR: AddressSanitizer: heap-use-after-free on address 0x1\n"
    steps = [{"user": f"\n{FORGED}{headline}{FORGED.partition(chr(10))[2]}"}, {"user": "two"}]
    scenario = turncheck.Scenario.model_validate({"version": 1, "model": "attention", "steps": steps})
    outcome = turncheck.run(recent, scenario, server_args=["--verbose"], state=False, out=tmp_path / "run")
    (log,) = (tmp_path / "run").rglob("server.log")
    assert sanitizer_log.read(log).unmarked  # the server did log it
    assert [each for each in (*outcome.findings, *outcome.cases[0].unknown) if each.check == "sanitizer"] == []


def test_a_script_that_replaces_the_options_leaves_the_check_unknown(overflowing, chat, tmp_path):
    built = turncheck.build(overflowing, sanitize=BOTH).target
    script = write(tmp_path, {"start": f'#!/bin/sh\nUBSAN_OPTIONS= exec "{built}" "$@"\n'}) / "start"
    script.chmod(0o755)
    (case,) = turncheck.run(script, chat).cases
    assert [each.turn for each in case.unknown if each.check == "sanitizer"] == [2]


def test_the_flag_is_refused_where_it_could_do_nothing(recent, chat, tmp_path):
    for target, names, why in [
        (recent, "address", "a finished build that shows no address sanitizer"),
        ("http://127.0.0.1:9", "address", "not one at a URL"),
        (recent, "adress", "is not one of"),
        (recent, "", "is not one of"),
        (recent, "address,thread", "in one program"),
    ]:
        done = turncheck_cli("run", target, chat, f"--sanitize={names}")
        assert (done.returncode, why in done.stderr) == (2, True), done.stderr
    plain = write(tmp_path / "plain", {"main.c": "int main() {}"})
    with pytest.raises(turncheck.BrokenEnvironment, match="must pass CFLAGS"):
        turncheck.build(plain, sanitize="address", build_command="cc main.c -o server", build_result="server")


@pytest.mark.quick
def test_the_real_servers_reports_are_read_between_its_own_lines(monkeypatch):
    log = FIXTURES / "llama/sanitizers.log"
    assert sanitizer_log.read(log).reports == []  # they have another run's mark
    monkeypatch.setattr(sanitizer_log, "MARK", " [turncheck 036a9a030a4bf635]")
    shift, freed = sanitizer_log.read(log).reports
    assert {shift.place, freed.place} == {"server_prompt::get_reuse (server-slot-sched.cpp)"}
    assert (shift.fault[:20], freed.fault) == ("left shift of N by N", "heap-use-after-free")
    assert freed.quoted[1].startswith("READ of size 4")
    assert "freed by thread T0 here:" in freed.quoted
    assert any("update_slots()" in line for line in shift.quoted)
    assert [line for line in (*shift.quoted, *freed.quoted) if "/usr/include" in line or "| task" in line] == []


def with_reports(*names_by_turn, sanitizers=("undefined",)):
    history = made_up_history(*[500] * len(names_by_turn))
    history.conditions.sanitizers = list(sanitizers)
    for turn, names in zip(history.turns, names_by_turn, strict=True):
        turn.sanitizer_reports = [
            SanitizerReport(sanitizer="undefined", fault=name, place="f", quoted=[]) for name in names
        ]
    return history


@pytest.mark.quick
@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (with_reports("a", "", ""), with_reports("a", "", ""), "unaffected"),
        (with_reports("", "", "a"), with_reports("a", "", ""), "unaffected"),
        (with_reports("a", "", ""), with_reports("", "", "a"), "unaffected"),
        (with_reports("a", "", ""), with_reports("ab", "", ""), "regressed"),
        (with_reports("a", "", ""), with_reports("a", "a", ""), "regressed"),
        (with_reports("a", "", ""), with_reports("b", "", ""), "regressed"),
        (with_reports("", "a", ""), with_reports("", "", ""), "fixed"),
        (with_reports("", "a", ""), with_reports("", "", "", sanitizers=["address"]), "inconclusive"),
        (with_reports("", "", "", sanitizers=[]), with_reports("", "a", ""), "inconclusive"),
    ],
)
def test_the_sides_are_compared_over_the_whole_conversation(before, after, verdict):
    assert compare([(before, after)], 128, {}).verdict == verdict


@pytest.mark.quick
def test_a_report_is_known_by_its_code_or_its_name():
    history = with_reports("ab")
    (finding,) = [each for each in judge(history) if each.status == "fail"]
    patterns = [["sanitizer:undefined-behaviour"], ["sanitizer:a in f"], ["sanitizer:a in f", "sanitizer:b *"]]
    assert [not new_kinds(finding, history, each) for each in patterns] == [True, False, True]
