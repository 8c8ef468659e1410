"""Starts a llama-server on loopback, sends it the requests, and measures the responses. Nothing here judges."""
# ruff: noqa: B905 (Python 3.9 has no strict zip)

from __future__ import annotations

import contextlib
import http.client
import json
import os
import re
import select
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class Connection:
    def __init__(self, port: int, work: Path) -> None:
        self.port, self.work = port, work

    def load(self, request: Json) -> Any:
        return json.loads((self.work / request["file"]).read_bytes()) if "file" in request else None

    def send(self, route: str, body: Any = None, hang_up: str | None = None) -> tuple[int, str]:
        """The status is 0 unless a whole response came."""
        client = http.client.HTTPConnection("127.0.0.1", self.port)
        with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(client):
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
            client.request(method, route, data, {"Content-Type": "application/json"})
            while hang_up == "prefill" and not select.select([client.sock], [], [], 0.001)[0] and not self.is_busy():
                pass
            if hang_up == "generation":
                client.getresponse().read(1)
            elif not hang_up:
                response = client.getresponse()
                return response.status, response.read().decode(errors="replace")
        return 0, ""

    def ask(self, route: str, body: Json) -> Json:
        status, text = self.send(route, body)
        return dict(json.loads(text)) if status == 200 else {}

    def is_busy(self) -> bool:
        return '"is_processing":true' in self.send("/slots")[1]


@contextlib.contextmanager
def started(plan: Json, name: str, program: list[str], work: Path) -> Iterator[Connection]:
    env = {key: value for key, value in os.environ.items() if not key.startswith(("LLAMA_ARG_", "LLAMA_API_KEY"))}
    env["XDG_CONFIG_HOME"] = os.devnull  # where newer builds look for settings
    usage = subprocess.run([program[0], "--help"], capture_output=True, text=True, timeout=120).stdout
    older = {tuple(each["flag"]): each["instead"] for each in plan["older_builds"] if each["help_lacks"] not in usage}
    words = [word for flag in plan["flags"][name] for word in older.get(tuple(flag), flag)]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        server = Connection(probe.getsockname()[1], work)
    command = [program[0], *words, *program[1:], "--host", "127.0.0.1", "--port", str(server.port)]
    with (work / f"{name}.log").open("wb") as log:
        process = subprocess.Popen(command, cwd=work, env=env, stdout=log, stderr=log, start_new_session=True)

    def kill(*_: object) -> None:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)  # with the children of a wrapper script

    try:
        signal.signal(signal.SIGALRM, kill)  # a server that hangs is killed, and so counts as dead
        signal.alarm(2 * plan["timeout"])
        while server.send("/health")[0] != 200:
            with contextlib.suppress(subprocess.TimeoutExpired):
                raise RuntimeError(f"the server ended as it started, with code {process.wait(0.02)}; see {name}.log")
        yield server
    finally:
        signal.alarm(0)
        kill()
        process.wait()


def run(plan: Json, program: list[str], work: Path) -> list[Json]:
    """What was measured on each turn, up to the one that ended the server."""
    steps, turns = plan["steps"], list[Json]()
    (work / "slots").mkdir(exist_ok=True)
    with started(plan, "server", program, work) as server:
        while len(turns) < len(steps) and all(turn["alive"] for turn in turns):
            first = steps[len(turns)]
            group = steps[len(turns) : len(turns) + first.get("together", 1)]
            signal.alarm(int(first.get("wait", 0)) + plan["timeout"])
            time.sleep(first.get("wait", 0))
            done = import_module("overlap").run(server, group, exchange) if group[1:] else [exchange(server, first)]
            time.sleep(0.5 if group[-1] is steps[-1] else 0)  # it may die just after its last response
            death = {} if server.send("/health")[0] else {"alive": False, "outcome": "died or hung; see server.log"}
            turns += [turn | {"alive": True} | death for turn in done]
    for each in plan["in_log"]:  # the highest figure that the log states
        found = re.finditer(each["pattern"], (work / "server.log").read_text(errors="replace"))
        most = max((float(line[each["group"]].replace(",", ".")) for line in found), default=None)
        turns = [turn | {each["measure"]: most} for turn in turns]
    compared = [(step, turn) for step, turn in zip(steps, turns) if step.get("cold") and turn.get("choices")]
    # Flags that the user adds may bring rounding of their own, which a cold run in other batches shows.
    for name in (["cold", "control"] if program[1:] else ["cold"]) if compared else []:
        with started(plan, name, program, work) as server:
            for step, turn in compared:
                signal.alarm(plan["timeout"])
                turn[name] = cold_run(server, step, turn)
                turn["cold_distance"] = distance(turn["choices"], turn["cold"])
                turn["cold"]["noise"] = distance([turn["cold"]], turn[name] | {"last_when_prefilled": None})
    return turns


