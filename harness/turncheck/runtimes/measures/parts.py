"""The fields of a turn's response, each with its type. `answers` holds a route and a text for each request."""

import json
import re
from typing import Any


def measure(answers: list[tuple[str, str]]) -> Any:
    text = answers[0][1]
    events = re.findall(r"^data: *(\{.*)", text, re.MULTILINE)
    try:
        return sorted(fields([json.loads(each) for each in events or [text]], ""))
    except ValueError:
        return None


def fields(value: Any, path: str) -> set[str]:
    """An event or an item is named by its own `type`."""
    if isinstance(value, list):
        below = [fields(each, f"{path}[{each.get('type', '') if isinstance(each, dict) else ''}]") for each in value]
    else:
        below = [fields(each, f"{path}.{key}") for key, each in value.items()] if isinstance(value, dict) else []
    return {f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"}.union(*below)
