"""Prompts that leave a slot wait in memory, with their checkpoints."""

from pydantic import Field

from turncheck.history import History
from turncheck.runtimes.feature import Feature, Json, Keys, Pick, ServerBuild, Written, answered

ROOMY = 256  # MiB


class ServerKeys(Keys):
    ram_cache: bool = Field(False, description="Prompts that leave a slot are kept in memory.")
    ram_limit: int | None = Field(None, ge=1, le=1 << 16, description=f"Turns that on, with so many MiB, not {ROOMY}.")


class RamCache(Feature):
    name = "the RAM prompt cache"
    server_keys = ServerKeys
    needs_own_server = False
    quick = ("ram-eviction", "ram-checkpoints", "ram-branches", "idle-slots")
    deep = (
        "ram-checkpoints@sliding",
        "ram-checkpoints@recurrent",
        "ram-branches@hybrid",
        "idle-slots@attention",
        "ram-unlimited",
    )
    files = (
        "*/server/server-slot*",
        "*/server/server-task*",
        "src/llama-context*",
        "src/llama-kv-*",
        "src/llama-memory*",
    )
    words = r"prompt_cache|prompt_save|prompt_load|cache_ram|update_cache|cache_idle"

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        return ["--cache-ram", str(ServerKeys.of(scenario.server).ram_limit or ROOMY)]

    def vary(self, scenario: Json, pick: Pick) -> None:
        scenario["server"] |= {"ram_cache": True, "ram_limit": pick(None, 1, 2)}
        # A title request, as agents send, pushes the conversation out of its slot.
        steps = scenario["steps"]
        places = [index for index in range(1, len(steps)) if not steps[index].get("concurrent")]
        if places:
            steps.insert(pick(*places), {"aside": {"filler": pick(80, 700, 1500)}})

    def ran(self, history: History) -> bool:
        return any(
            event.from_ram and turn.counts.cached for turn in answered(history) for event in turn.logged("swapped")
        )
