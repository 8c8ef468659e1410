"""JSON Schemas that use each keyword, with values on both sides of what each allows."""

from typing import Any, NamedTuple

Json = dict[str, Any]


class Sample(NamedTuple):
    schema: Json
    valid: list[Any]
    invalid: list[Any]


def _string(**keywords: Any) -> Json:
    return {"type": "string", **keywords}


def _integer(**keywords: Any) -> Json:
    return {"type": "integer", **keywords}


def _array(**keywords: Any) -> Json:
    return {"type": "array", **keywords}


def _object(*required: str, **keywords: Any) -> Json:
    return {"type": "object", **({"required": list(required)} if required else {}), **keywords}


_TEXT, _WHOLE = _string(), _integer()
_A, _B = _object("a", properties={"a": _TEXT}), _object("b", properties={"b": _WHOLE})
# References lead here. Whoever nests a sample puts these at the root of the whole schema.
DEFINITIONS = {
    "word": _string(enum=["x", "y"]),
    "alias": {"$ref": "#/$defs/word"},
    "a b.c": _WHOLE,
    "node": _object(properties={"next": {"$ref": "#/$defs/node"}}, additionalProperties=False),
}
SAMPLES = [
    Sample(_TEXT, ["a\tb/", "\U0001f642\u00e9", ""], [1]),
    Sample(_string(minLength=2, maxLength=3), ["ab", "\u00e9\u691c\n"], ["a", "abcd"]),
    Sample(_string(maxLength=0), [""], ["a"]),
    Sample(_string(maxLength=100_000), ["abc"], []),
    Sample(_string(minLength=1, maxLength=1990), ["abc"], [""]),
    Sample(_string(enum=["a", "ab", 'q"\\', "\u00e9 ]-"]), ["ab", 'q"\\', "\u00e9 ]-"], ["b"]),
    Sample({"enum": [1, "1", None, True, [2]]}, ["1", 1, None], [2]),
    Sample({"const": "on"}, ["on"], ["off"]),
    Sample({"const": ["a"]}, [["a"]], [["b"]]),
    Sample(_string(pattern=r"^(?:ab|c)+[0-9]{2,3}x?$"), ["abc12", "c123x"], ["ab1"]),
    Sample(_string(pattern=r"^\d+\.\w\s[^a-c\]\-]$"), ["12.a z"], ["a.a z"]),
    Sample(_string(pattern=r"^[\d_-]*\/\(a\)\|.{0,2}$"), ["1_-/(a)|zz"], ["x"]),
    Sample(_string(pattern="^(a(b|\u00e9)*)?[.^$]\\\\?$"), ["ab\u00e9.", "$"], ["b."]),
    Sample(_string(pattern=r"^(?=.*a)[a-z]+?\b$"), ["ba"], []),
    Sample(_string(pattern="b+"), ["abba"], []),
    Sample(_string(format="date"), ["2024-02-29"], ["2024-13-01"]),
    Sample(_string(format="date-time"), ["2024-02-29T23:59:59.123+01:00"], []),
    Sample(_string(format="time"), ["00:00:00Z"], []),
    Sample(_string(format="uuid"), ["123e4567-E89b-12d3-a456-426614174000"], ["123"]),
    Sample(_string(format="uri", description="Where.", default="", title="A"), ["a:b"], []),
    Sample(_WHOLE, [0, -7, 1234567890123456], ["1", 1.5]),
    Sample(_integer(minimum=-15, maximum=120), [-15, -9, 0, 99, 120], [-16, 121]),
    Sample(_integer(exclusiveMinimum=9, exclusiveMaximum=100), [10, 99], [9, 100]),
    Sample(_integer(minimum=1), [1, 100_000], [0]),
    Sample(_integer(maximum=-10), [-10, -345], [-9]),
    Sample(_integer(minimum=0.5, maximum=2.0**53), [1, 2**40], []),
    Sample({"type": "number", "minimum": 0}, [0.25, 3, 1.5e20], ["1"]),
    Sample({"type": "boolean"}, [True, False], [0]),
    Sample({"type": "null"}, [None], [0]),
    Sample({"type": ["integer", "null"]}, [None, 3], ["a"]),
    Sample({"type": ["string", "null"], "maxLength": 2}, ["ab"], [1]),
    Sample({"type": ["array", "object"], "items": _WHOLE}, [[1], {}], [["a"]]),
    Sample({"type": ["array", "object", "string"]}, [[1, 2], {"a": 1, "b": [2, 3]}], [1]),
    Sample({}, [[1, {"a": None}], 2], []),
    Sample({"description": "Anything."}, [{"a": 1}, True], []),
    Sample({"anyOf": [_TEXT, {"type": "null"}], "default": None}, ["a b"], [1]),
    Sample({"anyOf": [{"const": "a"}, _WHOLE]}, ["a", 5], ["b"]),
    Sample({"oneOf": [_A, _B]}, [{"a": "x"}, {"b": 1}], [{"b": "x"}]),
    Sample({"allOf": [_A, _B]}, [{"a": "x", "b": 1}], [{"a": "x"}]),
    Sample({"allOf": [{"$ref": "#/$defs/word"}]}, ["x"], ["z"]),
    Sample({"$ref": "#/$defs/alias"}, ["y"], ["z"]),
    Sample({"$ref": "#/$defs/a b.c"}, [4], ["z"]),
    Sample({"$ref": "#/$defs/node"}, [{"next": {"next": {}}}], [{"next": 1}]),
    Sample(_array(), [[], [1, "a", [None]]], [{}]),
    Sample(_array(items={}), [[1, "a"]], []),
    Sample(_array(items=_TEXT, minItems=2, maxItems=3), [["a", "b"], ["a", "it's", "]"]], [["a"], ["a"] * 4]),
    Sample(_array(items=_WHOLE, maxItems=0), [[]], [[1]]),
    Sample(_array(items=_array(items=_A), maxItems=5000), [[[{"a": "x"}], []]], [[[1]]]),
    Sample(_array(prefixItems=[_WHOLE, _TEXT]), [[1, "a"]], [["a", 1]]),
    Sample(_object(), [{}, {"a": {"b": [True]}}], [[]]),
    Sample(_object(properties={}, additionalProperties=False), [{}], [{"a": 1}]),
    Sample(_object(additionalProperties=_WHOLE), [{"a": 1, 'b"': 2}], [{"a": "x"}]),
    Sample(_A | {"additionalProperties": True}, [{"a": "x", "ab": 1}], [{"ab": 1}, {"a": 1}]),
    Sample(_object(properties=dict.fromkeys("abc", _WHOLE)), [{}, {"b": 1}, {"a": 1, "c": 2}], [{"a": "x"}]),
    Sample({"properties": {"type": _TEXT, "$ref": _WHOLE}}, [{"type": "x", "$ref": 1}], [{"type": 1}]),
    Sample(
        _object("a-b", "a_b", "\u00e9", properties={"a-b": _WHOLE, "a_b": _TEXT, "\u00e9": {"type": "boolean"}}),
        [{"a-b": 1, "a_b": "x", "\u00e9": True}],
        [{"a-b": "x", "a_b": "x", "\u00e9": True}],
    ),
]
# Each way of joining schemas, around each kind of schema.
SAMPLES += [
    Sample(
        {way: [inner.schema, {"type": inner.schema["type"] if way == "allOf" else "null"}]}, inner.valid, inner.invalid
    )
    for way in ("allOf", "anyOf", "oneOf")
    for inner in (
        Sample(_string(maxLength=2), ["ab"], [1]),
        Sample(_integer(maximum=9), [5], ["a"]),
        Sample(_array(items=_WHOLE), [[1]], [1]),
    )
]


def holding(properties: dict[str, Json]) -> Json:
    """An object with these properties, all of them required."""
    uses_references = "#/$defs" in repr(properties)
    return _object(*properties, properties=properties) | ({"$defs": DEFINITIONS} if uses_references else {})
