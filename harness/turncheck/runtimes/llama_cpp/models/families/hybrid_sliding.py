"""A convolution layer and a layer with a sliding window: llama_memory_hybrid_iswa."""

import gguf

from turncheck.runtimes.llama_cpp.models.families.parts import (
    CONVOLUTION,
    FEED_FORWARD,
    WIDTH,
    WINDOW,
    Dice,
    Family,
    Layer,
    feed_forward,
    ones,
    wide_attention,
)


def _layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(1)
    writer.add_head_count_kv([0, 1])  # a layer without heads is recurrent
    writer.add_rope_freq_base(1e7)
    writer.add_sliding_window(WINDOW)
    writer.add_shortconv_l_cache(CONVOLUTION)
    # The convolution comes first, so that a fault in its short state lives on in the window.
    convolution = {
        "shortconv.in_proj.weight": dice.reading(3 * WIDTH),
        "shortconv.conv.weight": dice.mixing(WIDTH, CONVOLUTION),
        "shortconv.out_proj.weight": dice.writing(WIDTH),
    }
    windowed = wide_attention(dice) | ones(WIDTH, "attn_q_norm", "attn_k_norm")
    return [mixer | ones(WIDTH, "attn_norm", "ffn_norm") | feed_forward(dice) for mixer in (convolution, windowed)]


FAMILY = Family(
    "lfm2",
    2,
    _layers,
    needs_checkpoints=True,
    files=("src/llama-memory-hybrid-iswa.*", "src/llama-memory-recurrent.*", "src/llama-kv-cache-iswa.*"),
    window=WINDOW,
    outside_layers=ones(WIDTH, "token_embd_norm"),
)
