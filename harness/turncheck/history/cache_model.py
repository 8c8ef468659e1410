"""What a server's cache holds when a request comes.

Checkpoints are followed by the log's events. What a prompt shares with the cache is measured by the best evidence at
hand: by tokens, else by messages, else by the lengths in a log.
"""

import bisect
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turncheck.history.causes import Cause
from turncheck.history.events import Event, LogFacts
from turncheck.history.records import Conditions, History, LoggedTurn, Turn
from turncheck.history.requests import EMPTYING, Request, SlotAction

PROMPT_TAIL = 4  # tokens that open the reply, which a template may write differently in the next prompt
MOST_CONVERSATIONS = 16  # that are followed in a log
_MOST_TURNS = 256  # of each
_FEW = 4  # requests, within which the RAM cache may hold prompts from before the log began
_ROUNDING = 0.000501  # of a share that is logged to three places
_SLACK = 16  # tokens by which a length that was worked out may be wrong

Keyed = NDArray[np.int64]


@dataclass(frozen=True)
class Checkpoint:
    tokens: int
    made_by: Turn | None  # None where a log shows only that it is there
    line: str
    slot: int = 0
    whole_context: bool = False
    spans: bool = False
    mebibytes: float | None = None

    @classmethod
    def of(cls, event: Event, made_by: Turn | None) -> "Checkpoint":
        tokens = event.tokens or 0
        return cls(tokens, made_by, event.line, event.slot, event.whole_context, event.spans, event.mebibytes)

    def common_with(self, turn: Turn) -> int | None:
        """At most this many leading tokens of the prompt that made it are in `turn`'s."""
        if self.made_by:
            return _common(turn, self.made_by)
        return None if turn.prompt.shared is None else turn.prompt.shared + turn.shared_margin

    def suits(self, turn: Turn, tokens: int | None = None) -> bool | None:
        """Whether `turn`'s prompt starts with all of it, or with that many tokens of the prompt that made it."""
        if (common := self.common_with(turn)) is not None:
            return (self.tokens if tokens is None else tokens) <= common
        if not (self.whole_context and self.made_by):
            return None
        # With no tokenizer, messages are the evidence.
        # A later checkpoint of the same turn may hold the reply too.
        of_prompt = next((each.tokens for each in self.made_by.logged("created")), self.tokens)
        if self.made_by.answered and self.made_by.length not in (None, of_prompt):
            return False  # it was laid on top of something else
        if turn.continues(self.made_by):
            return True if self.tokens == of_prompt else None
        return False if self.made_by.answered else None

    def surely_suits(self, turn: Turn, beyond: int = 0) -> bool:
        """With that many more tokens in common, even at the least that a log allows."""
        return bool(self.suits(turn, self.tokens + beyond + turn.shared_margin))


@dataclass(frozen=True)
class Context:
    """What a slot holds, or what the RAM cache or a slot file took from one."""

    checkpoints: tuple[Checkpoint, ...] = ()
    left_by: Turn | None = None  # None: it is empty, or its tokens are not known
    length: int | None = None
    may_hold_more: bool = False  # checkpoints that the log did not show
    may_hold_less: bool = False  # some of these may have been dropped unseen
    may_be_empty: bool = False  # its tokens too
    was_taken: bool = False  # from the RAM cache, which need not have kept it

    @property
    def usable(self) -> tuple[Checkpoint, ...]:
        return () if self.length == 0 else self.checkpoints

    @property
    def emptied(self) -> "Context":
        """Older builds leave the checkpoints behind, and may restore one later."""
        return replace(self, left_by=None, length=0, may_hold_less=bool(self.checkpoints))

    def for_slot(self, slot: int) -> "Context":
        return replace(self, checkpoints=tuple(replace(each, slot=slot) for each in self.checkpoints), was_taken=False)

    def common_with(self, turn: Turn) -> int | None:
        """Leading tokens of `turn`'s prompt that it has. Those of its reply are not counted."""
        if self.length == 0:
            return 0
        if self.left_by is None or self.left_by.logged("cut") or (common := _common(turn, self.left_by)) is None:
            return None
        if self.length is None:
            return common if self.left_by.answered else None
        return min(common, self.length)

    def could_be(self, found: Event, turn: Turn) -> bool:
        """The log names a prompt in the RAM cache only by the shares of it and of `turn`'s that agree."""
        length = next((each.tokens for each in turn.logged("prompt")), turn.length)
        if found.similarity is None or found.keep is None or not (length and self.length and self.left_by):
            return False
        least = max((found.similarity - _ROUNDING) * length, (found.keep - _ROUNDING) * self.length)
        most = min((found.similarity + _ROUNDING) * length, (found.keep + _ROUNDING) * self.length)
        if (common := self.common_with(turn)) is not None:
            least = max(least, common)
            most = most if common == self.left_by.length else min(most, common)
        return least <= most


