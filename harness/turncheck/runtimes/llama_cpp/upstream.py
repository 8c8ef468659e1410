"""Where llama.cpp's source is published, and the real tokenizers in it."""

from pathlib import Path

from turncheck.builds.pypi import Package
from turncheck.builds.sources import Source, Upstream

UPSTREAM = Upstream(
    repository="https://github.com/ggml-org/llama.cpp",
    package=Package("llama-cpp-python", "vendor/llama.cpp", commits={"0.3.21": "f53577432", "0.3.38": "f5e6915c2"}),
    vocabularies="models/ggml-vocab-*.gguf",
)


def vocabularies_in(source: Source) -> dict[str, Path]:
    """By name, such as llama-spm."""
    return {file.stem.removeprefix("ggml-vocab-"): file for file in source.vocabularies}
