"""A generated model that can say any of some given replies, whole or in pieces. A request's bias picks which."""

import re
from collections.abc import Iterable

from turncheck.runtimes.llama_cpp.models import generated, script
from turncheck.runtimes.llama_cpp.models.generated import Lexicon, Link
from turncheck.runtimes.llama_cpp.models.script import BLANK_LINE, byte_tokens

# What a real model would have one token for, such as <|im_end|> or [TOOL_CALLS].
MARKER = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]|\[e~\[")
MAX_PIECES = 12  # with the end, within a scenario's default max_tokens
_ALPHABET = byte_tokens()
_BAN = -1000
_OTHER_REPLY_PULL, _PIECE_PULL, _END_PULL = 0.6, 1.5, 0.8


class CannedReplies:
    def __init__(self, replies: Iterable[str], openers: Iterable[str] = ()) -> None:
        """With no bias, the model says the first reply. `openers` end a generation prompt, as `<think>` may.

        A real vocabulary spells one in a few tokens, and llama-server places a checkpoint with that in mind.
        """
        replies, known = list(replies), [*_ALPHABET, BLANK_LINE, *script.CONTROL_TOKENS]
        # Once a marker has a token, newer parsers no longer take its spelling inside a reply for it.
        spelt = {marker for reply in replies for marker in MARKER.findall(reply)}
        self.openers = sorted(set(openers) - spelt - {*known, *replies, ""})
        self._tokens = [*known, *self.openers]
        self._plain = len(self._tokens)
        self.replies = [each for each in dict.fromkeys(replies) if each not in self._tokens]
        # A whole reply is one token that the tokenizer knows, so that it is the same token when it is sent back.
        self._tokens += self.replies
        self._ids = {token: number for number, token in enumerate(self._tokens)}
        self._places: dict[int, int] = {}  # by a piece's token: how many pieces come before it
        self._pieces = {reply: self._split(reply) for reply in self.replies}

    def bias(self, reply: str, *, in_pieces: bool = False) -> dict[str, int]:
        wanted = self._pieces[reply] if in_pieces else [self._ids[reply]]
        return {str(token): _BAN for token in range(self._plain, len(self._tokens)) if token not in wanted}

    def lexicon(self) -> Lexicon:
        """Each piece pulls all pieces of the next place, and, more weakly, the end."""
        end, whole = self._ids[script.END], [self._ids[reply] for reply in self.replies]
        places = [[token for token, at in self._places.items() if at == place] for place in range(MAX_PIECES + 1)]
        links = [Link([*whole, *self._places], {end: _END_PULL}, 1)]
        for place in range(MAX_PIECES):
            pulls = dict.fromkeys(places[place + 1], _PIECE_PULL)
            links.append(Link(places[place], pulls, 2 + place // 2, -1 if place % 2 else 1))
        first = dict.fromkeys([*whole, *places[0]], _OTHER_REPLY_PULL) | dict.fromkeys(whole[:1] or [end], 1.0)
        links.append(Link(generated.unlinked(links, len(self._tokens)), first, 0))
        return Lexicon(generated.byte_tokenizer(self._tokens, [*self.openers, *self.replies]), links)

    def _split(self, reply: str) -> list[int]:
        """Never inside a marker. Never at both ends of one, since llama.cpp gives some spellings a meaning."""
        atoms = re.findall(f"{MARKER.pattern}|.", reply, re.DOTALL)
        size = max(2, -(-len(atoms) // MAX_PIECES))
        while size < len(atoms):
            count = len(atoms) // size
            ends = [*range(size, count * size, size), len(atoms)]
            pieces = [_spelt("".join(atoms[start:end])) for start, end in zip([0, *ends], ends, strict=False)]
            if count > 1 and len(set(pieces)) == count and all(map(self._fits, pieces, range(count))):
                return [self._placed(piece, place) for place, piece in enumerate(pieces)]
            size += 1
        return [self._ids[reply]]

    def _fits(self, piece: str, place: int) -> bool:
        return piece not in self._ids or self._places.get(self._ids[piece]) == place

    def _placed(self, piece: str, place: int) -> int:
        if piece not in self._ids:
            self._ids[piece] = len(self._tokens)
            self._tokens.append(piece)
            self._places[self._ids[piece]] = place
        return self._ids[piece]


def _spelt(text: str) -> str:
    return "".join(_ALPHABET[byte] for byte in text.encode())
