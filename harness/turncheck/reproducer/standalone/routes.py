"""Judges the requests to other routes, such as /completion and /slots, that follow a conversation."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from .plan import Plan
from .playing import Turn
from .results import OK, UNKNOWN, Result, bug
from .state import NEGLIGIBLE, TOLERANCE

_NOT_OFFERED = (404, 501)


def routes(plan: Plan, turns: Sequence[Turn]) -> Result:
    """Each request that follows the conversation gets the status and the answer that plan.json expects."""
    turn, doubts = turns[-1], []
    if len(turn.route_answers) < len(turn.step.follow_ups) and all(status for status, _ in turn.route_answers):
        return Result(UNKNOWN, "the requests to other routes were not sent")
    named: dict[str, tuple[int | None, Any]] = {}
    for index, (status, content) in enumerate(turn.route_answers):
        asked = turn.step.follow_ups[index]
        which, lacks = f"request {index + 1} after the conversation, to {asked['route']}", []
        if status in _NOT_OFFERED and status not in asked["status"]:
            doubts.append(f"{which}, got HTTP {status}")
        elif status not in asked["status"]:
            lacks = [f"HTTP {status} and not {asked['status'][0]}: {_shown(content)}"]
        else:
            lacks = list(_differences(asked["has"], content, ())) if "has" in asked else []
            if "like" in asked:
                other_status, wanted = named[asked["like"]]
                if keys := asked.get("keys"):
                    is_complete = isinstance(wanted, dict) and wanted.keys() >= set(keys)
                    wanted = {key: wanted[key] for key in keys} if is_complete else None
                if other_status != status or wanted is None:
                    doubts.append(f"{which}, cannot be compared with the answer to {asked['like']!r}")
                else:
                    lacks += _differences(wanted, content, plan.varying_keys)
        if lacks:
            return bug(f"{which}: {lacks[0]}")
        named[asked.get("name", "")] = status, content
    return Result(UNKNOWN, doubts[0]) if doubts else Result(OK, "the other routes answer as expected")


def _differences(wanted: Any, got: Any, ignored: Sequence[str], path: str = "answer") -> Iterator[str]:
    """A mapping may have more keys than are wanted, and a list of mappings more items."""
    if isinstance(wanted, dict) and isinstance(got, dict):
        for key in sorted(wanted.keys() - set(ignored)):
            yield from (
                _differences(wanted[key], got[key], ignored, f"{path}.{key}") if key in got else [f"no {path}.{key}"]
            )
    elif isinstance(wanted, list) and isinstance(got, list):
        compared = got[: len(wanted)] if wanted and isinstance(wanted[0], dict) else got
        if len(compared) != len(wanted):
            yield f"{path} has {len(got)} items and not {len(wanted)}"
        else:
            for index, each in enumerate(wanted):
                yield from _differences(each, got[index], ignored, f"{path}[{index}]")
    elif isinstance(wanted, float) and isinstance(got, float):
        if not (abs(wanted - got) <= TOLERANCE or max(wanted, got) < NEGLIGIBLE):
            yield f"{path} is {got} and not {wanted}"
    elif wanted != got:
        yield f"{path} is {_shown(got)} and not {_shown(wanted)}"


def _shown(value: Any) -> str:
    return json.dumps(value)[:120]
