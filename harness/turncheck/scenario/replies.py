"""Generates what a model may write: well-formed replies with awkward texts and values, and sloppy ones.

Every choice is left to a `Pick`, as in `generator`, so that a seed gives the same replies on every machine.
"""

import itertools
import json
import random
import re
from collections.abc import Callable, Sequence
from typing import Any

from turncheck.runtimes.feature import Choice, Pick
from turncheck.scenario import schemas
from turncheck.scenario.schema import Scenario

Json = dict[str, Any]

_EDGES = ("", " ", "    ", "\n", "\t", "\n\n", " \n")
_CODE = ("def f():\n  pass", "if (a) {", "}]", "a, b=1)", "a\r\nb", "```")
_QUOTES = ('say "hi"', "it's", """'" True""", "C:\\new\\u1", "\\", '"\\"')
_OTHERS = (
    # Other scripts, and characters that need an escape
    *("é", "検索", "🙂", "e\u0301", "\u00a0x", "\u2028x", "\x1b[0m", "&amp;", "%s"),
    # What looks like the start of a marker, or of a call
    *("<", "</", "<b>x</b>", "<|", "<tool", "</think", "<functional>", "</param", "[TOOL", '{"name"', "to=x", ">>"),
)
_LIKE_VALUES = ("", "42", "null", "True", "None", '{"a": 1}', "[1]", "007")
_MARKERS = ("<think>", "</think>", "<tool_call>", "</tool_call>", "</parameter>", "</function>")
_NUMBERS = (0, -3, 12, 2**53 + 1)
_FRACTIONS = (0.5, -1.25, 1e-15, 3)
_STRING, _INTEGER = {"type": "string"}, {"type": "integer"}
# Each tool's required parameters, and its optional ones. One name is the start of another.
_TOOLS: dict[str, tuple[Json, Json]] = {
    "edit": ({"old": _STRING, "new": _STRING}, {"line": _INTEGER}),
    "edit_all": (
        {"rows": {"type": "array", "items": {"type": "object", "properties": {"k": _STRING}}}, "x": {"type": "number"}},
        {"meta": {"type": "object"}},
    ),
    "set-mode": (
        {"mode": {"type": "string", "enum": ["on", "1", "a b"]}, "all": {"type": "boolean"}},
        {"n": _INTEGER},
    ),
    "now": ({}, {}),
    "note": (
        {"text": {"type": ["string", "null"]}},
        {"to": {"anyOf": [_INTEGER, {"type": "array", "items": _STRING}]}},
    ),
}
_USUAL_TOOLS = [name for name in _TOOLS if name != "note"]  # some templates cannot print a parameter of several types
_FORMAT = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "pattern": "^[a-c]{2}-\\d+$"},
        "n": {"type": "integer", "minimum": -5, "maximum": 120},
        "tags": {"type": "array", "items": {"$ref": "#/$defs/tag"}, "minItems": 1, "maxItems": 2},
    },
    "required": ["id", "n", "tags"],
    "$defs": {"tag": _STRING},
}
_SLIPS = ("drop", "repeat", "swap", "cut", "end")
_SLOPPY_REPLIES, _DROPPED_MARKERS, _DROPPED_TOKENS = 2, 3, 56
_MOST_FRAGMENTS = 8
_TYPED_TOOLS = -(-len(schemas.SAMPLES) // 5)
# With a field of its own, a reply is compared between the sides, and not demanded of one.
_UNJUDGED: Json = {"body": {"tool_choice": "auto"}}
_WORDY = {"reasoning": "Hm, let me think. " * 4, "text": "So é検 then STOP and more"}
_NUMBERED: Json = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schemas.holding({"n": _INTEGER})}}
_DEMANDS: tuple[Json, ...] = (
    {"body": {"response_format": _NUMBERED}},
    {"body": {"stop": ["then", "検 t", "STOPS"]}},
    {"body": {"reasoning_format": "none"}},
    {"body": {"thinking_budget_tokens": 2, "reasoning_budget_message": "Enough"}},
    {"body": {"reasoning_budget_tokens": 0, "reasoning_budget_message": "Enough"}},
    {"body": {"tool_choice": "none"}},
    {"body": {"tool_choice": "required"}},
    {"body": {"parallel_tool_calls": False}},
    {"thinking": False},
    {"tools": 0},
)
# Its first value ends as a closing tag begins, so that a search for that tag has to start again.
_PLAIN: Json = {"user": "Go.", "keep": False, "call": {"name": "edit", "arguments": {"old": "a<", "new": "b"}}}


