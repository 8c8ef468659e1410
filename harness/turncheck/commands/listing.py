"""`list`: what turncheck ships, each with its name and description."""

from typing import Any

from turncheck.bugs import records
from turncheck.engine import cases as shipped_cases
from turncheck.scenario import files
from turncheck.system.paths import shipped


def scenarios() -> list[dict[str, Any]]:
    found = sorted(map(files.load, shipped("scenarios").rglob("*.yaml")), key=lambda each: each.name)
    return [
        {"name": each.name, "description": each.scenario.description, "runtime": each.scenario.runtime}
        for each in found
    ]


def cases() -> list[dict[str, Any]]:
    return [
        {"name": each.name, **each.file.model_dump(include={"description", "runtime", "source", "expected"})}
        for each in shipped_cases.all_shipped()
    ]


def bugs() -> list[dict[str, Any]]:
    return [
        {
            "name": each.id,
            "description": each.headline + (f" Fixed in {each.fixed_in}." if each.fixed_in else ""),
            **each.model_dump(exclude={"version", "signatures", "experiment"}),
            "patch": each.case,
        }
        for each in records.all_shipped().values()
    ]
