"""Sorts a whole llama-server log into requests, and works out the lengths that each era leaves unsaid."""

import math
import re
from dataclasses import dataclass, field

from harness.history import Event
from harness.logged import LoggedRequest
from harness.printable import shortened
from harness.runtimes import pasted
from harness.runtimes.llama_cpp.log import Message, event_in, fields_of, message_in
from harness.runtimes.logs import N, event

_SHARE = r"([01]\.[0-9]{3})\b"
_ROUNDING = 0.0005
_FIGURES = {
    "similarity": rf"selected slot by LCP similarity, (?:f_)?sim_best = {_SHARE}",
    "in cache": rf"selected slot by LRU, n_tokens = {N},",
    "compared": rf"- checking sim = [\d.]+ \({N}/",
    "loaded": rf"- found better prompt with f_keep = [\d.]+, (?:f_)?sim = {_SHARE}",
    "context": rf"new prompt, n_ctx_slot = {N},",
    "shared": rf"n_past = {N}, (?:slot\.prompt\.tokens|cache_tokens)\.size\(\) = {N}(?:,|$)",
    "checked": rf"[Cc]hecking checkpoint with \[{N}, {N}\] against {N}\.\.\.",
    "from": rf"(?:(?:cached )?n_(?:tokens|past) = \d+, memory_seq_rm|kv cache rm) \[{N}, end",
    "done": rf"prompt (?:processing )?done, n_(?:tokens|past) = {N},",
    "milliseconds": r"prompt eval time = ([0-9]{1,12}\.?[0-9]{0,3}) ms",
    "total": rf"total time = [\d.]+ ms / {N} tokens",
    "left": rf"stop processing: n_(?:tokens|past) = {N}, truncated = 0",
    "limit": rf"created context checkpoint \d+ of {N} ",
    "error": rf"task id = {N}, error: (.*)",
    "cancelled": rf"cancel task, id_task = {N}",
    "restarted": r"new slot\b()",
}
_PATTERNS = {name: re.compile(pattern) for name, pattern in _FIGURES.items()}
_ANY_FIGURE = re.compile("|".join(_FIGURES.values()))
_BEFORE_ITS_TASK = ("similarity", "in cache", "compared")
_PHRASES = "forcing full prompt re-processing|restored context checkpoint"
# With no slot: ik_llama.cpp's lines, and what people quote of a line.
_BARE = re.compile(rf"(?:slot +\w+: )?((?:{_PHRASES}|n_past = \d+, slot\.prompt).*)")
_QUOTED = re.compile(rf'[^"]{{0,40}}"({_PHRASES})"\W{{1,8}}([0-9][0-9,]{{0,11}}) tokens')
_OVERFLOW = re.compile(rf"request \({N} tokens\) exceeds the available context size \({N} tokens")

Figures = dict[str, tuple[str, ...]]


@dataclass
class _Request(LoggedRequest):
    figures: Figures = field(default_factory=dict)  # the first of each kind
    crash_may_be_of: LoggedRequest | None = None

    def figure(self, name: str, index: int = 0) -> int | None:
        return int(self.figures[name][index]) if name in self.figures else None


