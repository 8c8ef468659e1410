import contextlib
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from turncheck.engine import cases
from turncheck.history import ColdRun, Conditions, Counts, Event, History, Prompt, PromptTokens, Request, Response, Turn
from turncheck.runtimes import registry
from turncheck.runtimes.target import Target
from turncheck.scenario import files
from turncheck.settings import Settings

ROOT = Path(__file__).resolve().parent.parent
FAULTS = ROOT / "tests/faults"
FIXTURES = ROOT / "tests/fixtures"
PINNED = cases.find("hybrid-checkpoint").file.source
RECENT = "pypi:llama-cpp-python==0.3.38"
HARMFUL = ROOT / "patches/hybrid-checkpoint-as-reported/checkpoint-search.patch"
COMMAND = [str(Path(sys.executable).with_name("turncheck"))]


def turncheck_cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=3000, **options)


def turncheck_json(*arguments, **options):
    done = turncheck_cli(*arguments, "--json", **options)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


@contextlib.contextmanager
def serving(target, folder, scenario, **settings):
    """The real server, with that scenario's settings. Its log is server.log in `folder`."""
    runtime = registry.create(None, Settings(**settings))
    runtime.prepare([False], folder)
    loaded = files.load(write(folder, {"settings.yaml": scenario}) / "settings.yaml").scenario
    with runtime.serve(Target.parse(target), loaded, folder) as server:
        yield server


@contextlib.contextmanager
def recording(url, out, *flags):
    """Yields the proxy's address, and a dict that gets its JSON after Ctrl-C."""
    command = [*COMMAND, "record", url, "--port=0", "--out", out, "--json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        result = {"process": process}
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0], result
        finally:
            process.send_signal(signal.SIGINT)
            printed, result["said"] = process.communicate(timeout=60)
        result |= json.loads(printed or "{}") | {"code": process.returncode}


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def addresses(findings):
    return {(each["check"], each["scenario"], each["turn"]) for each in findings}


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout.strip()


def commit(folder, changed=None):
    write(folder, changed or {})
    git(folder, "add", "--all", "--force")
    git(folder, "commit", "--message=change")
    return git(folder, "rev-parse", "HEAD")


def write(folder, contents):
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def server_patch(first_line):
    name = "tools/server/server.cpp"
    return f'--- a/{name}\n+++ b/{name}\n@@ -1 +1,2 @@\n+{first_line}\n #include "server-context.h"\n'


def made_up_history(*prefills, name="made-up", logged=True):
    """A healthy chat that grows by 500 tokens a turn, for the rules that are pure logic. None: never reached."""
    turns = []
    for index, prefilled in enumerate(prefills):
        length, logprobs = 500 * (index + 1), {"1": -0.5, "2": -1.5}
        request = Request(body={"messages": [{"role": "user", "content": "x"}] * (index + 1), "max_tokens": 8})
        turn = Turn(number=index + 1, request=request)
        if prefilled is not None:
            counts = Counts(prompt=length, prefilled=prefilled, cached=length - prefilled, generated=2)
            turn.response = Response(status=200, content="a.", finish_reason="stop", counts=counts, logprobs=logprobs)
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "a."}}
            whole = {"id": f"id-{index}", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
            turn.response.body = json.dumps(whole)
            turn.prompt = Prompt(length=length, shared=length - 500, common=[500 * (n + 1) for n in range(index)])
            digest = f"prompt of {length}"
            turn.prompt.tokens = PromptTokens(digest=digest, base=index, kept=length - 500, added=[120] * 500)
            turn.events = [Event(kind="prompt", line="new prompt", tokens=length)] if logged else None
            turn.cold = ColdRun(logprobs=logprobs)
        turns.append(turn)
    return History(
        scenario=name,
        runtime="llama.cpp",
        conditions=Conditions(context=8192, exact=True),
        turns=turns,
        pieces={120: "x", 121: "y"},
    )
