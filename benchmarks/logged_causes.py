"""Does `diagnose` name the true cause? python benchmarks/logged_causes.py NAME=LLAMA_SERVER... [--keep DIR]

Each conversation brings about one cause on its last request, on a real server with its default log level, slots and
caches. Only one whose cause is a flag gets that flag.
"""

import argparse
import contextlib
import socket
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx

import turncheck
from turncheck.history.causes import WHOSE, Cause
from turncheck.runtimes.llama_cpp.models import generated
from turncheck.scenario.schema import filler

FAMILIES = ("hybrid", "attention")
CONVERSATIONS = {}


class Client:
    def __init__(self, http):
        self.http, self.counts = http, None

    def ask(self, messages, **fields):
        """Returns the conversation with the reply."""
        plain = {"chat_template_kwargs": {"enable_thinking": False, "preserve_thinking": True}}
        body = {"messages": messages, "max_tokens": 8, "temperature": 0} | plain | fields
        answer = self.http.post("/v1/chat/completions", json=body).raise_for_status().json()
        self.counts = answer["timings"]
        return [*messages, answer["choices"][0]["message"]]


def user(length, seed):
    return {"role": "user", "content": filler(length, seed)}


def system(length, seed):
    return {"role": "system", "content": filler(length, seed)}


def conversation(*causes, flags=()):
    """`causes` are all true of it. With none, nothing is lost in it."""

    def register(function):
        CONVERSATIONS[function.__name__] = function, set(causes), list(flags)

    return register


@conversation()
def growing_chat(client):
    chat = [system(900, "s")]
    for turn in range(4):
        chat = client.ask([*chat, user(300, f"u{turn}")])


@conversation()
def two_chats_in_turn(client):
    chats = [[system(1500, "a")], [system(1100, "b")]]
    for turn in range(6):
        chats[turn % 2] = client.ask([*chats[turn % 2], user(200, f"u{turn}")])


@conversation()
def title_request_between(client):
    chat = client.ask([system(2000, "s"), user(200, "u")])
    client.ask([user(150, "title")])
    client.ask([*chat, user(200, "v")])


@conversation(Cause.NEW_CONVERSATION)
def unrelated_questions(client):
    for turn, length in enumerate((1800, 700, 2500, 1200)):
        client.ask([user(length, f"u{turn}")])


@conversation(Cause.PREFIX_CHANGED)
def clock_at_the_start(client):
    chat = []
    for turn in range(6):
        stamped = {"role": "system", "content": f"{turn}:00 {filler(1500, 's')}"}
        chat = client.ask([stamped, *chat, user(200, f"u{turn}")])[1:]


@conversation(Cause.PREFIX_CHANGED, Cause.NO_EARLY_CHECKPOINT)
def clock_after_the_system_text(client):
    chat = []
    for turn in range(3):
        stamped = {"role": "system", "content": f"{filler(700, 's')} {turn}:00"}
        chat = client.ask([stamped, *chat, user(900, f"u{turn}")])[1:]


@conversation(Cause.PREFIX_CHANGED, Cause.NO_EARLY_CHECKPOINT)
def edited_message(client):
    chat = client.ask([system(900, "s"), user(900, "u")])
    chat = client.ask([*chat, user(900, "v")])
    client.ask([chat[0], user(900, "other"), *chat[2:], user(100, "w")])


@conversation(Cause.TEMPLATE_REWRITE, Cause.NO_EARLY_CHECKPOINT)
def template_drops_reasoning(client):
    thinking = {"chat_template_kwargs": {"enable_thinking": True, "preserve_thinking": False}}
    chat = [system(900, "s"), user(300, "u")]
    for turn in range(3):
        client.ask(chat, **thinking)
        call = {"id": f"c{turn}", "type": "function", "function": {"name": "lookup", "arguments": '{"q":"7"}'}}
        chat += [
            {"role": "assistant", "content": "", "reasoning_content": filler(300, f"r{turn}"), "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{turn}", "content": filler(400, f"t{turn}")},
        ]
    client.ask([*client.ask(chat, **thinking), user(100, "v")], **thinking)


@conversation(Cause.SLOT_CHOICE)
def long_message_after_a_short_one(client):
    client.ask([*client.ask([user(500, "u")]), user(6000, "v")])


@conversation(Cause.PREFIX_CHANGED, Cause.NO_EARLY_CHECKPOINT)
def oldest_turn_dropped(client):
    chat = [system(600, "s")]
    for turn in range(4):
        chat = client.ask([chat[0], *chat[1:][-4:], user(700, f"u{turn}")])


@conversation(Cause.SLOT_TAKEN, Cause.NO_EARLY_CHECKPOINT)
def branch_and_return(client):
    start = client.ask([system(2000, "s"), user(200, "u")])
    chat = client.ask([*start, user(1200, "v")])
    client.ask([*start, user(300, "branch")])
    client.ask([*chat, user(200, "w")])


@conversation(Cause.CACHE_OFF)
def cache_prompt_false(client):
    client.ask([*client.ask([user(2000, "u")]), user(200, "v")], cache_prompt=False)


