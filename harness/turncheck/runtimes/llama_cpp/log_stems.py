"""Reads a line that a patch has reworded, by its `key = value` pairs and a few stems.

Only a live run does. In a log file, anyone may have written the line.
"""

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from turncheck.history.arrivals import PREFILL_ENDED
from turncheck.history.events import EventKind, FeatureEventKind
from turncheck.runtimes.log_patterns import Fields, decimal

_LONGEST = 300
_DIGITS = re.compile("[0-9]+")
_NUMBER = r"[0-9]{1,12}(?:[.,][0-9]{1,6})?"
_PAIR = re.compile(rf"([a-z_][\w.]*)(?:\(\))? *[=:] *(-?{_NUMBER})")
_CHECKPOINT = r"checkpoint|ckpt|snapshot|pos_max"
_CACHE = r"cache|prompt|entry|entries"
# Of what the server only considers or leaves undone, and of the checkpoints that drafts have.
_NO_EVENT = re.compile(r"\b(?:skip|not\b|no\b|would|will|about to|try|consider|check(?:ing|ed)?\b|look|search|specul)")


class _Line:
    def __init__(self, text: str) -> None:
        self.text = text.lower()
        self.words = _PAIR.sub("", self.text)
        self._pairs = {key: decimal(value) for key, value in reversed(_PAIR.findall(self.text))}

    def says(self, *stems: str) -> bool:
        """Each starts a word outside the pairs."""
        return all(re.search(rf"(?<![a-z])(?:{each})", self.words) for each in stems)

    def value(self, keys: str, unit: str = "") -> float | None:
        """Of the first pair with such a key, or else the number before the unit."""
        named = next((value for key, value in self._pairs.items() if re.fullmatch(keys, key)), None)
        found = re.search(rf"({_NUMBER}) *(?:{unit})", self.text) if unit and named is None else None
        return decimal(found[1]) if found else named

    def count(self, keys: str, unit: str = "") -> int | None:
        value = self.value(keys, unit)
        return None if value is None or value < 0 else int(value)

    def number_after(self, word: str) -> float | None:
        found = re.search(rf"\b(?:{word})\W{{0,4}}({_NUMBER})", self.text)
        return decimal(found[1]) if found else None

    @property
    def tokens(self) -> int | None:
        return self.count(r"(?:[\w.]+[._])?(?:tokens|toks?)|length|len", r"(?:cached |prompt )?tokens\b(?! *[=:])")

    @property
    def mebibytes(self) -> float | None:
        return self.value(r"\w*mib", "mib")


class _Reading(NamedTuple):
    kind: EventKind | FeatureEventKind
    fields: Fields = {}


def _of_a_checkpoint(line: _Line) -> Iterator[_Reading]:
    first, last, tokens = line.count("pos_min"), line.count("pos_max"), line.tokens
    if not re.search(_CHECKPOINT, line.text) or (tokens is None and last is None):
        return
    tokens, spans = (last or 0) + 1 if tokens is None else tokens, first != last
    fields: Fields = {"tokens": tokens, "spans": spans, "mebibytes": line.mebibytes}
    resumed_at = line.count(r"(?:n_)?(?:past|reused|cached)")
    if line.says("supersed|replac"):
        yield _Reading("erased", fields | {"variant": "superseded"})
    if line.says("invalid|stale") or (resumed_at is None and line.count("pos_next") is not None):
        yield _Reading("erased", fields | {"variant": "invalidated"})
    if line.says("eras|remov|drop|evict|delet|discard|prun|free"):
        yield _Reading("erased", fields | {"variant": "dropped"})
    if resumed_at is not None or line.says("restor|resum|load|rew[io]u?nd|roll|revert|reus"):
        yield _Reading("restored", fields | {"resumed_at": tokens - spans if resumed_at is None else resumed_at})
    if share := re.search(r"\b([0-9]{1,9}) *(?:/|(?:out )?of) *([0-9]{1,9})\b", line.text):
        yield _Reading("created", fields | {"held": int(share[1]), "limit": int(share[2])})
    if line.says("creat|sav|stor|captur|new|add|ma[dk]|took|tak"):
        yield _Reading("created", fields)


