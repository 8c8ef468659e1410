"""No secret is written or printed, and masking changes nothing else."""

import json
import os
import re

import pytest
from support import FIXTURES, turncheck_cli, write

import turncheck
from turncheck.system import redaction
from turncheck.system.printable import excerpt, shortened
from turncheck.system.redaction import MaskedLog

quick = pytest.mark.quick
SECRET = "zq81Lm0pWx4"


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(redaction, "_known", {})


def leaks(folder, *done):
    texts = {path: path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file()}
    texts |= {number: each.stdout + each.stderr for number, each in enumerate(done)}
    return [where for where, text in texts.items() if SECRET in text]


@quick
@pytest.mark.parametrize("value", [SECRET, "abc", "swordfish"])
@pytest.mark.parametrize(
    "words",
    [
        ["--server-arg", "-ub 64 --hf-token {}"],
        ["--server-arg=--hf-token={}"],
        ["--server-arg", "-hft '{}'"],
        ["--server-arg", "--hf-token", "--server-arg", "{}"],
        ["--server-arg=--api-key", "--server-arg={}"],
        ["--build-arg", "GITHUB_TOKEN={}"],
        ["--build-arg", "REGISTRY_PASS={}"],
        ["--build-arg=PROXY=http://me:{}@proxy"],
        ["--build-command", "cmake -DAPI_KEY={} ."],
        ["--build-command", "curl -H 'Authorization: Bearer {}' x"],
        ["run", "http://127.0.0.1/v1?key={}&a=b"],
    ],
)
def test_a_secret_on_the_command_line(words, value):
    words = [word.format(value) for word in words]
    redaction.learn(words)
    assert value not in " ".join(redaction.masked_command(words))
    assert (redaction.masked(f"echoed {value}.") == "echoed ***.") == (value == SECRET)


