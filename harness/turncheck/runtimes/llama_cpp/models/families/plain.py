"""Plain attention: llama_kv_cache."""

import gguf

from turncheck.runtimes.llama_cpp.models.families.parts import (
    HEAD,
    WIDTH,
    Dice,
    Family,
    Layer,
    attention,
    describe_attention,
    feed_forward,
    ones,
)


def _layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    describe_attention(writer)
    writer.add_rope_dimension_count(HEAD)
    return [attention(dice) | ones(WIDTH, "attn_norm", "ffn_norm") | feed_forward(dice) for _ in range(2)]


FAMILY = Family("llama", 2, _layers, needs_checkpoints=False, files=("src/llama-kv-cache.*", "src/llama-kv-cells.*"))
