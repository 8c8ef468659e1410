"""What can go wrong around a run. Each needs a clear message, the right exit code, nothing left, and a next run."""

import contextlib
import io
import os
import re
import select
import shlex
import signal
import socket
import socketserver
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from support import COMMAND, PINNED, commit, eventually, git, turncheck_cli, turncheck_json, write

import turncheck
from conftest import need
from turncheck.runtimes import logs
from turncheck.system import machine

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]
MAKE = ["--engine=native", "--build-command=make", "--build-result=out", "--incremental"]
PROJECT = {"Makefile": "out: part\n\tcat part > out\npart: source\n\tsh source > part\n", "source": "echo whole"}
SLOW = "version: 1\nserver: {context: 65536}\nsteps: [{user: Hello.}, {user: {filler: 60000}}]"


@contextlib.contextmanager
def started(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def ended_by(process, sign):
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(sign)
    assert "Traceback" not in process.communicate(timeout=120)[0]
    assert process.returncode == (-sign if sign == signal.SIGKILL else 130)
    eventually(lambda: all(map(is_gone, children)))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def is_in_long_prefill(out):
    return any(each.read_text().count("processing task") > 1 for each in out.glob("[0-9]*/[0-9]*/[!.]*/server.log"))


@pytest.fixture
def index(own_cache):
    """A package index with a tiny llama-cpp-python. It sends half of it until `flowing` is set."""
    backend = (
        "import os\ndef prepare_metadata_for_build_wheel(folder, config_settings=None):\n"
        "    os.mkdir(f'{folder}/llama_cpp_python-9.dist-info')\n"
        "    with open(f'{folder}/llama_cpp_python-9.dist-info/METADATA', 'w') as file:\n"
        "        file.write('Metadata-Version: 2.1\\nName: llama-cpp-python\\nVersion: 9')\n"
        "    return 'llama_cpp_python-9.dist-info'\n"
    )
    members = {f"vendor/llama.cpp/{name}": text for name, text in PROJECT.items()} | {
        "pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']",
        "backend.py": backend,
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in members.items():
            member = tarfile.TarInfo(f"llama_cpp_python-9/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_page = self.path.endswith("/")
            body = b'<a href="/llama_cpp_python-9.tar.gz">x</a>' if is_page else archive.getvalue()
            self.send_response(200)
            self.send_header("Content-Type", "text/html" if is_page else "application/x-tar")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:20])
            if not is_page:
                server.asked.set()
                server.flowing.wait()
            with contextlib.suppress(OSError):
                self.wfile.write(body[20:])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.flowing = threading.Event(), threading.Event()
        server.env = {
            name: value for name, value in os.environ.items() if "PIP_" not in name and "PROXY" not in name.upper()
        }
        server.env |= {
            "PIP_INDEX_URL": f"http://127.0.0.1:{server.server_port}/",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.flowing.set()
        server.shutdown()


def built(*arguments, **options):
    code, result = turncheck_json("build", *arguments, *MAKE, **options)
    assert code == 0, str(result)
    with open(result["path"]) as file:  # noqa: PTH123
        return file.read().strip()


@pytest.mark.parametrize("sign", SIGNALS)
def test_a_signal_during_a_download(index, own_cache, sign):
    with started("build", "pypi:llama-cpp-python==9", *MAKE, env=index.env) as process:
        eventually(index.asked.is_set)
        ended_by(process, sign)
    index.flowing.set()
    assert built("pypi:llama-cpp-python==9", env=index.env) == "whole"
    assert list(own_cache.glob("*/.draft-*")) == []


def test_a_checksum_that_does_not_match_and_a_download_that_is_damaged_later(index, own_cache):
    index.flowing.set()
    code, result = turncheck_json("build", f"pypi:llama-cpp-python==9#sha256={'0' * 64}", *MAKE, env=index.env)
    assert (code, "its checksum is not the pinned one" in result["error"]) == (3, True)
    assert built("pypi:llama-cpp-python==9", env=index.env) == "whole"
    write(own_cache, {"pypi/9/tree/source": "echo damaged"})
    assert built("pypi:llama-cpp-python==9", env=index.env) == "whole"


@pytest.mark.parametrize("sign", SIGNALS)
def test_a_signal_during_a_build(tmp_path, own_cache, sign):
    pause = write(tmp_path, {"pause": "999"}) / "pause"
    project = write(tmp_path / "p", PROJECT | {"source": f"echo half; sleep $(cat {pause}); echo whole"})
    with started("build", project, *MAKE) as process:
        eventually(lambda: any(each.read_text() for each in own_cache.glob("work/*/*/src/part")))
        ended_by(process, sign)
    pause.write_text("0")
    assert built(project) == "half\nwhole"


@pytest.mark.parametrize("sign", [*SIGNALS, None])
def test_nothing_that_a_build_started_outlives_it(tmp_path, own_cache, sign):
    pids, go = write(tmp_path, {"pids": ""}) / "pids", tmp_path / "go"
    stray = f"setsid sh -c 'echo $$ >> {pids}; exec sleep 300'"
    strays = [f"{stray} &", f"({stray} &);", *([f"env -i {stray} &"] if sign else [])]
    script = f"{' '.join(strays)} until [ -f {go} ]; do sleep 0.1; done"
    with started("build", write(tmp_path / "p", PROJECT | {"source": script}), *MAKE) as process:
        eventually(lambda: len(pids.read_text().split()) == len(strays))
        left = [psutil.Process(int(each)) for each in pids.read_text().split()]
        if sign:
            ended_by(process, sign)
        else:
            go.touch()
            assert process.wait(120) == 0
    eventually(lambda: all(map(is_gone, left)))


def slow_to_build(server, tmp_path):
    """Flags for a change whose `before` is built at once, while its `after` waits for the file `go`."""
    wait = f"until [ -f {tmp_path}/go ]; do sleep 0.1; done; sh {tmp_path}/go"
    script = f"cp script server; if grep -q two word; then {wait}; fi"
    contents = {
        "p/word": "one\n",
        "p/script": f'#!/bin/sh\nexec {server} "$@"\n',
        "two.patch": "--- a/word\n+++ b/word\n@@ -1 +1 @@\n-one\n+two\n",
    }
    source = ["--source", write(tmp_path, contents) / "p", "--patch", tmp_path / "two.patch", "--workers=2"]
    return [*source, "--engine=native", f"--build-command={script}", "--build-result=server", "--out", tmp_path / "out"]


@pytest.mark.parametrize(("build_ends", "code", "verdict"), [("true", 0, "unaffected"), ("false", 3, "inconclusive")])
def test_the_first_side_runs_while_the_second_builds(tmp_path, unpatched, own_cache, build_ends, code, verdict):
    scenarios = ["--scenario=identical-resend", "--scenario=tool-call"]
    with started("verify", *slow_to_build(unpatched, tmp_path), *scenarios) as process:
        eventually(lambda: list(tmp_path.glob("out/01-*/01-*/before/history.json")))
        write(tmp_path, {"soon": build_ends}).joinpath("soon").rename(tmp_path / "go")
        output = process.communicate(timeout=300)[0]
    assert (process.returncode, f"two: {verdict}" in output) == (code, True), output


def test_a_first_side_that_two_cases_share_gets_a_head_start_in_both(tmp_path, unpatched, own_cache):
    write(tmp_path, {"go": "sleep 1"})
    code, result = turncheck_json(
        "verify", *slow_to_build(unpatched, tmp_path), "--scenario=identical-resend", "--each-hunk"
    )
    assert (code, result["cases"][0]["verdict"]) == (0, "unaffected")
    assert len(list(tmp_path.glob("out/*/*/before/history.json"))) == 2


@pytest.mark.parametrize("sign", SIGNALS)
def test_a_signal_while_one_side_runs_and_the_other_builds(tmp_path, unpatched, own_cache, sign):
    scenario = write(tmp_path, {"slow.yaml": SLOW}) / "slow.yaml"
    with started("verify", *slow_to_build(unpatched, tmp_path), "--scenario", scenario) as process:
        eventually(lambda: is_in_long_prefill(tmp_path / "out"))
        ended_by(process, sign)
    code, report = turncheck_json("report", tmp_path / "out")
    assert (code, report["cases"][0]["verdict"]) == (3, "inconclusive")


@pytest.mark.parametrize(
    "damaged", ["work/*/*/src/part", "work/*/*/manifest.json", "sources/*/tree/source", "builds/*/result/out"]
)
def test_a_damaged_cache_entry(tmp_path, own_cache, damaged):
    git(write(tmp_path / "p", PROJECT), "init")
    source = f"git+{tmp_path / 'p'}@{commit(tmp_path / 'p')}"
    assert built(source) == "whole"
    next(own_cache.glob(damaged)).write_text("echo damaged")
    assert built(source) == "whole"
    assert built(write(tmp_path / "p", {"new": ""})) == "whole"


def unshared(flags, script, *arguments):
    need(subprocess.run(["sh", "-c", f"unshare {flags} true"], capture_output=True).returncode == 0, "unshare")
    command = ["unshare", *flags.split(), "sh", "-c", script, "sh", *COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def on_a_small_disk(folder, size, *arguments):
    """Runs twice, the second time with room."""
    folder.mkdir(exist_ok=True)
    at = shlex.quote(str(folder))
    script = f'mount -t tmpfs -o size={size} none {at} && "$@"; echo "exit $?"; '
    script += f'mount -o remount,size=200m {at} && "$@"; echo "exit $?"'
    done = unshared("--map-root-user --mount", script, *arguments)
    assert ("No space left on device" in done.stdout + done.stderr, "Traceback" in done.stderr) == (True, False), (
        done.stderr
    )
    assert [line for line in done.stdout.splitlines() if line.startswith("exit")] == ["exit 3", "exit 0"], done.stderr
    return done.stdout


def test_the_disk_fills_during_a_build(tmp_path, own_cache):
    project = write(tmp_path / "p", PROJECT | {"source": "head -c 3000000 /dev/zero"})
    digest = turncheck.build(project, engine="native", build_command="make", build_result="out").sha256
    assert digest in on_a_small_disk(own_cache, "1m", "build", project, *MAKE)


@pytest.mark.parametrize("size", ["24k", "48k"])
def test_the_disk_fills_during_a_run(tmp_path, unpatched, size):
    on_a_small_disk(tmp_path / "disk", size, "run", unpatched, "identical-resend", "--out", tmp_path / "disk/run")


def test_a_user_who_is_not_root_with_a_proxy_set_and_odd_paths(tmp_path, unpatched, own_cache, monkeypatch):
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, "http://127.0.0.1:1")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    scenario = write(tmp_path, {"mes scénarios/un été.yaml": "version: 1\nsteps: [{user: {filler: 99}}, {user: Hi}]"})
    done = unshared(
        "--map-user=1000", '"$@"', "run", unpatched, scenario / "mes scénarios", "--out", tmp_path / "où ça"
    )
    assert (done.returncode, done.stdout.startswith("no findings")) == (0, True), done.stderr


@pytest.mark.parametrize(("sign", "message"), [(signal.SIGSTOP, "hung"), (signal.SIGKILL, "was ended by SIGKILL")])
def test_the_real_server_hangs_or_is_killed(tmp_path, unpatched, sign, message):
    scenario = write(tmp_path, {"slow.yaml": SLOW}) / "slow.yaml"
    with started("run", unpatched, scenario, "--timeout=8", "--out", tmp_path / "out") as process:
        eventually(lambda: is_in_long_prefill(tmp_path / "out"))
        (server,) = [each for each in psutil.Process(process.pid).children() if each.name() == "llama-server"]
        server.send_signal(sign)
        output = process.communicate(timeout=300)[0]
    assert process.returncode == 1, output
    assert re.search(f"FAIL alive/.*slow, turn 2\n  the server {message}", output), output
    assert is_gone(server)
    assert turncheck_json("report", tmp_path / "out")[0] == 1


def test_the_real_server_floods_its_log(tmp_path, unpatched, monkeypatch):
    monkeypatch.setattr(logs, "MAX_LOG_BYTES", 4 << 20)
    flood = "(until grep -q 'stop processing' server.log; do sleep 0.1; done; yes chatter | head -c 9000000) &"
    write(tmp_path, {"server": f'#!/bin/sh\n[ "$1" = --help ] || {flood}\nexec {unpatched} "$@"', "slow.yaml": SLOW})
    (tmp_path / "server").chmod(0o755)
    (finding,) = turncheck.run(tmp_path / "server", tmp_path / "slow.yaml", state=False).findings
    assert (finding.check, finding.message) == (
        "alive",
        "the server flooded its log, and was stopped at the limit of 4 MiB",
    )


@pytest.mark.parametrize("times", [1, 6])  # three attempts for the sample of its log, and three for the scenario
def test_a_port_is_taken(unpatched, monkeypatch, times):
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        ports, free_port = [other.getsockname()[1]] * times, machine.free_port
        monkeypatch.setattr(machine, "free_port", lambda: ports.pop() if ports else free_port())
        outcome = turncheck.run(unpatched, "identical-resend")
    assert outcome.exit_code == (0 if times == 1 else 3)
    assert all("its port was taken" in each for each in outcome.cases[0].doubts)


def test_a_port_that_was_taken_for_a_moment(unpatched, monkeypatch):
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        ports, free_port = [other.getsockname()[1]], machine.free_port
        monkeypatch.setattr(machine, "free_port", lambda: ports.pop() if ports else free_port())
        monkeypatch.setattr(machine, "is_free", lambda port: True)
        assert turncheck.run(unpatched, "identical-resend").exit_code == 0


def test_the_engine_goes_away(docker, tmp_path):
    """A relay stands between turncheck and the real engine, and is closed."""
    unpatched = turncheck.build(PINNED, engine="container").target
    real, closed = (
        os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://"),
        threading.Event(),
    )

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as engine, contextlib.suppress(OSError):
                engine.connect(real)
                while not closed.is_set():
                    for source in select.select([engine, self.request], [], [], 0.05)[0]:
                        if not (data := source.recv(1 << 16)):
                            return
                        (self.request if source is engine else engine).sendall(data)

    def left():
        return [
            each
            for each in docker.containers.list(all=True, ignore_removed=True)
            if each.labels.get("turncheck.process") == str(process.pid)
        ]

    scenario = (
        write(tmp_path, {"slow.yaml": SLOW.replace("}}]", "}, disconnect: true}, {resend: true}]")}) / "slow.yaml"
    )
    with socketserver.ThreadingUnixStreamServer(str(tmp_path / "s"), Relay) as relay:
        threading.Thread(target=relay.serve_forever).start()
        env = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/s"}
        try:
            with started("run", unpatched, scenario, "--out", tmp_path / "out", env=env) as process:
                eventually(lambda: is_in_long_prefill(tmp_path / "out"))
                closed.set()
                output = process.communicate(timeout=300)[0]
        finally:
            closed.set()
            relay.shutdown()
    assert (process.returncode, "the container engine failed" in output, "FAIL" in output) == (3, True, False), output
    assert left()
    assert (
        turncheck_cli(
            "run", unpatched, "identical-resend", env=os.environ | {"HTTP_PROXY": "http://127.0.0.1:1"}
        ).returncode
        == 0
    )
    assert left() == []
