"""So many requests that the server's memory should have stopped growing."""

from turncheck.history import LONG_SESSION, History
from turncheck.runtimes.feature import Feature, ServerBuild, Written
from turncheck.runtimes.llama_cpp.features import boundaries


class LongSessions(Feature):
    name = "memory over a long session"
    needs_own_server = False
    measures_memory = True
    quick = ("long-session",)
    deep = ("long-session@hybrid",)
    files = ("*/server/server-slot*", "*/server/server-task*", "*/server/server-queue*")

    def is_asked(self, scenario: Written) -> bool:
        return sum(not boundaries.StepKeys.of(step).as_tokens for step in scenario.steps) >= LONG_SESSION

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        # Each thread that takes its first request adds to the resident memory, and there is one for each core.
        return ["--threads-http", "4"] if build.offers("--threads-http") else []

    def ran(self, history: History) -> bool:
        return sum(turn.resident is not None for turn in history.turns) >= LONG_SESSION
