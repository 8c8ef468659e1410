"""Sorts a llama-server's log file into requests, and what happened to the server between them."""

import math
from dataclasses import dataclass, field

from turncheck.history import Event
from turncheck.history.events import Memory
from turncheck.runtimes import faults
from turncheck.runtimes.llama_cpp import log_patterns
from turncheck.runtimes.log_parser import MAX_KEPT, MAX_WAITING, Handler, LineLayout, LogParser, OpenRequest, layout_of
from turncheck.runtimes.log_patterns import NOWHERE, LogPattern, Values, decimal
from turncheck.system.printable import shortened

# After a line's server and text come its slot and task, and then the values of its pattern.
_OWN = 4
_TIMINGS = ("prefilled", "total")
_REPEATED = (
    "checked",
    "invalidated",
    "dropped",
    "superseded",
    "created",
    "from",
    "position",
    "progress",
    "cut",
    "moved",
)
_NOT_TRUNCATED = ("", "0")
_NO_FREE_CELL = "1"  # what `llama_decode` returns; some builds blame the cache for its other errors too
_ROUNDING = 0.0005  # of a similarity
_LONGEST_PROMPT = 1 << 20
_TIMING_LINES = 12  # the most from a request's first timing to its release, in a paste that is double-spaced
_DRAFTED = 16  # tokens by which speculative decoding can leave the count of a slot short
_QUOTE, _HEADING_ALONE = LogPattern("", name="quoted"), LogPattern("", name="other")
_WAS, _NOW = LogPattern("", name="was"), LogPattern("", name="now")


@dataclass(slots=True)
class _Request(OpenRequest):
    figures: dict[str, Values] = field(default_factory=dict)  # the first line of each pattern
    label: str = ""  # its task, as the log spells it
    is_merged: bool = False  # its lines proved to be another's


