"""Families whose layers all attend to every token, or to a sliding window."""

import gguf
import numpy as np

from turncheck.runtimes.llama_cpp.models.families.parts import (
    FEED_FORWARD,
    HEAD,
    WIDTH,
    WINDOW,
    Dice,
    Family,
    Layer,
    add_sizes,
    attention,
    describe_attention,
    feed_forward,
    ones,
    wide_attention,
)


def _plain_layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    """Plain attention: llama_kv_cache."""
    describe_attention(writer)
    writer.add_rope_dimension_count(HEAD)
    return [attention(dice) | ones(WIDTH, "attn_norm", "ffn_norm") | feed_forward(dice) for _ in range(2)]


PLAIN = Family(
    "llama", 2, _plain_layers, needs_checkpoints=False, files=("src/llama-kv-cache.*", "src/llama-kv-cells.*")
)


def _sliding_layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    """Attention with and without a sliding window: llama_kv_cache_iswa."""
    describe_attention(writer)
    writer.add_sliding_window(WINDOW)
    writer.add_sliding_window_pattern(2)  # one layer with the window, one without
    norms = ones(WIDTH, "attn_norm", "ffn_norm", "post_attention_norm", "post_ffw_norm")
    layers = [attention(dice) | norms | ones(HEAD, "attn_q_norm", "attn_k_norm") | feed_forward(dice) for _ in range(2)]
    for layer in layers:
        # The CPU looks GELU up in a 16-bit table, which would magnify rounding past the tolerance.
        layer["ffn_gate.weight"][:] = 0
    return layers


SLIDING = Family(
    "gemma3",
    2,
    _sliding_layers,
    needs_checkpoints=True,
    files=("src/llama-kv-cache-iswa.*",),
    window=WINDOW,
    embedding_scale=WIDTH**0.5,
)


def _shared_kv_layer(dice: Dice) -> Layer:
    norms = ones(WIDTH, "attn_norm", "ffn_norm", "post_ffw_norm") | ones(HEAD, "attn_k_norm")
    norms["attn_q_norm.weight"] = np.full(HEAD, HEAD**-0.5)  # this architecture does not scale its scores
    norms["post_attention_norm.weight"] = np.full(WIDTH, 0.7)
    # The CPU looks GELU up in a 16-bit table, which magnifies rounding, so the feed-forward step adds nothing.
    idle = {name: np.zeros_like(weights) for name, weights in feed_forward(dice).items()}
    return attention(dice) | norms | idle


def _shared_kv_layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    """Later layers that read the keys and values of earlier ones: llama_kv_cache_iswa with reuse."""
    describe_attention(writer)
    writer.add_sliding_window(WINDOW)
    writer.add_sliding_window_pattern([True, False, True, False])
    writer.add_shared_kv_layers(2)
    writer.add_final_logit_softcapping(0.0)  # the default would flatten every difference
    writer.add_embedding_length_per_layer_input(0)
    add_sizes(writer, {"attention.key_length_swa": HEAD, "attention.value_length_swa": HEAD})
    return [_shared_kv_layer(dice) for _ in range(4)]


SHARED_KV = Family(
    "gemma4",
    4,
    _shared_kv_layers,
    needs_checkpoints=True,
    files=("src/llama-kv-cache-iswa.*", "src/llama-kv-cache.*"),
    window=WINDOW,
    outside_layers=ones(WIDTH, "output_norm") | ones(HEAD // 2, "rope_freqs"),
    embedding_scale=WIDTH**0.5,
)


def _window_only_layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    """One cache whose every layer has a sliding window: llama_kv_cache, reusing the cells that fall out of it."""
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_rope_freq_base(1e7)
    writer.add_sliding_window(WINDOW)
    return [wide_attention(dice) | ones(WIDTH, "attn_norm", "ffn_norm") | feed_forward(dice) for _ in range(2)]


WINDOW_ONLY = Family(
    "moshi",
    2,
    _window_only_layers,
    needs_checkpoints=True,
    files=("src/llama-kv-cache.*", "src/llama-kv-cells.*"),
    window=WINDOW,
)
