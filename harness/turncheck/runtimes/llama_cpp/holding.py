"""What a llama-server held when a request came: in the request's slot, in its other slots, and in its RAM cache."""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from turncheck.history import Conditions, Request, Turn
from turncheck.runtimes.llama_cpp.prompts import Tokens, common_length

Keyed = NDArray[np.int64]


def context_at_the_end(turn: Turn, prompt: Sequence[int]) -> list[int]:
    """What the reply's last token was predicted from. That token itself was never fed back."""
    context, cuts = list(prompt), [each for each in turn.logged("cut") if each.slot == turn.slot]
    for token in turn.response.generated_ids[:-1] if turn.response else []:
        if cuts and len(context) == cuts[0].filled:
            cut = cuts.pop(0)
            del context[cut.kept : (cut.kept or 0) + (cut.tokens or 0)]
        context.append(token)
    return context


class Holdings:
    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._prompts: list[Keyed | None] = []
        self._left: list[Keyed | None] = []  # what each turn left in its slot

    def add(self, turn: Turn, tokens: Tokens | None, earlier: Sequence[Turn]) -> None:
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
        while True:
            later = turns[number - 1]
            action = None if later.slot_action_refused else later.request.slot_action
            is_this_slot = slot is None or slot == (later.request.pinned_slot or 0)
            if later.logged("slept") or (later.request.empties_the_slot and is_this_slot):
                turn.prompt.shared = 0
                return
            if action == "restore" and is_this_slot and (saving := _last_save(turns[:number])):
                number, slot = saving.number, self._slot_of_action(saving)
                turn.prompt.follows = max(1, number - 1)
                continue
            if (number := number - 1) < 1:
                turn.prompt.shared = 0 if self._conditions.fresh else None
                return
            other, left = turns[number - 1], self._left[number - 1]
            # A request that is then refused has already emptied a slot that had other adapters.
            if other.response is None or (other.response.too_long and not other.logged("cleared")):
                continue
            if left is None or other.overlapped or (slot is not None and other.events is None):
                return
            if slot is not None and other.slot != slot:
                if other.logged("swapped") or other.request.choices > 1:
                    return  # it may have emptied this slot
                continue
            bounds.append(common_length(tokens, left))
            if other.answered:
                turn.prompt.shared = min(bounds)
                turn.prompt.follows = turn.prompt.follows and number
                if slot is not None and number < turn.number - 1 and not turn.prompt.follows:
                    turn.prompt.held_elsewhere = number
                return

    def _slot_of_action(self, turn: Turn) -> int | None:
        return None if self._conditions.one_cache else turn.request.pinned_slot or 0


def _was_cut_among_unknown_tokens(turn: Turn) -> bool:
    """A stream does not name every token of the reply, such as those that the parser holds back."""
    named = len(turn.response.generated_ids) if turn.response else 0
    return bool(turn.logged("cut")) and named < (turn.counts.generated or 0)


def _last_save(turns: Sequence[Turn]) -> Turn | None:
    saves = [each for each in turns if each.request.slot_action == "save" and not each.slot_action_refused]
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
    if any(each.continues(tip) for each in since) or not _is_held(tip, [*since, turn], conditions):
        return
    if (common := prompt.common[tip.number - 1] or 0) > prompt.shared:
        prompt.shared, prompt.held_elsewhere = common, tip.number


def _is_held(tip: Turn, since: Sequence[Turn], conditions: Conditions) -> bool:
    if any(each.events is None or each.logged("unread") for each in (tip, *since)):
        return False
    # The client itself chose to give the conversation up, or to go on with it in another slot.
    if any(each.logged("slept") or each.request.empties_the_slot for each in since):
        return False
    if since[-1].request.pinned_slot not in (None, tip.slot):
        return False
    # A restore overwrites a slot without a thought of the RAM cache.
    for each in since:
        if each.request.slot_action == "restore" and (each.request.pinned_slot or 0) == tip.slot:
            return False
        if each.slot == tip.slot and each.answered:
            break
    if conditions.ram_cache:
        return not any(each.logged("evicted") for each in since)
    is_disturbed = any(
        each.logged("swapped") or each.request.slot_action == "restore" or each.request.choices > 1 for each in since
    )
    return not is_disturbed and all(each.slot != tip.slot for each in since[:-1])
