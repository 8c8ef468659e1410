"""Starting, replaying and searching: python benchmarks/running.py [NAME...]

It wants an otherwise idle Linux machine.
"""

import json
import re
import statistics
import sys
from unittest import mock

from measuring import PINNED, TURNCHECK, call, main, row, timed

import turncheck
from turncheck.http.client import Client
from turncheck.runtimes import registry
from turncheck.runtimes.target import Target
from turncheck.scenario import files
from turncheck.settings import Settings


def server():
    return turncheck.build(PINNED, engine="native").target


def start(_):
    def seconds(*command):
        with timed() as cost:
            call(*command)
        return cost.wall * 1000

    pairs = [(seconds(*TURNCHECK, "--help"), seconds(sys.executable, "-c", "pass")) for _ in range(30)]
    row("`--help`", *map(statistics.median, zip(*pairs, strict=True)), "ms", at_most=10)


def replay(scratch):
    """Both loops start a server for each scenario. turncheck's also saves, judges and reports."""
    target, names = (
        server(),
        ["agent-session", "long-tool-loop", "long-chat-reasoning-dropped", "tool-call", "short-chat"],
    )
    runtime = registry.create(None, Settings())
    runtime.prepare([False], scratch)
    sent, send, ask = {}, Client.send, Client.ask

    def note(client, route, body):
        if body is not None:
            sent.setdefault(client.url, []).append((route, json.dumps(body).encode()))

    def noting_send(client, request):
        note(client, "/v1/chat/completions", request.body)
        return send(client, request)

    def noting_ask(client, route, body=None, timeout=None):
        note(client, route, body)
        return ask(client, route, body, timeout)

    with mock.patch.multiple(Client, send=noting_send, ask=noting_ask):
        turncheck.run(target, *names, state=False, workers=1)

    def harness():
        turncheck.run(target, *names, state=False, workers=1)

    def bare(only=""):
        for named, requests in zip(files.find(names), sent.values(), strict=True):
            with runtime.serve(Target.parse(target), named.scenario, scratch) as running:
                for path, body in requests:
                    if only in path:
                        running.client.http.post(path, content=body).raise_for_status()

    def seconds(loop):
        with timed() as cost:
            loop()
        return cost.wall

    rounds = [[seconds(loop) for loop in (harness, bare, lambda: bare("chat/completions"))] for _ in range(7)]
    own, same, turns_only = map(statistics.median, zip(*rounds, strict=True))
    row("Replaying, recording and judging", own, same, "s", at_most=1.15)
    row("The same, against a loop without the tokenizer's requests", own, turns_only, "s")


def workers(_):
    """Both get the same examples. In a fixed time they would not, and examples differ much in cost."""
    target = server()

    def rate(count):
        flags = ["--seed=1", "--requests=600", "--budget=900", "--known=*:*", f"--workers={count}", "--json"]
        with timed() as cost:
            sent = json.loads(call(*TURNCHECK, "fuzz", target, *flags).stdout)["turns"]
        return sent / cost.wall

    row("`fuzz` on two workers", rate(2), rate(1), "requests a second", at_least=1.7)


_SESSION = """
import resource, sys, time, turncheck
turncheck.run(sys.argv[1], "short-chat", state=False)  # so that imports are not counted
start = time.process_time()
outcome = turncheck.run(sys.argv[1], sys.argv[2], state=False)
seconds, memory = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
turns = outcome.cases[0].scenarios[0].histories["target"].turns
assert all(turn.answered for turn in turns)
sent = sum(len(turn.request.model_dump_json()) for turn in turns)
disk = sum(each.stat().st_size for each in outcome.folder.rglob("*") if each.is_file())
print(seconds, memory, sent, disk, turns[-1].length, len(turns[-1].request.body["messages"]))
"""


def long_session(scratch):
    """On the recurrent model, whose prefill does not slow down with length."""

    def measured(turns):
        steps = [{"user": {"filler": 1765}}] * turns
        scenario = {
            "version": 1,
            "model": "recurrent",
            "server": {"context": 262144},
            "system": "Be brief.",
            "steps": steps,
        }
        (scratch / "session.yaml").write_text(json.dumps(scenario))
        return list(map(float, call(sys.executable, "-c", _SESSION, server(), scratch / "session.yaml").stdout.split()))

    (time, memory, sent, disk, tokens, messages), (small_time, _, small_sent, small_disk, _, _) = (
        measured(140),
        measured(14),
    )
    what = f"{messages:.0f} messages, {tokens:,.0f} tokens"
    row(f"{what}: own CPU time", time / sent * 1e9, small_time / small_sent * 1e9, "ns a byte sent", at_most=1)
    row(f"{what}: disk", disk / sent, small_disk / small_sent, "bytes a byte sent", at_most=1)
    row(f"{what}: memory", memory / 1e6, 300, "MB", at_most=1)


def second_verify(_):
    """With only loopback, so that any use of the network fails it."""
    flags = ["verify", "--engine=native"]
    call(*TURNCHECK, *flags, "--scenario=short-chat")
    done = call(
        "unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *TURNCHECK, *flags
    )
    work = re.findall("^(?:Building|Downloading|Fetching|Pulling).*", done.stderr, re.M)
    verdict = "NOT MET" if work else "met"
    print(f"| A second `verify`, with no network | {len(work)} builds or downloads | | none | {verdict} |")


if __name__ == "__main__":
    main([start, replay, workers, long_session, second_verify])
