"""Requests that the server works on at the same time. The `concurrent` key is part of a conversation's shape."""

from turncheck.history import History
from turncheck.runtimes.feature import Feature, Written, answered


class Concurrency(Feature):
    name = "concurrent requests"
    needs_own_server = False
    quick = ("together",)
    deep = ("together@sliding", "together@recurrent", "together@attention", "queued")
    files = ("*/server/server-queue*", "src/llama-batch*", "src/llama-kv-*", "src/llama-memory*")
    words = r"defer|can_batch_with|slot_batched|cont_batching|is_processing"

    def is_asked(self, scenario: Written) -> bool:
        return any(vars(step)["concurrent"] for step in scenario.steps)

    def ran(self, history: History) -> bool:
        return any(turn.overlapped for turn in answered(history))
