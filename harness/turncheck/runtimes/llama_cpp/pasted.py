"""Sorts a whole llama-server log into requests, and what happened to the server between them."""

import re
from dataclasses import dataclass, field
from typing import cast

from turncheck.history.logged import HeldCheckpoint, LoggedRequest, Mark, Notice, NoticeKind
from turncheck.runtimes import pasted
from turncheck.runtimes.llama_cpp import lengths, log_patterns
from turncheck.runtimes.llama_cpp.sizes import Sizes
from turncheck.runtimes.pasted import Handler, Values, decimal
from turncheck.system.printable import shortened

# After a line's server and text come its slot and task, and then the values of its kind.
_OWN = 4
_TIMINGS = ("prefilled", "total")
_REPEATED = ("checked", "invalidated", "dropped", "created", "from", "position", "progress", "shifted", "moved")


@dataclass(slots=True)
class _Request(LoggedRequest):
    figures: dict[str, Values] = field(default_factory=dict)  # the first line of each kind
    label: str = ""  # its task, as the log spells it


class Assembler(pasted.Assembler):
    more_detail = "start llama-server with `-lv 4`"
    names = re.compile(r"llama|ggml|GGML|server-(?:context|task)|lemonade|\d\.\d{3}\.\d{3} E |^(?:CUDA|ROCm) error")
    opening = re.compile(r"\b(?:slot|srv|que) +[\w()]+:|eval time =|total time =|(?:INFO|WARN|ERR) \[|== Cache")
    stages = ("started", "prompt", "shared", "restored", "reprocess", "done", "prefilled", "total", "released")

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[tuple[str, str], _Request] = {}  # by server and slot
        self._last: dict[str, _Request] = {}  # by server: the request of the last line that named one
        self._compared: dict[tuple[str, str], Values] = {}
        self._passed_over = ""  # the line of a slot that has other adapters
        self._sizes = Sizes(self.memory)
        handlers: dict[Handler, str] = {
            self._chosen: "similarity age id",
            self._marked: "restore-failed reprocess adapter shifted",
            self._checkpoint: "checked restored invalidated dropped",
            self._created: "created",
            self._progress: "position progress",
            self._released: "released",
            self._by_task: "error cancelled",
            self._overflow: "overflow",
            self._comparison: "compared passed-over",
            self._quoted: "quoted",
            self._of_server: "loading slots slept slot-file slot-restored purged ram-cache-off",
            self._of_ram_cache: "looked loaded limit saved listed state evicted too-large",
        }
        self._handlers = {kind: handler for handler, kinds in handlers.items() for kind in kinds.split()}

    def task_of(self, values: Values) -> str:
        return values[3]

    def _reading(self, line: str) -> pasted.Reading | None:
        found = log_patterns.find(line)
        if found is None:
            return None
        return pasted.reading(self._handlers.get(found.kind, self._figure), found.kind, line, found.start, found.spans)

    def _on_gap(self) -> None:
        self._last.clear()
        for key in [key for key, request in self._open.items() if not request.label]:
            self._open.pop(key).finished = True

    def _bare_request(self, number: int, server: str) -> _Request:
        return self._new(number, server, "")

    def _new(self, number: int, server: str, slot: str) -> _Request:
        if len(self._open) > pasted.MAX_WAITING:
            self._open, self._last, self._compared = {}, {}, {}
        if earlier := self._open.get((server, slot)):
            earlier.finished = True
        request = self._last[server] = self._open[server, slot] = _Request(number, server, int(slot or 0))
        self._begin(request)
        return request

    def _request(self, kind: str, number: int, values: Values) -> _Request:
        """The request that a line belongs to, which it may begin."""
        server, _, slot, task = values[:_OWN]
        if not task or task == "-1":
            request = self._last.get(server)
            if request is None or _begins_another(request, kind):
                return self._new(number, server, str(request.slot) if request else slot)
            return request
        request = self._open.get((server, slot))
        if request is None or request.label != task or kind == "started":
            newest = self._waiting[-1] if self._waiting else None
            if isinstance(newest, _Request) and newest.error and not newest.label and newest.task == int(task):
                request = self._open[server, slot] = newest  # the line of its error named no slot
                request.slot = int(slot)
            elif request is None or request.label or request.finished:
                request = self._new(number, server, slot)
            request.label, request.task, request.line = task, int(task), number
        self._last[server] = request
        return request

    def _figure(self, kind: str, number: int, line: str, values: Values) -> None:
        self._request(kind, number, values).figures.setdefault(kind, values[_OWN:])

    def _comparison(self, kind: str, number: int, line: str, values: Values) -> None:
        if kind == "compared":
            self._compared[values[0], values[2]] = values[_OWN:]
        else:
            self._passed_over = values[1]

    def _chosen(self, kind: str, number: int, line: str, values: Values) -> None:
        key = values[0], values[2]
        request = self._open.get(key)
        # Some builds go on to compare a slot that was chosen by its id.
        if not (request and not request.label and request.chosen_by == "id" and kind != "id"):
            request = self._new(number, *key)
            request.chosen_by = "similarity" if kind == "similarity" else "age" if kind == "age" else "id"
        request.figures[kind] = values[_OWN:]
        if self._passed_over and kind == "age":
            request.marks["adapter"] = self._passed_over
        self._passed_over = ""
        if self._compared:
            if compared := self._compared.get(key):
                request.figures["compared"] = compared
            self._compared.clear()

    def _marked(self, kind: str, number: int, line: str, values: Values) -> None:
        self._request(kind, number, values).marks.setdefault(cast(Mark, kind), values[1])

    def _progress(self, kind: str, number: int, line: str, values: Values) -> None:
        figures = self._request(kind, number, values).figures
        figures[f"last {kind}"] = values[_OWN:]
        figures.setdefault(kind, values[_OWN:])

    def _released(self, kind: str, number: int, line: str, values: Values) -> None:
        request = self._request(kind, number, values)
        request.figures[kind] = values[_OWN:]
        self._finish(request)

    def _created(self, kind: str, number: int, line: str, values: Values) -> None:
        request = self._request(kind, number, values)
        count, limit, first, last, tokens, _, size = values[_OWN:]
        request.created, request.checkpoint_limit = int(tokens) if tokens else int(last) + 1, int(limit)
        request.marks["created"], request.has_window = values[1], first != last
        if size:
            self._sizes.checkpoint((request.server, request.slot), int(count), int(limit), decimal(size))

    def _checkpoint(self, kind: str, number: int, line: str, values: Values) -> None:
        request = self._request(kind, number, values)
        first, last, tokens, *rest = values[_OWN:]
        if kind == "restored":
            request.marks.setdefault("restored", values[1])
        if not last or len(request.held) + len(request.dropped) > pasted.MAX_KEPT:
            return
        if kind == "checked":
            request.figures.setdefault(kind, (tokens,))
            request.held += (HeldCheckpoint(int(last) + 1, first != last, values[1]),)
            return
        position = int(last) + 1
        checkpoint = HeldCheckpoint(int(tokens) if tokens else position, first != last, values[1])
        if rest[1]:
            self._sizes.one_checkpoint(decimal(rest[1]))
        if kind == "dropped":
            request.dropped += (checkpoint.tokens,)
            return
        if kind == "invalidated":
            request.figures["last invalidated"] = (last, rest[0])
        # With images, positions and tokens part ways; the line that has both wins.
        request.held = (*[each for each in request.held if each.tokens != position], checkpoint)
        if kind == "restored":
            request.restored_from = checkpoint
            request.resumed_at = int(rest[0]) if rest[0] else checkpoint.tokens - checkpoint.spans
            request.is_exact = bool(rest[0])

    def _quoted(self, kind: str, number: int, line: str, values: Values) -> None:
        """What people write of a line in their own words."""
        request = self._new(number, "", "")
        request.prefilled, request.finished = int(values[_OWN + 1].replace(",", "")), True
        request.marks["reprocess" if values[_OWN].startswith("forcing") else "restored"] = line

    def _by_task(self, kind: str, number: int, line: str, values: Values) -> None:
        server, task = values[0], values[_OWN]
        request = next((each for each in self._open.values() if (each.server, each.label) == (server, task)), None)
        if kind == "cancelled":
            if request and not request.finished:
                request.marks["cancelled"] = values[1]
            return
        if request is None:
            request = _Request(number, server, task=int(task), finished=True)
            self._begin(request)
        request.marks["refused"], request.error = values[1], shortened(values[_OWN + 1].strip())

    def _overflow(self, kind: str, number: int, line: str, values: Values) -> None:
        """The server's refusal as a client quotes it. It counts only where the server's own lines are absent."""
        if not self._open and not any(each.task is not None for each in self._waiting):
            prompt, context = values[_OWN:]
            request = _Request(number, values[0], finished=True, marks={"refused": values[1]})
            request.error = f"request ({prompt} tokens) exceeds the available context size ({context} tokens)"
            self._begin(request)

    def _of_server(self, kind: str, number: int, line: str, values: Values) -> None:
        server, own = values[0], values[_OWN:]
        if kind in ("loading", "slots"):
            self.memory.slots = int(own[0]) if kind == "slots" else self.memory.slots
            self._sizes.emptied()
            self._last.pop(server, None)
            for key in [key for key in self._open if key[0] == server]:
                self._open.pop(key).finished = True
            self._notice(server, Notice("started", number))
        elif kind == "slot-file":
            self._notice(server, Notice("slot-file", number, int(own[0])))
        elif kind == "slot-restored":
            self._notice(server, Notice("slot-file", number, int(values[2] or 0), int(own[0])))
        elif kind == "purged":
            self._notice(server, Notice("purged", number, int(own[0]), int(own[1])))
        else:
            self._notice(server, Notice(cast(NoticeKind, kind), number))

    def _of_ram_cache(self, kind: str, number: int, line: str, values: Values) -> None:
        server, own = values[0], values[_OWN:]
        self._sizes.ram_cache(kind, own)
        if kind in ("saved", "listed"):
            notice = Notice("saved", number, None, int(own[0]), decimal(own[1]))
        elif kind in ("evicted", "too-large"):
            notice = Notice(cast(NoticeKind, kind), number, mib=decimal(own[0]) if own[0] else None)
        else:
            notice = Notice("ram-cache-on", number)
        request = self._last.get(server)
        # Between the choice of a slot and its launch, the server looks in the RAM cache for this very request.
        if request and request.chosen_by and not request.label and not request.finished:
            request.notices = (*request.notices[-pasted.MAX_KEPT :], notice)
            if kind in ("looked", "loaded"):
                request.figures[kind], request.swapped = own, kind == "loaded"
        else:
            self._notice(server, notice)

    def _complete(self, request: LoggedRequest) -> None:
        assert isinstance(request, _Request)
        lengths.work_out(request, request.figures)


def _begins_another(request: _Request, kind: str) -> bool:
    """Without a task's number, only the order of the lines shows where the next request begins."""
    if kind in _TIMINGS:  # older builds print them after they release the slot
        return kind in request.figures
    if kind in ("reprocess", "restored"):
        return request.finished or "reprocess" in request.marks or "restored" in request.marks
    has_ended = request.finished or (kind != "released" and "total" in request.figures)
    return has_ended or (kind in request.figures and kind not in _REPEATED)
