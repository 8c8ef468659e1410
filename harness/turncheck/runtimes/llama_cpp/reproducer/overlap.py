"""Sends overlapping requests, each at its moment. Only a reproducer that has such requests gets this file."""

from __future__ import annotations

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def run(server: Any, group: list[Any], exchange: Callable[[Any, Any], Any]) -> list[Any]:
    def tokens_by_task() -> dict[int, int]:
        status, text = server.send("/slots")
        slots = json.loads(text) if status == 200 else []
        return {each["id_task"]: each["next_token"][0]["n_decoded"] for each in slots if each.get("next_token")}

    pool, sent = ThreadPoolExecutor(len(group)), []
    for index, step in enumerate(group, 1):
        moment = group[index].get("arrives") if index < len(group) else None
        older = tokens_by_task() if moment else {}
        sent.append(pool.submit(exchange, server, step))
        while moment and not sent[-1].done():
            written = [count for task, count in tokens_by_task().items() if task not in older]
            if written and (moment == "prefill" or max(written) >= moment):
                break
    return [each.result() for each in sent]
