"""Latent attention over the tokens that an indexer picks: llama_kv_cache_dsa."""

import gguf
import numpy as np

from turncheck.runtimes.llama_cpp.models.families import indexer
from turncheck.runtimes.llama_cpp.models.families.mla import LATENT, ROTATED, describe_latent_attention, latent_layer
from turncheck.runtimes.llama_cpp.models.families.parts import Dice, Family, Layer


def indexed_layer(dice: Dice) -> Layer:
    rotated = slice(ROTATED)
    keys = {
        "indexer.attn_k.weight": indexer.projection(dice, rotated),
        "indexer.k_norm.weight": np.ones(indexer.INDEX),
        "indexer.k_norm.bias": np.zeros(indexer.INDEX),
    }
    return latent_layer(dice) | keys | indexer.latent_queries(dice, rotated, LATENT)


def _layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    describe_latent_attention(writer, 2, indexer.ROPE_BASE)
    indexer.describe(writer)
    # This architecture lets the second layer use the picks of the first.
    writer.add_array(f"{writer.arch}.attention.indexer.types", [True, False])
    return [indexed_layer(dice), latent_layer(dice)]


FAMILY = Family(
    "glm-dsa",
    2,
    _layers,
    needs_checkpoints=False,
    files=("src/llama-kv-cache-dsa.*",),
    # llama.cpp knows the indexer's cache by the length of its keys. Here the main cache's are as long, so a shift
    # undoes a Hadamard rotation that they never had.
    shifts_exactly=False,
    ties_on_images=True,
)
