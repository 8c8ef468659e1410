"""What a family is, and the sizes and layers that families share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import gguf
import numpy as np
from numpy.typing import NDArray

from turncheck.runtimes.llama_cpp.models import script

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


@dataclass(frozen=True)
class Family:
    architecture: str
    blocks: int
    layers: Callable[[gguf.GGUFWriter, Dice], list[Layer]]
    needs_checkpoints: bool  # it cannot rewind without one
    files: tuple[str, ...]  # fnmatch patterns of llama.cpp's source files for this kind of memory
    window: int | None = None
    shifts_exactly: bool = True  # False where a healthy shift is known to change the answer
    ties_on_images: bool = False  # its indexer scores all tokens alike for an image, and then picks by cell
    outside_layers: Layer = field(default_factory=lambda: ones(WIDTH, "output_norm"))
    embedding_scale: float = 1.0  # what the architecture multiplies its embeddings by


def ones(size: int, *names: str) -> Layer:
    return {f"{name}.weight": np.ones(size) for name in names}


def add_sizes(writer: gguf.GGUFWriter, sizes: dict[str, int]) -> None:
    """For keys that are newer than the gguf package."""
    for key, size in sizes.items():
        writer.add_uint32(f"{writer.arch}.{key}", size)


def describe_attention(writer: gguf.GGUFWriter, rope_base: float = 1e7) -> None:
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_key_length(HEAD)
    writer.add_value_length(HEAD)
    writer.add_rope_freq_base(rope_base)


def attention(dice: Dice, queries: int = HEAD) -> Layer:
    return {
        "attn_q.weight": dice.reading(queries),
        "attn_k.weight": dice.reading(HEAD),
        "attn_v.weight": dice.reading(HEAD),
        "attn_output.weight": dice.writing(HEAD) * 4,
    }


def wide_attention(dice: Dice) -> Layer:
    """For architectures whose heads must add up to their width."""
    projections = {f"attn_{name}.weight": dice.reading(WIDTH) for name in "qkv"}
    return projections | {"attn_output.weight": dice.writing(WIDTH) * 4}


def feed_forward(dice: Dice) -> Layer:
    return {
        "ffn_gate.weight": dice.reading(FEED_FORWARD),
        "ffn_up.weight": dice.reading(FEED_FORWARD),
        "ffn_down.weight": dice.writing(FEED_FORWARD),
    }


def describe_one_expert(writer: gguf.GGUFWriter) -> None:
    """A choice between experts could flip on rounding."""
    writer.add_expert_count(1)
    writer.add_expert_used_count(1)
    writer.add_expert_shared_count(1)
    writer.add_expert_feed_forward_length(FEED_FORWARD)


def one_expert(dice: Dice) -> Layer:
    routed = {name.replace(".", "_exps."): weights[None] / 2 for name, weights in feed_forward(dice).items()}
    shared = {name.replace(".", "_shexp."): weights for name, weights in feed_forward(dice).items()}
    return routed | shared | {"ffn_gate_inp.weight": np.zeros((1, WIDTH))}
