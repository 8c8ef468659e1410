"""Sorts a whole FLM log into requests. An excerpt often lacks the lines of the lock, so their order counts too."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

from turncheck.apis import ROUTES
from turncheck.history.logged import HeldCheckpoint, LoggedRequest, Mark
from turncheck.runtimes import pasted
from turncheck.runtimes.flm.log import FULL_TAG_ADVICE, ROUTE_WITHOUT_LOCK
from turncheck.runtimes.pasted import Values, form

# A kind, its place among a request's lines, and its words.
_FORMS = [
    ("cleared", 0, r"Loading model:"),  # not `Clearing context`, which leaves the checkpoint alive
    ("hit", 1, r"Use cached prompt"),
    ("miss", 1, r"Prompt cache miss"),
    ("afresh", 1, r"No saved prefix matches(?:, prefilling # tokens)?"),
    ("resumed", 1, r"Prefix slot \d+: resuming at # of # tokens"),
    ("matched", 2, r"Matched # out of #"),
    ("prefill", 3, r"Start prefill"),
    ("restore-failed", 4, r"No valid checkpoint"),
    ("restored", 4, r"Restoring checkpoint at context length #"),
    ("chunk", 6, r"Prefill chunk #/# with # tokens"),
    ("refused", 6, r"Max length reached, stopping prefilling"),
    ("created", 7, r"Creating checkpoint at context length #"),
    ("done", 8, r"Request done: prompt # tokens(?: \(# cached\))? \("),
    ("locked", None, r"NPU Locked!"),
    ("released", None, r"NPU Lock Released!"),
    ("incoming", None, r"Incoming Request"),
    ("target", None, r"Target: ([\w/.-]+)"),
    ("body", None, r"Body:"),
    ("generating", None, r"(?:Prompt inserted, )?[Ss]tart(?:ing)? generat"),
    ("output", None, r"Model RAW Output"),
    ("cancelled", None, r"(?:Prefill|Generation) Cancelled!"),
    ("other", None, r"NPU busy|Dequeuing NPU|TCP connection (?:est|clos)|WebServer started|Clearing context"),
]
_PATTERNS = [(kind, form(text)) for kind, _, text in _FORMS]
_STAGES = {kind: stage for kind, stage, _ in _FORMS if stage is not None}
_FIRST_CHUNK = 5
_OPENING, _REPEATS = 3, (6, 7)  # stages: the last that can only open a request, and those that may come twice
# The tag is often an emoji, which a Windows console garbles.
_TAGGED = form(rf"\[[^\]\[]{{1,16}}\] (?={'|'.join(text for _, _, text in _FORMS)})")
_ROLE = re.compile(r'\\?"role\\?": \\?"\w+\W*$')


@dataclass(slots=True)
class _Request(LoggedRequest):
    locked: bool = False
    stage: int = -1
    chunks: dict[int, int] = field(default_factory=dict)
    chunk_count: int = 0
    created_at: int = 0  # the line


class Assembler(pasted.Assembler):
    more_detail = "give FLM's log from `Incoming Request` on, with its standard error, where checkpoint lines may go"
    names = re.compile(r"\bflm\b|\bFLM\b|(?i:fastflow)|XRT|xrt_|AMDXDNA|ERT_CMD|lemonade")
    opening = re.compile(r"\[(?:FLM|LOG|TCP|XRT|WARNING|[^\]\[\w]{1,8} )\]")
    stages = ("locked", "cleared", "hit", "miss", "matched", "prefill", "restored", "chunk", "created", "released")

    def __init__(self) -> None:
        super().__init__()
        self._current: _Request | None = None
        self._route = ""
        self._messages: int | None = None  # in the body that is being echoed
        self._model_speaks = False
        self._last_line = 0

    def read(self, block: pasted.Block) -> None:
        super().read(block)
        filled = (number for number, line in zip(block.numbers[::-1], block.lines[::-1], strict=True) if line.strip())
        self._last_line = next(filled, self._last_line)

    def is_own(self, found: pasted.Reading, line: str) -> bool:
        return found.kind not in ("role", "target", "body") and super().is_own(found, line)

    def _reading(self, line: str) -> pasted.Reading | None:
        if "]" in line and (tag := _TAGGED.search(line, 0, 1000)):
            for kind, pattern in _PATTERNS:
                if match := pattern.match(line, tag.end()):
                    spans = [match.span(each + 1) for each in range(pattern.groups)]
                    handler = self._of_request if kind in _STAGES else self._around_request
                    return pasted.reading(handler, kind, line, tag.start(), spans)
        role = _ROLE.search(line) if '"role' in line else None
        return pasted.reading(self._around_request, "role", line, role.start()) if role else None

    def _on_gap(self) -> None:
        self._messages = None
        if self._current:
            self._current.locked = False  # its release may be among what is missing
        self._model_speaks = False

    def _bare_request(self, number: int, server: str) -> _Request:
        return self._new(number, server, locked=False)

    def _new(self, number: int, server: str, *, locked: bool) -> _Request:
        if self._current:
            self._current.finished = True
        api = next((api for api, route in ROUTES.items() if route == self._route), None)
        api = api or ("completions" if self._route == "/api/generate" else "chat")
        request = _Request(number, server, api=api, by_messages=True, messages=self._messages or None, locked=locked)
        self._current, self._route, self._messages, self._model_speaks = request, "", None, False
        self._begin(request)
        return request

    def _fault(self, kind: str, number: int, line: str, values: Values) -> None:
        super()._fault(kind, number, line, values)
        if self._model_speaks and self._current and self._current.fault and not self.names.search(line):
            self._current.fault.is_fatal = True  # so that it goes if the request ends after all

    def _around_request(self, kind: str, number: int, line: str, values: Values) -> None:
        current = self._current
        if kind == "role":
            self._messages = None if self._messages is None else self._messages + 1
        elif kind == "locked":
            self._new(number, values[0], locked=True)
        elif kind == "target":
            self._route = values[2]
            if self._route == ROUTE_WITHOUT_LOCK and not self._model_speaks:
                self._new(number, values[0], locked=True)  # its lines run up to the next request
        elif kind == "body":
            self._messages = None if current and current.locked else 0  # one that waits is not the next to run
        elif current is None:
            return
        elif kind == "released" or (kind == "incoming" and current.api == "completions" and current.stage > 0):
            self._finish(current)
            self._current, self._model_speaks = None, False
        elif kind == "cancelled":
            current.marks["cancelled"] = values[1]
        # Some routes log `Start generating` before their prefill.
        elif kind == "output" or (kind == "generating" and current.stage >= _OPENING):
            self._model_speaks = True

    def _of_request(self, kind: str, number: int, line: str, values: Values) -> None:
        current = self._current
        stage = _FIRST_CHUNK if kind == "chunk" and values[2] == "1" else _STAGES[kind]
        is_locked = current is not None and current.locked
        # The model's words may imitate these lines. Without a lock, no release will come to end its words.
        if self._model_speaks and kind != "done" and (is_locked or stage > _OPENING):
            return
        if current is None or (not is_locked and stage < current.stage + (stage not in _REPEATS)):
            current = self._new(number, values[0], locked=False)
        current.stage = max(stage, current.stage)
        _take(current, kind, values[1], [int(each or 0) for each in values[2:]], number)

    def ready(self, *, at_end: bool = False) -> Iterator[LoggedRequest]:
        for request in super().ready(at_end=at_end):
            assert isinstance(request, _Request)
            if request.stage > 0 or request.fault:  # not the first load, nor other routes that take the lock
                yield request

    def _complete(self, request: LoggedRequest) -> None:
        assert isinstance(request, _Request)
        chunks, count = request.chunks, request.chunk_count
        # All but the last are of one size, so a paste may leave out those between.
        if count in chunks and (count == 1 or len(chunks) > 1):
            request.prefilled = chunks[count] + (count - 1) * chunks[min(chunks)]
        elif chunks and request.prefilled is None:
            request.prefilled_at_least = max(chunks) * chunks[min(chunks)]
        _add_lengths(request, is_last_line=request.created_at == self._last_line)
        if "refused" in request.marks:
            request.error, request.too_long = "Max length reached!", True
        if "restore-failed" in request.marks and ("cleared" in request.marks or not request.locked):
            request.advice = FULL_TAG_ADVICE.format(model="NAME")


def _take(request: _Request, kind: str, text: str, counts: list[int], number: int) -> None:
    if kind in ("cleared", "restore-failed", "refused"):
        request.marks[cast(Mark, kind)] = text
    elif kind == "hit":
        request.appends = True
    elif kind in ("miss", "afresh"):
        request.marks["reprocess"], request.appends = text, False
        if counts and counts[0]:
            request.reused, request.prompt, request.by_messages = 0, counts[0], False
    elif kind == "matched":
        request.messages = counts[1]
        if not counts[0]:
            request.marks["unmatched"], request.appends = text, False
    elif kind == "resumed":
        request.reused, request.prompt, request.by_messages = counts[0], counts[1], False
    elif kind == "chunk" and len(request.chunks) < pasted.MAX_KEPT:
        request.chunks[counts[0]], request.chunk_count = counts[2], counts[1]
    # A later restore only rewinds to what was just processed.
    elif kind == "restored" and not (request.chunks or request.created or request.restored_from):
        request.marks["restored"], request.restored_from = text, HeldCheckpoint(counts[0], False, text)
    elif kind == "created" and request.created is None:
        request.marks["created"], request.created, request.created_at = text, counts[0], number
    elif kind == "done" and counts[0] >= counts[1]:
        request.prompt, request.reused, request.prefilled = counts[0], counts[1], counts[0] - counts[1]


def _add_lengths(request: _Request, *, is_last_line: bool) -> None:
    marks, restored, prefilled = request.marks, request.restored, request.prefilled
    if request.created is not None and is_last_line and prefilled is not None:
        total = (restored or 0) + prefilled
        if str(total).startswith(str(request.created)):  # the paste may end inside this number
            request.created = total
    created = request.created
    if "refused" in marks or request.prompt is not None:
        pass
    elif created is not None and created == prefilled:
        request.prompt, request.reused = prefilled, 0
    elif "restore-failed" in marks or "reprocess" in marks:
        whole = None if "cancelled" in marks else created
        request.prompt, request.reused = whole if prefilled is None else prefilled, 0
    elif restored:
        request.reused = restored
        request.prompt = created if created is not None or prefilled is None else restored + prefilled
    elif created is not None and prefilled is not None and created > prefilled:
        request.prompt, request.reused = created, created - prefilled
    if created is not None and prefilled is None and "refused" not in marks and "cancelled" not in marks:
        request.prefilled = request.to_prefill  # chunks under 512 tokens are not logged
    request.left_in_cache = created
    request.shared = request.reused or None