def exchange(server: Connection, step: Json) -> Json:
    turn, body = {}, server.load(step)
    slot = f"/slots/{max(0, body.get('id_slot', 0))}?action="
    for action, number in step.get("slot_steps", []):
        server.ask(f"/slots/{number}?action={action}", {"filename": "slot"})
    if step.get("slot") == "restore-damaged":  # copies that end early, as after a full disk, are meant to be refused
        saved = (server.work / "slots/slot").read_bytes()
        for size in (len(saved) * 2 // 3, len(saved) // 5):
            (server.work / "slots/damaged").write_bytes(saved[:size])
            server.send(f"{slot}restore", {"filename": "damaged"})
    elif "slot" in step:
        done = server.ask(slot + step["slot"], {"filename": "slot"})
        turn = {"slot_done": bool(done), "slot_tokens": done.get("n_restored")}
    turn |= read(*(own := server.send(step["route"], body, step.get("hang_up"))))
    while "hang_up" in step and server.is_busy():
        time.sleep(0.01)
    if step.get("tokenize") and (text := body.get("prompt") or server.ask("/apply-template", body).get("prompt")):
        turn["tokens"] = server.ask("/tokenize", {"content": text, "add_special": True}).get("tokens")
    answers = [server.send(each["route"], server.load(each)) for each in step.get("then", [])]
    texts = [(each["route"], text) for each, (_, text) in zip([step, *step.get("then", [])], [own, *answers])]
    turn |= {name: import_module(name).measure(texts) for name in step.get("measures", [])}
    return turn | {"then": [{"status": status, "body": parsed(text)} for status, text in answers]}


def cold_run(server: Connection, step: Json, turn: Json) -> Json:
    """The same request with nothing cached. For a long reply, also its last token after a prefill of all others."""
    body = server.load(step) | {"cache_prompt": False, "id_slot": -1, "n": 1}
    cold = read(*server.send(step["route"], body))
    if "shifts" in step:
        prompt = turn["tokens"] + turn["ids"][:-1]
        for filled, kept, dropped in step["shifts"]:
            prompt = prompt[:kept] + prompt[kept + dropped :] if len(prompt) > filled else prompt
        fields = {key: body[key] for key in ("lora", "logit_bias", "n_probs", "cache_prompt") if key in body}
        last = server.ask("/completion", fields | {"prompt": prompt, "n_predict": 1})["completion_probabilities"]
        cold["last_when_prefilled"] = candidates(last[0])
    return cold if cold.get("cached") == 0 else {}


def parsed(text: str) -> Any:
    """A stream is the list of its events."""
    if events := re.findall(r"^data: *(.*?)\r?$", text, re.MULTILINE):
        return [parsed(each) for each in events if each != "[DONE]"]
    with contextlib.suppress(ValueError):
        return json.loads(text)
    return text


def read(status: int, text: str) -> Json:
    """Counts are read as the chat, Responses and Anthropic APIs each state them, and replies as chat does."""
    body = parsed(text)
    events = [each for each in (body if isinstance(body, list) else [body]) if isinstance(each, dict)]
    turn: Json = {"outcome": f"HTTP {status} {text[-200:]}" if status else "no whole response", "status": status}
    if status != 200 or any(each.get("error") or "code" in each for each in events):
        return turn | {"answered": False, "too_long": "exceed_context_size_error" in text}
    counts: Json = {}
    parts: dict[int, list[Json]] = {}
    for event in events:
        counts |= (event.get("message") or event.get("response") or event).get("usage") or {}
        counts |= event.get("timings") or {}
        for choice in event.get("choices") or []:
            parts.setdefault(choice.get("index") or 0, []).append(choice)
    if not counts:
        return turn
    details = counts.get("prompt_tokens_details") or counts.get("input_tokens_details") or {}
    turn["cached_in_usage"] = details.get("cached_tokens", counts.get("cache_read_input_tokens"))
    turn["prompt"] = counts.get(
        "prompt_tokens", counts.get("input_tokens", 0) + counts.get("cache_read_input_tokens", 0)
    )
    if (cached := counts.get("cache_n", turn["cached_in_usage"])) is not None:
        prefilled = counts.get("prompt_n", turn["prompt"] - cached)
        turn |= {"cached": cached, "prefilled": prefilled, "prefilled_and_cached": prefilled + cached}
    turn["generated"] = counts.get("completion_tokens", counts.get("output_tokens"))
    turn |= {"drafted": counts.get("draft_n", 0), "accepted": counts.get("draft_n_accepted", 0), "answered": True}
    choices = [reply(parts[index]) for index in sorted(parts)]
    if turn["drafted"] and any(len(each["ids"]) != turn["generated"] for each in choices):
        choices = [each | {"top_two": []} for each in choices]  # drafts are left out, so the tokens' places are unknown
    turn |= {"choices": choices, "choice_count": len(choices), **(choices[0] if choices else {})}
    counted = f"{turn.get('prefilled')} tokens prefilled, {cached} cached"
    return turn | {"outcome": f"HTTP 200, {counted}, reply {turn.get('content')!r:.40}"}


def reply(parts: list[Json]) -> Json:
    """One choice, from its parts in a stream."""
    messages = [each.get("message") or each.get("delta") or {"content": each.get("text")} for each in parts]
    pieces = [each for message in messages for each in message.get("tool_calls") or []]
    calls: dict[int, list[str]] = {}
    for position, piece in enumerate(pieces):
        name, arguments = calls.get(index := piece.get("index", position), ["", ""])
        calls[index] = [name + piece["function"].get("name", ""), arguments + piece["function"].get("arguments", "")]
    tokens = [token for each in parts for token in (each.get("logprobs") or {}).get("content") or []]
    return {
        "content": "".join(each.get("content") or "" for each in messages),
        "reasoning": "".join(each.get("reasoning_content") or "" for each in messages),
        "calls": [[name, parsed(arguments)] for name, arguments in calls.values()],
        "distinct_call_ids": len({each.get("id") for each in pieces} - {None, ""}),
        "finish_reason": next((each["finish_reason"] for each in parts if each.get("finish_reason")), ""),
        "ids": [token["id"] for token in tokens],
        "logprobs": [token["logprob"] for token in tokens],
        "top_two": [sorted(candidates(token).values(), reverse=True)[:2] for token in tokens],
        "candidates": candidates(tokens[0]) if tokens else None,
        "last_candidates": candidates(tokens[-1]) if tokens else None,
    }


def candidates(token: Json) -> dict[str, float]:
    return {str(each["id"]): -1e4 if each["logprob"] is None else each["logprob"] for each in token["top_logprobs"]}


def distance(choices: list[Json], cold: Json) -> float | None:
    """The largest difference in a log-probability. Those that are so low as to be mostly rounding are left out."""

    def apart(one: Json, other: Json, least: float) -> list[float]:
        pairs = [(one, other), (other, one)]  # a token that a list lacks is at most as likely as that list's last
        return [value - max(b.get(token, min(b.values())), least) for a, b in pairs for token, value in a.items()]

    if not all(each.get("candidates") for each in (*choices, cold)):
        return None
    sizes = [size for each in choices for size in apart(each["candidates"], cold["candidates"], -80)]
    for one, other in [(each, model) for each in choices for model in (cold, choices[0])]:
        for at, (these, those) in enumerate(zip(one["top_two"], other["top_two"])):
            sizes += [abs(this - that) for this, that in zip(these, those) if max(this, that) > -20]
            if one["ids"][at] != other["ids"][at]:
                break
    if cold.get("last_when_prefilled") and choices[0]["last_candidates"]:
        sizes += apart(choices[0]["last_candidates"], cold["last_when_prefilled"], -20)
    return round(max(sizes), 6)
