"""Sorts FLM's log file into requests. An excerpt often lacks the lines of the lock, so their order counts too."""

from dataclasses import dataclass, field

from turncheck.apis import ROUTES
from turncheck.history import Event
from turncheck.runtimes.flm import log_patterns
from turncheck.runtimes.flm.log_patterns import FULL_TAG_ADVICE, ROUTE_WITHOUT_LOCK
from turncheck.runtimes.log_parser import MAX_KEPT, Block, LineLayout, LogParser, OpenRequest, layout_of
from turncheck.runtimes.log_patterns import LogPattern, Values

# The place of each pattern among a request's lines.
_STAGES = {
    "cleared": 0,
    **dict.fromkeys(("hit", "miss"), 1),
    "matched": 2,
    "prefill": 3,
    **dict.fromkeys(("restore-failed", "restored", "afresh", "resumed"), 4),
    **dict.fromkeys(("chunk", "refused"), 6),
    "created": 7,
    "done": 8,
}
_FIRST_CHUNK = 5
_OPENING, _REPEATS = 3, (6, 7)  # stages: the last that can only open a request, and those that may come twice
_ROLE, _MODEL = LogPattern("", name="role"), LogPattern("", name="model")


@dataclass(slots=True)
class _Request(OpenRequest):
    locked: bool = False
    model: str | None = None  # its tag, where the log shows its body
    stage: int = -1
    chunks: dict[int, int] = field(default_factory=dict)
    chunk_count: int = 0


