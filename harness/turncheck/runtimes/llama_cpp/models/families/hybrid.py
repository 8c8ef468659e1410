"""A recurrent layer and an attention layer: llama_memory_hybrid."""

import gguf
import numpy as np

from turncheck.runtimes.llama_cpp.models.families.parts import (
    CONVOLUTION,
    HEAD,
    SIGNALS,
    STATE,
    STATE_HEADS,
    WIDTH,
    Dice,
    Family,
    Layer,
    attention,
    describe_attention,
    feed_forward,
    ones,
)


def describe_delta_net(writer: gguf.GGUFWriter) -> None:
    writer.add_ssm_conv_kernel(CONVOLUTION)
    writer.add_ssm_state_size(STATE)
    writer.add_ssm_inner_size(STATE * STATE_HEADS)
    writer.add_ssm_time_step_rank(STATE_HEADS)
    writer.add_ssm_group_count(1)


def delta_net(dice: Dice) -> Layer:
    convolved = STATE * (2 + STATE_HEADS)
    # Each head overwrites its state more slowly than the last, so that old and new faults both show.
    write_rates = -0.3 * np.outer(np.arange(STATE_HEADS), np.arange(WIDTH) < SIGNALS)
    return {
        "attn_qkv.weight": dice.reading(convolved) * 2,
        "attn_gate.weight": dice.reading(STATE * STATE_HEADS) * 2,
        "ssm_conv1d.weight": dice.mixing(convolved, CONVOLUTION),
        "ssm_alpha.weight": np.zeros((STATE_HEADS, WIDTH)),
        "ssm_dt.bias": np.zeros(STATE_HEADS),
        "ssm_a": np.full(STATE_HEADS, -1e-5),  # hardly any decay, or a corrupted state would fade
        "ssm_beta.weight": write_rates,
        "ssm_norm.weight": np.ones(STATE),
        "ssm_out.weight": dice.writing(STATE * STATE_HEADS) * 2,
    }


def gated_attention(dice: Dice) -> Layer:
    return attention(dice, 2 * HEAD) | ones(HEAD, "attn_q_norm", "attn_k_norm")


def _layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    describe_attention(writer)
    writer.add_full_attention_interval(2)
    writer.add_rope_dimension_count(16)
    writer.add_rope_dimension_sections([3, 3, 2, 0])
    describe_delta_net(writer)
    norms = ones(WIDTH, "attn_norm", "post_attention_norm")
    return [mixer | norms | feed_forward(dice) for mixer in (delta_net(dice), gated_attention(dice))]


FAMILY = Family(
    "qwen35", 2, _layers, needs_checkpoints=True, files=("src/llama-memory-hybrid.*", "src/llama-memory-recurrent.*")
)
