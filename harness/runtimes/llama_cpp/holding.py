"""Which conversations a llama-server could still go on with, besides the one in the slot that a request gets."""

from collections.abc import Sequence

from harness.history import Conditions, Turn


def credit_other_holders(turn: Turn, earlier: Sequence[Turn], conditions: Conditions) -> None:
    """Raises what `turn` shares with the cache, if it continues a conversation in another slot or the RAM cache."""
    prompt = turn.prompt
    tip = next((each for each in reversed(earlier) if each.answered and turn.continues(each)), None)
    if tip is None or prompt.shared is None or not prompt.common:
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
    if conditions.ram_cache:
        return not any(each.logged("evicted") for each in since)
    is_disturbed = any(each.logged("swapped") or each.request.slot_action == "restore" for each in since)
    return not is_disturbed and all(each.slot != tip.slot for each in since[:-1])