def named(name: str) -> Scenario:
    """A template's name. It may end in +SEED for other replies, or in one of `EXHAUSTIVE`."""
    template, _, suffix = name.rpartition("+")
    if template and suffix in EXHAUSTIVE:
        return _with_steps(template, EXHAUSTIVE[suffix]())
    draw = random.Random(name).random  # the one method whose sequence Python promises to keep

    def pick(*choices: Choice) -> Choice:
        return choices[int(draw() * len(choices))]

    return scenario(re.sub(r"\+\d+\Z", "", name), pick)


def scenario(template: str, pick: Pick) -> Scenario:
    """A tool loop whose replies are sent back, and then single replies. Most are asked for whole, and streamed."""
    loop: list[Json] = [
        {"user": "Go.", "says": _words(pick, ("",)) | {"text": ""}, "call": _call("edit", pick)},
        {"tool": "Done.", "says": _words(pick, ("",))},
        {"user": "Go on.", "says": _words(pick), "call": _call("edit_all", pick)},
    ]
    singles: list[Json] = [
        {"says": _words(pick), "call": [_call(each, pick) for each in pick(("set-mode", "now"), ("now", "set-mode"))]},
        _with_options(pick),
    ]
    for _ in range(_SLOPPY_REPLIES):
        slips = [_slip(pick) for _ in range(pick(1, 1, 2))]
        singles.append({"says": _words(pick) | {"slips": slips}, "call": _calls(pick)})
    steps = [step for each in loop for step in _whole_and_streamed(each | {"chat": "loop"}, keep=True)]
    steps += [step for each in singles for step in _whole_and_streamed({"user": "Go."} | each, keep=False)]
    steps += _every_fragment()
    steps += _drops(_DROPPED_MARKERS, at_marker=True)
    steps += _sloppy_answers()[:2]
    steps.append({"user": "Go.", "says": _words(pick, _EDGES[1:]), "tools": 0, "keep": False})
    steps.append({"user": "Go.", "says": _words(pick), "call": _call("note", pick), "tools": [_tool("note")]})
    return _with_steps(template, steps)


def _every_fragment() -> list[Json]:
    """So that no draw decides whether code and quotes are tried. Neighbours might cancel, and go to different calls."""
    texts = [" ".join((*_CODE, *_QUOTES)[start::2]) for start in range(2)]
    calls = [{"name": "edit", "arguments": {"old": each, "new": "b"}} for each in texts]
    return [step for each in calls for step in _whole_and_streamed(_PLAIN | {"says": {}, "call": each}, keep=False)]


def _drops(count: int, *, at_marker: bool) -> list[Json]:
    """Evenly spread over one plain reply, since parsers are often changed to forgive what a model leaves out."""
    slips = [{"kind": "drop", "at": (number + 0.5) / count, "at_marker": at_marker} for number in range(count)]
    return [_PLAIN | {"says": {"reasoning": "Hm", "text": "So", "slips": [each]}} for each in slips]


def _inserts(text: str, in_a_call: int, in_an_answer: int = 0) -> list[Json]:
    """Models put space, or words, where a template has none. The numbers are of places."""

    def says(count: int) -> list[Json]:
        slips = ({"kind": "insert", "at": (number + 0.5) / count, "text": text} for number in range(count))
        return [{"says": {"reasoning": "Hm", "text": "So", "slips": [each]}} for each in slips]

    answer = {"user": "Go.", "keep": False, "tools": 0}
    return [*(_PLAIN | each for each in says(in_a_call)), *(answer | each for each in says(in_an_answer))]


def with_fragments(template: str, fragments: Sequence[str]) -> Scenario:
    """Each at the edges of the syntax, and within each text, where it also follows its own start and is cut short."""
    steps: list[Json] = []
    for rank, each in enumerate([*fragments, " Hm"][:_MOST_FRAGMENTS]):
        steps += _inserts(each, *((16, 8) if rank < _MOST_FRAGMENTS / 2 else (0, 8)))
        for text in (f"a{each[:1]}{each}b", f"{each} a {each[:-1]}"):
            call = {"name": "edit", "arguments": {"old": text, "new": "b"}}
            says: list[Json] = [{"says": {part: text}, "call": []} for part in ("reasoning", "text")]
            steps += [_PLAIN | _UNJUDGED | one | {"stream": True} for one in (*says, {"says": {}, "call": call})]
    return _with_steps(template, steps, ["edit"])


def _sloppy_answers() -> list[Json]:
    """Without a call, and with and without tools, since a parser has other rules for each."""
    slips: list[Json] = [{"kind": "garble", "at": each} for each in (0.2, 0.99)]
    slips += [
        {"kind": kind, "at": each / 4, "at_marker": True} for kind in ("stray", "repeat", "drop") for each in range(4)
    ]
    slips += [{"kind": "drop", "at": (each + 0.5) / 12} for each in range(12)]
    says = [{"reasoning": "Hm", "text": "So, yes", "slips": [each]} for each in slips]
    plain = {"user": "Go.", "keep": False}
    return [plain | {"says": each, "tools": 0} for each in says] + [plain | {"says": each} for each in says[:14]]


