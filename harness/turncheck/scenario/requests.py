"""Requests in each shape and with each option that clients send. A server may refuse one, if both sides do."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from turncheck.scenario import schemas

Json = dict[str, Any]

_CHAT, _MESSAGES, _RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
EDITED = "+edited"  # ends the name of a scenario that is made from a change's literals
_LONG_RUN = 100_000  # bytes
_QUERY = schemas.holding({"query": {"type": "string", "description": "What to find."}})


def _says(role: str, content: Any, **more: Any) -> Json:
    return {"role": role, "content": content, **more}


def _parts(*texts: str, kind: str = "text") -> list[Json]:
    return [{"type": kind, "text": each} for each in texts]


def _tools(**function: Any) -> list[Json]:
    return [{"type": "function", "function": {"name": "find", **function}}]


def _calls(*arguments: Any, content: Any = "", **more: Any) -> Json:
    calls = [
        {"id": f"id{number:07}", "type": "function", "function": {"name": "find", "arguments": each}}
        for number, each in enumerate(arguments)
    ]
    return _says("assistant", content, tool_calls=calls, **more)


def _result(content: Any = "The result.", number: int = 0, **more: Any) -> Json:
    return _says("tool", content, tool_call_id=f"id{number:07}", **more)


_SYSTEM, _USER, _AGAIN = _says("system", "The rules."), _says("user", "The question."), _says("user", "One more\0é🙂.")
_ANSWER = _says("assistant", "The answer.", reasoning_content="The thought.")
_FIND, _ASKED = _tools(description="Finds.", parameters=_QUERY), '{"query": "first"}'
_TYPED = json.dumps({"query": ' a\n"é" ', "n": -1.5, "on": True, "no": None, "list": [1, {"items": []}]})
_LOOP = [_USER, _calls(_ASKED, content="Let me see.", reasoning_content="The plan."), _result()]
_CHATS = (
    [_SYSTEM, _USER, _ANSWER, _AGAIN],
    [_SYSTEM],
    [_SYSTEM, _says("system", "More rules."), _USER],
    [_says("developer", "The rules."), _USER],
    [_USER, _ANSWER, _SYSTEM, _AGAIN],
    [_USER, _AGAIN],
    [_ANSWER, _USER],
    [_says("system", _parts("The rules.", "More rules.")), _says("user", _parts("Part one.", "Part two."))],
    [_says("system", ""), _says("user", " \nThe question.\n ", name="Adalbert")],
    [_says("user", []), _says("assistant", _parts("The answer.")), _says("user", "")],
    [_USER, _says("assistant", "<think>The thought.</think>The answer."), _AGAIN],
    [_USER, _ANSWER | {"content": None, "tool_calls": []}, _AGAIN],
)
_LOOPS = (
    [_SYSTEM, *_LOOP],
    [*_LOOP, _ANSWER, _AGAIN],
    [*_LOOP, _AGAIN],
    [_USER, _calls(_TYPED, content=None), _result('{"found": [1, "it"]}', name="find")],
    [_USER, _calls(_ASKED, "{}"), _result("The second.", 1), _result(_parts("Part one.", "Part two."))],
    [_USER, _calls({"query": "first"}, content=_parts("Let me see.")), _result("")],
    [_USER, _calls(""), _result(None)],
    _LOOP[:2],
    [_USER, _calls('{"query": "cut'), _result()],
    [_USER, _calls(_ASKED), _result(), _calls(_TYPED, reasoning_content="The plan."), _result("42")],
)
_BEGUN = (
    _says("assistant", "It is"),
    _says("assistant", "", reasoning_content="So far"),
    _says("assistant", _parts("It ", "is "), reasoning_content="The thought."),
)
_OF_THE_PROMPT: tuple[Json, ...] = (
    *({"chat_template_kwargs": {"enable_thinking": each}} for each in (True, False)),
    *({"reasoning_effort": each} for each in ("none", "low", "high")),
    {"chat_template_kwargs": {"preserve_thinking": True, "preserve_reasoning": True, "clear_thinking": False}},
    {"add_generation_prompt": False},
    {"reasoning_format": "none"},
    {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": _QUERY}}},
)
_DECLARED = (
    _tools(),
    _tools(parameters={"type": "object", "properties": {}}, strict=True),
    *(
        _tools(description='Finds "it".\nIn é.', parameters=schemas.holding(dict(zip("abcdefghi", each, strict=False))))
        for each in ([sample.schema for sample in schemas.SAMPLES[start::8]] for start in range(8))
    ),
)


# The answer then shows the grammar, and all else that the server made of the request.
_WITH_SETTINGS = {"verbose": True, "response_fields": ["generation_settings"]}
_KINDS = {"s": {"type": "string"}, "e": {"enum": ["a", "b"]}, "n": {"type": "number"}, "list": {"type": "array"}}
_SEVERAL = [
    *_tools(parameters={"type": "object", "properties": _KINDS, "required": ["s"]}),
    *_tools(name="find_all"),
]
# A call that is required makes the grammar start at the reply's first token.
_REQUIRED = {"tools": _SEVERAL, "tool_choice": "required"}
_CONSTRAINED: tuple[Json, ...] = (
    {"tools": _SEVERAL},
    *(_REQUIRED | each for each in ({"parallel_tool_calls": False}, *_OF_THE_PROMPT[:2], _OF_THE_PROMPT[7])),
    *(_OF_THE_PROMPT[8] | each for each in ({"tools": _SEVERAL}, *_OF_THE_PROMPT[:2], _OF_THE_PROMPT[7])),
    *(_REQUIRED | {"messages": [_USER, each]} for each in _BEGUN[:2]),
)


def _asking(route: str, body: Json) -> Json:
    body = _WITH_SETTINGS | body if route == _CHAT else body
    return {"route": route, "status": [200, 400, 500], "body": body}


def extremes() -> list[Json]:
    """For a scenario's `then`. A tokenizer that recurses, or backtracks, fails only on a long run of one kind."""
    runs = (each * (_LONG_RUN // len(each.encode())) for each in ("A", "7", " ", "-", "検"))
    return [_asking(f"{_MESSAGES}/count_tokens", {"messages": [_says("user", f"{each}x")]}) for each in runs]


def shapes() -> list[Json]:
    """For a scenario's `then`. They show what a template and the code around it make of each kind of conversation."""
    chat, loop = {"messages": _CHATS[0]}, {"messages": _LOOPS[1], "tools": _FIND}
    bodies: list[Json] = [{"messages": each} for each in (*_CHATS, _LOOP)]
    bodies += [{"messages": each, "tools": _FIND} for each in _LOOPS]
    bodies += [chat | each for each in _OF_THE_PROMPT] + [loop | _OF_THE_PROMPT[5], loop | {"tool_choice": "none"}]
    bodies += [{"messages": [_USER], "tools": each} for each in _DECLARED]
    begun: list[Json] = [{"messages": [_USER, each]} for each in _BEGUN]
    bodies += [*begun, begun[0] | _OF_THE_PROMPT[1], {"messages": [*_LOOP, _BEGUN[0]], "tools": _FIND}]
    # Only a real request compiles the grammar, and gives the parser a reply that the client began.
    sent = [each | {"echo": echo, "stream": echo} for each in begun for echo in (False, True)]
    sent += [{"messages": [_USER], "tools": each, "tool_choice": "required"} for each in _DECLARED[:2]]
    sent += [{"messages": [_USER]} | each for each in _CONSTRAINED]
    return [
        *(_asking("/apply-template", each) for each in bodies),
        *(_asking(_CHAT, each | {"max_tokens": 2, "temperature": 0}) for each in sent),
    ]


_BIASED = {"logit_bias": {"97": 3, "98": 3}}  # so that letters repeat, and penalties have work
_SAMPLING: tuple[Json, ...] = (
    *({"temperature": 0}, {"temperature": 3}, {"seed": 2}, {"top_k": 2}, {"top_k": 0}, {"top_p": 0.3}, {"min_p": 0.6}),
    *({"top_p": 0.01, "min_keep": 3}, {"typical_p": 0.3}, {"top_n_sigma": 0.01}, {"dynatemp_range": 0.9}),
    *(
        {"xtc_probability": 1, "xtc_threshold": 0.01},
        {"mirostat": 1, "mirostat_tau": 1},
        {"mirostat": 2, "mirostat_tau": 1},
    ),
    *({"samplers": ["temperature", "top_k"], "top_k": 2}, {"samplers": "kt", "top_k": 2}, {"samplers": []}),
    *(
        {"samplers": ["adaptive_p"], "adaptive_target": 0.1},
        {"backend_sampling": True, "top_k": 3},
        {"ignore_eos": True},
    ),
    *({"repeat_penalty": 5, "repeat_last_n": each} for each in (-1, 0, 3)),
    *({"presence_penalty": 9}, {"frequency_penalty": 9}, {"dry_multiplier": 9, "dry_allowed_length": 1}),
    {"dry_multiplier": 9, "dry_allowed_length": 1, "dry_penalty_last_n": -1, "dry_sequence_breakers": ["a"]},
    *({"logit_bias": each} for each in ({"99": 50}, [[97, False]], [["c", 50]], {"c": 50})),
    *({"stop": each} for each in ("b", ["zz", "ab", "b"], ["bab"], [], [""])),
    *({"n_predict": each} for each in (0, 1, 3)),
    *({"n_probs": 2}, {"n_probs": 2, "post_sampling_probs": True}, {"n_probs": 9999, "n_predict": 1}, {"n": 2}),
    *(
        {"grammar": 'root ::= [c-e]{2,3} ("x" | [^a-y]) .?'},
        {"json_schema": {"enum": ["a"]}},
        {"timings_per_token": True},
    ),
    dict.fromkeys(("top_k", "top_p", "stop", "seed", "n_probs", "grammar", "lora", "stream_options", "n")),
    *({"top_k": -1}, {"top_p": 2}, {"temperature": -1}, {"top_k": "2"}, {"top_k": 2.0}, {"n_keep": -1}, {"id_slot": 9}),
)
_OF_CHAT: tuple[Json, ...] = (
    *(
        {"max_completion_tokens": 2},
        {"stop": "b"},
        {"n": 2},
        {"logprobs": True, "top_logprobs": 2},
        {"logprobs": False},
    ),
    *({"response_format": {"type": each}} for each in ("text", "json_object")),
    {"json_schema": {"enum": ["a"]}},
    *(
        {"tools": _FIND, "tool_choice": each}
        for each in ("none", "required", {"type": "function", "function": {"name": "find"}})
    ),
    *({"tools": []}, {"tools": None, "tool_choice": None, "response_format": None, "reasoning_effort": None}),
    *({"stream_options": {"include_usage": each}} for each in (True, False)),
    {"return_progress": True, "cache_prompt": False},
    {"model": "another"},
    *({"thinking_budget_tokens": each} for each in (0, 8)),
    *({"reasoning_budget_tokens": 2, "reasoning_budget_message": "Enough."}, *_OF_THE_PROMPT),
)
_USE = {"type": "tool_use", "id": "id0", "name": "find", "input": {"query": "first"}}
_RETURNED = {"type": "tool_result", "tool_use_id": "id0", "content": "The result."}
_THINKS = {"type": "thinking", "thinking": "The plan.", "signature": "x"}
_OFFERED = {"tools": [{"name": "find", "description": "Finds.", "input_schema": _QUERY}]}
_OF_MESSAGES: tuple[Json, ...] = (
    *({"temperature": 0}, {"top_k": 2}, {"top_p": 0.3}, {"stop_sequences": ["b"]}, {"max_tokens": 1}, _OFFERED),
    *(
        {"thinking": each}
        for each in ({"type": "enabled", "budget_tokens": 2}, {"type": "disabled"}, {"type": "adaptive"})
    ),
    *(
        _OFFERED | {"tool_choice": each}
        for each in ({"type": "any"}, {"type": "none"}, {"type": "tool", "name": "find"})
    ),
    *(
        {"system": each}
        for each in ("The rules.", [_parts("The rules.")[0] | {"cache_control": {"type": "ephemeral"}}])
    ),
    *({"output_config": {"effort": "low", "format": {"type": "json_schema", "schema": _QUERY}}}, _OF_THE_PROMPT[1]),
    *({"messages": [_USER, each]} for each in (_BEGUN[0], _SYSTEM)),
    *(
        {"messages": [_USER, _says("assistant", said), _says("user", returned)]}
        for said, returned in (
            ([_THINKS, _USE], [_RETURNED, *_parts("One more.")]),
            (
                [{"type": "redacted_thinking", "data": "x"}, *_parts("One.", "Two."), _USE],
                [_RETURNED | {"is_error": True}],
            ),
            ([_THINKS], _parts("Part one.", "Part two.")),
        )
    ),
)
_CALLED = {"type": "function_call", "call_id": "id0", "name": "find", "arguments": _ASKED}
_OUTPUT = {"type": "function_call_output", "call_id": "id0", "output": "The result."}
_REASONED = {"type": "reasoning", "summary": [], "content": _parts("The plan.", kind="reasoning_text")}
_SAID = {"type": "message", "role": "assistant", "content": _parts("One.", "Two.", kind="output_text")}
_FUNCTIONS = {"tools": [{"type": "function", **_FIND[0]["function"]}]}
_OF_RESPONSES: tuple[Json, ...] = (
    *({"temperature": 0}, {"top_p": 0.3}, {"max_output_tokens": 1}, {"instructions": "The rules."}, _FUNCTIONS),
    *({"reasoning": {"effort": each, "summary": "auto"}} for each in ("none", "high")),
    *(_FUNCTIONS | {"tool_choice": each} for each in ("required", "none", {"type": "function", "name": "find"})),
    {"tools": [{"type": "custom", "name": "patch"}, {"type": "web_search"}], "store": False, "include": ["x"]},
    *({"text": {"format": {"type": "json_schema", "name": "answer", "schema": _QUERY}}}, _OF_THE_PROMPT[1]),
    *(
        {"input": [_USER, *items]}
        for items in (
            [_REASONED, _SAID, _CALLED, _OUTPUT],
            [
                _CALLED,
                _SAID,
                _OUTPUT,
                _REASONED,
                _CALLED,
                _OUTPUT | {"output": _parts("One.", "Two.", kind="input_text")},
            ],
            [_REASONED | {"content": None, "summary": _parts("In short.", kind="summary_text")}, _SAID, _AGAIN],
            [_says("assistant", "The answer."), _AGAIN],
            [_SAID, _says("developer", "The rules."), _AGAIN],
            [_SAID],
        )
    ),
)
_OF_THE_REPLY = ["content", "stop_type", "tokens_predicted"]
_SAMPLED = {"temperature": 1, "seed": 1} | _BIASED
# Each route's plain request, and what is added to it.
_OPTIONS: dict[str, tuple[str, Json, tuple[Json, ...]]] = {
    "completion": ("/completion", {"prompt": "Hi\n\n", "n_predict": 12}, _SAMPLING),
    "completions": (
        "/v1/completions",
        {"prompt": "Hi\n\n", "max_tokens": 12},
        ({"stop": "b"}, {"n": 2}, {"logprobs": 2}),
    ),
    "chat": (_CHAT, {"messages": [_USER], "max_tokens": 12}, _OF_CHAT),
    "messages": (_MESSAGES, {"messages": [_USER], "max_tokens": 12}, _OF_MESSAGES),
    "responses": (_RESPONSES, {"input": [_USER], "max_output_tokens": 12}, _OF_RESPONSES),
}
# No server can serve these as they are meant, and so it should refuse them.
_SENSELESS: tuple[Json, ...] = (
    *({"grammar": each} for each in ('root ::= ("a"', "root ::= other", "root ::= root", 'other ::= "a"')),
    *({"json_schema": each} for each in ({"type": "other"}, {"$ref": "#/none"}, {"type": "string", "pattern": "^(a$"})),
    *({"n": 0}, {"n_predict": "x"}, {"lora": 1}, {"dry_sequence_breakers": 1}, {"n_discard": "x"}, {"n_indent": -1}),
    *({key: "other"} for key in ("continue_final_message", "tool_choice", "reasoning_format", "tools", "n_probs")),
)
# Each flag sets a default, which a request may also give as a field. Some hide others, and so there are several sets.
_DEFAULTS: dict[str, dict[str, Json]] = {
    "defaults": {
        "--temp 1.5": {"temperature": 1.5},
        "--top-k 5": {"top_k": 5},
        "--top-p 0.8": {"top_p": 0.8},
        "--min-p 0.2": {"min_p": 0.2},
        "--repeat-penalty 1.5 --repeat-last-n 8": {"repeat_penalty": 1.5, "repeat_last_n": 8},
        "--presence-penalty 1 --frequency-penalty 0.5": {"presence_penalty": 1, "frequency_penalty": 0.5},
        "--logit-bias 97+3": {"logit_bias": {"97": 3}},
        "--n-predict 20": {"n_predict": 20},
        "--reasoning-budget 3 --reasoning-budget-message Enough": {
            "thinking_budget_tokens": 3,
            "reasoning_budget_message": "Enough",
        },
    },
    "samplers": {
        "--samplers 'dry;top_n_sigma;typ_p;xtc;temperature'": {
            "samplers": ["dry", "top_n_sigma", "typ_p", "xtc", "temperature"]
        },
        "--typical 0.6 --top-n-sigma 1.5": {"typical_p": 0.6, "top_n_sigma": 1.5},
        "--xtc-probability 0.5 --xtc-threshold 0.05": {"xtc_probability": 0.5, "xtc_threshold": 0.05},
        "--dry-multiplier 3 --dry-base 2 --dry-allowed-length 1 --dry-penalty-last-n 9": {
            "dry_multiplier": 3,
            "dry_base": 2,
            "dry_allowed_length": 1,
            "dry_penalty_last_n": 9,
        },
        "--dynatemp-range 0.5 --n-predict 12": {"dynatemp_range": 0.5, "n_predict": 12},
        "--reasoning-effort low --reasoning-format deepseek-legacy": {
            "reasoning_effort": "low",
            "reasoning_format": "deepseek-legacy",
        },
    },
    "raw": {
        "--backend-sampling --n-predict 8": {"backend_sampling": True, "n_predict": 8},
        "--skip-chat-parsing --special --no-reasoning-preserve": {},
    },
    "grammar": {
        "--grammar 'root ::= [x-z]{9}' --n-predict 5": {"grammar": "root ::= [x-z]{9}", "n_predict": 5},
        "--reasoning off": _OF_THE_PROMPT[1],
    },
    "template": {
        "--n-predict 5 --ignore-eos": {"n_predict": 5, "ignore_eos": True},
        """--chat-template-kwargs '{"enable_thinking": false}'""": _OF_THE_PROMPT[1],
        "--no-prefill-assistant": {},
    },
}
OPTIONS = (*_OPTIONS, "pairs", "chat-pairs", "drafts", "schemas", *_DEFAULTS)


def _with_each_option(api: str, streams: Sequence[bool] = (False, True)) -> Iterator[Json]:
    route, plain, options = _OPTIONS[api]
    for stream in streams:
        yield from (_asking(route, _SAMPLED | plain | each | {"stream": stream}) for each in ({}, *options))
    if api in ("completion", "chat"):
        senseless = (_asking(route, _SAMPLED | plain | each) for each in _SENSELESS)
        yield from (each | {"status": [400, 500, 200]} for each in senseless)


def _with_each_pair(api: str, options: Iterable[Json], brief: Json) -> Iterator[Json]:
    """Each option alone, and with each other that has no key in common."""
    route, plain, _ = _OPTIONS[api]
    for one, other in itertools.combinations([{}, *(each for each in options if None not in each.values())], 2):
        if not one.keys() & other.keys():
            yield _asking(route, _SAMPLED | plain | brief | one | other)


def _with_defaults(fields: Iterable[Json]) -> Iterator[Json]:
    said = {key: value for each in fields for key, value in each.items()}
    for api, (route, plain, _) in _OPTIONS.items():
        bare = {key: value for key, value in plain.items() if key in ("prompt", "messages", "input")}
        yield _asking(route, bare) | {"name": api}
        if api in ("completion", "chat"):
            reply = ["content"] if api == "completion" else ["choices"]
            yield _asking(route, bare | said) | {"like": api, "keys": reply}
            numbers = {key: value for key, value in said.items() if type(value) in (int, float)}
            yield from (_asking(route, bare | {key: type(value)(value / 3)}) for key, value in numbers.items())
        yield from (_asking(route, plain | each) for each in ({"top_k": 1}, _OF_THE_PROMPT[0]))
    yield from (_asking(_CHAT, {"messages": each}) for each in (_CHATS[0], [_USER, _BEGUN[0]]))
    yield from (*_with_each_option("chat", [False]), *_with_each_option("messages", [True]))


def _with_each_schema() -> Iterator[Json]:
    route, plain, _ = _OPTIONS["completion"]
    for sample in schemas.SAMPLES:
        wanted = {"json_schema": schemas.holding({"v": sample.schema}), "n_predict": 1}
        yield _asking(route, plain | wanted | {"response_fields": _WITH_SETTINGS["response_fields"]})


def corpus() -> list[Json]:
    """One request of each kind."""
    return [*shapes(), *_with_each_schema(), *(each for api in _OPTIONS for each in _with_each_option(api))]


def following(then: list[Json], description: str, server: Json | None = None, model: str = "attention") -> Json:
    """A scenario that sends these requests after a short chat."""
    return {
        "version": 1,
        "description": description,
        "model": model,
        "server": {"slots": 2, "context": 2048} | (server or {}),
        "long_replies": True,
        "steps": [{"user": "Hi"}, {"user": "Go on."}],
        "then": then,
    }


def options(name: str) -> Json:
    """That of an API or of a set of flags, `pairs`, `chat-pairs`, `schemas`, or `drafts` beside speculation."""
    server: Json = {}
    if name in _DEFAULTS:
        server["flags"] = " ".join(_DEFAULTS[name])
        then = list(_with_defaults(_DEFAULTS[name].values()))
    elif name == "pairs":
        firsts = {frozenset(each): each for each in reversed(_SAMPLING)}.values()
        then = list(_with_each_pair("completion", firsts, {"n_predict": 6, "response_fields": _OF_THE_REPLY}))
    elif name == "chat-pairs":
        then = list(_with_each_pair("chat", _OF_CHAT, {"max_tokens": 6} | _OF_THE_PROMPT[1]))
    elif name == "schemas":
        then = list(_with_each_schema())
    elif name == "drafts":
        server["speculation"] = "self"
        # The model never writes this character by itself, and so its drafts are all wrong.
        body = _OPTIONS["completion"][1] | {"logit_bias": {str(ord("#")): 100}}
        rejected = {"route": "/completion", "body": body, "has": {"timings": {"draft_n_accepted": 0}}}
        then = [rejected, *_with_each_option("completion", [False]), *_with_each_option("chat", [False])]
    else:
        then = list(_with_each_option(name))
    model = "hybrid" if name == "drafts" else "attention"
    return following(then, "One request with each option that clients send.", server, model)
