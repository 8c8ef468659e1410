"""Flash attention, and caches of 16 bits or fewer. Upstream has them by default; they round differently by batch."""

from typing import Literal

from pydantic import Field

from turncheck.history import History
from turncheck.runtimes.feature import Feature, Json, Keys, Pick, ServerBuild, Variant, Written, reused


class ServerKeys(Keys):
    flash_attention: bool = False
    cache_type: Literal["f32", "f16", "bf16", "q8_0", "q4_0"] = Field(
        "f32", description="Of keys and values. The quantised ones turn flash attention on."
    )


class LossyCache(Feature):
    name = "flash attention and 16-bit or quantised caches"
    server_keys = ServerKeys
    variants = (Variant({"flash_attention": True, "cache_type": "f16"}), Variant({"cache_type": "q8_0"}))
    tunings = ("--flash-attn on --cache-type-k q4_0 --cache-type-v q4_0",)
    quick = ("flash-attention", "flash-attention-together", "quantised-cache@attention")
    deep = (
        *("flash-attention@sliding", "flash-attention@attention", "quantised-cache", "quantised-cache@sliding"),
        *("half-precision", "flash-attention-slots", "flash-attention-together@sliding"),
    )
    files = ("src/llama-kv-*", "src/llama-graph*", "src/llama-context*", "ggml/src/ggml-cpu/*")

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        wanted = ServerKeys.of(scenario.server)
        flash = "on" if wanted.flash_attention or wanted.cache_type.startswith("q") else "off"
        return ["--cache-type-k", wanted.cache_type, "--cache-type-v", wanted.cache_type, "--flash-attn", flash]

    def vary(self, scenario: Json, pick: Pick) -> None:
        scenario["server"] |= {"flash_attention": pick(True, True, False), "cache_type": pick("f16", "f16", "q8_0")}

    def ran(self, history: History) -> bool:
        return history.conditions.lossy and reused(history)
