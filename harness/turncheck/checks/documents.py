"""Compares two JSON answers in full. Only what the table of volatile values names may differ."""

import array
import base64
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turncheck.checks import noise
from turncheck.settings import ALIAS
from turncheck.system.printable import shortened, without_paths

Keys = tuple[str | int, ...]

# The volatile values. Each keeps its type, and ids also keep their prefix and which of them are equal.
IDS = frozenset({"id", "call_id", "item_id", "tool_use_id"})
OF_THE_SERVER = frozenset({"model", "system_fingerprint", "id_task"})
DATES = re.compile(r"created|.*_at")  # these also keep their unit
TIMES = re.compile(r".*_(?:ms|duration|ttft)")
SPEEDS = re.compile(r".*_(?:per_second|tps)")  # null where no time has passed
# These may differ where the sides did different work, which `cost` judges.
DRAFTS = frozenset({"draft_n", "draft_n_accepted"})  # left out where there were none
WORK = DRAFTS | {"cache_n", "prompt_n", "cached_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"}
WORK |= {"tokens_cached", "id_slot", "cache", "processed", "n_written", "n_read"}
# How a server spells its parser and its grammar among a request's settings. `grammars` compares what that allows.
OF_THE_PARSER = frozenset({"grammar", "chat_format"})

_NOT_FINITE = ("inf", "-inf", "nan", "-nan")  # as metrics spell a rate over no time
_CANDIDATES = ("top_logprobs", "top_probs")
_PROBABILITIES = ("logprob", "prob")
_ID_PREFIX = re.compile(r"[a-z]*[g-z][a-z]*[-_]")  # which the start of a UUID is not
_TYPES = {dict: "an object", list: "a list", str: "text", bool: "true or false", int: "a number", float: "a number"}


class Difference(NamedTuple):
    keys: Keys  # that lead to it
    what: str  # without the values, which may be private
    was: Any = None
    now: Any = None
    is_loss: bool = False  # a client that read it can no longer do so

    @property
    def values(self) -> str:
        return f"before {shown(self.was)}" + ("" if self.now is None else f", after {shown(self.now)}")