class LlamaCppLogParser(LogParser):
    programs = "llama-server, ik_llama.cpp"
    more_detail = "start llama-server with `-lv 4`"
    names, opening = log_patterns.NAMES, log_patterns.OPENING
    stages = ("started", "prompt", "shared", "restored", "reprocess", "done", "prefilled", "total", "released")

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[tuple[str, str], _Request] = {}  # by server and slot
        self._last: dict[str, _Request] = {}  # by server: the request of the last line that named one
        self._compared: dict[tuple[str, str], Values] = {}
        self._passed_over: Event | None = None  # a slot that has other adapters
        self._kept: Values | None = None  # the size of the cache that the next request meets, and its share of that
        self._sizes = _Sizes(self.memory)
        handlers: dict[Handler, str] = {
            self._chosen: "similarity age id",
            self._prompt: "prompt",
            self._event: "restore-failed reprocess adapter cut",
            self._checkpoint: "checked restored invalidated dropped superseded created",
            self._progress: "position progress",
            self._released: "released",
            self._unowned_timing: "unowned",
            self._by_task: "error cancelled",
            self._overflow: "overflow",
            self._no_room: "retried undecoded",
            self._comparison: "compared passed-over kept",
            self._mismatch: "was now",
        }
        self._handlers: dict[str, Handler] = dict.fromkeys(log_patterns.OF_A_REQUEST, self._figure)
        self._handlers |= dict.fromkeys(log_patterns.OF_THE_RAM_CACHE, self._of_ram_cache)
        self._handlers |= {name: handler for handler, names in handlers.items() for name in names.split()}

    @classmethod
    def build_in(cls, text: str) -> str | None:
        found = log_patterns.VERSION.search(text)
        return found and f"{found[1]} ({found[2]})"

    def task_of(self, values: Values) -> str:
        return values[3]

    def _layout(self, line: str) -> LineLayout | None:
        message = log_patterns.message_in(line)
        if not (message and message.heading) and (quoted := log_patterns.QUOTED.match(line)):
            return layout_of(self._quoted, _QUOTE, line, 0, [NOWHERE, NOWHERE, quoted.span(1), quoted.span(2)])
        if not (message and message.heading) and (text := log_patterns.MISMATCH.search(line)):
            return layout_of(
                self._mismatch, _WAS if text[1] else _NOW, line, text.start(), [NOWHERE, NOWHERE, text.span(2)]
            )
        if message is None:
            return None
        spans = [message.slot, message.task]
        if found := log_patterns.NAMED.match(line, message.at):
            pattern, match = found
            spans += [match.span(each + 1) for each in range(match.re.groups)]
            return layout_of(self._handlers.get(pattern.name, self._of_server), pattern, line, message.start, spans)
        # Timings follow on lines of their own.
        if message.heading == "slot" and message.at >= len(line.rstrip()) and line[slice(*message.task)] != "-1":
            return layout_of(self._figure, _HEADING_ALONE, line, message.start, spans)
        return None

    def is_own(self, found: LineLayout, line: str) -> bool:
        return found.pattern not in (_WAS, _NOW) and super().is_own(found, line)

    def _on_gap(self) -> None:
        self._last.clear()
        for key in [key for key, request in self._open.items() if not request.label]:
            self._open.pop(key).finished = True

    def _bare_request(self, number: int, server: str) -> _Request:
        return self._new(number, server, "")

    def _new(self, number: int, server: str, slot: str) -> _Request:
        if len(self._open) > MAX_WAITING:
            self._open, self._last, self._compared = {}, {}, {}
        if earlier := self._open.get((server, slot)):
            earlier.finished = True
        request = self._last[server] = self._open[server, slot] = _Request(number, server, int(slot or 0))
        if self._kept:
            request.figures["kept"], self._kept = self._kept, None
        self._begin(request)
        return request

    def _request(self, name: str, number: int, values: Values) -> _Request:
        """The request that a line belongs to, which it may begin."""
        server, _, slot, task = values[:_OWN]
        if not task or task == "-1":
            names_its_slot = slot and not task
            request = self._open.get((server, slot)) if names_its_slot else self._last.get(server)
            if request is None or _begins_another(request, name):
                return self._new(number, server, str(request.slot) if request else slot)
            return request
        request = self._open.get((server, slot))
        if request is None or request.label != task or name == "started":
            newest = self._waiting[-1] if self._waiting else None
            if isinstance(newest, _Request) and newest.error and not newest.label and newest.task == int(task):
                request = self._open[server, slot] = newest  # the line of its error named no slot
                request.slot = int(slot)
            elif request is None or request.label or request.finished:
                request = self._new(number, server, slot)
            request.label, request.task, request.line = task, int(task), number
        self._last[server] = request
        return request

    def _figure(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        self._request(pattern.name, number, values).figures.setdefault(pattern.name, values[_OWN:])

    def _running(self, server: str) -> list[_Request]:
        return [each for each in self._open.values() if each.server == server and not each.finished]

    def _unowned_timing(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        """While several slots are at work, nothing tells whose it is."""
        running = [each for each in self._running(values[0]) if "prefilled" not in each.figures]
        if len(running) <= 1:
            request = running[0] if running else self._request("prefilled", number, values)
            request.figures["prefilled"] = values[_OWN:]

    def _event(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        request = self._request(pattern.name, number, values)
        request.add_first(_event_of(pattern, number, values, request.slot))

    def _prompt(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        request = self._request(pattern.name, number, values)
        request.figures.setdefault(pattern.name, values[_OWN:])
        request.add_first(_event_of(pattern, number, values, request.slot))

    def _comparison(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        if pattern.name == "compared":
            self._compared[values[0], values[2]] = values[_OWN:]
        elif pattern.name == "kept":
            self._kept = values[_OWN:]
        else:
            self._passed_over = _event_of(pattern, number, values)

    def _mismatch(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        """Such words may be anyone's, so they begin no request unless they name a task."""
        request = self._request(pattern.name, number, values) if values[3] else self._last.get(values[0])
        if request and not request.finished and (pattern.name == "was" or "was" in request.figures):
            request.figures.setdefault(pattern.name, values[_OWN:])

    def _chosen(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        key, name = (values[0], values[2]), pattern.name
        request = self._open.get(key)
        # Some builds go on to compare a slot that was chosen by its id.
        if not (request and not request.label and request.chosen_by == "id" and name != "id"):
            request = self._new(number, *key)
            request.chosen_by = "similarity" if name == "similarity" else "age" if name == "age" else "id"
        request.figures[name] = values[_OWN:]
        if self._passed_over and name == "age":
            request.add_first(self._passed_over)
        self._passed_over = None
        if self._compared:
            if compared := self._compared.get(key):
                request.figures["compared"] = compared
            self._compared.clear()

    def _progress(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        figures = self._request(pattern.name, number, values).figures
        figures[f"last {pattern.name}"] = values[_OWN:]
        figures.setdefault(pattern.name, values[_OWN:])

    def _released(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        last = self._last.get(values[0])
        request = self._request(pattern.name, number, values)
        if last and last is not request and number - last.line <= _TIMING_LINES:
            _take_timings(request, last)
        request.figures[pattern.name] = values[_OWN:]
        if values[_OWN + 1] not in _NOT_TRUNCATED:
            request.add_first(Event(kind="cut", line=values[1]))
        self._finish(request)

    def _checkpoint(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        name, request = pattern.name, self._request(pattern.name, number, values)
        if pattern.event == "unread":  # a restore whose figures are cut off
            request.add_first(Event(kind="restored", line=values[1]))
            return
        event = _event_of(pattern, number, values, request.slot)
        self._sizes.add_checkpoint((request.server, request.slot), event)
        if name == "checked":
            request.figures.setdefault(name, values[-1:])
            request.held += (event,) if len(request.held) < MAX_KEPT else ()
            return
        request.add(event)
        if name in ("invalidated", "restored") and len(request.held) < MAX_KEPT:
            _, last, _, goes_on_at, _ = values[_OWN:]
            position = int(last) + 1 if last else event.tokens or 0
            # With images, positions and tokens diverge; the line that has both wins.
            request.held = (*[each for each in request.held if each.tokens != position], event)
            if name == "restored":
                request.is_exact = bool(goes_on_at)
            else:
                request.figures["last invalidated"] = (str(position - 1), goes_on_at)

    def _quoted(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        request, (reprocess, tokens) = self._new(number, "", ""), values[_OWN:]
        request.prefilled, request.finished = int(tokens.replace(",", "")), True
        request.add(Event(kind="reprocess" if reprocess else "restored", line=line))

    def _by_task(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        server, task, event = values[0], values[_OWN], _event_of(pattern, number, values)
        request = next((each for each in self._open.values() if (each.server, each.label) == (server, task)), None)
        if pattern.name == "cancelled":
            if request and not request.finished:
                request.add_first(event)
            return
        if request is None and (last := self._last.get(server)) and last.crowded_out and last.task is None:
            request, last.task, last.finished = last, int(task), True  # the line of its batch named no task
        elif request is None:
            request = _Request(number, server, task=int(task), finished=True)
            self._begin(request)
        request.add(event)
        request.error = shortened(values[_OWN + 1].strip())

    def _no_room(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        """A batch is of all running requests. The newest stands for them, since the lines of others may be missing."""
        is_final = pattern.name == "undecoded"
        if is_final and values[_OWN] != _NO_FREE_CELL:
            return
        running = self._running(values[0])
        request = max(running, key=lambda each: each.order) if running else self._new(number, values[0], "")
        request.crowded_out = True
        if is_final:
            request.add_first(_event_of(pattern, number, values))
            request.error, request.too_long = shortened(values[1].strip()), True

    def _overflow(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        """The server's refusal as a client quotes it. It counts only where the server's own lines are absent."""
        if not self._open and not any(each.task is not None for each in self._waiting):
            prompt, context = values[_OWN:]
            request = _Request(number, values[0], finished=True)
            request.add(_event_of(pattern, number, values))
            request.error = f"request ({prompt} tokens) exceeds the available context size ({context} tokens)"
            self._begin(request)

    def _of_server(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        server = values[0]
        if pattern.event == "loaded":
            self.memory.slots = int(values[_OWN]) if pattern.name == "slots" else self.memory.slots
            self._sizes.clear()
            self._last.pop(server, None)
            for key in [key for key in self._open if key[0] == server]:
                self._interrupt(self._open.pop(key), line)
        if pattern.event:
            self._add_pending(server, _event_of(pattern, number, values, int(values[2] or 0)))

    def _interrupt(self, request: _Request, line: str) -> None:
        """A server starts. One that was at work did not end of its own accord, unless lines are missing."""
        has_gap = any(each.kind == "gap" for each in self._pending.get(request.server, ()))
        is_at_work = request.label and "started" in request.figures and not request.figures.keys() & {*_TIMINGS}
        if is_at_work and not (
            request.finished or request.fault or request.error or has_gap or "cancelled" in request.kinds
        ):
            request.fault = faults.suspected(line)
        request.finished = True

    def _of_ram_cache(self, pattern: LogPattern, number: int, line: str, values: Values) -> None:
        request, event = self._last.get(values[0]), _event_of(pattern, number, values)
        self._sizes.add_ram_cache(pattern.name, event)
        # Between the choice of a slot and its launch, the server looks in the RAM cache for this very request.
        if request and request.chosen_by and not request.label and not request.finished:
            request.before = (*request.before[-MAX_KEPT:], event)
            if pattern.name in ("looked", "found"):
                request.figures[pattern.name], request.swapped = values[_OWN:], event.from_ram
        else:
            self._add_pending(values[0], event)

    def _complete(self, request: OpenRequest) -> bool:
        assert isinstance(request, _Request)
        _work_out(request)
        return not request.is_merged


class _Sizes:
    """Adds up those of checkpoints and saved prompts."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._checkpoints: dict[tuple[str, int], list[float]] = {}  # by server and slot

    def clear(self) -> None:
        self._checkpoints.clear()

    def add_checkpoint(self, slot: tuple[str, int], event: Event) -> None:
        """Those whose lines are missing count as large as this one."""
        if (size := event.mebibytes) is None:
            return
        memory = self._memory
        memory.checkpoint = max(size, memory.checkpoint or 0)
        if event.kind == "created":
            if len(self._checkpoints) > MAX_WAITING:
                self.clear()
            count = min(event.held or 0, MAX_WAITING)
            held = self._checkpoints.get(slot, [])[: max(0, count - 1)]
            self._checkpoints[slot] = held + [size] * (count - len(held))
            memory.checkpoint_limit = int(event.limit or 0)
            memory.checkpoints_at_once = max(sum(map(sum, self._checkpoints.values())), memory.checkpoints_at_once or 0)

    def add_ram_cache(self, name: str, event: Event) -> None:
        memory, size = self._memory, event.mebibytes or 0.0
        is_largest = name == "state" and size >= (memory.prompt_cache or 0)
        if name == "saving":
            memory.saved_prompts += 1
            memory.saved_in_all += size
        elif event.kind == "evicted":
            memory.evictions += 1
            memory.evicted_in_all += size
        elif is_largest:
            memory.prompt_cache_entries, memory.prompt_cache = event.prompts, size
        if is_largest or name in ("limit", "too-large"):
            memory.prompt_cache_limit = event.limit or 0.0


def _event_of(pattern: LogPattern, number: int, values: Values, slot: int = 0) -> Event:
    return pattern.event_of(values[1], values[_OWN:], slot, number)


def _take_timings(released: _Request, last: _Request) -> None:
    """A paste that begins below the heading of some timings leaves them without a task, which the release names."""
    are_stray = last.figures and last.figures.keys() <= {*_TIMINGS} and not (last.label or last.finished or last.fault)
    if are_stray and not released.figures.keys() & {*_TIMINGS}:
        released.figures |= last.figures
        released.before = (*last.before, *released.before)
        last.is_merged = last.finished = True


def _begins_another(request: _Request, name: str) -> bool:
    """Without a task's number, only the order of the lines shows where the next request begins."""
    if name in _TIMINGS:  # older builds print them after they release the slot
        return name in request.figures
    if name in ("reprocess", "restored"):
        return request.finished or "reprocess" in request.kinds or "restored" in request.kinds
    has_ended = request.finished or (name != "released" and "total" in request.figures)
    return has_ended or (name in request.figures and name not in _REPEATED)


def _work_out(request: _Request) -> None:
    """The lengths that each era of the log leaves unsaid."""
    figures = request.figures
    _add_lengths(request)
    _add_shared(request)
    if request.prefilled is None:
        _add_progress(request)
    if "now" in figures and figures["was"] != figures["now"]:
        request.mismatch = figures["was"][0].strip(), figures["now"][0].strip()
    if values := figures.get("last invalidated"):
        erased_at, goes_on_at = values
        if not goes_on_at and "from" in figures:  # in older builds, only the next batch shows it
            goes_on_at = figures["from"][0]
        if goes_on_at:
            request.given_up_at_least = int(erased_at) - int(goes_on_at)
    # A smaller batch often fits, so a retry counts only if the request's lines end with no other outcome.
    request.crowded_out &= not (
        request.error or request.ended or "prefilled" in figures or "cancelled" in request.kinds
    )
    if request.error and (request.too_long or log_patterns.NO_ROOM.search(request.error)):
        request.too_long, request.crowded_out, request.context = True, True, None
    elif request.error and log_patterns.TOO_LONG.search(request.error):
        request.too_long = True
        if stated := log_patterns.OVERFLOW.search(request.error):
            request.prompt, request.context = int(stated[1]), int(stated[2])


def _add_lengths(request: _Request) -> None:
    figures = request.figures
    prompt, prefilled, left, restored = None, request.prefilled, None, request.last("restored")
    if values := figures.get("prompt"):
        request.context, prompt = int(values[0]), int(values[1])
    elif values := figures.get("done"):
        prompt = int(values[0])
    elif values := figures.get("split"):
        prompt, prefilled = int(values[0]) + int(values[1]), int(values[1])
    if values := figures.get("prefilled"):
        request.prefill_ms, prefilled = decimal(values[0]), int(values[1])
    if (values := figures.get("released")) and values[0] and values[1] in _NOT_TRUNCATED:
        request.left_in_cache = left = int(values[0])

    if "reprocess" in request.kinds:
        reused = 0
    elif prompt is not None and prefilled is not None:
        reused = prompt - prefilled
    elif "from" in figures and ("prompt" in figures or "started" in figures):  # it comes again with each batch
        reused = int(figures["from"][0])
    elif restored:
        reused = restored.resumed_at or 0
    elif left is not None and "total" in figures:
        reused = left - int(figures["total"][0]) + 1  # the last generated token is never fed back
        reused = 0 if -_DRAFTED <= reused <= 1 else reused
    else:
        reused = -1
    if reused >= 0:
        request.reused = reused
        if prompt is None and prefilled is not None:
            prompt = reused + prefilled
        elif prompt is not None and prefilled is None and "done" in figures:
            prefilled = max(0, prompt - reused)
    request.prompt, request.prefilled = prompt, prefilled


def _add_shared(request: _Request) -> None:
    figures = request.figures
    similarity = keep = ""
    if values := figures.get("similarity"):
        similarity, threshold, keep = values
        request.threshold = decimal(threshold) if threshold else None
    elif (values := figures.get("age")) and values[0] and not request.swapped:
        request.in_cache = int(values[0])
    if request.swapped:
        keep, similarity = figures["found"]
    elif not similarity and "looked" in figures:
        keep, similarity = figures["looked"]
    if similarity:
        request.similarity, request.keep = decimal(similarity), decimal(keep) if keep else None

    if values := figures.get("shared"):
        request.shared, request.in_cache = int(values[0]), int(values[1])
    elif values := figures.get("common"):
        request.in_cache, exact, apart_from_spaces = map(int, values)
        request.shared = apart_from_spaces if apart_from_spaces > exact + 20 else exact  # as ik_llama.cpp chooses
    elif values := figures.get("held"):
        request.in_cache, request.shared = map(int, values)
    elif values := figures.get("split"):
        request.shared = int(values[0])
    elif "compared" in figures and not request.swapped:
        request.shared = int(figures["compared"][0])
        request.prompt = request.prompt or int(figures["compared"][1])
    elif "checked" in figures and not any(each.spans for each in request.held):
        # What checkpoints are held against is up to two short of it, by build.
        request.shared, request.shared_margin = int(figures["checked"][0]), 2
    elif request.similarity is not None:
        _add_from_similarity(request, request.similarity)
    elif values := figures.get("kept"):  # the share has two places
        request.in_cache, request.shared_margin = int(values[0]), int(values[0]) // 100 + 1
        request.shared = max(0, int(request.in_cache * (decimal(values[1]) - 0.005)))
    request.searched = "checked" in figures or "reprocess" in request.kinds or request.last("restored") is not None
    if figures.keys() & {"common", "held", "kept", "moved"}:
        request.is_exact = False
    if (shared := request.shared) is None:
        return
    if (request.reused or 0) > shared and not request.last("restored"):
        # A better prompt came from the RAM cache unlogged, or the similarity's rounding hid some tokens.
        request.swapped = request.swapped or (request.reused or 0) > shared + request.shared_margin + _DRAFTED
        request.shared = request.reused
    elif request.shared_margin and (request.reused or 0) > shared:
        request.shared = request.reused


def _add_from_similarity(request: _Request, similarity: float) -> None:
    if prompt := request.prompt:
        least = math.ceil((similarity - _ROUNDING) * prompt)
        request.shared = max(0, least)
        request.shared_margin = max(1, math.ceil((similarity + _ROUNDING) * prompt) - least)
    elif request.prefilled:
        most_that_is_new = (1 - similarity + _ROUNDING) * _LONGEST_PROMPT
        if request.prefilled <= 2 * most_that_is_new:
            return
        slot_files = [each for each in request.before if each.variant == "slot-file" and each.slot == request.slot]
        if slot_files and not any(each.held for each in slot_files):  # without checkpoints, it is all or nothing
            request.prompt, request.reused = request.prefilled, 0
            _add_from_similarity(request, similarity)
        else:
            request.wasted_at_least = int(request.prefilled * (similarity - _ROUNDING))


def _add_progress(request: _Request) -> None:
    figures = request.figures
    if values := figures.get("last progress"):
        request.prefilled_at_least = int(values[0])
        tokens, progress = int(figures["progress"][0]), decimal(figures["progress"][1])
        if (ahead := (request.similarity or 0) - progress - 0.01) > 0:  # it began inside what the slot held
            request.wasted_at_least = min(
                int(values[0]), tokens + int(ahead * int(values[0]) / (decimal(values[1]) + 0.01))
            )
    elif values := figures.get("last position"):
        position, batch = map(int, figures["position"])
        request.prefilled_at_least = max(0, int(values[0]) - position) + min(batch, position)