class FlmLogParser(LogParser):
    programs = "FLM"
    more_detail = "give FLM's log from `Incoming Request` on, with its standard error, where checkpoint lines may go"
    names, opening = log_patterns.NAMES, log_patterns.OPENING
    stages = ("locked", "cleared", "hit", "miss", "matched", "prefill", "restored", "chunk", "created", "released")

    def __init__(self) -> None:
        super().__init__()
        self._current: _Request | None = None
        self._route = ""
        self._messages: int | None = None  # in the body that is being echoed
        self._model: str | None = None  # likewise
        self._model_speaks = False
        self._last_line = 0

    def read(self, block: Block) -> None:
        super().read(block)
        filled = (number for number, line in zip(block.numbers[::-1], block.lines[::-1], strict=True) if line.strip())
        self._last_line = next(filled, self._last_line)

    def is_own(self, found: LineLayout, line: str) -> bool:
        return found.pattern.name not in ("role", "model", "target", "body") and super().is_own(found, line)

    def _layout(self, line: str) -> LineLayout | None:
        tag = log_patterns.ANY_TAG.search(line, 0, 1000) if "]" in line else None
        if tag and (found := log_patterns.NAMED.match(line, tag.end())):
            pattern, match = found
            spans = [match.span(each + 1) for each in range(match.re.groups)]
            handler = self._of_request if pattern.name in _STAGES else self._around_request
            return layout_of(handler, pattern, line, tag.start(), spans)
        if model := log_patterns.MODEL.search(line) if '"model' in line else None:
            return layout_of(self._around_request, _MODEL, line, model.start(), [model.span(1)])
        role = log_patterns.ROLE.search(line) if '"role' in line else None
        return layout_of(self._around_request, _ROLE, line, role.start()) if role else None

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
        request.model, self._model = None if self._messages is None else self._model, None
        self._current, self._route, self._messages, self._model_speaks = request, "", None, False
        self._begin(request)
        return request

    def _fault(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        super()._fault(pattern, number, line, values)
        if self._model_speaks and self._current and self._current.fault and not self.names.search(line):
            self._current.fault.is_fatal = True  # so that it goes if the request ends after all

    def _around_request(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        current, name = self._current, pattern.name
        if name == "role":
            self._messages = None if self._messages is None else self._messages + 1
        elif name == "model":
            self._model = values[2]
        elif name == "locked":
            self._new(number, values[0], locked=True)
        elif name == "target":
            self._route = values[2]
            if self._route == ROUTE_WITHOUT_LOCK and not self._model_speaks:
                self._new(number, values[0], locked=True)  # its lines run up to the next request
        elif name == "body":
            self._messages = None if current and current.locked else 0  # one that waits is not the next to run
        elif current is None:
            return
        elif name == "released" or (name == "incoming" and current.api == "completions" and current.stage > 0):
            self._finish(current)
            self._current, self._model_speaks = None, False
        elif name == "cancelled":
            current.add_first(pattern.event_of(values[1], ()))
        # Some routes log `Start generating` before their prefill.
        elif name == "output" or (name == "generating" and current.stage >= _OPENING):
            self._model_speaks = True

    def _of_request(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        current, name = self._current, pattern.name
        # With a prefix cache, the system prompt and the rest are prefilled in turn, each from its own chunk 1.
        is_first_chunk = name == "chunk" and values[2] == "1" and (current is None or current.by_messages)
        stage = _FIRST_CHUNK if is_first_chunk else _STAGES[name]
        is_locked = current is not None and current.locked
        # The model's words may imitate these lines. Without a lock, no release will come to end its words.
        if self._model_speaks and name != "done" and (is_locked or stage > _OPENING):
            return
        if current is None or (not is_locked and stage < current.stage + (stage not in _REPEATS)):
            current = self._new(number, values[0], locked=False)
        current.stage = max(stage, current.stage)
        _take(current, pattern, number, values[1], values[2:])

    def _complete(self, request: OpenRequest) -> bool:
        assert isinstance(request, _Request)
        chunks, count = request.chunks, request.chunk_count
        if not request.by_messages and not request.kinds & {"refused", "cancelled"}:
            request.prefilled = (request.prompt or 0) - (request.reused or 0)
        # All but the last are of one size, so an excerpt may leave out those between.
        elif count in chunks and (count == 1 or len(chunks) > 1):
            request.prefilled = chunks[count] + (count - 1) * chunks[min(chunks)]
        elif chunks and request.prefilled is None:
            request.prefilled_at_least = max(chunks) * chunks[min(chunks)]
        _add_lengths(request, self._last_line)
        if "refused" in request.kinds:
            request.error, request.too_long = "Max length reached!", True
        was_reloaded = "cleared" in request.kinds or not request.locked
        if "restore-failed" in request.kinds and was_reloaded and ":" not in (request.model or ""):
            request.advice = FULL_TAG_ADVICE.format(model=request.model or "NAME")
        return request.stage > 0 or bool(request.fault)  # not the first load, nor other routes that take the lock


def _take(request: _Request, pattern: LogPattern, number: int, line: str, values: Values) -> None:
    name, counts = pattern.name, [int(each or 0) for each in values]
    # A later restore only rewinds to what was just processed.
    is_rewind = name == "restored" and (request.chunks or "created" in request.kinds)
    if pattern.event and name != "chunk" and not is_rewind:
        request.add_first(pattern.event_of(line, values, 0, number))
    if name == "hit":
        request.matched = True
    elif name in ("miss", "afresh"):
        request.matched = False
        if counts and counts[0]:
            request.reused, request.prompt, request.by_messages = 0, counts[0], False
    elif name == "matched":
        request.messages = counts[1]
        if not counts[0]:
            request.matched = False
            request.add_first(Event(kind="unmatched", line=line))
    elif name == "resumed":
        request.reused, request.prompt, request.by_messages = counts[0], counts[1], False
    elif name == "chunk" and len(request.chunks) < MAX_KEPT:
        request.chunks[counts[0]], request.chunk_count = counts[2], counts[1]
    elif name == "done" and counts[0] >= counts[1]:
        request.prompt, request.reused, request.prefilled = counts[0], counts[1], counts[0] - counts[1]


def _add_lengths(request: _Request, last_line: int) -> None:
    kinds, prefilled, restore, checkpoint = (
        request.kinds,
        request.prefilled,
        request.last("restored"),
        request.last("created"),
    )
    restored = restore.tokens if restore else None
    if checkpoint and checkpoint.line_number == last_line and prefilled is not None:
        total = (restored or 0) + prefilled
        if str(total).startswith(str(checkpoint.tokens)):  # the file may end inside this number
            checkpoint.tokens = total
    created = checkpoint.tokens if checkpoint else None
    if "refused" in kinds or request.prompt is not None:
        pass
    elif created is not None and created == prefilled:
        request.prompt, request.reused = prefilled, 0
    elif "restore-failed" in kinds or "reprocess" in kinds:
        whole = None if "cancelled" in kinds else created
        request.prompt, request.reused = whole if prefilled is None else prefilled, 0
    elif restored:
        request.reused = restored
        request.prompt = created if created is not None or prefilled is None else restored + prefilled
    elif created is not None and prefilled is not None and created > prefilled:
        request.prompt, request.reused = created, created - prefilled
    is_done = created is not None and not kinds & {"refused", "cancelled"}
    if is_done and prefilled is None and request.prompt is not None and request.reused is not None:
        request.prefilled = request.prompt - request.reused  # chunks under 512 tokens are not logged
    request.left_in_cache = created
    request.shared = request.reused or None
