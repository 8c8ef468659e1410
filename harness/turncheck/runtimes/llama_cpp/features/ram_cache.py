"""Prompts that leave a slot wait in memory, with their checkpoints."""

from pydantic import Field

from turncheck.history import History
from turncheck.runtimes.feature import (
    Feature,
    Json,
    Keys,
    Pick,
    ServerBuild,
    SharedConversation,
    Variant,
    Written,
    answered,
)

ROOMY = 256  # MiB


class ServerKeys(Keys):
    ram_cache: bool = Field(False, description="Prompts that leave a slot are kept in memory.")
    ram_limit: int | None = Field(None, ge=1, le=1 << 16, description=f"Turns that on, with so many MiB, not {ROOMY}.")


class RamCache(Feature):
    name = "the RAM prompt cache"
    server_keys = ServerKeys
    needs_own_server = False
    variants = (Variant({"ram_cache": True}),)
    tunings = ("--no-cache-idle-slots", "--cache-ram 1")
    quick = ("ram-eviction", "ram-checkpoints", "ram-branches", "ram-unusable-match", "ram-idle-chat", "idle-slots")
    deep = (
        "ram-checkpoints@sliding",
        "ram-checkpoints@recurrent",
        "ram-branches@hybrid",
        "idle-slots@attention",
        "ram-unlimited",
        "ram-branch-kept",
        "ram-after-choices",
    )
    files = (
        "*/server/server-slot*",
        "*/server/server-task*",
        "src/llama-context*",
        "src/llama-kv-*",
        "src/llama-memory*",
    )

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        return ["--cache-ram", str(ServerKeys.of(scenario.server).ram_limit or ROOMY)]

    def vary(self, scenario: Json, pick: Pick) -> None:
        scenario["server"] |= {"ram_cache": True, "ram_limit": pick(None, 1, 2, 3)}
        # A title request, as agents send, pushes the conversation out of its slot.
        steps = scenario["steps"]
        places = [index for index in range(1, len(steps)) if not steps[index].get("concurrent")]
        if places:
            steps.insert(pick(*places), {"aside": {"filler": pick(80, 700, 1500)}})
        if pick(False, True):
            scenario["api"] = "chat"
            steps += _branches(pick)

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        """What the second request does must not cost a bystander its cache."""
        comes, returns = ({"user": {"filler": length}, "chat": "bystander"} for length in (60, 10))
        shared.steps += [comes, shared.second | {"chat": "third", "user": {"filler": 150}}, returns]

    def ran(self, history: History) -> bool:
        return any(
            event.from_ram and turn.counts.cached for turn in answered(history) for event in turn.logged("swapped")
        )


def _branches(pick: Pick) -> list[Json]:
    """Chats with shared starts compete for the cache. What that cost shows only when an earlier one comes back."""
    steps: list[Json] = [{"user": {"filler": 400, "seed": 100}, "chat": "idle"}]
    for number in range(pick(4, 5, 6)):
        seeds = (101, pick(102, 102, 103), 110 + number)[: pick(2, 3, 3, 3) if number else pick(1, 2)]
        step: Json = {"user": [{"filler": 550, "seed": seed} for seed in seeds], "chat": f"branch-{number}"}
        if number == 1:
            step |= {"slot": "save", "body": {"cache_prompt": pick(True, False)}}
        elif number > 1 and pick(False, False, True):
            steps.append({"aside": {"filler": 80}})
            step["slot"] = "restore"
        steps.append(step)
    return [*steps, *({"user": {"filler": 20}, "chat": chat} for chat in (f"branch-{pick(0, 1, 2)}", "idle"))]
