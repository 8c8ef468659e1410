"""Follows what one server holds across its log: in each slot, in its RAM cache, and no longer at all."""

import bisect
from dataclasses import dataclass
from typing import NamedTuple

from turncheck.history.causes import Cause
from turncheck.history.logged import LoggedRequest, Notice

MOST_CONVERSATIONS = 16
_MOST_TURNS = 256
_FEW = 4  # requests, within which the RAM cache may hold prompts from before the log began
_SLACK = 16  # tokens by which a length that was worked out may be wrong


@dataclass(slots=True, eq=False)
class Conversation:
    """As its last request left it."""

    request: LoggedRequest
    length: int | None  # how much of that prompt was processed
    replies: tuple[tuple[int, int], ...] = ()  # where each reply before its last starts and ends
    dropped: tuple[int, ...] = ()  # checkpoints that would still suit it
    may_have_missed: bool = False  # its last request looked like another's next one, and reused little
    is_logged: bool = True  # False if only the RAM cache's lines tell of it
    in_slot: bool = True
    is_latest: bool = True  # no other request is known, or may be missing, since
    is_overwritten: bool = False  # by a prompt so like it that the server saw no need to save it
    saved_mib: float | None = None  # set while it is known to be in the RAM cache
    loss: Cause | None = None
    loss_line: int = 0
    is_loss_certain: bool = False

    def lose(self, cause: Cause, notice: Notice, *, is_certain: bool) -> None:
        if self.loss is None or (is_certain and not self.is_loss_certain):
            self.loss, self.loss_line, self.is_loss_certain = cause, notice.line, is_certain


class Place(NamedTuple):
    """Where a request stands among the conversations before it."""

    met: Conversation | None  # what it found in its slot
    continued: Conversation | None  # of which it reused the whole last prompt
    emptied: Notice | None  # the server slept or started just before it


