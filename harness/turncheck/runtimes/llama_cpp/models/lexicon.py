"""All of a generated model that is not its layers: its tokenizer, and which token follows which."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from gguf import GGUFValueType, Keys, TokenType

from turncheck.runtimes.llama_cpp.models import script
from turncheck.runtimes.llama_cpp.models.gguf_metadata import Field
from turncheck.runtimes.llama_cpp.models.vocabulary import CHAT_TEMPLATE, NEWLINE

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
def default() -> Lexicon:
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