_EMPTY, _UNKNOWN = Context(length=0), Context(may_hold_more=True)


@dataclass(frozen=True)
class CacheState:
    """The server's checkpoints at one moment, and the contexts that they belong to."""

    slots: Mapping[int, Context] = field(default_factory=dict)  # the last to change comes last
    complete: bool = True  # whether any other slot is known to be empty
    one_cache: bool = True
    ram: tuple[Context, ...] = field(default=(), repr=False)  # all that went there, whether evicted since or not
    just_stored: int = 0  # how many of those the last save may have been
    file: Context = _UNKNOWN
    gone: tuple[Checkpoint, ...] = field(default=(), repr=False)
    evicted: tuple[int, ...] = ()  # the tokens of those that made room for others

    @property
    def live(self) -> tuple[Checkpoint, ...]:
        return tuple(each for context in self.slots.values() for each in context.usable)

    def of(self, slot: int) -> Context:
        return self.slots.get(slot, _EMPTY if self.complete else _UNKNOWN)

    def knows(self, slot: int) -> bool:
        return not self.of(slot).may_hold_more

    def shows_the_choices_of(self, turn: Turn) -> bool:
        """Whether `live` has the checkpoints that the server could have restored for it."""
        if turn.from_log:
            return bool(turn.from_log.held or turn.logged("reprocess"))
        is_known = self.knows(turn.slot) or self.of(turn.slot).length == 0
        return turn.events is not None and is_known and not any(map(_is_unexplained, turn.events))

    def past_the_reused(self, turn: Turn) -> list[Checkpoint]:
        """Those that would have saved it work, if they suit it. A window is restored less its last token."""
        reused, length = turn.reused or 0, turn.length or 0
        held = self.of(turn.slot).usable
        return [each for each in held if reused < each.tokens - each.spans < length - 2 * each.spans]

    def best_unused(self, turn: Turn) -> Checkpoint | None:
        """A window is restored only if the prompts still agree just past it."""
        usable = [each for each in self.past_the_reused(turn) if each.surely_suits(turn, 2 * each.spans)]
        return max(usable, key=lambda each: each.tokens, default=None)

    def during(self, turn: Turn) -> Iterator[tuple[Event, "CacheState"]]:
        """Each of a turn's events with the state before it, where this is the state in which the turn began."""
        state, events = self, turn.events or []
        start = next((count for count, each in enumerate(events, 1) if each.kind == "started"), 0)
        for index, event in enumerate(events):
            yield event, state
            if index >= start and not turn.from_log:  # there the state was read from the turn's own lines
                state = state._after(event, turn)

    def after_turn(self, turn: Turn) -> "CacheState":
        """Of a turn that overlaps others, only `states` can tell."""
        return self._forgotten() if turn.overlapped else self._through([turn])[1]

    def _through(self, group: Sequence[Turn]) -> tuple[dict[int, "CacheState"], "CacheState"]:
        """The state in which each of these overlapping turns began, by its number, and the state after all."""
        acts_unseen = len(group) > 1 and any(turn.request.slot_actions and not turn.arrival for turn in group)
        if acts_unseen or any(turn.events is None for turn in group):
            unknown = self._forgotten()
            is_saved = any(turn.request.slots_of("save") for turn in group)
            begun = {turn.number: unknown if turn.overlapped else self for turn in group}
            return begun, replace(unknown, file=_UNKNOWN) if is_saved else unknown
        steps = [(event, turn) for turn in group for event in turn.events or []]
        steps.sort(key=lambda each: each[0].order)
        actions = {_place_of_action(turn, steps): turn for turn in group if turn.request.slot_actions}
        state, begun = self, {turn.number: self for turn in group}
        for place, (event, turn) in enumerate(steps):
            for action, slot in actions[place].request.slot_actions if place in actions else ():
                state = state._after_slot_action(actions[place], action, slot)
            state = state._after(event, turn)
            if event.kind == "started" and event is turn.logged("started")[0]:
                begun[turn.number] = state
        return begun, state

    def _after_slot_action(self, turn: Turn, action: SlotAction, slot: int) -> "CacheState":
        context = _EMPTY if turn.lost_every_cache else self.of(slot)
        if action == "save":
            return replace(self, file=_UNKNOWN if turn.slot_action_refused else context)
        if action == "erase":
            return self._doubting(slot)
        # Unless the log counts the file's checkpoints, a build may have left the slot's own in place, or none.
        checkpoints = (*context.checkpoints, *self.file.for_slot(slot).checkpoints)
        may_hold_more = context.may_hold_more or self.file.may_hold_more
        tokens = self.file if action == "restore" and not turn.slot_action_refused else _UNKNOWN
        return self._with(
            slot, replace(tokens, checkpoints=checkpoints, may_hold_more=may_hold_more, may_hold_less=True)
        )

    def _after(self, event: Event, turn: Turn) -> "CacheState":
        slot, context = event.slot, self.of(event.slot)
        match event.kind:
            case "started" if self._has_come_unseen(turn):
                return self._with(slot, _UNKNOWN)
            case "created" if event.tokens is not None:
                return self._after_creation(event, turn)
            case "erased":
                evicted = (*self.evicted, event.tokens or 0) if event.variant == "dropped" else self.evicted
                return replace(self._without(slot, event.tokens), evicted=evicted)
            case "cut":
                return self._without(slot, None)
            case "cleared":
                return self._replacing(slot, _EMPTY)
            case "emptied":
                return self._with(slot, context.emptied)
            case "finished":
                is_doubtful = not turn.answered  # a server empties a slot that failed
                return self._with(slot, replace(context, left_by=turn, length=event.tokens, may_be_empty=is_doubtful))
            case "stored" | "evicted":
                return self._after_storing(event)
            case "swapped":
                return self._after_swap(event, turn)
            case "slept":
                return CacheState(one_cache=self.one_cache, file=self.file)
            case "unread":
                slots = {slot: replace(each, may_hold_more=True) for slot, each in self.slots.items()}
                return replace(self, slots=slots, complete=False)
        return self

    def _after_creation(self, event: Event, turn: Turn) -> "CacheState":
        state = self._without(event.slot, None) if event.held == 1 else self
        context = state.of(event.slot)
        context = replace(context, checkpoints=(*context.checkpoints, Checkpoint.of(event, turn)))
        if event.held == len(context.checkpoints):
            context = replace(context, may_hold_more=False, may_hold_less=False)
        elif event.held is not None and not (context.may_hold_less and event.held < len(context.checkpoints)):
            context = replace(context, may_hold_more=True)
        return state._with(event.slot, context)

    def _after_storing(self, event: Event) -> "CacheState":
        """The line names no slot, so each of that length counts."""
        if event.variant in ("duplicate", "too-large"):
            return replace(self, ram=self.ram[: len(self.ram) - self.just_stored], just_stored=0)
        if event.kind == "evicted":
            return self
        stored = [replace(each, may_be_empty=False) for each in self.slots.values() if each.length == event.tokens]
        return replace(self, ram=(*self.ram, *stored), just_stored=len(stored))

    def _after_swap(self, event: Event, turn: Turn) -> "CacheState":
        if event.from_ram:
            return self._after_return(event, turn)
        if _is_unexplained(event):
            return self._forgotten()
        if event.variant == "slot-file":
            is_last = turn.request.slot_actions[-1:] == [("restore", event.slot)]
            is_known = is_last and (event.held or 0) <= len(self.file.checkpoints)
            context = self.file.for_slot(event.slot) if is_known else _UNKNOWN
            is_short = (event.held or 0) < len(context.checkpoints)
            return self._replacing(event.slot, replace(context, may_hold_less=is_short, may_be_empty=False))
        if event.variant == "choice":  # it gets a copy of the first choice's, which some builds drop afterwards
            is_dropped = any((each.slot, each.task) == (event.slot, event.task) for each in turn.logged("emptied"))
            copy = self.of(turn.slot).for_slot(event.slot)
            return self._replacing(event.slot, copy.emptied if is_dropped else _UNKNOWN)
        return self._doubting(event.slot)

    def _after_return(self, found: Event, turn: Turn) -> "CacheState":
        fitting = [each for each in self.ram if each.could_be(found, turn)]
        fitting = [each for each in fitting if not each.was_taken] or fitting
        # Of prompts that fit equally, it does not matter which came back if their checkpoints lie alike.
        kinds = {(each.may_hold_more, *(checkpoint.tokens for checkpoint in each.checkpoints)) for each in fitting}
        if len(kinds) != 1:
            return self._with(turn.slot, _UNKNOWN)
        taken = fitting if all(each.left_by is fitting[0].left_by for each in fitting) else []
        ram = [replace(each, was_taken=True) if any(each is one for one in taken) else each for each in self.ram]
        return replace(self._replacing(turn.slot, fitting[0].for_slot(turn.slot)), ram=tuple(ram))

    def _has_come_unseen(self, turn: Turn) -> bool:
        """Whether it reused more than its slot had, of a prompt that lay elsewhere. A patch may drop the log's line."""
        own = self.of(turn.slot)
        if self.one_cache or (common := own.common_with(turn)) is None or (turn.reused or 0) <= common:
            return False
        is_continued = own.left_by is not None and common == own.left_by.length  # and so may have its reply too
        return not is_continued and any((each or 0) > common for each in turn.prompt.common or [])

    def _forgotten(self) -> "CacheState":
        return CacheState(complete=False, one_cache=self.one_cache, file=self.file, evicted=self.evicted)

    def _with(self, slot: int, context: Context) -> "CacheState":
        return replace(self, slots={**{key: each for key, each in self.slots.items() if key != slot}, slot: context})

    def _replacing(self, slot: int, context: Context) -> "CacheState":
        return self._without(slot, None)._with(slot, context)

    def _doubting(self, slot: int) -> "CacheState":
        return replace(self, slots={**self.slots, slot: replace(self.of(slot), may_be_empty=True)})

    def _without(self, slot: int, tokens: int | None) -> "CacheState":
        """Drops the oldest of that length, or all with no length."""
        context = self.of(slot)
        matching = [each for each in context.checkpoints if tokens in (None, each.tokens)]
        dropped = matching if tokens is None else matching[:1]
        kept = tuple(each for each in context.checkpoints if not any(each is other for other in dropped))
        return replace(self._with(slot, replace(context, checkpoints=kept)), gone=(*self.gone, *dropped))


