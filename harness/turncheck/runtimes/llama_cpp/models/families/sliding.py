"""Attention with and without a sliding window: llama_kv_cache_iswa."""

import gguf

from turncheck.runtimes.llama_cpp.models.families.parts import (
    HEAD,
    WIDTH,
    WINDOW,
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
    writer.add_sliding_window(WINDOW)
    writer.add_sliding_window_pattern(2)  # one layer with the window, one without
    norms = ones(WIDTH, "attn_norm", "ffn_norm", "post_attention_norm", "post_ffw_norm")
    layers = [attention(dice) | norms | ones(HEAD, "attn_q_norm", "attn_k_norm") | feed_forward(dice) for _ in range(2)]
    for layer in layers:
        # The CPU looks GELU up in a 16-bit table, which would magnify rounding past the tolerance.
        layer["ffn_gate.weight"][:] = 0
    return layers


FAMILY = Family(
    "gemma3",
    2,
    _layers,
    needs_checkpoints=True,
    files=("src/llama-kv-cache-iswa.*",),
    window=WINDOW,
    embedding_scale=WIDTH**0.5,
)