def _of_a_slot(line: _Line) -> Iterator[_Reading]:
    yield from _of_a_checkpoint(line)
    tokens, kept = line.tokens, line.count("n_keep")
    if (is_child := line.count("(?:is_)?child")) is not None:
        yield _Reading("started", {"variant": "choice"} if is_child else {})
    if (dropped := line.count("n_discard")) is not None and kept is not None:
        yield _Reading("cut", {"tokens": dropped, "kept": kept, "filled": kept + (line.count("n_left") or 0)})
    is_new = kept is not None or line.count("n_ctx_slot") is not None or line.says("new|receiv|incoming", "prompt")
    if is_new and tokens is not None:
        yield _Reading("prompt", {"tokens": tokens})
    is_over = line.count("truncated") is not None or line.says("stop|finish|done|releas", "processing|task|request")
    if is_over and line.count("n_ctx") is None and not line.says("prompt"):
        yield _Reading("finished", {"tokens": tokens})
    if line.says("sampler", "init|took|ready"):
        yield _Reading(PREFILL_ENDED)
    if re.search(r"(?:prompt|prefill).*(?<![a-z])ms\b", line.text) and tokens is not None and not line.says("cache"):
        yield _Reading("prefilled", {"tokens": tokens})
    if line.says("chunk", "reus|shift|mov"):
        yield _Reading("shifted")
    if line.says("clear|reset|drop", "lora|adapter"):
        yield _Reading("cleared", {"variant": "adapter"})
    if line.says("clear|empt|reset", "prompt|slot|cache") and tokens is not None:
        yield _Reading("emptied")
    if line.says("sav|stor|mov", "idle"):
        yield _Reading("swapped", {"variant": "idle"})


def _of_the_server(line: _Line) -> Iterator[_Reading]:
    size, keep, similarity = line.mebibytes, line.value("(?:f_)?keep"), line.value("(?:f_)?sim(?:ilarity)?")
    if line.says("cancel") and (task := line.count("id_task|task_id|task")) is not None:
        yield _Reading("cancelled", {"task": task})
    if line.says("purg") and (slot := line.number_after("slot")) is not None:
        yield _Reading("swapped", {"variant": "purged", "slot": int(slot)})
    if keep is not None and similarity is not None and line.says("found|load|restor|hit|pick|select|cho[os]|us[ei]"):
        yield _Reading("swapped", {"from_ram": True, "keep": keep, "similarity": similarity})
    if size is None or not line.says(_CACHE):
        return
    if line.says("oldest|evict"):
        yield _Reading("evicted", {"mebibytes": size})
    if (prompts := line.count("(?:n_)?(?:prompts|entries)", "prompts|entries")) is not None:
        yield _Reading("saved", {"prompts": prompts, "mebibytes": size, "limit": line.number_after("limits?") or None})
    if line.says("sav|stor") and (tokens := line.tokens or line.number_after("length")) is not None:
        yield _Reading("stored", {"tokens": int(tokens), "mebibytes": size})


def _of_what_went_otherwise(line: _Line) -> Iterator[_Reading]:
    if line.says("fail|could not|cannot|unable", "restor|load", f"{_CHECKPOINT}|prompt"):
        yield _Reading("restore-failed")
    if line.says("re-?process|from scratch", "prompt|full|whole"):
        yield _Reading("reprocess")
    if line.says("already", "cache"):
        yield _Reading("stored", {"variant": "duplicate"})
    if line.says("exceed|too (?:large|big)", _CACHE) and line.mebibytes is not None:
        yield _Reading("evicted", {"variant": "too-large", "mebibytes": line.mebibytes})


def fields_of(text: str, *, is_of_a_slot: bool) -> Fields | None:
    """Those of its event, by the first rule that fits."""
    if len(text) > _LONGEST or '"' in text:  # it may quote a request
        return None
    return _fields(text, is_of_a_slot) if _is_an_event(_DIGITS.sub("1", text), is_of_a_slot) else None


@functools.lru_cache(maxsize=1024)
def _is_an_event(shape: str, is_of_a_slot: bool) -> bool:
    """Most lines are none, and differ from earlier ones only in their numbers."""
    return _fields(shape, is_of_a_slot) is not None


def _fields(text: str, is_of_a_slot: bool) -> Fields | None:
    line = _Line(text)
    rules: list[Callable[[_Line], Iterator[_Reading]]] = [_of_what_went_otherwise]
    if not _NO_EVENT.search(line.words):
        rules.append(_of_a_slot if is_of_a_slot else _of_the_server)
    return next(({"kind": kind, **fields} for rule in rules for kind, fields in rule(line)), None)