def _is_unexplained(event: Event) -> bool:
    return event.kind == "swapped" and not (event.variant or event.from_ram)


def _place_of_action(turn: Turn, steps: Sequence[tuple[Event, Turn]]) -> int:
    """A slot action logs little or nothing. It follows what earlier tasks did before the turn's own start."""
    place, follows_idle = 0, False
    for count, (event, owner) in enumerate(steps, 1):
        if event.kind == "started" and owner is turn:
            break
        if event.variant == "idle" or follows_idle or (event.task is not None and event.variant != "choice"):
            place = count
        follows_idle = event.variant == "idle"
    return place


def _common(one: Turn, other: Turn) -> int | None:
    """Of turns that overlap, the later one may have been the first to reach the cache."""
    if one is other:
        return one.prompt.length if one.prompt.common else None
    return other.common_with(one) if one.number < other.number else one.common_with(other)


def states(history: History) -> Iterator[tuple[Turn, CacheState]]:
    """Each turn, with the state in which the server began to work on it."""
    groups: list[list[Turn]] = []
    for turn in history.turns:
        if groups and turn.overlapped and turn.request.concurrent:
            groups[-1].append(turn)
        else:
            groups.append([turn])
    state = CacheState(complete=history.conditions.fresh, one_cache=history.conditions.one_cache)
    for group in groups:
        begun, state = state._through(group)
        yield from ((turn, begun[turn.number]) for turn in group)


