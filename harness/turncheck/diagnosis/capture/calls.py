"""Which call `serve` makes. A real agent carries it out, so by default it only asks for something that is not there."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from turncheck.apis.bodies import Body, Json

CALLS_IN_A_ROW = 2
_READS = (
    "read view glob grep find lookup look list ls search get show describe count calculate calculator weather".split()
)
_DOES_MORE = frozenset(
    """and or then replace write edit update set delete remove clear reset add create append move run exec execute send
    pop apply approve approval web http url internet online browser page fetch user""".split()
)
_REACHES_OUT = re.compile(r"ur[il]|host|endpoint|command|cmd|script|code$|sql|action|operation|method", re.I)
_SHELLS = frozenset("bash shell sh terminal exec_command shell_command run_shell_command execute_command".split())
_COMMAND_KEYS = ("command", "cmd")
_DEEPEST = 8


class Call(NamedTuple):
    name: str
    arguments: Json


def is_due(body: Body) -> bool:
    """Agents put reminders between results, so calls are counted from the last answer on."""
    return bool(body.tools) and _calls_so_far(body) < CALLS_IN_A_ROW and body.raw.get("tool_choice") not in _NO_CALL


_NO_CALL = ("none", {"type": "none"})


def choose(body: Body, allowed: Mapping[str, Json | None]) -> Call | None:
    """`allowed` are the tools that the user named, each with any arguments that were given."""
    word = f"turncheck-probe-{_calls_so_far(body) + 1}"  # agents stop a model that repeats itself
    schemas = {tool["name"]: tool["parameters"] for tool in body.tools}
    if named := next((each for each in allowed if each in schemas), None):
        given = allowed[named]
        return Call(named, _arguments(schemas[named], word) if given is None else given)
    reading = [name for name, schema in schemas.items() if _only_reads(name, schema)]
    if reading:
        name = min(reading, key=lambda each: _READS.index(_words(each)[0]))
        return Call(name, _arguments(schemas[name], word))
    for name, schema in schemas.items():
        key = next((each for each in _COMMAND_KEYS if each in _required(schema)), None)
        if name.lower() in _SHELLS and key:
            arguments = _arguments(schema, word)
            return Call(name, arguments | {key: ["echo", word] if arguments[key] != word else f"echo {word}"})
    return None


def _calls_so_far(body: Body) -> int:
    replies = [each for each in reversed(body.messages) if each.role == "assistant"]
    return next((count for count, each in enumerate(replies) if not each.calls), len(replies))


def _words(name: str) -> list[str]:
    """Without an MCP server's prefix."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.split(r"__|\.", name)[-1]).lower()) or [""]


def _only_reads(name: str, schema: Json) -> bool:
    words = _words(name)
    return words[0] in _READS and not _DOES_MORE & {*words} and not any(map(_REACHES_OUT.search, _required(schema)))


def _required(schema: Any) -> list[str]:
    names = schema.get("required") if isinstance(schema, dict) else None
    return [each for each in names if isinstance(each, str)] if isinstance(names, list) else []


def _arguments(schema: Json, word: str) -> Json:
    def value(own: Any, depth: int) -> Any:
        if not isinstance(own, dict) or depth > _DEEPEST:
            return word
        if isinstance(reference := own.get("$ref"), str):
            known = schema.get("$defs") or schema.get("definitions")
            return value(known.get(reference.rpartition("/")[2]) if isinstance(known, dict) else None, depth + 1)
        for key in ("enum", "anyOf", "oneOf", "allOf"):
            if isinstance(choices := own.get(key), list) and choices:
                return choices[0] if key == "enum" else value(choices[0], depth + 1)
        kinds = own.get("type")
        match kinds[0] if isinstance(kinds, list) and kinds else kinds:
            case "object":
                return fields(own, depth + 1)
            case "array":
                return [value(own.get("items"), depth + 1)]
            case "integer" | "number":
                return own.get("minimum") if isinstance(own.get("minimum"), int) and own["minimum"] > 1 else 1
            case "boolean":
                return False
        return own.get("const", word)

    def fields(own: Json, depth: int) -> Json:
        properties = own.get("properties")
        return {
            name: value(properties.get(name) if isinstance(properties, dict) else None, depth)
            for name in _required(own)
        }

    return fields(schema, 0)
