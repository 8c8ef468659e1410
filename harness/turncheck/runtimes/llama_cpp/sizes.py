"""Adds up the sizes that llama-server logs of its checkpoints and saved prompts."""

from turncheck.history.logged import Memory
from turncheck.runtimes.pasted import MAX_WAITING, Values, decimal


class Sizes:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._checkpoints: dict[tuple[str, int], list[float]] = {}  # by server and slot

    def emptied(self) -> None:
        self._checkpoints.clear()

    def one_checkpoint(self, size: float) -> None:
        self._memory.checkpoint = max(size, self._memory.checkpoint or 0)

    def checkpoint(self, slot: tuple[str, int], count: int, limit: int, size: float) -> None:
        """The slot now holds `count`. Those whose lines are missing count as large as this one."""
        if len(self._checkpoints) > MAX_WAITING:
            self.emptied()
        memory, count = self._memory, min(count, MAX_WAITING)
        held = self._checkpoints.get(slot, [])[: max(0, count - 1)]
        self._checkpoints[slot] = held + [size] * (count - len(held))
        self.one_checkpoint(size)
        memory.checkpoint_limit = limit
        memory.checkpoints_at_once = max(sum(map(sum, self._checkpoints.values())), memory.checkpoints_at_once or 0)

    def ram_cache(self, kind: str, values: Values) -> None:
        memory = self._memory
        if kind == "limit":
            memory.prompt_cache_limit = float(values[0] or 0)
        elif kind == "saved":
            memory.saved_prompts += 1
            memory.saved_in_all += decimal(values[1])
        elif kind in ("evicted", "too-large"):
            memory.evictions += 1
            memory.evicted_in_all += decimal(values[0] or "0")
            if kind == "too-large":
                memory.prompt_cache_limit = decimal(values[1])
        elif kind == "state" and decimal(values[1]) >= (memory.prompt_cache or 0):
            memory.prompt_cache_entries, memory.prompt_cache = int(values[0]), decimal(values[1])
            memory.prompt_cache_limit = decimal(values[2])
