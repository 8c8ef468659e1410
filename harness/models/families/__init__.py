"""A few layers for each way that llama.cpp keeps a cache. A family is one file here and one line below."""

from pathlib import Path

from harness.models.families import hybrid, hybrid_sliding, mla, plain, recurrent, sliding
from harness.models.families.parts import SIGNAL, SIGNALS, WIDTH, WINDOW, Dice, Family, Weights

__all__ = ["FAMILIES", "SIGNAL", "SIGNALS", "SOURCES", "WIDTH", "WINDOW", "Dice", "Family", "Weights"]

SOURCES = sorted(Path(__file__).parent.glob("*.py"))
FAMILIES: dict[str, Family] = {
    "hybrid": hybrid.FAMILY,
    "recurrent": recurrent.FAMILY,
    "sliding": sliding.FAMILY,
    "attention": plain.FAMILY,
    "hybrid-sliding": hybrid_sliding.FAMILY,
    "mla": mla.FAMILY,
}