@quick
@pytest.mark.parametrize(
    "line",
    [
        "llama-server --api-key {} -c 4096",
        "HF_TOKEN={} ./serve",
        "Authorization: Bearer {}",
        '{{"api_key": "{}"}}',
        "Incorrect API key provided: {}.",
        "cloning https://me:{}@host/repo",
        "got hf_{}aaaaaaaaaaaaaaaaaaaaaaa",
        "+ TOKEN={}",
        "+ export DEPLOY_KEY=$'{}'",
        "+ CREDS=name:{}",
        "cmake -DGIT_TOKEN:STRING={} .",
        '  "token": "{}",',
        "curl -H 'X-Auth-Token: {}'",
        "curl -H 'Cookie: a=b; session={}'",
        "curl -u {0}{0}: https://host",
        "curl -x name:{}@proxy:8080",
        "//registry.example/:_authToken={}",
        "https://name@example.org:{}@host/repo",
        "https://oauth2:{}/a+b@host/repo",
        r"https:\/\/name:{}@host",
        "https://host/file?a=1&private_token={}",
        "https://host/file?X-Amz-Signature={}",
        "\x1b[01;31msk-proj-{0}{0}\x1b[0m",
        r'"a line\nsk-proj-{0}{0}"',
        "eyJhbGciOiJub25lIn0.eyJhIjoxfQ.{}",
        "-----BEGIN RSA PRIVATE KEY-----\nabcd\n{}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_in_others_text(line):
    assert SECRET not in redaction.masked(line.format(SECRET))


@quick
@pytest.mark.parametrize("password", [SECRET, "marlin", "p@ss:w0rd/&#!"])
@pytest.mark.parametrize(
    "line",
    [
        "curl --user name:{} https://host/file",
        "curl --user=name:{}",
        "curl -u 'name@example.org:{}' host",
        'curl -fsSLu "name:two words {}" host',
        "curl -u name:'{}' host",
        "curl -uname:{} host",
        "+ curl '--user' 'name:{}'",
        "curl --user \\\n    name:{}",
        'curl --user "name":"{}" host',
        'curl -u "$USER:{}" host',
        "curl -u ${USER}:{} host",
        "curl -u 'DOMAIN/first last:{}' host",
        "curl \x1b[32m--user\x1b[0m \x1b[1mname:{}\x1b[0m",
        "file(DOWNLOAD url USERPWD name:{} )",
        "mysql -uroot -p{} db",
        "echo {} | docker login --password-stdin",
        "curl -u :{} host",
        "curl --proxy-user name:{} -U name:{}",
        "curl --cert mine.pem:{}",
        "podman pull --creds name:{} image",
        "Command '['curl', '--user', 'name:{}', 'host']' failed",
        "wget --user name --password {} host",
        "wget --http-password={} --proxy-password '{}'",
        "docker login -u name -p {} host",
        "sshpass -p {} ssh host",
        "machine host login name password {}",
        "PGPASSWORD={} psql",
        "cmake -DREPO_PASSWORD={} .",
    ],
)
def test_a_password_in_a_command(line, password):
    line = line.replace("{}", password)
    shown = redaction.masked(line)
    assert "***" in shown
    assert not any(part in shown for part in (password[:4], password[-4:]))
    assert redaction.masked(shown) == shown


@quick
@pytest.mark.parametrize(
    "name",
    "token secret passwd passphrase creds credential apikey authorization key pass pat auth hft pwd token_key".split(),
)
def test_each_kind_of_name_hides_its_value(name):
    assert redaction.masked(f'{{"my_{name}": "q7w8e9r0t1y2"}}') == f'{{"my_{name}": "***"}}'


def test_a_text_that_was_clean_is_masked_once_its_secret_is_known():
    text = "the server got zq81-later-learnt-7731"
    assert redaction.masked(text) == text
    redaction.learn_named("API_KEY", "zq81-later-learnt-7731")
    assert redaction.masked(text) == "the server got ***"


def test_a_password_that_is_a_word_of_its_own():
    words = ["--build-command", "--user", "name:swordfish", "next"]
    assert redaction.masked_command(words) == ["--build-command", "--user", "name:***", "next"]


@quick
@pytest.mark.parametrize("secret", ["sk-proj-" + "Zq8Lm0pW" * 4, SECRET])
def test_no_slice_shows_a_part_of_a_secret(secret):
    redaction.learn(["--hf-token", SECRET])
    text = f"<<< {secret} >>>"
    for start in range(len(text)):
        for end in range(start, len(text) + 1):
            hidden = "".join("*" if 4 <= at < 4 + len(secret) else text[at] for at in range(start, end))
            assert excerpt(text, start, end) == re.sub(r"\*+", "***", hidden)
    assert excerpt(text, -10) == "*** >>>"


@quick
def test_ordinary_text_stays(monkeypatch):
    for name, value in {"OPENAI_API_KEY": "checkpoint", "A_TOKEN": "1", "MAX_TOKENS": "n_past=5"}.items():
        monkeypatch.setenv(name, value)
    redaction.learn(["--api-key-file", "keys-1.txt", "--override-kv", "tokenizer.ggml.add_bos_token=bool:false"])
    text = """restored checkpoint 1 of 8, n_past=5; EOS token = 151645; use --api-key to set one, or keys-1.txt
    ssh://git@host/repo, task-0123456789abcdef0123456789, the bearer of bool:false, api_key = params.api_key
    docker run --user 1000:1000; date -u +%H:%M; curl -u me:$PASSWORD; pip install -U https://host/a; [-Wunused]: x
    http://host:8080/@scope/name, {"token": "w12345", "logprob": -1.5e-3}, llama_token token = ids_0; KEY=/a/path/1"""
    logs = [each.read_text(errors="replace") for each in sorted(FIXTURES.rglob("*.log"))[:20]]
    assert logs
    for each in (text, *logs):
        assert redaction.masked(each) == each


@quick
def test_no_piece_of_a_secret_is_left(tmp_path):
    redaction.learn(["--hf-token", SECRET])
    assert SECRET[:5] not in shortened(f"12345{SECRET} and more", 10)
    log = MaskedLog(tmp_path / "log")
    for byte in f"\xff {SECRET}\nlast {SECRET}".encode("latin-1"):
        log.write(bytes([byte]))
    log.close()
    assert (tmp_path / "log").read_bytes() == b"\xff ***\nlast ***"


@quick
def test_texts_that_differ_by_a_secret_still_differ():
    redaction.learn(["--api-key", f"{SECRET}a,{SECRET}b"])
    assert len({redaction.numbered(SECRET + end) for end in "ab"} - {SECRET + "a", SECRET + "b"}) == 2


@quick
def test_an_imported_conversation_keeps_its_length(tmp_path):
    redaction.learn(["--hf-token", SECRET])
    write(tmp_path, {"in.json": json.dumps({"messages": [{"role": "user", "content": f"a {SECRET} b"}]})})
    [saved] = turncheck.import_requests(tmp_path / "in.json", out=tmp_path / "out").saved
    assert f"a {'x' * len(SECRET)} b" in saved.read_text()


def test_a_password_in_a_failed_builds_log(tmp_path, own_cache):
    write(tmp_path, {"source/build.sh": f"echo error: curl --user name:{SECRET} failed; false"})
    flags = ["--engine=native", "--build-command=sh build.sh", "--build-result=server"]
    done = turncheck_cli("run", tmp_path / "source", "short-chat", *flags, "--out", tmp_path / "out")
    assert "--user name:***" in done.stdout + done.stderr
    assert leaks(tmp_path / "out", done) == []


@pytest.mark.parametrize("ending", ["true", "false"])
def test_a_recipes_secret(tmp_path, own_cache, ending):
    recipe = f"""version: 1
build_args: {{NPM_AUTH: {SECRET}}}
build_command: echo error $NPM_AUTH; echo > server; {ending}
build_result: server"""
    write(tmp_path, {"recipe.yaml": recipe, "source/file": ""})
    flags = ["--engine=native", "--recipe", tmp_path / "recipe.yaml", "--json"]
    done = turncheck_cli("run", tmp_path / "source", "short-chat", *flags)
    assert "error ***" in next(own_cache.glob("runs/*/*/target-build.log")).read_text()
    assert leaks(own_cache, done) == []


def test_a_run_leaks_nothing_and_both_sides_get_the_same_requests(tmp_path, unpatched):
    server = f'#!/bin/sh\necho "error: $* $MY_API_KEY"\nexec {unpatched} "$@"'
    scenario = f"version: 1\nsteps:\n- user: My key is {SECRET}.\n- user: And now?\n"
    write(tmp_path, {"server": server, "chat.yaml": scenario, "source/server": server})
    (tmp_path / "server").chmod(0o755)
    flags = ["--before", tmp_path / "server", "--after", tmp_path / "source", "--scenario", tmp_path / "chat.yaml"]
    flags += ["--engine=native", "--build-command=sleep 2; cp server built", "--build-result=built", "--workers=2"]
    flags += ["--server-arg", f"--hf-token {SECRET}", "--out", tmp_path / "out/run", "--github", "--json"]
    env = os.environ | {"MY_API_KEY": f"other{SECRET}", "TURNCHECK_CACHE": str(tmp_path / "cache")}
    done = turncheck_cli("verify", *flags, env=env | {"GITHUB_STEP_SUMMARY": str(tmp_path / "out/step.md")})
    [case] = json.loads(done.stdout)["cases"]
    assert (case["verdict"], case["turns"]["chat"]["before"]) == ("unaffected", case["turns"]["chat"]["after"])
    assert leaks(tmp_path / "out", done) == []

    for name in ("run.json", "server.log", "history.json"):  # as releases without masking left them
        for path in (tmp_path / "out/run").rglob(name):
            path.write_text(path.read_text().replace("***", SECRET))
    again = turncheck_cli("report", tmp_path / "out/run", "--out", tmp_path / "again")
    assert (again.returncode, leaks(tmp_path / "again", again)) == (0, [])
