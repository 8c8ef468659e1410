"""Works out the lengths that each era of llama-server's log leaves unsaid."""

import math
import re

from turncheck.history.logged import LoggedRequest
from turncheck.runtimes.logs import N
from turncheck.runtimes.pasted import Values, decimal

_ROUNDING = 0.0005  # of a similarity
_LONGEST_PROMPT = 1 << 20
_DRAFTED = 16  # tokens by which speculative decoding can leave the count of a slot short
_OVERFLOW = re.compile(rf"request \({N} tokens\) exceeds the available context size \({N} tokens")
_NO_ROOM = re.compile(r"Context size has been exceeded|too big compared to KV size")

Figures = dict[str, Values]  # the values of a request's first line of each kind


def work_out(request: LoggedRequest, figures: Figures) -> None:
    _add_lengths(request, figures)
    _add_shared(request, figures)
    if request.prefilled is None:
        _add_progress(request, figures)
    if values := figures.get("last invalidated"):
        erased_at, goes_on_at = values
        if not goes_on_at and "from" in figures:  # in older builds, only the next batch shows it
            goes_on_at = figures["from"][0]
        if goes_on_at:
            request.given_up_at_least = int(erased_at) - int(goes_on_at)
    if request.error and _NO_ROOM.search(request.error):
        request.too_long, request.crowded_out, request.context = True, True, None
    elif request.error and "context size" in request.error.lower():
        request.too_long = True
        if stated := _OVERFLOW.search(request.error):
            request.prompt, request.context = int(stated[1]), int(stated[2])


def _add_lengths(request: LoggedRequest, figures: Figures) -> None:
    prompt, prefilled, left = None, request.prefilled, None
    if values := figures.get("prompt"):
        request.context, prompt = int(values[0]), int(values[1])
    elif values := figures.get("done"):
        prompt = int(values[0])
    if values := figures.get("prefilled"):
        request.prefill_ms, prefilled = decimal(values[0]), int(values[1])
    if (values := figures.get("released")) and values[0]:
        if values[1] in ("", "0"):
            request.left_in_cache = left = int(values[0])
        else:
            request.marks.setdefault("shifted", "")

    if "reprocess" in request.marks:
        reused = 0
    elif prompt is not None and prefilled is not None:
        reused = prompt - prefilled
    elif "from" in figures and ("prompt" in figures or "started" in figures):  # it comes again with each batch
        reused = int(figures["from"][0])
    elif request.resumed_at is not None:
        reused = request.resumed_at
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


def _add_shared(request: LoggedRequest, figures: Figures) -> None:
    similarity = keep = ""
    if values := figures.get("similarity"):
        similarity, threshold, keep = values
        request.threshold = decimal(threshold) if threshold else None
    elif (values := figures.get("age")) and values[0] and not request.swapped:
        request.in_cache = int(values[0])
    if request.swapped:
        keep, similarity = figures["loaded"]
    elif not similarity and "looked" in figures:
        keep, similarity = figures["looked"]
    if similarity:
        request.similarity, request.keep = decimal(similarity), decimal(keep) if keep else None

    if values := figures.get("shared"):
        request.shared, request.in_cache = int(values[0]), int(values[1])
    elif values := figures.get("common"):
        request.in_cache, exact, apart_from_spaces = map(int, values)
        request.shared = apart_from_spaces if apart_from_spaces > exact + 20 else exact  # as ik_llama.cpp chooses
    elif "compared" in figures and not request.swapped:
        request.shared = int(figures["compared"][0])
        request.prompt = request.prompt or int(figures["compared"][1])
    elif "checked" in figures and not any(each.spans for each in request.held):
        # What checkpoints are held against is up to two short of it, by build.
        request.shared, request.shared_margin = int(figures["checked"][0]), 2
    elif request.similarity is not None:
        _add_from_similarity(request, request.similarity)
    request.searched = "checked" in figures or "reprocess" in request.marks or request.restored_from is not None
    if "common" in figures or "moved" in figures:
        request.is_exact = False
    if (shared := request.shared) is None:
        return
    if (request.reused or 0) > shared and not request.restored_from:
        # A better prompt came from the RAM cache unlogged, or the similarity's rounding hid some tokens.
        request.swapped = request.swapped or (request.reused or 0) > shared + request.shared_margin + _DRAFTED
        request.shared = request.reused
    elif request.shared_margin and (request.reused or 0) > shared:
        request.shared = request.reused


def _add_from_similarity(request: LoggedRequest, similarity: float) -> None:
    if prompt := request.prompt:
        least = math.ceil((similarity - _ROUNDING) * prompt)
        request.shared = max(0, least)
        request.shared_margin = max(1, math.ceil((similarity + _ROUNDING) * prompt) - least)
    elif request.prefilled:
        most_that_is_new = (1 - similarity + _ROUNDING) * _LONGEST_PROMPT
        if request.prefilled <= 2 * most_that_is_new:
            return
        slot_files = [each for each in request.notices if each.kind == "slot-file" and each.slot == request.slot]
        if slot_files and not any(each.tokens for each in slot_files):  # without checkpoints, it is all or nothing
            request.prompt, request.reused = request.prefilled, 0
            _add_from_similarity(request, similarity)
        else:
            request.wasted_at_least = int(request.prefilled * (similarity - _ROUNDING))


def _add_progress(request: LoggedRequest, figures: Figures) -> None:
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
