"""All that FLM needs around it: the null NPU, the generated model, and the user's own installation."""

import json
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from support import turncheck_cli, turncheck_json, write
from tokenizers import Tokenizer

import turncheck
from turncheck.builds import diffs
from turncheck.engine import cases, sides
from turncheck.errors import BadInput
from turncheck.http.client import Client
from turncheck.runtimes.flm import model_folder, npu, runtime
from turncheck.runtimes.flm.installation import Installation
from turncheck.runtimes.launch import wait_until_ready
from turncheck.settings import Settings
from turncheck.system import containers, machine, process

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="runs a Linux program on this machine")
RECIPE = ["--build-command=false", "--build-result=flm", "--engine=native"]
SHOWS_ITS_NETWORK = """
import http.server, json, socket
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers()
        self.wfile.write(json.dumps({"routes": open("/proc/self/net/route").readlines()[1:]}).encode())
http.server.HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
"""


@pytest.fixture(scope="module")
def built(docker, tmp_path_factory):
    return npu.build_null_npu(Settings(engine="container"), tmp_path_factory.mktemp("null-npu") / "log")


def test_an_xrt_program_runs_on_the_null_npu(built):
    access = containers.Access(read_only={"/null": built.result}, env={"LD_LIBRARY_PATH": "/null"})
    code, output = containers.output_of(built.image, ["/null/loopback-only", "/tmp/s", "1", "/null/probe"], access)
    assert (code, output.strip()) == (0, f"kernel=MLIR_AIE_null size={4 << 30} first=0 last=42 run=1 list=1")