def appends(turn: Turn, previous: Turn | None, allowance: int) -> bool:
    """Whether the prompt is known to start with the whole of the one that its slot held."""
    log, shared = turn.from_log, turn.prompt.shared
    if log is None:
        if previous is None or not previous.answered or previous.overlapped:
            return False
        return turn.continues(previous) and not previous.logged("cut")  # what a context shift left has to be rewound
    if log.matched is not None:
        return log.matched
    if shared is None:
        return (log.keep or 0) >= 0.999 and bool(log.wasted_at_least)
    most = shared + log.shared_margin
    if any((each.tokens or 0) > most + 1 for each in log.held):
        return False  # a checkpoint lies inside a prompt
    if previous and previous.length is not None:
        return (most if turn.reused == 0 else shared) >= previous.length - PROMPT_TAIL
    if log.in_cache is None:
        return turn.reused == 0 and (log.keep or 0) >= 0.999
    return turn.reused == 0 and most >= log.in_cache - allowance


def common_length(one: NDArray[np.integer[Any]], other: NDArray[np.integer[Any]]) -> int:
    shorter = min(len(one), len(other))
    return int(np.append(one[:shorter] != other[:shorter], True).argmax())


def context_at_the_end(turn: Turn, prompt: Sequence[int]) -> list[int]:
    """What the reply's last token was predicted from. That token itself was never fed back."""
    context, cuts = list(prompt), [each for each in turn.logged("cut") if each.slot == turn.slot]
    for token in turn.response.generated_ids[:-1] if turn.response else []:
        if cuts and len(context) == cuts[0].filled:
            cut = cuts.pop(0)
            del context[cut.kept : (cut.kept or 0) + (cut.tokens or 0)]
        context.append(token)
    return context


