"""Tests the assertions of plan.json on what the server did. The first that fails decides the exit code."""

from __future__ import annotations

import json
import operator
import shutil
import signal
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
GONE, BUG, USAGE, UNKNOWN, INTERRUPTED = 0, 1, 2, 3, 130
LABELS = {GONE: "ok", BUG: "BUG", UNKNOWN: "unknown"}
VERDICTS = {GONE: "THE BUG IS NOT THERE", BUG: "THE BUG IS THERE", UNKNOWN: "CANNOT TELL"}
RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "between": lambda got, wanted: wanted[0] <= got <= wanted[1],
    "near": lambda got, wanted: abs(got - wanted) <= 1e-3,
    "in": lambda got, wanted: got in wanted,
    "contains": operator.contains,
    "trimmed ==": lambda got, wanted: got.strip() == wanted,
    "of length": lambda got, wanted: len(got) == wanted,
    "of type": lambda got, wanted: type(got).__name__ == wanted,
}


def value_of(subject: str, turns: list[Json]) -> Any:
    """Of the last turn, by a path such as `then.0.status`. None where the server did not say."""
    if subject.startswith("total_"):
        counts = [turn.get(subject.removeprefix("total_")) for turn in turns if turn.get("answered")]
        return None if None in counts else sum(filter(None, counts))
    value: Any = turns[-1]
    for key in subject.split("."):
        value = {str(at): each for at, each in enumerate(value)} if isinstance(value, list) else value
        value = value.get(key) if isinstance(value, dict) else None
    return value


def verdict_of(assertion: Json, turns: list[Json]) -> tuple[int, str]:
    """One that names no check is a condition of the trial, whose failure says nothing about the bug."""
    got, relation = value_of(assertion["subject"], turns), assertion["relation"]
    wanted = value_of(assertion["like"], turns) if "like" in assertion else assertion["value"]
    facts = f"{assertion.get('check', 'condition')}: {assertion['label']}"
    if got is None or wanted is None:
        return UNKNOWN, f"{facts}: not seen"
    code = GONE if RELATIONS[relation](got, wanted) else BUG if "check" in assertion else UNKNOWN
    return code, f"{facts}: {got!r:.200} (healthy: {relation} {wanted!r:.200})"


def judge(plan: Json, turns: list[Json]) -> tuple[int, str]:
    for number, step in enumerate(plan["steps"], 1):
        so_far = [*turns, {}][:number]
        say(f"turn {number}: POST {step['route']} {step['file']} -> {so_far[-1].get('outcome')}")
        for assertion in step["assertions"]:
            code, facts = verdict_of(assertion, so_far)
            if "check" in assertion or code != GONE:
                say(f"  {LABELS[code]:7} {facts}")
            if code != GONE:
                return code, f"turn {number}, {facts}"
    return GONE, "this build does what README.md expects."


def say(line: str) -> None:
    print("".join(each if each.isprintable() else "?" for each in line), flush=True)  # a server's words stay text


def main(folder: Path, arguments: list[str], run: Callable[[Json, list[str], Path], list[Json]]) -> int:
    plan = json.loads((folder / "plan.json").read_bytes())
    program = arguments and (shutil.which(Path(arguments[0]).absolute()) or shutil.which(arguments[0]))
    if not (len(arguments) == len(plan["urls"]) if "urls" in plan else program):
        say("usage: reproduce.sh " + " ".join(plan.get("urls", ["PATH/TO/THE/SERVER/EXECUTABLE [MORE FLAGS FOR IT]"])))
        return USAGE
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.default_int_handler)
    work, first = Path(tempfile.mkdtemp(prefix="reproduce-")), Path(program).absolute() if program else arguments[0]
    try:
        for name in ["requests"] if "urls" in plan else ["models", "requests"]:
            shutil.copytree(folder / name, work / name)
        trials: dict[int, str] = {}
        for _ in range(plan["attempts"]):  # several where timing decides what happens
            if BUG not in trials:
                trials.update([judge(plan, run(plan, [str(first), *arguments[1:]], work))])
    except (OSError, RuntimeError) as error:
        trials = {UNKNOWN: str(error)}
    except KeyboardInterrupt:
        shutil.rmtree(work)
        return INTERRUPTED
    if (code := BUG if BUG in trials else max(trials)) == GONE or "urls" in plan:
        shutil.rmtree(work)
    else:
        say(f"The servers' logs, and the bodies as they were sent, are in {work}")
    say(f"{VERDICTS[code]}: {trials[code]}")
    return code
