"""Families with latent attention, whose cache holds keys and no values."""

import gguf
import numpy as np

from turncheck.runtimes.llama_cpp.models.families import indexer
from turncheck.runtimes.llama_cpp.models.families.parts import (
    FEED_FORWARD,
    HEAD,
    WIDTH,
    WINDOW,
    Dice,
    Family,
    Layer,
    add_sizes,
    describe_one_expert,
    feed_forward,
    ones,
)

LATENT, ROTATED = 32, 32
# llama.cpp knows the indexer's cache by the length of its keys, so the main cache's must differ, as in real models.
BESIDE_INDEXER = 2 * indexer.INDEX - ROTATED


def _describe_latent_attention(writer: gguf.GGUFWriter, rank: int, rope_base: float = 1e7) -> None:
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_key_length(rank + ROTATED)
    writer.add_value_length(rank)
    writer.add_key_length_mla(HEAD + ROTATED)
    writer.add_value_length_mla(HEAD)
    writer.add_q_lora_rank(LATENT)
    writer.add_kv_lora_rank(rank)
    writer.add_rope_dimension_count(ROTATED)
    writer.add_rope_freq_base(rope_base)
    writer.add_leading_dense_block_count(2)
    describe_one_expert(writer)  # no layer has one, but the loader asks


def _latent_layer(dice: Dice, rank: int) -> Layer:
    mixer = {
        "attn_q_a.weight": dice.reading(LATENT),
        "attn_q_b.weight": dice.mixing(HEAD + ROTATED, LATENT),
        "attn_kv_a_mqa.weight": dice.reading(rank + ROTATED),
        "attn_k_b.weight": dice.mixing(rank, HEAD)[None],
        "attn_v_b.weight": dice.mixing(HEAD, rank)[None],
        "attn_output.weight": dice.writing(HEAD) * 4,
    }
    norms = ones(LATENT, "attn_q_a_norm") | ones(rank, "attn_kv_a_norm") | ones(WIDTH, "attn_norm", "ffn_norm")
    return mixer | norms | feed_forward(dice)


def _mla_layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    """Latent attention over every token: llama_kv_cache."""
    _describe_latent_attention(writer, LATENT)
    return [_latent_layer(dice, LATENT) for _ in range(2)]


MLA = Family(
    "deepseek2", 2, _mla_layers, needs_checkpoints=False, files=("src/llama-kv-cache.*", "src/llama-kv-cells.*")
)


def _indexed_layer(dice: Dice) -> Layer:
    rotated = slice(ROTATED)
    keys = {
        "indexer.attn_k.weight": indexer.projection(dice, rotated),
        "indexer.k_norm.weight": np.ones(indexer.INDEX),
        "indexer.k_norm.bias": np.zeros(indexer.INDEX),
    }
    return _latent_layer(dice, BESIDE_INDEXER) | keys | indexer.latent_queries(dice, rotated, LATENT)


def _dsa_layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    """Latent attention over the tokens that an indexer picks: llama_kv_cache_dsa."""
    _describe_latent_attention(writer, BESIDE_INDEXER, indexer.ROPE_BASE)
    indexer.describe(writer)
    # This architecture lets the second layer use the picks of the first.
    writer.add_array(f"{writer.arch}.attention.indexer.types", [True, False])
    return [_indexed_layer(dice), _latent_layer(dice, BESIDE_INDEXER)]


DSA = Family(
    "glm-dsa",
    2,
    _dsa_layers,
    needs_checkpoints=False,
    files=("src/llama-kv-cache-dsa.*",),
    shifts_exactly=False,  # a shift rounds the indexer's keys, which can flip a pick
    ties_on_images=True,
)


def _dsa_sliding_layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    """Latent attention with an indexer, then with a sliding window: llama_kv_cache_dsa_iswa."""
    layers = _dsa_layers(writer, dice)
    writer.add_expert_gating_func(gguf.ExpertGatingFuncType.SIGMOID)
    writer.add_sliding_window(WINDOW)
    writer.add_sliding_window_pattern([False, True])
    writer.add_float32(f"{writer.arch}.rope.freq_base_swa", 1e7)
    sizes = {
        "kv_lora_rank": BESIDE_INDEXER,
        "key_length": BESIDE_INDEXER + ROTATED,
        "value_length": BESIDE_INDEXER,
        "key_length_mla": HEAD + ROTATED,
        "value_length_mla": HEAD,
    }
    add_sizes(writer, {f"attention.{name}_swa": size for name, size in sizes.items()})
    gate = {"attn_gate.weight": indexer.constant()[None] * 4}  # always open
    return [layer | gate | ones(ROTATED, "attn_k_norm") for layer in layers]


DSA_SLIDING = Family(
    "dots3note",
    2,
    _dsa_sliding_layers,
    needs_checkpoints=True,
    files=("src/llama-kv-cache-dsa-iswa.*", "src/llama-kv-cache-dsa.*"),
    window=WINDOW,
    ties_on_images=True,
)