def _shapes() -> list[Json]:
    """Each part of a reply with and without the others, and each demand that a request can make of one."""
    edit, words = _PLAIN["call"], {"reasoning": "Hm", "text": "So"}
    _, *orders = itertools.permutations({"old": "a", "new": "b", "line": 1}.items())
    reordered = [{"name": "edit", "arguments": dict(each)} for each in orders]
    sorted_backwards = {"name": "edit_all", "arguments": {"meta": {}, "rows": [], "x": 1}}
    steps: list[Json] = [
        {"says": says, "call": calls}
        for says in ({}, {"reasoning": "Hm"}, {"text": "So"})
        for calls in ([], [edit], [{"name": "now", "arguments": {}}] * 3)
    ]
    steps[0] |= _UNJUDGED  # it says nothing at all
    steps += [{"says": words, "call": sorted_backwards} | _UNJUDGED]
    steps += [{"says": words, "thinking": False, "call": each} for each in ([], [edit])]
    bare = [{"name": "now", "parameters": {}}, _tool("edit")]
    steps += [{"says": words, "call": {"name": "now", "arguments": {}}, "tools": bare} | _UNJUDGED]
    steps += [{"says": {}, "call": edit, "tools": tools} | _UNJUDGED for tools in (0, bare[:1])]  # it was not offered
    steps += [_demanding(each)[0] for each in _DEMANDS]
    steps.append({"says": _WORDY, "body": {"tool_choice": "required"}})
    few = {"user": "Go.", "keep": False, "tools": [_tool(name) for name in ("edit", "edit_all", "now")]}
    pairs = [step for both in itertools.combinations(_DEMANDS, 2) for step in _demanding(*both)]
    singles = [step for each in steps for step in _whole_and_streamed(few | each, keep=False)]
    singles += [few | {"says": words, "call": each} | _UNJUDGED for each in reordered]
    return singles + [few | each for each in (*_demanding(_DEMANDS[0])[1:], *pairs)]


def _demanding(*demands: Json) -> list[Json]:
    """Replies that go against those, and for a format also replies that keep it. None if they exclude each other."""
    bodies = [each.get("body", {}) for each in demands]
    body = {key: value for each in bodies for key, value in each.items()}
    step = (
        _UNJUDGED | {key: value for each in demands for key, value in each.items()} | ({"body": body} if body else {})
    )
    if len(body) < sum(map(len, bodies)) or ("tools" in step and body.keys() & {"tool_choice", "parallel_tool_calls"}):
        return []
    if "response_format" not in body:
        return [step | {"says": _WORDY, "call": [] if "tools" in step else [_PLAIN["call"]] * 2}]
    texts = [form.format(value) for value in ('{"n": 1}', '{"n": "x"}') for form in ("{}", "```json\n{}\n```")]
    return [step | {"says": {"reasoning": "Hm", "text": each}} for each in texts]


def _typed_calls() -> list[Json]:
    """A value of each schema as an argument. A server has only one way to refuse a call, so wrong ones go singly."""
    steps = []
    for start in range(_TYPED_TOOLS):
        samples = dict(zip(("a", "a-b", "name", "type", "a.b"), schemas.SAMPLES[start::_TYPED_TOOLS], strict=False))
        tool = {"name": "put.it", "parameters": schemas.holding({key: each.schema for key, each in samples.items()})}
        first, last = ({key: each.valid[index] for key, each in samples.items()} for index in (0, -1))
        wrong = [first | {key: each.invalid[0]} for key, each in samples.items() if each.invalid][:1]
        steps += [
            {"user": "Go.", "keep": False, "says": {}, "tools": [tool], "call": {"name": "put.it", "arguments": each}}
            | _UNJUDGED
            for each in (first, *wrong, last)
        ]
        steps.append(steps[-1] | {"says": {"slips": [{"kind": "spread", "at": 0}]}})
    return steps


def formats() -> Scenario:
    """Each schema as the format of a reply that keeps it, and of one that tries to break it."""
    steps = []
    for sample in schemas.SAMPLES:
        wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": schemas.holding({"v": sample.schema})}}
        texts = [json.dumps({"v": each}, ensure_ascii=False) for each in (*sample.valid, *sample.invalid)]
        plain = {"user": "Go.", "keep": False, "tools": 0, "thinking": False, "body": {"response_format": wanted}}
        steps += [plain | {"says": {"text": each}} for each in texts]
    schema = _NUMBERED["json_schema"]["schema"]
    spellings = [{"response_format": {"type": each, "schema": schema}} for each in ("json_schema", "json_object")]
    spellings += [{"json_schema": schema}, {"response_format": {"type": "json_object"}}]
    texts = ['{"n": 1}', '{"n": "x"}', "[1]", "So"]
    steps += [plain | {"body": body, "says": {"text": each}} for body in spellings for each in texts]
    return _with_steps(None, steps)


