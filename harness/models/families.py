"""Two layers for each way that llama.cpp keeps a cache."""

from collections.abc import Callable

import gguf
import numpy as np
from numpy.typing import NDArray

from harness.models import script

Weights = NDArray[np.float64]
Layer = dict[str, Weights]

WIDTH, FEED_FORWARD, HEAD, STATE, STATE_HEADS, CONVOLUTION = 48, 32, 32, 16, 4, 4
WINDOW = 128
# The first dimensions say which link of the script's chain the last token is. No layer writes to them.
SIGNALS, SIGNAL = len(script.CHAIN) + 1, 12.0


class Dice:
    def __init__(self) -> None:
        self._random = np.random.RandomState(0)  # the generator whose sequence NumPy promises to keep

    def mixing(self, rows: int, columns: int) -> Weights:
        return np.asarray(self._random.standard_normal((rows, columns)) / columns**0.5)

    def reading(self, rows: int) -> Weights:
        return self.mixing(rows, WIDTH) * (np.arange(WIDTH) >= SIGNALS)

    def writing(self, columns: int) -> Weights:
        return self.mixing(WIDTH, columns) * (np.arange(WIDTH) >= SIGNALS)[:, None]


def _ones(size: int, *names: str) -> Layer:
    return {f"{name}.weight": np.ones(size) for name in names}


def _describe_attention(writer: gguf.GGUFWriter) -> None:
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_key_length(HEAD)
    writer.add_value_length(HEAD)
    writer.add_rope_freq_base(1e7)


def _attention(dice: Dice, queries: int = HEAD) -> Layer:
    return {
        "attn_q.weight": dice.reading(queries),
        "attn_k.weight": dice.reading(HEAD),
        "attn_v.weight": dice.reading(HEAD),
        "attn_output.weight": dice.writing(HEAD) * 4,
    }


def _feed_forward(dice: Dice) -> Layer:
    return {
        "ffn_gate.weight": dice.reading(FEED_FORWARD),
        "ffn_up.weight": dice.reading(FEED_FORWARD),
        "ffn_down.weight": dice.writing(FEED_FORWARD),
    }


def _hybrid(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    _describe_attention(writer)
    writer.add_full_attention_interval(2)
    writer.add_rope_dimension_count(16)
    writer.add_rope_dimension_sections([3, 3, 2, 0])
    writer.add_ssm_conv_kernel(CONVOLUTION)
    writer.add_ssm_state_size(STATE)
    writer.add_ssm_inner_size(STATE * STATE_HEADS)
    writer.add_ssm_time_step_rank(STATE_HEADS)
    writer.add_ssm_group_count(1)
    convolved = STATE * (2 + STATE_HEADS)
    # Each head overwrites its state more slowly than the last, so that old and new faults both show.
    write_rates = -0.3 * np.outer(np.arange(STATE_HEADS), np.arange(WIDTH) < SIGNALS)
    delta_net = {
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
    gated_attention = _attention(dice, 2 * HEAD) | _ones(HEAD, "attn_q_norm", "attn_k_norm")
    norms = _ones(WIDTH, "attn_norm", "post_attention_norm")
    return [mixer | norms | _feed_forward(dice) for mixer in (delta_net, gated_attention)]


def _recurrent(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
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


def _sliding(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    _describe_attention(writer)
    writer.add_sliding_window(WINDOW)
    writer.add_sliding_window_pattern(2)  # one layer with the window, one without
    norms = _ones(WIDTH, "attn_norm", "ffn_norm", "post_attention_norm", "post_ffw_norm")
    return [
        _attention(dice) | norms | _ones(HEAD, "attn_q_norm", "attn_k_norm") | _feed_forward(dice) for _ in range(2)
    ]


def _plain_attention(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    _describe_attention(writer)
    writer.add_rope_dimension_count(HEAD)
    return [_attention(dice) | _ones(WIDTH, "attn_norm", "ffn_norm") | _feed_forward(dice) for _ in range(2)]


FAMILIES: dict[str, tuple[str, Callable[[gguf.GGUFWriter, Dice], list[Layer]]]] = {
    "hybrid": ("qwen35", _hybrid),
    "recurrent": ("mamba", _recurrent),
    "sliding": ("gemma3", _sliding),
    "attention": ("llama", _plain_attention),
}