class SharedTokens:
    """Follows the tokens in each slot, for a server that offers a tokenizer."""

    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._prompts: list[Keyed | None] = []
        self._left: list[Keyed | None] = []  # what each turn left in its slot

    def add(self, turn: Turn, tokens: NDArray[np.int32] | None, earlier: Sequence[Turn]) -> None:
        """Notes in `turn` what its prompt has in common with earlier ones, and with the cache."""
        if tokens is None:
            self._prompts.append(None)
            self._left.append(None)
            return
        keyed = _keyed(tokens, turn.request)
        turn.prompt.common = self._common_with_earlier(keyed, earlier)
        if not turn.request.may_use_cache:
            turn.prompt.shared = 0
        elif not turn.overlapped:
            self._add_shared(turn, keyed, earlier)
            _credit_other_holders(turn, earlier, self._conditions)
        self._prompts.append(keyed)
        left = context_at_the_end(turn, tokens.tolist())
        was_cut_unseen = self._conditions.shifts and len(left) >= (self._conditions.context or 0)
        is_unknown = was_cut_unseen or _was_cut_among_unknown_tokens(turn)
        self._left.append(None if is_unknown else _keyed(np.array(left), turn.request))

    def _common_with_earlier(self, tokens: Keyed, earlier: Sequence[Turn]) -> list[int | None]:
        """A prompt that parts from the last one at another token than this one does needs no second look."""
        last = self._prompts[-1] if self._prompts else None
        if last is None:
            return [None if other is None else common_length(tokens, other) for other in self._prompts]
        with_last = common_length(tokens, last)
        return [
            None
            if other is None or known is None
            else min(known, with_last)
            if known != with_last
            else common_length(tokens, other)
            for other, known in zip(self._prompts, earlier[-1].prompt.common or [], strict=False)
        ] + [with_last]

    def _add_shared(self, turn: Turn, tokens: Keyed, earlier: Sequence[Turn]) -> None:
        """The cache holds the last answered turn, less whatever unfinished turns have overwritten since."""
        turns, bounds = [*earlier, turn], list[int]()
        number, slot = turn.number, turn.request.pinned_slot
        done = None  # how many of that turn's slot actions count; by default all
        while True:
            later = turns[number - 1]
            actions = reversed(list(enumerate(later.request.slot_actions[:done])))
            changes = ((index, action) for index, (action, at) in actions if action != "save" and slot in (None, at))
            index, action = next(changes, (0, None))
            if later.lost_every_cache or action in EMPTYING:
                turn.prompt.shared = 0
                return
            if action and not later.slot_action_refused and (saving := _last_save(turns[:number], index)):
                number, done, slot = saving
                slot = None if self._conditions.one_cache else slot
                turn.prompt.follows = max(1, number - 1)
                continue
            done = None
            if (number := number - 1) < 1:
                turn.prompt.shared = 0 if self._conditions.fresh else None
                return
            other, left = turns[number - 1], self._left[number - 1]
            # A request that is then refused has already emptied a slot that had other adapters.
            if other.response is None or (other.response.too_long and not other.logged("cleared")):
                continue
            if left is None and other.events == [] and not other.answered:  # it never became a prompt
                continue
            if left is None or other.overlapped or (slot is not None and not other.events):
                return
            if slot is not None and other.slot != slot:
                if (other.logged("swapped") or other.request.choices > 1) and not _is_unused(slot, turns[:number]):
                    return  # it may have emptied this slot
                continue
            bounds.append(common_length(tokens, left))
            if other.answered:
                turn.prompt.shared = min(bounds)
                turn.prompt.follows = turn.prompt.follows and number
                if slot is not None and number < turn.number - 1 and not turn.prompt.follows:
                    turn.prompt.held_elsewhere = number
                return


def _is_unused(slot: int, turns: Sequence[Turn]) -> bool:
    return all(each.slot != slot and each.request.choices == 1 and not each.request.slot_actions for each in turns)


def _was_cut_among_unknown_tokens(turn: Turn) -> bool:
    """A stream does not name every token of the reply, such as those that the parser holds back."""
    named = len(turn.response.generated_ids) if turn.response else 0
    return bool(turn.logged("cut")) and named < (turn.counts.generated or 0)


def _last_save(turns: Sequence[Turn], before: int) -> tuple[int, int, int] | None:
    """Its turn, its place among that turn's actions, and its slot. Of the last turn, only `before` actions count."""
    saves = [
        (each.number, index, slot)
        for each in turns
        for index, (action, slot) in enumerate(each.request.slot_actions[: before if each is turns[-1] else None])
        if action == "save" and not each.slot_action_refused
    ]
    return saves[-1] if saves else None