@conversation(Cause.PINNED_SLOT)
def pinned_to_another_slot(client):
    client.ask([*client.ask([user(2000, "u")], id_slot=0), user(200, "v")], id_slot=1)


@conversation(Cause.RAM_CACHE_EVICTED, flags=["--cache-ram", "1"])
def small_ram_cache(client):
    chat = client.ask([user(3000, "u")])
    for turn in range(5):
        client.ask([user(1400 - 100 * turn, f"other {turn}")])
    client.ask([*chat, user(200, "v")])


@conversation(Cause.RAM_CACHE_EVICTED, flags=["--cache-ram", "1"])
def too_large_for_the_ram_cache(client):
    chat = client.ask([user(8000, "u")])
    client.ask([user(200, "title")])
    client.ask([*chat, user(200, "v")])


@conversation(Cause.SLOT_TAKEN, flags=["--cache-ram", "0", "--parallel", "1"])
def helper_with_the_same_system_text(client):
    chat = client.ask([system(1000, "s"), user(2000, "u")])
    client.ask([system(1000, "s"), user(700, "helper")])
    client.ask([*chat, user(200, "v")])


@conversation(Cause.SLOT_TAKEN, flags=["--cache-ram", "0", "--parallel", "1"])
def one_slot_and_no_ram_cache(client):
    chat = client.ask([user(3000, "u")])
    client.ask([user(200, "title")])
    client.ask([*chat, user(200, "v")])


@conversation(Cause.SERVER_SLEPT, flags=["--sleep-idle-seconds", "1"])
def sleep(client):
    chat = client.ask([user(2000, "u")])
    while not client.http.get("/props").json()["is_sleeping"]:
        time.sleep(0.1)
    client.ask([*chat, user(200, "v")])


@conversation(Cause.SLOT_RESTORE, Cause.NO_EARLY_CHECKPOINT, flags=["--parallel", "1", "--slot-save-path", "."])
def restored_slot(client):
    client.ask([user(2000, "u")])
    client.http.post("/slots/0?action=save", json={"filename": "slot"}).raise_for_status()
    client.ask([user(200, "other")])
    client.http.post("/slots/0?action=restore", json={"filename": "slot"}).raise_for_status()
    client.ask([user(2000, "u")])


@contextlib.contextmanager
def serving(program, family, flags, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "--model", generated.path(family), "--ctx-size", "16384", "--threads", "1", "--port", port]
    with (
        log.open("wb") as output,
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([*map(str, command), *flags], stdout=output, stderr=output, cwd=folder) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=300) as http,
    ):
        try:
            while server.poll() is None and not _is_ready(http):
                time.sleep(0.05)
            yield Client(http)
            time.sleep(0.1)  # the log lags behind the response
        finally:
            server.terminate()


def _is_ready(http):
    with contextlib.suppress(httpx.TransportError):
        return http.get("/health").is_success
    return False


def run(program, family, name, log):
    """The true causes: none if the server reused the cache after all."""
    function, causes, flags = CONVERSATIONS[name]
    with serving(program, family, flags, log) as client:
        function(client)
    counts = client.counts
    return set() if counts["cache_n"] > 0.85 * (counts["cache_n"] + counts["prompt_n"]) else causes


def grade(log, true):
    """`right`, `cannot tell` where the true cause is among the candidates, `silent`, or `wrong`."""
    found = turncheck.diagnose(log, out=log.parent)
    *earlier, last = found.requests
    guilty = {WHOSE[each] for each in true}
    # An earlier request may be the first of another conversation, which a log cannot tell from a changed one.
    allowed = true | {Cause.NEW_CONVERSATION}
    if "forcing full prompt re-processing" in log.read_text():  # the server itself says that it had no checkpoint
        allowed |= {Cause.NO_EARLY_CHECKPOINT}
    if any(row.cause and not allowed & {row.cause, *row.candidates} for row in earlier):
        return "wrong"
    if last.cause is None:
        return "silent" if true - {Cause.NEW_CONVERSATION} else "right"
    if last.whose != "unknown" and last.whose not in guilty:
        return "wrong"
    if last.cause in true:
        return "right"
    return "cannot tell" if true & set(last.candidates) else "wrong"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("servers", nargs="+", metavar="NAME=LLAMA_SERVER")
    parser.add_argument("--keep", type=Path, help="a folder for the logs")
    arguments = parser.parse_args()
    grades = ("right", "cannot tell", "silent", "wrong")
    print(f"| Build | Logs | {' | '.join(grades)} |\n|{' --- |' * (len(grades) + 2)}")
    with tempfile.TemporaryDirectory() as scratch:
        for build, program in (each.split("=", 1) for each in arguments.servers):
            counts = Counter()
            for family in FAMILIES:
                for name in CONVERSATIONS:
                    log = (arguments.keep or Path(scratch)) / f"{build}-{family}-{name}.log"
                    counts[grade(log, run(program, family, name, log))] += 1
            print(f"| {build} | {counts.total()} | {' | '.join(str(counts[each]) for each in grades)} |", flush=True)


if __name__ == "__main__":
    main()