@linux_only
def test_a_confined_server_is_reached_and_has_no_route_out(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    command = [str(built.executable), str(folder / "s"), "8000", sys.executable, "-c", SHOWS_ITS_NETWORK]
    if process.output_of(["unshare", "--user", "--net", "true"], {"PATH": "/usr/bin"})[0]:
        pytest.skip("needs user namespaces")
    client = Client("http://127.0.0.1:8000", 10, folder / "s")
    with process.start(command, folder / "log", {}) as running:
        wait_until_ready(running, lambda: bool(client.ask("/")), folder / "log", 60)
        assert client.ask("/") == {"routes": []}


@linux_only
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_null_npu_wins_over_a_programs_own_rpath(tmp_path):
    sources = {"real/x.c": "int npu() { return 1; }", "null npu/x.c": "int npu() { return 2; }"}
    write(tmp_path, sources | {"main.c": "int npu(); int main() { return npu(); }"})
    for name in sources:
        library = ["cc", "-shared", f"-Wl,-soname,{npu.NULL_LIBRARY}", "-o", npu.NULL_LIBRARY, "x.c"]
        subprocess.run(library, cwd=(tmp_path / name).parent, check=True)
    rpath = f"-Wl,--disable-new-dtags,-rpath,{tmp_path}/real"
    subprocess.run(["cc", "main.c", f"real/{npu.NULL_LIBRARY}", rpath, "-o", "flm"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "flm"]).returncode == 1
    assert subprocess.run([*npu.preloading(str(tmp_path / "null npu")), tmp_path / "flm"]).returncode == 2


def test_the_generated_model_has_a_real_tokenizer_and_whole_weights():
    folder = model_folder.path() / "models" / model_folder.NAME
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = tokenizer.encode("é <think>\n</think>\n").ids
    assert (tokenizer.get_vocab_size(), len(ids), ids[3], ids[5]) == (248_320, 7, 248_068, 248_069)
    assert tokenizer.decode(ids) == "é <think>\n</think>\n"
    with (folder / "model.q4nx").open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        end = max(each["data_offsets"][1] for each in json.loads(file.read(length)).values())
    assert (folder / "model.q4nx").stat().st_size == 8 + length + end


@pytest.mark.quick
@pytest.mark.parametrize("model", model_folder.MODELS, ids=lambda model: model.tag)
def test_each_generated_model_is_found_by_either_tag(model):
    assert model_folder.find(model.tag) is model_folder.find(model.short_tag) is model
    assert model.tag < model.other_tag  # FLM takes a short tag for the first


@pytest.mark.quick
def test_a_model_that_is_not_generated_is_refused_with_those_that_are(tmp_path):
    with pytest.raises(BadInput, match=r"give one of: qwen3\.6-moe:35b-a3b, .*gpt-oss:20b"):
        runtime.Flm(Settings(model="qwen3:8b", null_npu=True)).prepare([False], tmp_path)


def test_without_avx512_it_says_so(monkeypatch):
    monkeypatch.setattr(npu, "has_avx512", lambda: False)
    outcome = turncheck.run(sys.executable, runtime="flm", null_npu=True)
    assert outcome.exit_code == 3
    assert "AVX-512" in outcome.cases[0].failures[0].message


@pytest.fixture
def installed(tmp_path, monkeypatch):
    entry = {"name": "Own", "files": ["config.json", "model.q4nx"]}
    listed = {"model_path": "models", "models": {"own": {"1b": entry, "8b": entry | {"name": "Absent"}}}}
    files = {"list.json": json.dumps(listed), "share/xclbins/k": "", "source/x": ""}
    write(tmp_path, files | {f"home/models/Own/{name}": "" for name in entry["files"]})
    for name, path in {"CONFIG": "list.json", "XCLBIN": "share", "MODEL": "home"}.items():
        monkeypatch.setenv(f"FLM_{name}_PATH", str(tmp_path / path))
    return tmp_path


def test_a_missing_model_is_reported_before_anything_is_built(installed):
    source = installed / "source"
    done = turncheck_cli("run", source, "--runtime=flm", "--no-null-npu", "--model=own:8b", *RECIPE)
    assert (done.returncode, "Building" in done.stderr) == (3, False)
    assert "run `flm pull own:8b`" in done.stdout


@pytest.mark.quick
def test_on_an_npu_a_container_gets_the_device_and_reads_only(installed, monkeypatch):
    monkeypatch.setattr(npu, "npu_devices", lambda: [Path("/dev/zero")])  # no NPU is at hand
    assert Installation.find().require("own") == "own:1b"
    access = runtime.npu_access(Installation.find(), machine.free_port())
    assert {installed / "home", installed / "list.json", installed / "share/xclbins"} <= set(access.read_only.values())
    assert (access.writable, access.devices) == ({}, [Path("/dev/zero")])
    flm = runtime.Flm(Settings(model="own"))
    assert (flm.prepare([False], installed)["npu"], flm.workers()) == ("real", 1)


@pytest.mark.quick
@pytest.mark.parametrize("on_path", [False, True])
def test_a_portable_flm_is_found_by_its_executable(installed, monkeypatch, on_path):
    (installed / "list.json").rename(installed / "share/model_list.json")
    (write(installed, {"share/flm": "", "bin/other": ""}) / "share/flm").chmod(0o755)
    (installed / "bin/flm").symlink_to(installed / "share/flm")
    monkeypatch.delenv("FLM_CONFIG_PATH")
    monkeypatch.delenv("FLM_XCLBIN_PATH")
    flm = runtime.Flm(Settings(model="own", null_npu=False))
    if on_path:
        monkeypatch.setenv("PATH", str(installed / "bin"))
    else:
        sides.read(str(installed / "bin/flm"), flm)
    assert flm.prepare([False], installed)["model"] == "own:1b"


def test_cases_that_need_the_users_flm():
    code, result = turncheck_json("verify", "restore-failure")
    assert (code, result["cases"]) == (3, [])
    assert "--source DIR" in result["not_run"][0]["reason"]
    assert result["not_run"][0]["recording"] == {
        "verdict": "fixed",
        "date": "2026-12-25",
        "on": "FLM v0.9.45 on the null NPU",
    }


def test_turncheck_ships_no_flm_recipe(tmp_path):
    done = turncheck_cli("verify", "restore-failure", "--source", tmp_path)
    assert (done.returncode, "--build-command" in done.stderr) == (2, True)


def test_a_source_that_already_has_the_fix(tmp_path):
    write(tmp_path, {"src/common/AutoModel/modeling_qwen3_6_moe.cpp": "if (restore_idx<0) {}\n"})
    done = turncheck_cli("verify", "restore-failure", "--source", tmp_path, *RECIPE)
    assert (done.returncode, "this source already has the fix" in done.stderr) == (2, True)


@pytest.mark.quick
def test_flms_patches_show_only_lines_that_the_report_quotes():
    quoted = {
        "",
        "if (meta_info.restore_allowed) {",
        "this->total_tokens = restore_idx;",
        ": this->_shared_insert(meta_info, tokens, is_cancelled, nullptr);",
    }
    patches = [
        patch for case in cases.all_shipped() if case.file.runtime == "flm" for patch in case.folder.glob("*.patch")
    ]
    lines = [line for patch in patches for hunk in diffs.read(patch).hunks for line in hunk.body]
    assert {line[1:].strip().decode() for line in lines if not line.startswith(b"+")} == quoted