def _keyed(tokens: NDArray[np.integer], request: Request) -> Keyed:
    """The same token under other adapters is another token to the cache."""
    return tokens.astype(np.int64) + (zlib.crc32(str(request.body.get("lora") or "").encode()) >> 1 << 32)


def _credit_other_holders(turn: Turn, earlier: Sequence[Turn], conditions: Conditions) -> None:
    """Raises what `turn` shares with the cache, if it continues a conversation in another slot or the RAM cache."""
    prompt = turn.prompt
    tip = next((each for each in reversed(earlier) if each.answered and turn.continues(each)), None)
    if tip is None or prompt.shared is None or not prompt.common or tip.logged("cut"):
        return
    since = earlier[tip.number :]
    # A conversation that has gone further is rewound, which takes a checkpoint that the server need not have.
    if any(each.continues(tip) for each in since):
        return
    is_slot_new = _is_unused(turn.slot, earlier) and not turn.request.slot_actions
    if not _is_held(tip, [*since, turn], conditions, is_slot_new=is_slot_new):
        return
    if (common := prompt.common[tip.number - 1] or 0) > prompt.shared:
        prompt.shared, prompt.held_elsewhere = common, tip.number


def _is_held(tip: Turn, since: Sequence[Turn], conditions: Conditions, *, is_slot_new: bool) -> bool:
    if any(not each.events or each.overlapped or each.logged("unread") for each in (tip, *since)):
        return False
    # The client itself chose to give the conversation up, or to go on with it in another slot.
    if any(each.lost_every_cache or each.request.empties_the_slot for each in since):
        return False
    pinned = since[-1].request.pinned_slot
    # But an empty slot has nothing to lose by taking a prompt that has left its own for the RAM cache.
    could_load = conditions.ram_cache and is_slot_new and any(each.slot == tip.slot for each in since[:-1])
    if pinned not in (None, tip.slot) and not could_load:
        return False
    # A restore overwrites a slot without a thought of the RAM cache.
    for each in since:
        if tip.slot in each.request.slots_of("restore"):
            return False
        if each.slot == tip.slot and each.answered:
            break
    if conditions.ram_cache:
        return not any(each.logged("evicted") for each in since)
    is_disturbed = any(
        each.logged("swapped") or each.request.slots_of("restore") or each.request.choices > 1 for each in since
    )
    return not is_disturbed and all(each.slot != tip.slot for each in since[:-1])


def add_shared(turns: Sequence[Turn]) -> None:
    """A lower bound, without a tokenizer. A new user message may make a template rewrite all since the last one."""
    for index, turn in enumerate(turns):
        messages = turn.request.body.get("messages", [])
        for earlier in reversed(turns[:index]):
            if earlier.overlapped or not (earlier.answered and turn.request.continues(earlier.request)):
                break
            known = earlier.request.body["messages"]
            if known[-1]["role"] == "user" or all(each["role"] != "user" for each in messages[len(known) :]):
                turn.prompt.shared = earlier.length
                break


@dataclass(slots=True, eq=False)
class Conversation:
    """As its last request in a log left it."""

    turn: LoggedTurn
    length: int | None  # how much of that prompt was processed
    replies: tuple[tuple[int, int], ...] = ()  # where each reply before its last starts and ends
    evicted: tuple[int, ...] = ()  # checkpoints that would still suit it
    may_have_missed: bool = False  # its last request looked like another's next one, and reused little
    is_logged: bool = True  # False if only the RAM cache's lines tell of it
    in_slot: bool = True
    is_latest: bool = True  # no other request is known, or may be missing, since
    is_overwritten: bool = False  # by a prompt so like it that the server saw no need to save it
    saved_mib: float | None = None  # set while it is known to be in the RAM cache
    loss: Cause | None = None
    loss_line: int = 0
    is_loss_certain: bool = False

    @property
    def log(self) -> LogFacts:
        return self.turn.from_log

    def lose(self, cause: Cause, event: Event, *, is_certain: bool) -> None:
        if self.loss is None or (is_certain and not self.is_loss_certain):
            self.loss, self.loss_line, self.is_loss_certain = cause, event.line_number, is_certain


class Arrival(NamedTuple):
    """Where a request stands among the conversations before it."""

    met: Conversation | None  # what it found in its slot
    continued: Conversation | None  # of which it reused the whole last prompt
    emptied: Event | None  # the server slept or started just before it
    state: CacheState


