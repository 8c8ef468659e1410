"""Writes a GGUF model: a tokenizer, the links that say which token follows which, and one family's layers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import gguf
from gguf import GGUFValueType, Keys, TokenType

from turncheck.runtimes.llama_cpp.models import families, gguf_files, script
from turncheck.runtimes.llama_cpp.models.families import SIGNAL, WIDTH, Dice, Weights
from turncheck.runtimes.llama_cpp.models.gguf_files import Field
from turncheck.runtimes.llama_cpp.models.script import CHAT_TEMPLATE, NEWLINE
from turncheck.system import digests

RELUCTANT_PULL = 0.75


@dataclass(frozen=True)
class Link:
    """After one of these tokens comes one of those. Each link owns one direction of one signal dimension."""

    after: Sequence[int]
    pulls: Mapping[int, float]  # by token: 1 is the full pull
    signal: int
    sign: int = 1


@dataclass(frozen=True)
class Lexicon:
    tokenizer: Mapping[str, Field]  # as GGUF metadata
    links: Sequence[Link]

    @property
    def size(self) -> int:
        return len(self.tokenizer[Keys.Tokenizer.LIST].value)


@cache
def default_lexicon() -> Lexicon:
    ids = {token: number for number, token in enumerate(script.TOKENS)}
    return Lexicon(byte_tokenizer(script.TOKENS, script.TEXT_TOKENS), chained(script.CHAIN, ids, len(ids)))


def byte_tokenizer(tokens: Sequence[str], whole: Sequence[str]) -> dict[str, Field]:
    """Text becomes bytes, but for the control tokens and those in `whole`."""
    kinds = dict.fromkeys(script.CONTROL_TOKENS, TokenType.CONTROL) | dict.fromkeys(whole, TokenType.USER_DEFINED)
    names, text, array = Keys.Tokenizer, GGUFValueType.STRING, GGUFValueType.ARRAY
    return {
        names.MODEL: Field("gpt2", text),
        names.PRE: Field("qwen2", text),
        names.LIST: Field(list(tokens), array, text),
        names.TOKEN_TYPE: Field([kinds.get(token, TokenType.NORMAL) for token in tokens], array, GGUFValueType.INT32),
        names.MERGES: Field([f"{NEWLINE} {NEWLINE}"], array, text),
        names.BOS_ID: Field(tokens.index("<|endoftext|>"), GGUFValueType.UINT32),
        names.EOS_ID: Field(tokens.index(script.END), GGUFValueType.UINT32),
        names.ADD_BOS: Field(False, GGUFValueType.BOOL),
        names.CHAT_TEMPLATE: Field(CHAT_TEMPLATE.read_text(encoding="utf-8"), text),
    }


def chained(chain: Sequence[tuple[list[str], list[str]]], ids: Mapping[str, int], size: int) -> list[Link]:
    """A script's chain as links. After any token that it does not name, the reply ends."""
    links = []
    for signal, (after, following) in enumerate(chain):
        pulls = {ids[token]: 1.0 for token in following}
        if script.RELUCTANT[0] in after:
            pulls[ids[script.RELUCTANT[1]]] = RELUCTANT_PULL
        links.append(Link([ids[token] for token in after], pulls, signal))
    return [*links, Link(unlinked(links, size), {ids[script.END]: 1.0}, len(chain))]


def unlinked(links: Sequence[Link], size: int) -> list[int]:
    return sorted(set(range(size)).difference(*(link.after for link in links)))


PULL = 16.0


def path(family: str, words: Callable[[], Lexicon] = default_lexicon, key: Sequence[str] = ()) -> Path:
    """In the cache. `key` must tell these `words` from all others."""
    inputs = [Path(__file__), *families.SOURCES, Path(script.__file__), CHAT_TEMPLATE]
    digest = digests.of_data(*map(digests.of_file, [*inputs, Path(gguf_files.__file__)]), *key)
    return gguf_files.cached(family, digest, lambda target: write(family, target, words()))


def write(family: str, target: Path, words: Lexicon | None = None) -> None:
    words = words or default_lexicon()
    kind = families.FAMILIES[family]
    writer, dice = gguf.GGUFWriter(target, kind.architecture), Dice()
    writer.add_block_count(kind.blocks)
    writer.add_context_length(1 << 20)
    writer.add_embedding_length(WIDTH)
    writer.add_layer_norm_rms_eps(1e-6)
    for key, field in words.tokenizer.items():
        writer.add_key_value(key, field.value, field.kind, field.item_kind)
    embedding, output = dice.reading(words.size) * WIDTH**0.5, dice.reading(words.size) * 3
    _apply_links(words.links, embedding, output)
    embedding /= kind.embedding_scale
    tensors = {"token_embd.weight": embedding, **kind.outside_layers, "output.weight": output}
    for number, layer in enumerate(kind.layers(writer, dice)):
        tensors |= {f"blk.{number}.{name}": weights for name, weights in layer.items()}
    gguf_files.finish(writer, tensors)


def _apply_links(links: Sequence[Link], embedding: Weights, output: Weights) -> None:
    for link in links:
        embedding[link.after, link.signal] = SIGNAL * link.sign
        output[list(link.pulls), link.signal] = [PULL * pull * link.sign for pull in link.pulls.values()]
