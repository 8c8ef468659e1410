"""Later layers that read the keys and values of earlier ones: llama_kv_cache_iswa with reuse."""

import gguf
import numpy as np

from turncheck.runtimes.llama_cpp.models.families.parts import (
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
)


def _layer(dice: Dice) -> Layer:
    norms = ones(WIDTH, "attn_norm", "ffn_norm", "post_ffw_norm") | ones(HEAD, "attn_k_norm")
    norms["attn_q_norm.weight"] = np.full(HEAD, HEAD**-0.5)  # this architecture does not scale its scores
    norms["post_attention_norm.weight"] = np.full(WIDTH, 0.7)
    # The CPU looks GELU up in a 16-bit table, which magnifies rounding, so the feed-forward step adds nothing.
    idle = {name: np.zeros_like(weights) for name, weights in feed_forward(dice).items()}
    return attention(dice) | norms | idle


def _layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    describe_attention(writer)
    writer.add_sliding_window(WINDOW)
    writer.add_sliding_window_pattern([True, False, True, False])
    writer.add_shared_kv_layers(2)
    writer.add_final_logit_softcapping(0.0)  # the default would flatten every difference
    writer.add_embedding_length_per_layer_input(0)
    add_sizes(writer, {"attention.key_length_swa": HEAD, "attention.value_length_swa": HEAD})
    return [_layer(dice) for _ in range(4)]


FAMILY = Family(
    "gemma4",
    4,
    _layers,
    needs_checkpoints=True,
    files=("src/llama-kv-cache-iswa.*", "src/llama-kv-cache.*"),
    window=WINDOW,
    outside_layers=ones(WIDTH, "output_norm") | ones(HEAD // 2, "rope_freqs"),
    embedding_scale=WIDTH**0.5,
)