class Conversations:
    """Follows one server across its log: what is in each slot, in its RAM cache, and no longer anywhere."""

    def __init__(self, program: str, allowance: int) -> None:
        self.program, self._allowance = program, allowance
        self.known: list[Conversation] = []  # the newest last
        self._slots: dict[int, Conversation] = {}
        self._requests = 0
        self.has_ram_cache: bool | None = None
        self.logs_choices = False  # of slots
        self.compares_slots = False  # it is seen to choose them by similarity
        self.threshold = 0.1
        self.last_eviction = 0  # before which request, by its order

    def arrival(self, turn: LoggedTurn) -> Arrival:
        """Also notes in `turn` what it shares with the cache, where only the request before shows that."""
        log, emptied = turn.from_log, self._take_events(turn)
        if log.threshold is not None:
            self.compares_slots, self.threshold = True, log.threshold
        is_by_similarity = log.chosen_by == "similarity" and not log.swapped
        met = self._slots.get(log.slot)
        if met and not _leads_to(met.log, turn):
            if is_by_similarity:
                self._after_a_gap()
            met = None
        if met is None and log.in_cache:
            met = next((each for each in self._held() if each.log.left_in_cache == log.in_cache), None)
        continued = met if met and self._continues(met, turn) else None
        if turn.reused and not (continued or (met and log.in_cache) or is_by_similarity):
            continued = next((each for each in self._held() if self._continues(each, turn)), None)
            if continued and continued.log.slot != log.slot and log.chosen_by:
                self.has_ram_cache = True
        if log.matched and met and turn.logged("restore-failed"):
            turn.prompt.shared = met.turn.length  # the server matched those messages itself
        return Arrival(met, continued, emptied, _state_at(turn, met))

    def could_be_continued(self, turn: Turn, shared: int) -> list[Conversation]:
        """Those that its length suits and that go on past its `shared` tokens, the likeliest first."""
        length = turn.length or 0
        suited = [each for each in reversed(self.known) if shared < (each.length or 0) <= length + self._allowance]
        return sorted(suited, key=lambda each: abs(length - (each.length or 0)))

    def remember(self, turn: LoggedTurn, arrival: Arrival, *, may_have_missed: bool) -> None:
        log, met = turn.from_log, arrival.continued or arrival.met
        self._requests += 1
        if turn.too_long and log.context:
            return  # a server that has counted the prompt refuses it without touching its cache
        left, length = log.left_in_cache, turn.length
        length = length if left is None or log.by_messages else min(left, length or left)
        evicted = tuple(each.tokens or 0 for each in turn.logged("erased") if each.variant == "dropped")
        new = Conversation(turn, length, (), evicted, may_have_missed)
        if met:
            most = None if turn.prompt.shared is None else turn.prompt.shared + log.shared_margin
            shared = turn.reused if most is None else most
            start, end = met.length or 0, met.log.left_in_cache or 0
            if most is not None and most < end:
                end = 0  # the prompt has the reply in another form, whose length is not logged
            new.replies = (*met.replies[-_MOST_TURNS:], (start, end))
            # What lay past the change is of no use now.
            if met is not arrival.continued:
                new.replies = new.replies[: bisect.bisect(new.replies, ((shared or 0) + _SLACK, 0))]
            still = [each for each in met.evicted[-_MOST_TURNS:] if shared is None or each <= shared]
            new.evicted = (*still, *evicted)
        if log.chosen_by:
            self.logs_choices = True
        if self.known:
            self.known[-1].is_latest = False
        if displaced := self._slots.get(log.slot):
            displaced.in_slot = False
            displaced.is_overwritten = log.chosen_by == "similarity" and (log.keep or 0) >= 0.5
        if met and (arrival.continued or self._starts_with(turn, met)):
            self.forget(met)
        if len(self.known) >= MOST_CONVERSATIONS:
            self.forget(self.known[0])
        self.known.append(new)
        self._slots[log.slot] = new
        if turn.error and not log.by_messages:  # the server empties a slot that failed
            new.length = None

    def forget(self, conversation: Conversation) -> None:
        if conversation in self.known:
            self.known.remove(conversation)
            if self._slots.get(conversation.log.slot) is conversation:
                del self._slots[conversation.log.slot]

    def _held(self) -> list[Conversation]:
        """The newest first."""
        return [each for each in reversed(self.known) if not each.is_loss_certain]

    def _continues(self, conversation: Conversation, turn: Turn) -> bool:
        length, left, reused = conversation.length, conversation.log.left_in_cache, turn.reused
        if not length or not reused:
            return False
        return length - self._allowance <= reused and (left is None or (turn.prompt.shared or reused) <= left + _SLACK)

    def _starts_with(self, turn: LoggedTurn, conversation: Conversation) -> bool:
        """Whatever was reused."""
        if turn.from_log.matched is not None:
            return turn.from_log.matched
        return (turn.prompt.shared or 0) + turn.shared_margin + self._allowance >= (conversation.length or 0)

    def _after_a_gap(self) -> None:
        for each in self.known:
            each.is_latest = False

    def _take_events(self, turn: LoggedTurn) -> Event | None:
        """Returns the one that emptied every cache, if any did."""
        emptied = None
        for event in turn.events or []:
            if event.kind in ("slept", "loaded"):
                emptied = emptied if emptied and emptied.kind == "slept" else event  # waking loads the model again
                cause = Cause.SERVER_SLEPT if emptied.kind == "slept" else Cause.SERVER_RESTARTED
                for each in self.known:
                    each.lose(cause, emptied, is_certain=True)
                    each.in_slot = False
                self._slots.clear()
            elif event.kind == "gap":
                self._after_a_gap()
            elif event.variant in ("purged", "slot-file"):
                if gone := self._slots.pop(event.slot, None):
                    gone.in_slot = gone.is_latest = False
                    if event.variant == "purged" and gone.saved_mib is None:
                        gone.lose(Cause.SLOT_TAKEN, event, is_certain=False)
            elif event.kind in ("ram-cache", "saved", "stored", "evicted") or event.from_ram:
                self.has_ram_cache = event.variant != "off"
                if event.kind == "stored":
                    self._after_storing(event)
                elif event.kind == "evicted":
                    self._after_eviction(event, turn.from_log.order)
        return emptied

    def _after_storing(self, event: Event) -> None:
        is_new = all(each.log.left_in_cache != event.tokens for each in self.known)
        if is_new and self._requests < _FEW and len(self.known) < MOST_CONVERSATIONS // 2:
            facts = LogFacts(event.line_number, slot=-1, left_in_cache=event.tokens)
            unseen = LoggedTurn(number=0, request=Request(body={}), from_log=facts)
            self.known.insert(0, Conversation(unseen, event.tokens, is_logged=False, in_slot=False, is_latest=False))
        for each in self.known:
            if each.log.left_in_cache == event.tokens and each.loss in (None, Cause.RAM_CACHE_EVICTED):
                each.saved_mib, each.loss = event.mebibytes, None
                each.is_loss_certain = each.is_overwritten = False

    def _after_eviction(self, event: Event, order: int) -> None:
        if event.variant == "too-large":  # of a prompt that is about to leave its slot
            leaving = [each for each in self._held() if each.in_slot]
            for each in [each for each in leaving if each.saved_mib] or leaving:
                each.saved_mib = None
                each.lose(Cause.RAM_CACHE_EVICTED, event, is_certain=False)
            return
        # A copy may be dropped while its slot still has the prompt, and the slot is then saved again.
        away = [each for each in self._held() if not (each.in_slot and each.is_latest)]
        sized = [each for each in away if event.mebibytes and each.saved_mib == event.mebibytes][-1:]
        oldest = [each for each in away if not (each.loss or each.is_overwritten)][-1:]
        self.last_eviction = order
        for each in sized or oldest:
            each.lose(Cause.RAM_CACHE_EVICTED, event, is_certain=bool(sized) and not each.in_slot)


def _state_at(turn: LoggedTurn, met: Conversation | None) -> CacheState:
    """A log may have gaps, so a checkpoint counts as held only if the request's own lines show it."""
    live = [Checkpoint.of(each, None) for each in turn.from_log.held]
    if turn.from_log.by_messages and met and met.turn.answered:  # such a server has one, of the request before
        live = [Checkpoint.of(each, met.turn) for each in met.turn.logged("created")]
    context = Context(tuple(live), may_hold_more=True)
    return CacheState({turn.slot: context}, complete=False, evicted=met.evicted if met else ())


def _leads_to(previous: LogFacts, turn: LoggedTurn) -> bool:
    """Whether `turn` can have met the cache that `previous` left. A log may lack requests between them."""
    log, left, shared = turn.from_log, previous.left_in_cache, turn.prompt.shared
    if log.swapped or log.in_cache == 0:
        return False
    if left is None or log.matched is not None:
        return True
    if log.in_cache is not None:
        return log.in_cache == left
    if shared is None:
        return True
    if log.keep is not None and abs(log.keep * left - shared) > left / 1000 + log.shared_margin + _SLACK:
        return False
    return shared <= left + _SLACK
