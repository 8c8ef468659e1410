"""A few layers for each way that llama.cpp keeps a cache. A family is a `Family` and one line below."""

from pathlib import Path

from turncheck.runtimes.llama_cpp.models.families import dense, dsv4, hybrid_indexed, latent, msa, recurrent
from turncheck.runtimes.llama_cpp.models.families.parts import SIGNAL, SIGNALS, WIDTH, WINDOW, Dice, Family, Weights

__all__ = ["FAMILIES", "SIGNAL", "SIGNALS", "SOURCES", "WIDTH", "WINDOW", "Dice", "Family", "Weights"]

SOURCES = sorted(Path(__file__).parent.glob("*.py"))
FAMILIES: dict[str, Family] = {
    "hybrid": recurrent.HYBRID,
    "recurrent": recurrent.RECURRENT,
    "sliding": dense.SLIDING,
    "attention": dense.PLAIN,
    "hybrid-sliding": recurrent.HYBRID_SLIDING,
    "mla": latent.MLA,
    "dsa": latent.DSA,
    "dsv4": dsv4.FAMILY,
    "msa": msa.FAMILY,
    "dsa-sliding": latent.DSA_SLIDING,
    "hybrid-indexed": hybrid_indexed.FAMILY,
    "shared-kv": dense.SHARED_KV,
    "window-only": dense.WINDOW_ONLY,
}
