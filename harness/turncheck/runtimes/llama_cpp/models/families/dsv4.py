"""A sliding window beside compressed blocks of 4 and of 128 tokens: llama_kv_cache_dsv4."""

import gguf
import numpy as np

from turncheck.runtimes.llama_cpp.models.families import indexer
from turncheck.runtimes.llama_cpp.models.families.parts import (
    HEAD,
    SIGNALS,
    WIDTH,
    WINDOW,
    Dice,
    Family,
    Layer,
    Weights,
    add_sizes,
    describe_attention,
    describe_one_expert,
    one_expert,
    ones,
)

STREAMS, RANK, ROTATED = 4, 32, 16
SHORT_BLOCK, LONG_BLOCK = 4, 128  # the loader accepts no others
SQRT_SOFTPLUS = 4


def _even_streams(name: str, outputs: int, scales: int) -> Layer:
    """Mixing that keeps the residual streams equal, so that they act as one."""
    return {
        f"{name}_fn.weight": np.zeros((outputs, STREAMS * WIDTH)),
        f"{name}_base.weight": np.zeros(outputs),
        f"{name}_scale.weight": np.zeros(scales),
    }


def _compressor(name: str, values: Weights, block: int, norm: Weights) -> Layer:
    """Every token of a block counts the same."""
    return {
        f"{name}_compressor_kv.weight": values,
        f"{name}_compressor_gate.weight": np.zeros_like(values),
        f"{name}_compressor_ape.weight": np.zeros((block, len(values))),
        f"{name}_compressor_norm.weight": norm,
    }


def _layer(dice: Dice) -> Layer:
    mixer = {
        "attn_sinks.weight": np.zeros(1),
        "attn_q_a.weight": dice.reading(RANK),
        "attn_q_b.weight": dice.mixing(HEAD, RANK),
        "attn_kv.weight": dice.reading(HEAD),
        "attn_output_a.weight": dice.mixing(RANK, HEAD),
        "attn_output_b.weight": dice.writing(RANK) * 4,
    }
    norms = ones(WIDTH, "attn_norm", "ffn_norm") | ones(RANK, "attn_q_a_norm") | ones(HEAD, "attn_kv_a_norm")
    mixes = (2 + STREAMS) * STREAMS
    streams = _even_streams("hc_attn", mixes, 3) | _even_streams("hc_ffn", mixes, 3)
    return mixer | norms | streams | one_expert(dice) | {"exp_probs_b.bias": np.zeros(1)}


def _layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    describe_attention(writer)
    describe_one_expert(writer)
    indexer.describe(writer, indexer.TOP_K // SHORT_BLOCK)
    writer.add_rope_dimension_count(ROTATED)
    writer.add_q_lora_rank(RANK)
    writer.add_sliding_window(WINDOW)
    writer.add_expert_weights_scale(1.0)
    writer.add_expert_weights_norm(True)
    writer.add_array(f"{writer.arch}.attention.compress_ratios", [SHORT_BLOCK, LONG_BLOCK])
    writer.add_float32(f"{writer.arch}.attention.compress_rope_freq_base", indexer.ROPE_BASE)
    writer.add_float32(f"{writer.arch}.hyper_connection.epsilon", 1e-6)
    writer.add_float32(f"{writer.arch}.swiglu_clamp_exp", 10.0)
    sizes = {
        "attention.output_group_count": 1,
        "attention.output_lora_rank": RANK,
        "expert_gating_func": SQRT_SOFTPLUS,
        "hash_layer_count": 0,
        "hyper_connection.count": STREAMS,
        "hyper_connection.sinkhorn_iterations": 1,
    }
    add_sizes(writer, sizes)
    # Short blocks overlap: a token has one projection for the next block and one for its own.
    rotated = slice(-ROTATED, None)
    keys = np.vstack([indexer.projection(dice, rotated) for _ in range(2)])
    short = _layer(dice) | _compressor("attn", dice.reading(2 * HEAD), SHORT_BLOCK, np.ones(HEAD))
    short |= _compressor("indexer", keys, SHORT_BLOCK, np.ones(indexer.INDEX))
    short |= indexer.latent_queries(dice, rotated, RANK)
    # Long blocks are few beside the window's tokens, so they are louder.
    return [short, _layer(dice) | _compressor("attn", dice.reading(HEAD), LONG_BLOCK, np.full(HEAD, 2.0))]


# Its streams dilute the script, until the bias that starts a call would also win within the reasoning.
_LOUDER_SCRIPT = {"output_norm.weight": np.where(np.arange(WIDTH) < SIGNALS, 1.7, 1.0)}
FAMILY = Family(
    "deepseek4",
    2,
    _layers,
    needs_checkpoints=True,
    files=("src/llama-kv-cache-dsv4.*", "src/llama-kv-cache-iswa.*"),
    window=WINDOW,
    outside_layers=_LOUDER_SCRIPT | _even_streams("output_hc", STREAMS, 1),
)
