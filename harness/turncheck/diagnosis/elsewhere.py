"""Explains a request that did not meet its conversation: which that was, and what had become of it."""

from turncheck.diagnosis.explanation import CHANGES, Explanation, changed_prefix, how_lost, is_of_likely_length
from turncheck.diagnosis.holding import Place, Server
from turncheck.history.causes import Cause, is_miss
from turncheck.history.logged import LoggedRequest


def of_another_slot(request: LoggedRequest, known: int, server: Server, place: Place, allowance: int) -> Explanation:
    """The request did not meet its conversation, if it has one. Only lengths show which that might be."""
    prompt, reused = request.prompt or 0, request.reused
    suited = [each for each in server.could_be_continued(request, known) if is_miss(each.length or 0, known, allowance)]
    suited = [each for each in suited if each.is_logged or is_of_likely_length(each, request)]
    if not suited:
        return _without_a_conversation(request, server, place, allowance)
    latest = next((each for each in suited if each.is_latest and is_of_likely_length(each, request)), None)
    before = latest if latest and not suited[0].is_loss_certain else suited[0]
    had = before.length or 0
    used = known if reused is None else reused
    lost, is_close = min(had, prompt) - used, is_of_likely_length(before, request)
    detail = f"{used:,} of the {had:,} tokens of the request at line {before.request.line:,} were reused"
    others = (Cause.PREFIX_CHANGED, Cause.NEW_CONVERSATION)
    candidates: tuple[Cause, ...]

    def likely(cause: Cause, why: str, *also: Cause) -> Explanation:
        candidates = tuple(dict.fromkeys((cause, *also, *others)))
        return Explanation(cause if is_close else Cause.UNKNOWN, f"{detail}{why}", lost, candidates, before)

    if before.loss == Cause.SERVER_SLEPT and place.emptied:  # whatever the client sent, there was nothing to reuse
        candidates = () if is_close else (before.loss, Cause.NEW_CONVERSATION)
        return Explanation(before.loss, f"it slept at line {before.loss_line:,}", lost, candidates, before)
    if before.loss and not (before.in_slot and (before.is_latest or before is place.met)):
        why = f"; see line {before.loss_line:,}"
        if before.is_loss_certain and is_close:
            return Explanation(before.loss, detail + why, lost, (before.loss, Cause.NEW_CONVERSATION), before)
        return likely(before.loss, why)
    if request.chosen_by == "id" and before.request.slot != request.slot:
        return likely(Cause.PINNED_SLOT, f"; that was in slot {before.request.slot}, and this in slot {request.slot}")
    if request.chosen_by is None and before.request.slot != request.slot and before.in_slot:
        if server.logs_choices:  # older builds say nothing of a choice by id
            return likely(Cause.PINNED_SLOT, f"; that was in slot {before.request.slot}, and no slot was chosen")
        candidates = (*others, Cause.PINNED_SLOT, Cause.SLOT_CHOICE, Cause.SLOT_TAKEN)
        return Explanation(
            Cause.UNKNOWN, f"{detail}, and how its slot was chosen is not logged", lost, candidates, before
        )
    if request.chosen_by == "id" and before.saved_mib is not None and not before.in_slot:
        return likely(Cause.PINNED_SLOT, "; they were in the RAM cache, which a pinned request may not look in")
    if request.order <= before.request.ended:
        return likely(Cause.SLOT_CHOICE, ", and its slot was still busy")
    if before is place.met and request.shared is not None:
        return Explanation(follows=before)
    if not before.is_latest:
        cause = how_lost(before, server)
        # A prompt as long as its own since then may as well have been its own next one, changed.
        is_alone = not any(
            each.request.order > before.request.order and (each.length or 0) >= 0.85 * had
            for each in server.conversations
        )
        if cause and is_alone and (server.has_ram_cache is False or before.is_overwritten):
            return likely(cause, ", and another request had taken its slot")
        also = (Cause.SLOT_TAKEN, *([Cause.RAM_CACHE_EVICTED] if server.last_eviction > before.request.order else []))
        if server.has_ram_cache and before.may_have_missed:
            return likely(Cause.PREFIX_CHANGED, ", though the RAM cache should have had them", *CHANGES, *also)
        candidates = (Cause.NEW_CONVERSATION, *CHANGES, *also)
        return Explanation(Cause.UNKNOWN, f"{detail}, and other requests came between", lost, candidates, before)
    if request.chosen_by != "age":  # nothing says how much of the prompt the slot held
        candidates = (*CHANGES, Cause.NO_EARLY_CHECKPOINT, Cause.NEW_CONVERSATION)
        if request.context and not request.marks and reused:  # this build would have logged a search for a checkpoint
            return changed_prefix(request, server, before, had, detail, lost)
        return Explanation(Cause.UNKNOWN, detail, lost, (*candidates, *(() if reused else (Cause.CACHE_OFF,))), before)
    if had <= server.threshold * prompt and before.request.slot != request.slot:
        detail += f", which are too few to draw a prompt of {prompt:,} to their slot"
        return Explanation(Cause.UNKNOWN, detail, lost, (Cause.SLOT_CHOICE, *others), before)
    found = changed_prefix(request, server, before, had, f"{detail}, and no slot matched it", lost)
    if found.cause and request.shared is None:
        # Slots with other adapters are passed over, and a similarity of 0 turns the comparison off.
        is_turned_off = not server.compares_slots and before.request.slot != request.slot
        found.candidates += (Cause.ADAPTER_CHANGED, Cause.SLOT_CHOICE) if is_turned_off else (Cause.ADAPTER_CHANGED,)
    return found


def _without_a_conversation(request: LoggedRequest, server: Server, place: Place, allowance: int) -> Explanation:
    prompt, reused = request.prompt or 0, request.reused
    if place.emptied and place.emptied.kind == "slept" and not server.conversations and reused == 0:
        return Explanation(Cause.SERVER_SLEPT, f"it slept at line {place.emptied.line:,}")
    evictions = [each for each in request.notices if each.kind == "evicted"]
    if evictions and not server.conversations and reused == 0:
        candidates = (Cause.RAM_CACHE_EVICTED, Cause.PREFIX_CHANGED, Cause.NEW_CONVERSATION)
        return Explanation(Cause.RAM_CACHE_EVICTED, f"see line {evictions[-1].line:,}", None, candidates)
    latest = server.conversations[-1] if server.conversations else None
    if latest and latest.length and latest.is_latest and not latest.loss and request.shared is None:
        had = latest.length
        if is_miss(min(had, prompt), reused or 0, allowance) and prompt >= 0.75 * had:
            detail = f"{reused:,} of the last prompt's {had:,} tokens were reused, and this one is shorter"
            return Explanation(Cause.UNKNOWN, detail, None, (Cause.NEW_CONVERSATION, *CHANGES), latest)
        if prompt < had:
            return Explanation(detail="likely another conversation")
    return Explanation()