EXHAUSTIVE: dict[str, Callable[[], list[Json]]] = {
    "shapes": _shapes,
    "schemas": _typed_calls,
    "drops": lambda: _drops(_DROPPED_TOKENS, at_marker=False),
    "inserts": lambda: [*_inserts("\n", 16, 8), *_inserts(" ", 8), *_inserts("Hm", 16), *_sloppy_answers()],
}


def _with_steps(template: str | None, steps: list[Json], tools: Sequence[str] = _USUAL_TOOLS) -> Scenario:
    return Scenario.model_validate(
        {
            "version": 1,
            "description": "Generated replies in a real template's syntax, whole and streamed.",
            "model": "attention",
            "template": template,
            "server": {"context": 16384},
            "thinking": True,
            "preserve_thinking": True,
            "tools": [_tool(name) for name in tools],
            "steps": steps,
        }
    )


def _whole_and_streamed(step: Json, *, keep: bool) -> list[Json]:
    return [step | {"keep": False}, step | {"stream": True, "keep": keep}]


def _tool(name: str) -> Json:
    required, optional = _TOOLS[name]
    parameters = {"type": "object", "properties": required | optional, "required": list(required)}
    return {"name": name, "description": "A tool.", "parameters": parameters}


def _with_options(pick: Pick) -> Json:
    """A request that changes the grammar or the parser."""
    kind = pick("no thinking", "format", "format", "required", "no calls", "raw reasoning", "marker")
    if kind == "format":
        value = {"id": pick("ab-1", "cc-90"), "n": pick(-5, 0, 99, 120), "tags": [_text(pick)]}
        wanted = {"type": "json_schema", "json_schema": {"name": "answer", "schema": _FORMAT}}
        text = json.dumps(value, ensure_ascii=pick(False, True))
        return {"says": _words(pick) | {"text": text}, "body": {"response_format": wanted, "tool_choice": "none"}}
    if kind == "marker":
        call = {"name": "edit", "arguments": {"old": f"a {pick(*_MARKERS)} b", "new": pick(*_MARKERS)}}
        return {"says": _words(pick), "call": call}
    options: dict[str, Json] = {
        "no thinking": {"thinking": False},
        "required": {"body": {"tool_choice": "required"}},
        "no calls": {"body": {"tool_choice": "none"}},
        "raw reasoning": {"body": {"reasoning_format": "none"}},
    }
    return {"says": _words(pick), "call": _calls(pick)} | options[kind]


def _slip(pick: Pick) -> Json:
    return {"kind": pick(*_SLIPS), "at": pick(*range(100)) / 100, "tokens": pick(1, 1, 1, 2, 5)}


def _calls(pick: Pick) -> list[Json]:
    return [_call(pick(*_USUAL_TOOLS), pick) for _ in range(pick(1, 1, 1, 0))]


def _call(name: str, pick: Pick) -> Json:
    required, optional = _TOOLS[name]
    given = required | {key: schema for key, schema in optional.items() if pick(False, True, True)}
    return {"name": name, "arguments": {key: _value(schema, pick) for key, schema in given.items()}}


def _value(schema: Json, pick: Pick) -> Any:
    if "enum" in schema:
        return pick(*schema["enum"])
    if "anyOf" in schema:
        return _value(pick(*schema["anyOf"]), pick)
    match pick(*schema["type"]) if isinstance(schema["type"], list) else schema["type"]:
        case "string":
            return _text(pick) if pick(False, True, True, True, True) else pick(*_LIKE_VALUES)
        case "integer":
            return pick(*_NUMBERS)
        case "number":
            return pick(*_FRACTIONS)
        case "boolean":
            return pick(False, True)
        case "array":
            return [_value(schema["items"], pick) for _ in range(pick(1, 1, 1, 2, 0))]
        case "object" if "properties" in schema:
            return {key: _value(each, pick) for key, each in schema["properties"].items()}
        case "object":
            return {"a": pick(None, [], [True, {}]), "b c": _text(pick)}
    return None


def _text(pick: Pick) -> str:
    """A sample is small, so each text has something of each kind."""
    fragments, first = [pick(*each) for each in (_CODE, _QUOTES, _OTHERS)], pick(0, 1, 2)
    return pick(*_EDGES) + " ".join(fragments[first:] + fragments[:first]) + pick(*_EDGES)


def _words(pick: Pick, edges: Sequence[str] = ("", *_EDGES)) -> Json:
    def prose(first_word: str) -> str:
        return f"{pick(*edges)}{first_word} {_text(pick).strip()}{pick(*edges)}"

    return {"reasoning": prose("Hm"), "text": prose("So")}
