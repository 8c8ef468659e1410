"""Latent attention with an indexer, then with a sliding window: llama_kv_cache_dsa_iswa."""

import gguf

from turncheck.runtimes.llama_cpp.models.families import indexer
from turncheck.runtimes.llama_cpp.models.families.dsa import indexed_layer
from turncheck.runtimes.llama_cpp.models.families.mla import LATENT, ROTATED, describe_latent_attention, latent_layer
from turncheck.runtimes.llama_cpp.models.families.parts import HEAD, WINDOW, Dice, Family, Layer, add_sizes, ones


def _layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    describe_latent_attention(writer, 2, indexer.ROPE_BASE)
    indexer.describe(writer)
    writer.add_array(f"{writer.arch}.attention.indexer.types", [True, False])
    writer.add_expert_gating_func(gguf.ExpertGatingFuncType.SIGMOID)
    writer.add_sliding_window(WINDOW)
    writer.add_sliding_window_pattern([False, True])
    writer.add_float32(f"{writer.arch}.rope.freq_base_swa", 1e7)
    sizes = {
        "kv_lora_rank": LATENT,
        "key_length": LATENT + ROTATED,
        "value_length": LATENT,
        "key_length_mla": HEAD + ROTATED,
        "value_length_mla": HEAD,
    }
    add_sizes(writer, {f"attention.{name}_swa": size for name, size in sizes.items()})
    gate = {"attn_gate.weight": indexer.constant()[None] * 4}  # always open
    return [layer | gate | ones(ROTATED, "attn_k_norm") for layer in (indexed_layer(dice), latent_layer(dice))]


FAMILY = Family(
    "dots3note",
    2,
    _layers,
    needs_checkpoints=True,
    files=("src/llama-kv-cache-dsa-iswa.*", "src/llama-kv-cache-dsa.*"),
    window=WINDOW,
    ties_on_images=True,
)
