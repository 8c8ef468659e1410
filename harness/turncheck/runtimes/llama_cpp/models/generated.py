"""Writes a GGUF model of one family: its tokenizer, its script, and that family's layers."""

from collections.abc import Callable, Sequence
from pathlib import Path

import gguf

from turncheck.runtimes.llama_cpp.models import families, gguf_writer, lexicon, script
from turncheck.runtimes.llama_cpp.models.families import SIGNAL, WIDTH, Dice, Weights
from turncheck.runtimes.llama_cpp.models.lexicon import Lexicon, Link
from turncheck.runtimes.llama_cpp.models.vocabulary import CHAT_TEMPLATE
from turncheck.system import digests

PULL = 16.0


def path(family: str, words: Callable[[], Lexicon] = lexicon.default, key: Sequence[str] = ()) -> Path:
    """In the cache. `key` must tell these `words` from all others."""
    inputs = [Path(__file__), *families.SOURCES, Path(script.__file__), Path(lexicon.__file__), CHAT_TEMPLATE]
    digest = digests.of_data(*map(digests.of_file, [*inputs, Path(gguf_writer.__file__)]), *key)
    return gguf_writer.cached(family, digest, lambda target: write(family, target, words()))


def write(family: str, target: Path, words: Lexicon | None = None) -> None:
    words = words or lexicon.default()
    kind = families.FAMILIES[family]
    writer, dice = gguf.GGUFWriter(target, kind.architecture), Dice()
    writer.add_block_count(kind.blocks)
    writer.add_context_length(1 << 20)
    writer.add_embedding_length(WIDTH)
    writer.add_layer_norm_rms_eps(1e-6)
    for key, field in words.tokenizer.items():
        writer.add_key_value(key, field.value, field.kind, field.item_kind)
    embedding, output = dice.reading(words.size) * WIDTH**0.5, dice.reading(words.size) * 3
    _wire(words.links, embedding, output)
    embedding /= kind.embedding_scale
    tensors = {"token_embd.weight": embedding, **kind.outside_layers, "output.weight": output}
    for number, layer in enumerate(kind.layers(writer, dice)):
        tensors |= {f"blk.{number}.{name}": weights for name, weights in layer.items()}
    gguf_writer.finish(writer, tensors)


def _wire(links: Sequence[Link], embedding: Weights, output: Weights) -> None:
    for link in links:
        embedding[link.after, link.signal] = SIGNAL * link.sign
        output[list(link.pulls), link.signal] = [PULL * pull * link.sign for pull in link.pulls.values()]