class Server:
    def __init__(self, allowance: int) -> None:
        self._allowance = allowance
        self.conversations: list[Conversation] = []  # the newest last
        self._slots: dict[int, Conversation] = {}
        self.has_ram_cache: bool | None = None
        self.logs_choices = False  # of slots
        self.compares_slots = False  # it is seen to choose them by similarity
        self.threshold = 0.1
        self.requests = 0
        self.last_eviction = 0  # before which request, by its order

    def place(self, request: LoggedRequest) -> Place:
        emptied = self._take_notices(request) if request.notices else None
        if request.threshold is not None:
            self.compares_slots, self.threshold = True, request.threshold
        met = self._slots.get(request.slot)
        if met and not _leads_to(met.request, request):
            if request.chosen_by == "similarity" and not request.swapped:
                self._after_a_gap()
            met = None
        if met is None and request.in_cache:
            met = next((each for each in self.held() if each.request.left_in_cache == request.in_cache), None)
        if met and self._continues(met, request):
            return Place(met, met, emptied)
        is_met_for_sure = (met and request.in_cache) or (request.chosen_by == "similarity" and not request.swapped)
        if is_met_for_sure or not request.reused:
            return Place(met, None, emptied)
        continued = next((each for each in self.held() if self._continues(each, request)), None)
        if continued and continued.request.slot != request.slot and request.chosen_by:
            self.has_ram_cache = True
        return Place(met, continued, emptied)

    def held(self) -> list[Conversation]:
        """The newest first."""
        return [each for each in reversed(self.conversations) if not each.is_loss_certain]

    def could_be_continued(self, request: LoggedRequest, known: int) -> list[Conversation]:
        """Those that its length suits and that go on past its `known` tokens, the likeliest first."""
        most = (request.prompt or 0) + self._allowance
        suited = [each for each in reversed(self.conversations) if known < (each.length or 0) <= most]
        return sorted(suited, key=lambda each: abs((request.prompt or 0) - (each.length or 0)))

    def remember(self, request: LoggedRequest, place: Place, *, may_have_missed: bool) -> None:
        self.requests += 1
        if request.too_long and request.context:
            return  # llama.cpp refuses a long prompt without touching its cache
        left = request.left_in_cache
        length = request.prompt if left is None or request.by_messages else min(left, request.prompt or left)
        new, met = Conversation(request, length, (), request.dropped, may_have_missed), place.continued or place.met
        if met:
            shared = request.reused if request.shared is None else request.shared + request.shared_margin
            start, end = met.length or 0, met.request.left_in_cache or 0
            if request.shared is not None and request.shared + request.shared_margin < end:
                end = 0  # the prompt has the reply in another form, whose length is not logged
            new.replies = (*met.replies[-_MOST_TURNS:], (start, end))
            # What lay past the change is of no use now.
            if met is not place.continued:
                new.replies = new.replies[: bisect.bisect(new.replies, ((shared or 0) + _SLACK, 0))]
            if met.dropped:
                still = [each for each in met.dropped[-_MOST_TURNS:] if shared is None or each <= shared]
                new.dropped = (*still, *request.dropped)
        if request.chosen_by:
            self.logs_choices = True
        if self.conversations:
            self.conversations[-1].is_latest = False
        if displaced := self._slots.get(request.slot):
            displaced.in_slot = False
            displaced.is_overwritten = request.chosen_by == "similarity" and (request.keep or 0) >= 0.5
        if place.continued or (met and _goes_on(met, request, self._allowance)):
            self.forget(place.continued or met)
        if len(self.conversations) >= MOST_CONVERSATIONS:
            self.forget(self.conversations[0])
        self.conversations.append(new)
        self._slots[request.slot] = new
        if request.error and not request.by_messages:  # the server empties a slot that failed
            new.length = None

    def forget(self, conversation: Conversation | None) -> None:
        if conversation is None or conversation not in self.conversations:
            return
        self.conversations.remove(conversation)
        if self._slots.get(conversation.request.slot) is conversation:
            del self._slots[conversation.request.slot]

    def _continues(self, conversation: Conversation, request: LoggedRequest) -> bool:
        length, left, reused = conversation.length, conversation.request.left_in_cache, request.reused
        if not length or not reused:
            return False
        return length - self._allowance <= reused and (left is None or (request.shared or reused) <= left + _SLACK)

    def _after_a_gap(self) -> None:
        for each in self.conversations:
            each.is_latest = False

    def _take_notices(self, request: LoggedRequest) -> Notice | None:
        emptied = None
        for notice in request.notices:
            if notice.kind in ("slept", "started"):
                emptied = emptied if emptied and emptied.kind == "slept" else notice  # waking loads the model again
                cause = Cause.SERVER_SLEPT if emptied.kind == "slept" else Cause.SERVER_RESTARTED
                for each in self.conversations:
                    each.lose(cause, emptied, is_certain=True)
                    each.in_slot = False
                self._slots.clear()
            elif notice.kind == "gap":
                self._after_a_gap()
            elif notice.kind in ("purged", "slot-file"):
                if gone := self._slots.pop(notice.slot or 0, None):
                    gone.in_slot = gone.is_latest = False
                    if notice.kind == "purged" and gone.saved_mib is None:
                        gone.lose(Cause.SLOT_TAKEN, notice, is_certain=False)
            else:
                self._of_ram_cache(notice, request)
        return emptied

    def _of_ram_cache(self, notice: Notice, request: LoggedRequest) -> None:
        self.has_ram_cache = notice.kind != "ram-cache-off"
        if notice.kind == "saved":
            is_new = all(each.request.left_in_cache != notice.tokens for each in self.conversations)
            if is_new and self.requests < _FEW and len(self.conversations) < MOST_CONVERSATIONS // 2:
                unseen = LoggedRequest(notice.line, slot=-1, left_in_cache=notice.tokens)
                self.conversations.insert(
                    0, Conversation(unseen, notice.tokens, is_logged=False, in_slot=False, is_latest=False)
                )
            for each in self.conversations:
                if each.request.left_in_cache == notice.tokens and each.loss in (None, Cause.RAM_CACHE_EVICTED):
                    each.saved_mib, each.loss, each.is_loss_certain, each.is_overwritten = (
                        notice.mib,
                        None,
                        False,
                        False,
                    )
        elif notice.kind == "too-large":  # of a prompt that is about to leave its slot
            leaving = [each for each in self.held() if each.in_slot]
            for each in [each for each in leaving if each.saved_mib] or leaving:
                each.saved_mib = None
                each.lose(Cause.RAM_CACHE_EVICTED, notice, is_certain=False)
        elif notice.kind == "evicted":
            # A copy may be dropped while its slot still has the prompt, and the slot is then saved again.
            away = [each for each in self.held() if not (each.in_slot and each.is_latest)]
            sized = [each for each in away if notice.mib and each.saved_mib == notice.mib][-1:]
            oldest = [each for each in away if not (each.loss or each.is_overwritten)][-1:]
            self.last_eviction = request.order
            for each in sized or oldest:
                each.lose(Cause.RAM_CACHE_EVICTED, notice, is_certain=bool(sized) and not each.in_slot)


def _leads_to(previous: LoggedRequest, request: LoggedRequest) -> bool:
    """Whether `request` can have met the cache that `previous` left. A paste may lack requests between them."""
    left, met, shared = previous.left_in_cache, request.in_cache, request.shared
    if request.swapped or met == 0:
        return False
    if left is None or request.appends is not None:
        return True
    if met is not None:
        return met == left
    if shared is None:
        return True
    if request.keep is not None and abs(request.keep * left - shared) > left / 1000 + request.shared_margin + _SLACK:
        return False
    return shared <= left + _SLACK


def _goes_on(conversation: Conversation, request: LoggedRequest, allowance: int) -> bool:
    """Whether the prompt starts with that conversation's, whatever was reused."""
    if request.appends is not None:
        return request.appends
    return (request.shared or 0) + request.shared_margin + allowance >= (conversation.length or 0)
