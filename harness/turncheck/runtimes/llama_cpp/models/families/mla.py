"""Latent attention: a llama_kv_cache that holds keys and no values."""

import gguf

from turncheck.runtimes.llama_cpp.models.families.parts import (
    FEED_FORWARD,
    HEAD,
    WIDTH,
    Dice,
    Family,
    Layer,
    describe_one_expert,
    feed_forward,
    ones,
)

LATENT, ROTATED = 32, 32


def describe_latent_attention(writer: gguf.GGUFWriter, blocks: int, rope_base: float = 1e7) -> None:
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_key_length(LATENT + ROTATED)
    writer.add_value_length(LATENT)
    writer.add_key_length_mla(HEAD + ROTATED)
    writer.add_value_length_mla(HEAD)
    writer.add_q_lora_rank(LATENT)
    writer.add_kv_lora_rank(LATENT)
    writer.add_rope_dimension_count(ROTATED)
    writer.add_rope_freq_base(rope_base)
    writer.add_leading_dense_block_count(blocks)
    describe_one_expert(writer)  # no layer has one, but the loader asks


def latent_layer(dice: Dice) -> Layer:
    mixer = {
        "attn_q_a.weight": dice.reading(LATENT),
        "attn_q_b.weight": dice.mixing(HEAD + ROTATED, LATENT),
        "attn_kv_a_mqa.weight": dice.reading(LATENT + ROTATED),
        "attn_k_b.weight": dice.mixing(LATENT, HEAD)[None],
        "attn_v_b.weight": dice.mixing(HEAD, LATENT)[None],
        "attn_output.weight": dice.writing(HEAD) * 4,
    }
    norms = ones(LATENT, "attn_q_a_norm", "attn_kv_a_norm") | ones(WIDTH, "attn_norm", "ffn_norm")
    return mixer | norms | feed_forward(dice)


def _layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    describe_latent_attention(writer, 2)
    return [latent_layer(dice) for _ in range(2)]


FAMILY = Family(
    "deepseek2", 2, _layers, needs_checkpoints=False, files=("src/llama-kv-cache.*", "src/llama-kv-cells.*")
)
