"""Simpler versions of a scenario, the boldest first.

Hypothesis's own shrinker takes hundreds of tries, and here each try starts two servers.
"""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import ValidationError

from turncheck.scenario.schema import Scenario

Json = dict[str, Any]
_KINDS = ("user", "tool", "edit", "resend", "compact", "aside", "request")


def shrink(scenario: Scenario, still_fails: Callable[[Scenario], bool], has_time: Callable[[], bool]) -> Scenario:
    tried = {scenario.model_dump_json()}
    for simplify in (_with_fewer_steps, _with_fewer_settings, _with_fewer_steps, _with_round_lengths):
        changed = True
        while changed:
            changed = False
            for candidate in _valid(simplify(scenario.model_dump(mode="json", exclude_defaults=True))):
                if not has_time():
                    return scenario
                if (text := candidate.model_dump_json()) not in tried:
                    tried.add(text)
                    if changed := still_fails(candidate):
                        scenario = candidate
                        break
    return scenario


def _valid(candidates: Iterator[Json]) -> Iterator[Scenario]:
    for candidate in candidates:
        try:
            yield Scenario.model_validate(candidate)
        except ValidationError:
            continue


def _without(data: Json, *keys: str) -> Json:
    return {key: value for key, value in data.items() if key not in keys}


def _replacing(data: Json, index: int, *steps: Json) -> Json:
    return data | {"steps": [*data["steps"][:index], *steps, *data["steps"][index + 1 :]]}


def _with_fewer_steps(data: Json) -> Iterator[Json]:
    steps = data["steps"]
    for size in (3, 2, 1):
        for start in range(len(steps) - size, -1, -1):
            rest = [*steps[:start], *steps[start + size :]]
            yield data | {"steps": rest}
            # The later steps may lean on the dropped ones only for their form.
            yield data | {
                "steps": [_standing_alone(step) if index >= start else step for index, step in enumerate(rest)]
            }


def _standing_alone(step: Json) -> Json:
    step = _without(step, "tool") | {"user": step["tool"]} if "tool" in step else step
    if step.get("edit", {}).get("at") == "last-edit":
        step = step | {"edit": {"at": "checkpoint"}}
    return step | {"rewind": step["rewind"] - 1} if step.get("rewind") else step


def _with_fewer_settings(data: Json) -> Iterator[Json]:
    steps = data["steps"]
    yield _without(data, "tools") | {
        "steps": [_without(_standing_alone(each) if "tool" in each else each, "call") for each in steps]
    }
    for key in sorted({key for step in steps for key in step} - set(_KINDS)):
        yield data | {"steps": [_without(step, key) for step in steps]}
    for key in _without(data, "version", "steps"):
        yield _without(data, key)
    for key in data.get("server", {}):
        yield data | {"server": _without(data["server"], key)}
    for index, step in enumerate(steps):
        for key in ("older", "offset"):
            if key in step.get("edit", {}):
                yield _replacing(data, index, step | {"edit": _without(step["edit"], key)})


def _with_round_lengths(data: Json) -> Iterator[Json]:
    for index, step in enumerate(data["steps"]):
        for kind in _KINDS:
            length = step[kind].get("filler", 0) if isinstance(step.get(kind), dict) else 0
            for shorter in (each for each in (10, 100, 600) if each < length):
                yield _replacing(data, index, step | {kind: {"filler": shorter}})