class Assembler(pasted.Assembler):
    more_detail = "start llama-server with `-lv 4`"

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[tuple[str, int], _Request] = {}
        self._chosen: dict[tuple[str, int], Figures] = {}  # logged of a slot before its next task begins
        self._slot = 0  # of the last line that named one

    def read(self, line: pasted.Line) -> None:
        message = message_in(line.text)
        if message is None and (bare := _BARE.match(line.text)):
            message = Message(bare[1])
        if message is None:
            self._read_other(line)
            return
        text = message.text
        self._slot = self._slot if message.slot is None else message.slot
        key, found = (line.server, self._slot), event_in(message)
        name, values = _figure_in(text)
        if len(self._open) + len(self._chosen) > pasted.MAX_WAITING:
            self._open, self._chosen = {}, {}
        if name == "restarted":
            self._end(key)
            self._chosen[key] = {"in cache": ("0",)}
        elif name in _BEFORE_ITS_TASK or name == "loaded":
            self._chosen.setdefault(key, {})[name] = values
        elif name in ("error", "cancelled"):
            self._by_task(line, int(values[0]), found, values[1:])
        elif (name or (found and found.kind not in ("swapped", "shifted", "evicted", "unread"))) and message.task != -1:
            self._take(self._request(line, key, message, found, name), found, name, values, text)
        elif found and message.task != -1 and key in self._open and not self._open[key].finished:
            self._take(self._open[key], found, name, values, text)

    def _read_other(self, line: pasted.Line) -> None:
        if quoted := _QUOTED.match(line.text):
            request = _Request(line.number, prefilled=int(quoted[2].replace(",", "")), finished=True)
            request.events = [event("reprocess" if quoted[1].startswith("forcing") else "restored", line.text)]
            self._waiting.append(request)
            return
        if self.newest is None and re.search(r"GGML_ASSERT\(.*\) failed$", line.text):
            self._waiting.append(_Request(line.number))
        self._note_crash(line)

    def _end(self, key: tuple[str, int]) -> None:
        if request := self._open.pop(key, None):
            request.finished = True

    def _request(
        self, line: pasted.Line, key: tuple[str, int], message: Message, found: Event | None, name: str
    ) -> _Request:
        request = self._open.get(key)
        if request is not None and message.task is not None:
            is_new = message.task != request.task or (found is not None and found.kind == "started")
        elif request is not None:
            # Without a task's number, only the order of the lines shows where the next request begins.
            chooses = found is not None and found.kind in ("reprocess", "restored")
            again = chooses and request.task is None and bool(request.logged("reprocess", "restored"))
            is_new = again or request.finished or (name in request.figures and name != "checked")
        if request is None or is_new:
            self._end(key)
            request = self._open[key] = _Request(line.number, *key, message.task, figures=self._chosen.pop(key, {}))
            self._suspect_of_crash(request)
            self._waiting.append(request)
        return request

    def _suspect_of_crash(self, request: _Request) -> None:
        """An abort is printed at once and the log by another thread, so it can overtake its own request's lines."""
        last = self.newest
        if not (
            isinstance(last, _Request) and last.crash and last.logged("finished") and last.server == request.server
        ):
            return
        if last.task is not None and (request.task or 0) > last.task:  # a restart counts tasks from 0
            last.crash_may_be_of = request

    def _is_settled(self, request: LoggedRequest) -> bool:
        assert isinstance(request, _Request)
        return request.finished and (request.crash_may_be_of is None or request.crash_may_be_of.finished)

    def _by_task(self, line: pasted.Line, task: int, found: Event | None, error: tuple[str, ...]) -> None:
        request = next(
            (each for (server, _), each in self._open.items() if (server, each.task) == (line.server, task)), None
        )
        if request is None and error:
            request = _Request(line.number, line.server, task=task, finished=True)
            self._waiting.append(request)
        if request and found and len(request.events) < pasted.MAX_LINES_KEPT:
            request.events.append(found)
            request.error = shortened(error[0]) if error else request.error

    def _take(self, request: _Request, found: Event | None, name: str, values: tuple[str, ...], text: str) -> None:
        if name:
            request.figures.setdefault(name, values)
        if found and found.kind == "finished":
            pasted.finish(request)
        if len(request.events) + len(request.held) > pasted.MAX_LINES_KEPT and (not found or found.tokens is not None):
            found = found if found and found.kind == "prefilled" and not request.logged("prefilled") else None
        elif name == "checked":
            first, last = int(values[0]), int(values[1])
            request.held.append(
                Event(kind="created", line=shortened(text), tokens=last + 1, slot=request.slot, spans=first != last)
            )
        elif found and (found.kind == "restored" or (found.kind == "erased" and "invalidated" in text)):
            # With images, positions and tokens part ways; the line that has both wins.
            twin = fields_of(text).get("pos_max", -1) + 1
            request.held = [*(each for each in request.held if each.tokens != twin), found]
        if found and len(request.events) < 2 * pasted.MAX_LINES_KEPT:
            request.events.append(found)

    def _completed(self, request: LoggedRequest) -> LoggedRequest:
        assert isinstance(request, _Request)
        if (later := request.crash_may_be_of) and not later.logged("finished"):
            later.crash, request.crash = request.crash, []
        request.context, request.checkpoint_limit = request.figure("context"), request.figure("limit")
        request.left_in_cache, request.swapped = request.figure("left"), "loaded" in request.figures
        request.prefill_ms = float(request.figures["milliseconds"][0]) if "milliseconds" in request.figures else None
        _add_lengths(request)
        _add_shared(request)
        if request.error and "context size" in request.error.lower():
            request.too_long = True
            if stated := _OVERFLOW.search(request.error):
                request.prompt, request.context = int(stated[1]), int(stated[2])
            elif "exceeds the available" not in request.error:
                request.context = None  # the cache that all slots share is full
        return request


def _figure_in(text: str) -> tuple[str, tuple[str, ...]]:
    for name, pattern in _PATTERNS.items() if _ANY_FIGURE.match(text) else ():
        if match := pattern.match(text):
            return name, match.groups()
    return "", ()


def _add_lengths(request: _Request) -> None:
    prompt = next((each.tokens for each in request.logged("prompt")), request.figure("done"))
    prefilled = next((each.tokens for each in request.logged("prefilled")), request.prefilled)
    left, total = request.figure("left"), request.figure("total")
    reused = None
    if request.logged("reprocess"):
        reused = 0
    elif prompt is not None and prefilled is not None:
        reused = prompt - prefilled
    elif restores := request.logged("restored"):
        reused = restores[-1].resumed_at
    elif left is not None and total is not None:
        # The last generated token is never fed back. Speculative decoding can leave this a few tokens out.
        reused = left - total + 1
        reused = 0 if abs(reused) <= 1 else reused
    elif request.logged("prompt"):
        reused = request.figure("from")
    request.reused = reused = None if reused is None or reused < 0 else reused
    if reused is not None and prefilled is not None and prompt is None:
        prompt = reused + prefilled
    if reused is not None and prompt is not None and prefilled is None and "done" in request.figures:
        prefilled = max(0, prompt - reused)
    request.prompt, request.prefilled = prompt, prefilled


def _add_shared(request: _Request) -> None:
    figures = request.figures
    request.in_cache = request.figure("shared", 1) if "shared" in figures else request.figure("in cache")
    similarity = figures.get("loaded") or figures.get("similarity")
    if "shared" in figures or ("compared" in figures and not request.swapped):
        request.shared = request.figure("shared" if "shared" in figures else "compared")
    elif "checked" in figures and not any(each.spans for each in request.held):
        # What checkpoints are held against is up to two short of it, by build.
        request.shared, request.shared_margin = request.figure("checked", 2), 2
    elif similarity and request.prompt:
        least, most = (math.ceil((float(similarity[0]) + error) * request.prompt) for error in (-_ROUNDING, _ROUNDING))
        request.shared, request.shared_margin = max(0, least), max(1, most - least)
    if request.swapped and "shared" not in figures:
        request.in_cache = None
    elif "similarity" in figures and request.in_cache == 0:
        request.in_cache = None  # requests since the start are missing
    if request.shared is not None and (request.reused or 0) > request.shared and request.shared_margin:
        request.shared = request.reused