@dataclass
class Comparer:
    """One is used for all of a response, so that it sees how the ids relate."""

    loose: frozenset[str] = frozenset()  # more keys that need only keep their type
    rounds_alike: bool = True  # the probabilities can be expected to agree
    is_named_by_us: bool = False  # no flag of the user's gives the model another name
    ids: list[tuple[str, str]] = field(default_factory=list)
    added_ids: list[Any] = field(default_factory=list)  # in fields that only the changed side has

    def differences(self, was: Any, now: Any, keys: Keys = ()) -> Iterator[Difference]:
        """An object may gain keys."""
        key = next((each for each in reversed(keys) if isinstance(each, str)), "")
        if _TYPES.get(type(was)) != _TYPES.get(type(now)):
            if not (SPEEDS.fullmatch(key) and None in (was, now)):
                what = f"is {_TYPES.get(type(now), 'null')}, and was {_TYPES.get(type(was), 'null')}"
                is_rate = was in _NOT_FINITE or now in _NOT_FINITE
                yield Difference(keys, what, was, now, is_loss=was not in (None, "", [], {}) and not is_rate)
        elif key in IDS and isinstance(was, str):
            yield from self._id(was, now, keys)
        elif DATES.fullmatch(key) and isinstance(was, int | float) and not was / 2 <= now <= was * 2:
            yield Difference(keys, "is no longer the same kind of time", was, now, is_loss=bool(was))
        elif key == "model" and self.is_named_by_us and str(was).startswith(ALIAS) and not now.startswith(ALIAS):
            yield Difference(keys, "is no longer the server's name for it", was, now, is_loss=True)
        elif key in OF_THE_SERVER | self.loose or DATES.fullmatch(key) or TIMES.fullmatch(key) or SPEEDS.fullmatch(key):
            yield from self._fields(was, now, keys) if isinstance(was, dict) else ()
        elif isinstance(was, dict):
            yield from self._fields(was, now, keys)
        elif isinstance(was, list):
            yield from self._items(was, now, keys)
        elif was != now and not self._is_rounding(key, was, now):
            yield Difference(keys, "differs", was, now)

    def _fields(self, was: dict[str, Any], now: dict[str, Any], keys: Keys) -> Iterator[Difference]:
        self.added_ids += [now[key] for key in IDS & now.keys() - was.keys()]
        for key, value in was.items():
            if key not in now:
                if key not in DRAFTS & self.loose:
                    yield Difference((*keys, key), "is gone", value, is_loss=True)
            elif key in _CANDIDATES and _are_objects(value) and _are_objects(now[key]):
                yield from self._candidates(value, now[key], (*keys, key))
            elif value != now[key] or key in IDS or isinstance(value, dict | list):
                yield from self.differences(value, now[key], (*keys, key))

    def _items(self, was: list[Any], now: list[Any], keys: Keys) -> Iterator[Difference]:
        if len(was) != len(now):
            yield _other_length(was, now, keys)
        elif was != now or not all(isinstance(each, int | float) for each in was):
            for index, (one, other) in enumerate(zip(was, now, strict=True)):
                yield from self.differences(one, other, (*keys, index))

    def _candidates(self, was: list[dict[str, Any]], now: list[dict[str, Any]], keys: Keys) -> Iterator[Difference]:
        """Rounding may change their order, and which one is the last."""
        if len(was) != len(now):
            yield _other_length(was, now, keys)
        elif was != now:
            by_token = {str(each.get("id", each.get("token"))): each for each in now}
            for index, (one, in_its_place) in enumerate(zip(was, now, strict=True)):
                other = by_token.get(str(one.get("id", one.get("token"))))
                names = frozenset(() if other else ("id", "token", "bytes"))
                comparer = Comparer(self.loose | names, self.rounds_alike)
                yield from comparer.differences(one, other or in_its_place, (*keys, index))

    def _id(self, was: str, now: str, keys: Keys) -> Iterator[Difference]:
        if was and not now:
            yield Difference(keys, "is empty", was, is_loss=True)
        elif (prefix := _ID_PREFIX.match(was)) and not now.startswith(prefix[0]):
            yield Difference(keys, "has another prefix", was, now)
        elif any(old != was and new == now for old, new in self.ids):
            yield Difference(keys, "is no longer unique", was, now, is_loss=True)
        elif any(old == was and new != now for old, new in self.ids):
            yield Difference(keys, "no longer equals the id that it refers to", was, now, now not in self.added_ids)
        elif (was, now) not in self.ids:
            self.ids.append((was, now))

    def _is_rounding(self, key: str, was: Any, now: Any) -> bool:
        if isinstance(was, str) and key == "embedding":
            old, new = _floats(was), _floats(now)
            return 0 < len(old) == len(new) and all(
                abs(a - b) <= noise.TOLERANCE for a, b in zip(old, new, strict=True)
            )
        if isinstance(was, str):
            return key == "message" and without_paths(was) == without_paths(now)  # each side has folders of its own
        return (key in _PROBABILITIES and not self.rounds_alike) or noise.within_rounding(was, now)


def _floats(text: str) -> Sequence[float]:
    """Of an embedding that was asked for in base64. Empty if it is none."""
    try:
        return array.array("f", base64.b64decode(text, validate=True))
    except ValueError:
        return ()


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def _other_length(was: list[Any], now: list[Any], keys: Keys) -> Difference:
    return Difference(keys, f"has {len(now):,} items, and had {len(was):,}", was, now, is_loss=bool(was) and not now)


def gravest(found: Sequence[Difference]) -> Difference | None:
    """The first loss, or else the first difference."""
    return min(found, key=lambda each: not each.is_loss, default=None)


def path(keys: Keys) -> str:
    """It ends at a call's arguments, whose names are the conversation's."""
    own = keys[: keys.index("input") + 1] if "input" in keys else keys
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in own).removeprefix(".")


def shown(value: Any) -> str:
    return shortened(json.dumps(value, ensure_ascii=False), 120)
