"""Requests that are one or two edits away from the generated ones, at the keys and values that a change names."""

import copy
import json
import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

from turncheck.builds.literals import Literals
from turncheck.scenario import requests

Json = dict[str, Any]

_MOST_WORDS, _MOST_NAMES = 12, 4
_WORD = re.compile(r"[\w$][\w$.-]*")
_VALUES: tuple[Any, ...] = (None, True, False, 0, 1, 2, -1, 0.5, "", " a b\n", [], {}, ["a"], {"a": 1})
# These keep a request short, and the same on both sides.
_FIXED = frozenset({"max_tokens", "max_output_tokens", "n_predict", "seed", "stream", "verbose", "response_fields"})
# The answer would depend on the clock, or the server would load something.
_NEVER = re.compile(r"t_max_.*|.*(?:url|_data|_ms|_interval|file|path).*|https?", re.I)
# Whether such a request is valid is not known. Only a new failure of the server itself is surely worse.
_STATUSES = [400, 200, 500]

Place = tuple[Any, Any]  # an object and a key, or a list and an index


def of(seeds: Sequence[Json], literals: Literals, count: int) -> list[Json]:
    """For a scenario's `then`. Half of the edits are near the words, where a request has any."""
    texts = [each for each in literals.known if not _NEVER.match(each)][:_MOST_WORDS]
    keys = {key for each in seeds for _, key in _places(each["body"])}
    words = [*filter(_WORD.fullmatch, texts), *[each for each in literals.names if each in keys][:_MOST_NAMES]]
    dice = random.Random(json.dumps(words))
    weights = [1 + sum(20 / rank for rank, word in enumerate(words, 1) if _names(each, word)) for each in seeds]
    found: dict[str, Json] = {}
    for seed in dice.choices(seeds, weights, k=count * 2):
        body = copy.deepcopy(seed["body"])
        for _ in range(dice.choice((1, 1, 2))):
            places = list(_places(body))
            near = [(holder, key) for holder, key in places if key in words or holder[key] in words]
            near += [each for holder, key in near for each in _places(holder[key])]
            if places:
                _edit(*dice.choice(near if near and dice.random() < 1 / 2 else places), words, texts, dice)
        asked = {"route": seed["route"], "status": _STATUSES, "body": body}
        if not has_empty_choices(body):  # llama-server then hangs, and the later requests would show nothing
            found[json.dumps(asked)] = asked
    return list(found.values())[:count]


def scenario(literals: Literals) -> Json:
    return requests.following(of(requests.corpus(), literals, 900), "Edited requests of each API.")


def has_empty_choices(body: Any) -> bool:
    """Whether it asks for several choices of an empty prompt."""
    return isinstance(body, dict) and body.get("prompt") in ("", [], [""], [[]]) and bool(body.keys() & {"n", "n_cmpl"})


def _names(seed: Json, word: str) -> bool:
    return json.dumps(word) in json.dumps(seed["body"])


def _places(value: Any) -> Iterator[Place]:
    if isinstance(value, dict | list):
        for key in [each for each in value if each not in _FIXED] if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def _edit(holder: Any, key: Any, words: Sequence[str], texts: Sequence[str], dice: random.Random) -> None:
    old, other = holder[key], copy.deepcopy(dice.choice([*_VALUES, *words]))
    keys = [each for each in words if each not in _FIXED]
    match dice.choice(("remove", "replace", "alike", "alike", "beside", "beside")):
        case "remove":
            del holder[key]
        case "replace":
            holder[key] = other
        case "beside" if isinstance(holder, list):
            holder.insert(dice.randint(0, len(holder)), copy.deepcopy(old))
        case "beside" if keys:
            target = old if isinstance(old, dict) and dice.random() < 1 / 2 else holder
            target[dice.choice(keys)] = dice.choice((other, other, copy.deepcopy(old)))
        case _:
            holder[key] = _alike(old, texts, dice)


def _alike(value: Any, texts: Sequence[str], dice: random.Random) -> Any:
    """Another that a client might send in its place."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return dice.choice((0, -1, value + 1, value - 1, float(value)))
    if isinstance(value, str):
        text = dice.choice([*texts, "é\n"])
        spellings = (value.upper(), value.replace("_", "-"), value.replace("_", ""))
        others = ("", text, value + text, text + value, [{"type": "text", "text": value}], [value])
        return dice.choice([each for each in (*spellings, *others) if each != value])
    if isinstance(value, list):
        return dice.choice(([], value[::-1], value[1:], *value[:1]))
    return dice.choice(({}, dict(reversed(value.items())), json.dumps(value))) if isinstance(value, dict) else ""
