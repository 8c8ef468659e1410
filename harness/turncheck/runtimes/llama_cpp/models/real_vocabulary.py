"""The generated model's script, on the tokenizer of a real model."""

from dataclasses import replace
from pathlib import Path

from gguf import GGUFValueType, Keys, TokenType

from turncheck.errors import Unsupported
from turncheck.runtimes.llama_cpp.models import generated, gguf_files, script
from turncheck.runtimes.llama_cpp.models.generated import Lexicon, Link
from turncheck.runtimes.llama_cpp.models.gguf_files import Field
from turncheck.runtimes.llama_cpp.models.script import BLANK_LINE, CHAT_TEMPLATE, NEWLINE

# A reply is spelt with one of each. Real vocabularies have a single token for most such pairs, as for "be" or "to".
_FIRST_LETTERS, _SECOND_LETTERS = list("bdhmnstw"), list("eo")
_CHAIN = [
    (after, _FIRST_LETTERS) if after == [BLANK_LINE] else (_SECOND_LETTERS, then) if then == ["."] else (after, then)
    for after, then in script.CHAIN
]
_SPELLINGS = {NEWLINE: [NEWLINE, "\n", "<0x0A>"], BLANK_LINE: [BLANK_LINE, "\n\n"]}
_NAMES = Keys.Tokenizer


def lexicon_of(file: Path) -> Lexicon:
    """Its own tokens, and after them those of the script that it lacks."""
    fields = gguf_files.read_metadata(file, lambda key: key.startswith("tokenizer.ggml."))
    if _NAMES.LIST not in fields or _NAMES.TOKEN_TYPE not in fields:
        raise Unsupported(f"{file.name} has no list of tokens with their types")
    tokens, kinds = list(fields[_NAMES.LIST].value), list(fields[_NAMES.TOKEN_TYPE].value)
    ids = {token: number for number, token in enumerate(tokens)}
    added = dict.fromkeys(script.CONTROL_TOKENS, TokenType.CONTROL)
    added |= dict.fromkeys(script.TEXT_TOKENS, TokenType.USER_DEFINED)
    added |= {} if BLANK_LINE in ids or "\n\n" in ids else {"\n\n": TokenType.USER_DEFINED}
    for token, kind in added.items():
        if token not in ids:
            ids[token] = len(tokens)
            tokens.append(token)
            kinds.append(kind)
        kinds[ids[token]] = kind
    for name, spellings in _SPELLINGS.items():
        if spelling := next((each for each in spellings if each in ids), None):
            ids[name] = ids[spelling]
    if missing := [token for link in _CHAIN for part in link for token in part if token not in ids]:
        raise Unsupported(f"{file.name} has no token for {missing[0]!r}")

    fields[_NAMES.LIST] = replace(fields[_NAMES.LIST], value=tokens)
    fields[_NAMES.TOKEN_TYPE] = replace(fields[_NAMES.TOKEN_TYPE], value=kinds)
    if scores := fields.get(_NAMES.SCORES):
        fields[_NAMES.SCORES] = replace(scores, value=scores.value + [0.0] * (len(tokens) - len(scores.value)))
    fields[_NAMES.EOS_ID] = Field(ids[script.END], GGUFValueType.UINT32)
    fields[_NAMES.CHAT_TEMPLATE] = Field(CHAT_TEMPLATE.read_text(encoding="utf-8"), GGUFValueType.STRING)
    # Every signal is taken, so this link has the other direction of one.
    second = Link([ids[each] for each in _FIRST_LETTERS], {ids[each]: 1.0 for each in _SECOND_LETTERS}, 0, -1)
    *links, ending = generated.chained(_CHAIN, ids, len(tokens))
    return Lexicon(fields, [*links, second, replace(ending, after=generated.unlinked([*links, second], len(tokens)))])


def biases(words: Lexicon) -> dict[str, dict[str, int]]:
    """The script's, by what they are for, with this vocabulary's numbers."""
    tokens = words.tokenizer[_NAMES.LIST].value
    usual = {"call": script.CALL_BIAS, "endless": script.ENDLESS_BIAS}
    return {
        name: {str(tokens.index(script.TOKENS[int(token)])): size for token, size in bias.items()}
        for name, bias in usual.items()
    }
