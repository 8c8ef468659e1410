"""Sorts a whole FLM log into requests. An excerpt often lacks the lines of the lock, so their order counts too."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.apis import ROUTES
from harness.history import Event
from harness.logged import LoggedRequest
from harness.runtimes import pasted
from harness.runtimes.flm.log import FULL_TAG_ADVICE, Reader
from harness.runtimes.logs import N, event

_STAGES = [
    re.compile(rf"\[[^\]]+\] (?:{each})")
    for each in (
        r"Loading model:",
        r"Use cached prompt|Prompt cache miss|No saved prefix|Prefix slot",
        r"Matched \d",
        r"Start prefill",
        r"No valid checkpoint|Restoring checkpoint",
        r"Prefill chunk 1/",
        r"Prefill chunk|Max length reached, stopping prefilling",
        r"Creating checkpoint",
        r"Request done",
    )
]
_OPENING, _REPEATS = 3, (6, 7)  # stages: the last that can only open a request, and those that may come twice
_GAP = re.compile(r"```|~~~|\.\.\.|…")
_TARGET = re.compile(r"\[LOG\] Target: (\S+)")
_CHUNK = re.compile(rf"Prefill chunk {N}/{N} ")
_RESUMED = re.compile(rf"Prefix slot \d+: resuming at {N} of {N} tokens")
_AFRESH = re.compile(rf"No saved prefix matches, prefilling {N} tokens")
_DONE = re.compile(rf"Request done: prompt {N} tokens(?: \({N} cached\))? \(")


@dataclass
class _Request(LoggedRequest):
    locked: bool = False
    stage: int = -1
    chunks: dict[int, int] = field(default_factory=dict)
    chunk_count: int = 0
    ends_at: int = 0  # the line of its last event


class Assembler(pasted.Assembler):
    more_detail = "give FLM's log from `NPU Locked!` on, with its standard error, where checkpoint lines may go"

    def __init__(self) -> None:
        super().__init__()
        self._reader = Reader()
        self._current: _Request | None = None
        self._route = ""
        self._last_line = 0

    def read(self, line: pasted.Line) -> None:
        text, current = line.text, self._current
        self._last_line = line.number if text else self._last_line
        stage = (
            next((index for index, each in enumerate(_STAGES) if each.match(text)), None) if text[:1] == "[" else None
        )
        if not (current and current.locked) and (_GAP.match(text) or (stage is not None and stage <= _OPENING)):
            self._reader = Reader()  # no release will come to end the model's words
        if target := _TARGET.match(text):
            self._route = target[1]
        read = self._reader.read(text)
        if read is None and not (stage == len(_STAGES) - 1 and current):
            self._note_crash(line)
            return
        found = read if isinstance(read, Event) else None
        if found and found.kind == "started":
            current = self._begin(line, locked=True)
        elif stage is not None:
            if current is None or (not current.locked and stage < current.stage + (stage not in _REPEATS)):
                current = self._begin(line, locked=False)
            current.stage = max(stage, current.stage)
        if current is None:
            return
        _take(current, found, text, line.number)
        if found and found.kind == "finished":
            pasted.finish(current)
            self._current = None

    def _begin(self, line: pasted.Line, *, locked: bool) -> _Request:
        if self._current:
            self._current.finished = True
        api = next((api for api, route in ROUTES.items() if route == self._route), None)
        request = _Request(
            line.number, api=api or ("completions" if self._route == "/api/generate" else "chat"), locked=locked
        )
        self._current, self._route = request, ""
        self._waiting.append(request)
        return request

    def ready(self, *, at_end: bool = False) -> Iterator[LoggedRequest]:
        for request in super().ready(at_end=at_end):
            assert isinstance(request, _Request)
            if request.stage > 0 or request.crash:  # not the first load, nor other routes that take the lock
                yield request

    def _completed(self, request: LoggedRequest) -> LoggedRequest:
        assert isinstance(request, _Request)
        _join_chunks(request)
        _add_lengths(request, is_last_line=request.ends_at == self._last_line)
        if request.logged("refused"):
            request.error, request.too_long = "Max length reached!", True
        if request.logged("restore-failed") and (request.logged("cleared") or not request.locked):
            request.advice = FULL_TAG_ADVICE.format(model="NAME")
        return request


def _take(request: _Request, found: Event | None, text: str, number: int) -> None:
    if found and (chunk := _CHUNK.search(text)):
        if len(request.chunks) < pasted.MAX_LINES_KEPT:
            request.chunks[int(chunk[1])], request.chunk_count = found.tokens or 0, int(chunk[2])
    elif found and len(request.events) < pasted.MAX_LINES_KEPT:
        request.events.append(found)
        request.ends_at = number
    if "Use cached prompt" in text or (found and found.kind in ("unmatched", "reprocess")):
        request.appends = found is None
    if resumed := _RESUMED.search(text):
        request.reused, request.prompt = int(resumed[1]), int(resumed[2])
    elif afresh := _AFRESH.search(text):
        request.reused, request.prompt = 0, int(afresh[1])
    elif (done := _DONE.search(text)) and int(done[1]) >= int(done[2] or 0):
        request.prompt, request.reused = int(done[1]), int(done[2] or 0)
        request.prefilled = request.prompt - request.reused


def _join_chunks(request: _Request) -> None:
    """All but the last are of one size, so a paste may leave out those between."""
    chunks, count = request.chunks, request.chunk_count
    if count in chunks and (count == 1 or len(chunks) > 1):
        request.prefilled = chunks[count] + (count - 1) * chunks[min(chunks)]
        place = next(
            (index for index, each in enumerate(request.events) if each.kind == "created"), len(request.events)
        )
        request.events.insert(
            place, event("prefilled", f"Prefill chunks with {request.prefilled} tokens", request.prefilled)
        )


def _add_lengths(request: _Request, *, is_last_line: bool) -> None:
    created = next(iter(request.logged("created")), None)
    restored, prefilled = request.restored, request.prefilled
    if created and is_last_line and prefilled is not None:
        total = (restored or 0) + prefilled
        if str(total).startswith(str(created.tokens)):  # the paste may end inside this number
            created.tokens = total
    if request.logged("refused") or request.prompt is not None:
        pass
    elif created and created.tokens == prefilled:
        request.prompt, request.reused = prefilled, 0
    elif request.logged("restore-failed", "reprocess"):
        whole = created.tokens if created and not request.logged("cancelled") else None
        request.prompt, request.reused = whole if prefilled is None else prefilled, 0
    elif restored:
        request.reused = restored
        request.prompt = created.tokens if created else None if prefilled is None else restored + prefilled
    elif created and prefilled is not None and (created.tokens or 0) > prefilled:
        request.prompt, request.reused = created.tokens, (created.tokens or 0) - prefilled
    if created and prefilled is None and not request.logged("refused", "cancelled"):
        request.prefilled = request.to_prefill  # chunks under 512 tokens are not logged
    request.left_in_cache = created.tokens if created else None
    request.shared = request.reused or None
