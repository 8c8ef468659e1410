"""A few layers for each way that llama.cpp keeps a cache. A family is one file here and one line below."""

from pathlib import Path

from turncheck.runtimes.llama_cpp.models.families import (
    dsa,
    dsa_sliding,
    dsv4,
    hybrid,
    hybrid_indexed,
    hybrid_sliding,
    mla,
    msa,
    plain,
    recurrent,
    shared_kv,
    sliding,
    window_only,
)
from turncheck.runtimes.llama_cpp.models.families.parts import SIGNAL, SIGNALS, WIDTH, WINDOW, Dice, Family, Weights

__all__ = ["FAMILIES", "SIGNAL", "SIGNALS", "SOURCES", "WIDTH", "WINDOW", "Dice", "Family", "Weights"]

SOURCES = sorted(Path(__file__).parent.glob("*.py"))
FAMILIES: dict[str, Family] = {
    "hybrid": hybrid.FAMILY,
    "recurrent": recurrent.FAMILY,
    "sliding": sliding.FAMILY,
    "attention": plain.FAMILY,
    "hybrid-sliding": hybrid_sliding.FAMILY,
    "mla": mla.FAMILY,
    "dsa": dsa.FAMILY,
    "dsv4": dsv4.FAMILY,
    "msa": msa.FAMILY,
    "dsa-sliding": dsa_sliding.FAMILY,
    "hybrid-indexed": hybrid_indexed.FAMILY,
    "shared-kv": shared_kv.FAMILY,
    "window-only": window_only.FAMILY,
}
