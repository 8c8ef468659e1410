"""`--cache-reuse`: when the client cuts a part out of the prompt, the server moves the rest of the cache down."""

from pydantic import Field

from turncheck.history import History
from turncheck.runtimes.feature import Feature, Json, Keys, Pick, ServerBuild, SharedConversation, Variant, Written
from turncheck.runtimes.llama_cpp.features import context_shift


class ServerKeys(Keys):
    cache_reuse: int = Field(0, ge=0, description="The shortest run of tokens that is worth moving. 0 moves none.")


class CacheReuse(Feature):
    name = "--cache-reuse"
    proof = "a prompt that reuses more than its unchanged start"
    server_keys = ServerKeys
    variants = (Variant({"cache_reuse": 16}),)
    quick = ("cache-reuse", "cache-reuse-undone")
    deep = (
        *("cache-reuse@mla", "cache-reuse@recurrent", "cache-reuse-window", "cache-reuse-quantised"),
        "cache-reuse-least",
    )
    files = ("src/llama-kv-*", "src/llama-memory*")

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        return [build.flag("--cache-reuse"), str(ServerKeys.of(scenario.server).cache_reuse)]

    def vary(self, scenario: Json, pick: Pick) -> None:
        scenario["server"]["cache_reuse"] = pick(32, 8, 256)
        parts = [{"filler": pick(40, 150, 400), "seed": seed} for seed in range(11, 16)]
        kept = [part for part in parts if pick(True, True, False)]
        scenario["steps"] += [{"user": parts, "chat": "cut"}, {"user": kept, "chat": "cut", "rewind": 1}]

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        context_shift.allow_shifts(shared)
        start, middle, end = ({"filler": 40, "seed": seed} for seed in range(3))
        shared.steps.append({"user": [start, middle, end], "chat": "cut", "max_tokens": 1})
        shared.steps.append({"user": [start, end], "chat": "cut", "rewind": 1})

    def refusal(self, family: str, beside: Feature | None) -> str | None:
        return context_shift.why_no_shifts(family, beside)

    def ran(self, history: History) -> bool:
        return history.conditions.shifts and any(
            turn.logged("shifted") or turn.reused_past_the_shared_start for turn in history.turns
        )
