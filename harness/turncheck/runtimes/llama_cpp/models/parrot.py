"""A generated model that says whatever a request dictates, token by token.

Each token has a cue, which is a character of Unicode's private area. The model's one attention head looks a fixed
number of tokens back. It says the token of the cue that it finds there, and ends its turn if it finds no cue.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import gguf
import numpy as np
from gguf import GGUFValueType, Keys, TokenType
from numpy.typing import NDArray

from turncheck.history.scripts import FIRST_CUE, PADDING, Vocabulary
from turncheck.runtimes.llama_cpp.models import generated, gguf_files, script
from turncheck.runtimes.llama_cpp.models.canned_replies import MARKER
from turncheck.runtimes.llama_cpp.models.gguf_files import Field
from turncheck.system import digests

_WIDTH, _BITS, _ROPE_BASE = 32, 10, 10_000.0
_MOST_MARKERS = 400  # with the other tokens, within what the bits can number
_BYTES = script.byte_tokens()
# Tokens of several characters, as a real vocabulary has. Some straddle the edge of a value or of a tag.
_PIECES = (
    *("\n\n", "    ", ">\n", "</", '":', '",', '"}', '{"', ' "', '="', '">', "}}", '\\"', "é"),
    *("function", "parameter", "name", "arguments", "string", "type", "tool", "call", " the", "description"),
)
_OWN_SYNTAX = re.compile(r"""[=+~{}\\"']""")  # of Jinja, or of a tag with attributes
_BARRED = re.compile(r"<[|\uff5c].*|.*[|\uff5c]>")


def markers_in(template: str) -> tuple[str, ...]:
    """What a real model would have single tokens for. `</parameter>` has none, since its opening tag varies."""
    found = {each for each in MARKER.findall(template) if _BARRED.fullmatch(each) or not _OWN_SYNTAX.search(each)}
    paired = {each for each in found if not each.startswith("</") or each.replace("/", "", 1) in found}
    return tuple(sorted(paired - {*script.CONTROL_TOKENS})[:_MOST_MARKERS])


def may_be_hidden(marker: str) -> bool:
    """Whether real vocabularies tend to have it as a control token."""
    return bool(_BARRED.fullmatch(marker)) or marker.startswith("[")


def cues(tokens: Sequence[int]) -> str:
    return "".join(chr(FIRST_CUE + each) for each in tokens)


def tokens_of(spelt: str) -> list[int]:
    return [ord(each) - FIRST_CUE for each in spelt]


def padded(spelt: str, length: int) -> str:
    """A cue and then that many tokens. It ends in a cue too, which a template neither trims nor merges with."""
    end = cues([len(_BYTES) + script.CONTROL_TOKENS.index(script.END)])
    return end + spelt.ljust(length - 1, PADDING) + end


def path(vocabulary: Vocabulary) -> Path:
    sources = [Path(__file__), Path(generated.__file__), Path(script.__file__), script.CHAT_TEMPLATE]
    key = digests.of_data(*map(digests.of_file, sources), repr(vocabulary))
    return gguf_files.cached("parrot", key, lambda target: _write(target, vocabulary))


def _merges() -> list[tuple[str, str]]:
    """Each piece is built from the left."""
    spelt = ["".join(_BYTES[byte] for byte in each.encode()) for each in _PIECES]
    return list(dict.fromkeys((each[:at], each[at]) for each in spelt for at in range(1, len(each))))


def _tokenizer(vocabulary: Vocabulary) -> tuple[list[str], dict[str, Field]]:
    """The tokens that it can say, and the metadata, in which their cues follow them."""
    merges = _merges()
    spoken = [*_BYTES, *script.CONTROL_TOKENS, *(left + right for left, right in merges), *vocabulary.markers]
    all_cues = list(cues(range(len(spoken))))
    fields = generated.byte_tokenizer([*spoken, *all_cues], [*vocabulary.markers, *all_cues])
    kinds = fields[Keys.Tokenizer.TOKEN_TYPE].value
    for number, token in enumerate(spoken):
        if vocabulary.has_control_tokens and token in vocabulary.markers and may_be_hidden(token):
            kinds[number] = TokenType.CONTROL
    fields[Keys.Tokenizer.MERGES] = Field(
        [" ".join(each) for each in merges], GGUFValueType.ARRAY, GGUFValueType.STRING
    )
    return spoken, fields


def _write(target: Path, vocabulary: Vocabulary) -> None:
    spoken, fields = _tokenizer(vocabulary)
    writer = gguf.GGUFWriter(target, "llama")
    for key, field in fields.items():
        writer.add_key_value(key, field.value, field.kind, field.item_kind)
    writer.add_block_count(1)
    writer.add_context_length(1 << 20)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_WIDTH)
    writer.add_head_count(1)
    writer.add_rope_freq_base(_ROPE_BASE)
    writer.add_layer_norm_rms_eps(1e-6)

    # A token's first dimensions hold the number of the token that it asks for. The head copies them to the next ones.
    count, asks, says = len(spoken), slice(0, _BITS), slice(_BITS, 2 * _BITS)
    numbers = np.where(np.arange(count)[:, None] & (1 << np.arange(_BITS)), 1.0, -1.0)
    embedding, output = np.zeros((2 * count, _WIDTH)), np.zeros((2 * count, _WIDTH))
    embedding[:count, asks], embedding[count:, asks], embedding[:, -1] = numbers[spoken.index(script.END)], numbers, 1
    # Where a grammar forbids a token, the nearest number wins. Each bit has its own weight, so that no two tie.
    output[:count, says] = numbers * 20 * (1 + 2.0 ** (np.arange(_BITS) - _BITS))
    copy_in, copy_out, nothing = np.zeros((3, _WIDTH, _WIDTH))
    copy_in[asks, asks] = copy_out[says, asks] = np.eye(_BITS)
    query, key_weights = _looking_back(vocabulary.lag - 1)
    layer = {"attn_q": query, "attn_k": key_weights, "attn_v": copy_in, "attn_output": copy_out}
    layer |= dict.fromkeys(("ffn_gate", "ffn_up", "ffn_down"), nothing)
    layer |= dict.fromkeys(("attn_norm", "ffn_norm"), np.ones(_WIDTH))
    tensors = {"token_embd": embedding, "output": output, "output_norm": np.ones(_WIDTH)}
    tensors |= {f"blk.0.{name}": weights for name, weights in layer.items()}
    gguf_files.finish(writer, {f"{name}.weight": weights for name, weights in tensors.items()})


def _looking_back(distance: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A query and a key that are the same for all tokens, and that RoPE aligns at this distance alone."""
    angles = -distance * _ROPE_BASE ** (-np.arange(0, _WIDTH, 2) / _WIDTH)
    query, key = np.zeros((2, _WIDTH, _WIDTH))
    query[0::2, -1], query[1::2, -1], key[0::2, -1] = 10 * np.cos(angles), 10 * np.sin(angles), 10
    return query, key
