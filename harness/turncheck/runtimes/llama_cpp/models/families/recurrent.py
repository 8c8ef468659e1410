"""Families with a recurrent state, alone or beside attention."""

import gguf
import numpy as np

from turncheck.runtimes.llama_cpp.models.families.parts import (
    CONVOLUTION,
    FEED_FORWARD,
    HEAD,
    SIGNALS,
    STATE,
    STATE_HEADS,
    WIDTH,
    WINDOW,
    Dice,
    Family,
    Layer,
    attention,
    describe_attention,
    feed_forward,
    ones,
    wide_attention,
)


def _recurrent_layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    """Recurrent layers alone: llama_memory_recurrent."""
    inner, rank = 2 * WIDTH, 4
    writer.add_feed_forward_length(0)
    writer.add_head_count(0)
    writer.add_ssm_conv_kernel(CONVOLUTION)
    writer.add_ssm_state_size(STATE)
    writer.add_ssm_inner_size(inner)
    writer.add_ssm_time_step_rank(rank)
    # Memories of 10 to 3,000 tokens. Slower channels take smaller steps, which keeps the state bounded.
    steps = np.geomspace(1e-1, 3e-4, inner)
    return [
        {
            "attn_norm.weight": np.ones(WIDTH),
            "ssm_in.weight": dice.reading(2 * inner) * 2,
            "ssm_conv1d.weight": dice.mixing(inner, CONVOLUTION),
            "ssm_conv1d.bias": np.zeros(inner),
            "ssm_x.weight": dice.mixing(rank + 2 * STATE, inner) * 2,
            "ssm_dt.weight": np.zeros((inner, rank)),
            "ssm_dt.bias": np.log(np.expm1(steps)),
            "ssm_a": -np.ones((inner, STATE)),
            "ssm_d": np.zeros(inner),
            "ssm_out.weight": dice.writing(inner),
        }
        for _ in range(2)
    ]


RECURRENT = Family("mamba", 2, _recurrent_layers, needs_checkpoints=True, files=("src/llama-memory-recurrent.*",))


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


def _hybrid_layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    """A recurrent layer and an attention layer: llama_memory_hybrid."""
    describe_attention(writer)
    writer.add_full_attention_interval(2)
    writer.add_rope_dimension_count(16)
    writer.add_rope_dimension_sections([3, 3, 2, 0])
    describe_delta_net(writer)
    norms = ones(WIDTH, "attn_norm", "post_attention_norm")
    return [mixer | norms | feed_forward(dice) for mixer in (delta_net(dice), gated_attention(dice))]


HYBRID = Family(
    "qwen35",
    2,
    _hybrid_layers,
    needs_checkpoints=True,
    files=("src/llama-memory-hybrid.*", "src/llama-memory-recurrent.*"),
)


def _hybrid_sliding_layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    """A convolution layer and a layer with a sliding window: llama_memory_hybrid_iswa."""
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


HYBRID_SLIDING = Family(
    "lfm2",
    2,
    _hybrid_sliding_layers,
    needs_checkpoints=True,
    files=("src/llama-memory-hybrid-iswa.*", "src/llama-memory-recurrent.*", "src/llama-kv-cache-iswa.*"),
    window=WINDOW,
    shifts_exactly=False,  # its recurrent state keeps what a shift drops
    outside_layers=ones(WIDTH, "token_embd_norm"),
)
