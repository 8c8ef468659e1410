"""Attention over the blocks that an indexer picks: llama_kv_cache_msa.

Without flash attention llama.cpp attends to every token, and the indexer's cache has cells but no keys.
"""

import gguf
import numpy as np

from turncheck.runtimes.llama_cpp.models.families import indexer
from turncheck.runtimes.llama_cpp.models.families.parts import (
    HEAD,
    WIDTH,
    Dice,
    Family,
    Layer,
    Weights,
    add_sizes,
    attention,
    describe_attention,
    describe_one_expert,
    feed_forward,
    ones,
)

BLOCK, PICKED_BLOCKS, RECENT_BLOCKS, ROTATED = 16, 8, 2, 16


def _layer(dice: Dice, keys: Weights) -> Layer:
    # The scores are a matrix product here, which is exact only if a query has a single dimension that is not zero.
    queries = np.zeros((HEAD, WIDTH))
    queries[ROTATED] = indexer.content(dice, 1)[0]
    index = {"indexer.q_proj.weight": queries, "indexer.k_proj.weight": keys}
    norms = ones(HEAD, "attn_q_norm", "attn_k_norm", "indexer.q_norm", "indexer.k_norm")
    return attention(dice) | index | norms | ones(WIDTH, "attn_norm", "ffn_norm") | feed_forward(dice)


def _layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    describe_attention(writer)
    describe_one_expert(writer)  # no layer has one, but the loader asks
    indexer.describe(writer, PICKED_BLOCKS, HEAD)
    add_sizes(writer, {"attention.indexer.block_size": BLOCK, "attention.indexer.local_blocks": RECENT_BLOCKS})
    writer.add_array(f"{writer.arch}.attention.indexer.types", [True, True])
    writer.add_leading_dense_block_count(2)
    writer.add_expert_gating_func(gguf.ExpertGatingFuncType.SIGMOID)
    writer.add_rope_dimension_count(ROTATED)
    # Flash attention would round a dense second layer to 16 bits. Its keys are zero, so position decides its picks.
    return [_layer(dice, indexer.content(dice, HEAD)), _layer(dice, np.zeros((HEAD, WIDTH)))]


FAMILY = Family(
    "minimax-m3", 2, _layers, needs_checkpoints=False, files=("src/llama-kv-cache-msa.*",), shifts_exactly=False
)
