"""Attention over pooled blocks that an indexer picks, beside a recurrent layer: llama_memory_hybrid_idx."""

import gguf
import numpy as np

from harness.models.families import indexer
from harness.models.families.hybrid import delta_net, describe_delta_net, gated_attention
from harness.models.families.parts import (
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

STREAMS, RANK, POOL, ROTATED = 2, 4, 4, 16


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
    mixers = [gated_attention(dice) | _index(dice), delta_net(dice), gated_attention(dice) | _index(dice)]
    return [mixer | common | one_expert(dice) for mixer in mixers]


FAMILY = Family(
    "qwen4exp",
    3,
    _layers,
    needs_checkpoints=True,
    files=("src/llama-memory-hybrid-idx.*", "src/llama-memory-hybrid.*", "src/llama-memory-recurrent.*"),
    outside_layers=_even_streams("output_hc"),
)
