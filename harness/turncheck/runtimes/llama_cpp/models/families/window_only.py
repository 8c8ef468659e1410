"""One cache whose every layer has a sliding window: llama_kv_cache, reusing the cells that fall out of it."""

import gguf

from turncheck.runtimes.llama_cpp.models.families.parts import (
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
    writer.add_head_count_kv(1)
    writer.add_rope_freq_base(1e7)
    writer.add_sliding_window(WINDOW)
    return [wide_attention(dice) | ones(WIDTH, "attn_norm", "ffn_norm") | feed_forward(dice) for _ in range(2)]


FAMILY = Family(
    "moshi", 2, _layers, needs_checkpoints=True, files=("src/llama-kv-cache.*", "src/llama-kv-cells.*"), window=WINDOW
)
