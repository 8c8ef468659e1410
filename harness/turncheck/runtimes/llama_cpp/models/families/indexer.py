"""Weights for the indexers with which sparse attention picks its tokens.

A pick that flipped on rounding would look like a corrupt cache, so the scores are the same to the bit in every batch.
Only the first layer picks, since it reads bare embeddings. Each of its sums has at most two terms that are not zero,
and each weight is a power of two, so the order of the additions does not matter.
"""

import gguf
import numpy as np

from turncheck.runtimes.llama_cpp.models.families.parts import SIGNALS, WIDTH, Dice, Layer, Weights, add_sizes

INDEX, TOP_K = 64, 64  # llama.cpp's Hadamard rotation needs at least 64 dimensions
ROPE_BASE = 100.0  # every pair of dimensions turns fast, which scatters the picks over the whole conversation


def describe(writer: gguf.GGUFWriter, top_k: int = TOP_K, size: int = INDEX) -> None:
    add_sizes(
        writer,
        {"attention.indexer.head_count": 1, "attention.indexer.key_length": size, "attention.indexer.top_k": top_k},
    )


def constant() -> Weights:
    """A row whose result is positive for every token, since each has exactly one signal."""
    return (np.arange(WIDTH) < SIGNALS) / 8


def content(dice: Dice, rows: int) -> Weights:
    """Rows that each copy one dimension of the token, or its negative."""
    drawn = dice.reading(rows)
    return np.asarray(np.sign(drawn) * (abs(drawn) == abs(drawn).max(axis=1, keepdims=True)))


def projection(dice: Dice, rotated: slice) -> Weights:
    """Where it is rotated, the constant favours recent tokens. Elsewhere it lifts scores off zero, where they tie."""
    signs = (-1.0) ** np.arange(INDEX)  # a layer norm would remove a plain constant
    weights = np.outer(signs, constant())
    weights[rotated] += content(dice, INDEX)[rotated] * 2
    return weights


def latent_queries(dice: Dice, rotated: slice, latent: int) -> Layer:
    """Such a projection in two steps, for an indexer that shares the low-rank step of the attention's queries."""
    first, second = np.vstack([constant(), content(dice, latent - 1)]), np.zeros((INDEX, latent))
    second[:, 0] = (-1.0) ** np.arange(INDEX)
    for number, row in enumerate(range(INDEX)[rotated]):
        second[row, 1 + number % (latent - 1)] = 1
    return {"attn_q_a.weight": first, "indexer.attn_q_b.weight": second, "indexer.proj.weight": constant()[None]}
