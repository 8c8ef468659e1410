"""A scenario as `summary.md` shows it, so that a reader can run it."""

import functools
from typing import Any

import yaml
from pydantic import ValidationError

from turncheck.diagnosis.capture.anonymizer import Anonymizer
from turncheck.scenario.schema import Scenario

MOST_CHARACTERS = 4000
_TEXTS = ("system", "user", "tool", "aside", "compact", "reply", "reasoning", "content", "description")
_NAMES = ("chat", "name")
_SETTINGS = ("runtime", "flags")


class _HoldsText(Exception):
    """In a place where no made-up words can stand for it."""


def lines(scenario: Scenario, *, is_private: bool) -> list[str] | None:
    """A private one has fillers in place of its text. None if that cannot be done, or it is too long."""
    data = scenario.model_dump(mode="json", exclude_defaults=True)
    if is_private:
        data.pop("description", None)
        try:
            data = _without_text(data, "", Anonymizer(), {})
            Scenario.model_validate(data)  # not every text takes a filler
        except (_HoldsText, ValidationError):
            return None
    steps = data.pop("steps")
    shown = [
        *(_flow({key: value})[1:-1] for key, value in data.items()),
        "steps:",
        *(f"- {_flow(each)}" for each in steps),
    ]
    return shown if sum(map(len, shown)) <= MOST_CHARACTERS else None


def _flow(value: Any) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, width=1 << 30).strip()


def _without_text(value: Any, key: str, names: Anonymizer, seeds: dict[str, int]) -> Any:
    if isinstance(value, dict):
        if key == "request" or (key != "body" and not value.keys() <= _words_of_the_format()):
            raise _HoldsText
        return {name: _without_text(each, name, names, seeds) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_text(each, key, names, seeds) for each in value]
    if not isinstance(value, str) or not value or key in _SETTINGS:
        return value
    if key in _TEXTS:
        return {"filler": len(value.encode()), "seed": seeds.setdefault(value, 1000 + len(seeds))}
    if key in _NAMES:
        return names.name(value)
    if value not in _words_of_the_format():
        raise _HoldsText
    return value


@functools.cache
def _words_of_the_format() -> set[str]:
    """Its keys, and the values that they offer."""

    def words(part: Any) -> set[str]:
        if isinstance(part, dict):
            return {*part.get("properties", ()), *map(str, part.get("enum", ()))}.union(*map(words, part.values()))
        return set().union(*map(words, part)) if isinstance(part, list) else set()

    return words(Scenario.model_json_schema())
