"""Sends the requests to a server that already runs, and measures the responses. Nothing here judges."""

from __future__ import annotations

import contextlib
import http.client
import json
import re
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def run(plan: Json, urls: list[str], work: Path) -> list[Json]:
    """What was measured on each turn. The second URL, if the plan needs one, is of a server with its cache off."""
    if not all(url.startswith(("http://", "https://")) and send(url, "/v1/models", None, 30)[0] for url in urls):
        raise RuntimeError("no server answers at that URL")
    turns = []
    for step in plan["steps"]:
        time.sleep(step.get("wait", 0))
        body = (work / step["file"]).read_bytes()
        turn = read(*send(urls[0], step["route"], body, plan["timeout"]), plan["too_long"])
        if step.get("cold"):
            cold = read(*send(urls[1], step["route"], body, plan["timeout"]), plan["too_long"])
            turn["cold_distance"] = None if cold.get("cached") else distance(turn.get("rivals"), cold.get("rivals"))
        time.sleep(step.get("pause", 0))
        turns.append(turn | {"alive": send(urls[0], "/v1/models", None, 30)[0] != 0})
    return turns


def send(url: str, route: str, body: bytes | None, timeout: float) -> tuple[int, str]:
    """The status is 0 unless a whole response came."""
    address = url.rstrip("/").removesuffix("/v1") + route
    request = urllib.request.Request(address, body, {"Content-Type": "application/json"})
    with contextlib.suppress(OSError, http.client.HTTPException):
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=timeout)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return response.status, response.read().decode(errors="replace")
    return 0, ""


def read(status: int, text: str, too_long: str) -> Json:
    events: list[Json] = []
    for piece in re.findall(r"^data: *(.*?)\r?$", text, re.MULTILINE) or [text]:
        with contextlib.suppress(ValueError, TypeError):
            events.append(dict(json.loads(piece)))
    turn: Json = {"outcome": f"HTTP {status} {text[-200:]}" if status else "no whole response", "status": status}
    if status != 200 or any(each.get("error") for each in events):
        return turn | {"answered": False, "too_long": bool(re.search(too_long, text))}
    usage: Json = next((each["usage"] for each in reversed(events) if each.get("usage")), {})
    prompt, generated = usage.get("prompt_tokens"), usage.get("completion_tokens")
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    if prompt is not None:
        turn["prefilled"] = prompt - (cached or 0)  # a server that counts no cached tokens may leave them out here
        if generated is not None and "active_kv_tokens" in usage:
            turn["surplus"] = usage["active_kv_tokens"] - generated - prompt
    choices = [choice for each in events for choice in each.get("choices") or []]
    tokens = [token for each in choices for token in (each.get("logprobs") or {}).get("content") or []]
    if tokens:
        turn["rivals"] = {each.get("id", each["token"]): each["logprob"] for each in tokens[0]["top_logprobs"]}
    outcome = f"HTTP 200, {turn.get('prefilled')} tokens prefilled"
    return turn | {"answered": True, "cached": cached, "generated": generated, "outcome": outcome}


def distance(one: Json | None, other: Json | None) -> float | None:
    """At the reply's first token. One that a list lacks is at most as likely as that list's last."""
    if not (one and other):
        return None
    pairs = [(one, other), (other, one)]
    return float(max(value - max(b.get(key, min(b.values())), -80) for a, b in pairs for key, value in a.items()))
