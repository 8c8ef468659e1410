"""Attention over pooled blocks that an indexer picks, beside a recurrent layer: llama_memory_hybrid_idx."""

import gguf
import numpy as np

from turncheck.runtimes.llama_cpp.models import script
from turncheck.runtimes.llama_cpp.models.families import indexer
from turncheck.runtimes.llama_cpp.models.families.parts import (
    CONVOLUTION,
    WIDTH,
    Dice,
    Family,
    Layer,
    add_sizes,
    describe_attention,
    describe_one_expert,
    one_expert,
    ones,
)
from turncheck.runtimes.llama_cpp.models.families.recurrent import delta_net, describe_delta_net, gated_attention

STREAMS, RANK, POOL, ROTATED = 2, 4, 4, 16
PAIR_ROWS = 61


def _even_streams(name: str) -> Layer:
    """Mixing that acts as a plain norm of one residual stream."""
    return {
        f"{name}_norm.weight": np.full((STREAMS, WIDTH), 2.0),  # a gate of zero halves it
        f"{name}_down.weight": np.zeros((RANK, STREAMS * WIDTH)),
        f"{name}_up.weight": np.zeros((STREAMS * WIDTH, RANK)),
    }


def _index(dice: Dice) -> Layer:
    projections = {f"indexer.{name}_proj.weight": indexer.projection(dice, slice(ROTATED)) for name in "qk"}
    return projections | ones(indexer.INDEX, "indexer.q_norm", "indexer.k_norm")


def _token_pairs(writer: gguf.GGUFWriter, dice: Dice) -> Layer:
    """Embeddings of hashed pairs of tokens, which read the previous token from its cell and have a state of their own.

    Without them llama.cpp does not save the positions of the indexer's cells, and every restore is wrong.
    """
    sizes = {
        "ngram_size": 2,
        "heads_per_ngram": 1,
        "conv_kernel": CONVOLUTION,
        "eos_token_id": script.TOKENS.index(script.END),
    }
    add_sizes(writer, {f"ple.{name}": size for name, size in sizes.items()})
    writer.add_embedding_length_per_layer_input(WIDTH)
    writer.add_array(f"{writer.arch}.ple.layers", [1])
    for name, values in {"layer_multipliers": [3, 7], "head_offsets": [0], "head_vocab_sizes": [PAIR_ROWS]}.items():
        writer.add_key_value(f"{writer.arch}.ple.{name}", values, gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.UINT64)
    writer.add_tensor("per_layer_token_embd.weight", (dice.mixing(PAIR_ROWS, WIDTH) * WIDTH**0.5).astype(np.float32))
    return {
        "ple_key.weight": np.zeros((STREAMS * WIDTH, WIDTH)),
        "ple_value.weight": dice.writing(WIDTH),
        "ple_conv1d.weight": np.tile(dice.writing(CONVOLUTION), (STREAMS, 1)) / 2,
    } | {f"ple_norm_{name}.weight": np.ones((STREAMS, WIDTH)) for name in ("key", "query", "conv")}


def _layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    describe_attention(writer, indexer.ROPE_BASE)
    describe_delta_net(writer)
    describe_one_expert(writer)
    indexer.describe(writer)
    writer.add_rope_dimension_count(ROTATED)
    writer.add_rope_dimension_sections([3, 3, 2, 0])
    add_sizes(writer, {"hyper_connection.count": STREAMS, "hyper_connection.low_rank": RANK})
    writer.add_array(f"{writer.arch}.attention.recurrent_layers", [False, True, False])
    # The last layer ignores its indexer and attends to everything, so that every token counts.
    writer.add_array(f"{writer.arch}.attention.compress_ratios", [POOL, 0, 0])
    common = _even_streams("hc_attn") | _even_streams("hc_ffn") | {"ffn_gate_inp_shexp.weight": np.zeros(WIDTH)}
    common |= {f"hc_{name}_inject.weight": np.zeros((STREAMS, STREAMS * WIDTH)) for name in ("attn", "ffn")}
    mixers = [
        gated_attention(dice) | _index(dice),
        delta_net(dice) | _token_pairs(writer, dice),
        gated_attention(dice) | _index(dice),
    ]
    return [mixer | common | one_expert(dice) for mixer in mixers]


FAMILY = Family(
    "qwen4exp",
    3,
    _layers,
    needs_checkpoints=True,
    files=("src/llama-memory-hybrid-idx.*", "src/llama-memory-hybrid.*", "src/llama-memory-recurrent.*"),
    outside_layers=_even_streams("output_hc"),
)
