"""The tokens that a request becomes, asked of the server without disturbing its cache."""

import itertools
import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turncheck.history import PromptTokens, Request
from turncheck.http.client import Client
from turncheck.runtimes.llama_cpp.models.accessories import GRID_PROJECTOR, IMAGE_TOKENS
from turncheck.system import digests

Tokens = NDArray[np.int32]

# Claude Code stamps each request, and llama-server is meant to blank the stamp so that the cache still matches.
_PER_REQUEST_STAMP = re.compile(r"(x-anthropic-billing-header:[^\n]*?cch=)\w{5};")
_IMAGE = "<__an_image__>"
# Newer builds make theirs random, and the older marker is then a text like any other.
_RANDOM_MARKER, _OLDER_MARKER = re.compile(r"<__media_[A-Za-z0-9]+__>"), re.compile("<__media__>")
# For the kinds of the generated projectors.
_AROUND_AN_IMAGE, _AROUND_A_GRID = ("<start_of_image>", "<end_of_image>"), ("<|vision_start|>", "<|vision_end|>")


class Tokenizer:
    def __init__(self, client: Client, command: Sequence[str] = ()) -> None:
        self._client = client
        has_grid = any(word.endswith(f"{GRID_PROJECTOR}.gguf") for word in command)
        self._image = _IMAGE.join(_AROUND_A_GRID if has_grid else _AROUND_AN_IMAGE)

    def rendered(self, request: Request) -> str | None:
        source = request.body if request.api == "completions" else self._client.ask("/apply-template", request.body)
        if not isinstance(text := source.get("prompt"), str):
            return None
        text = _PER_REQUEST_STAMP.sub(r"\1fffff;", text) if request.api == "messages" else text
        if not request.images:
            return text
        return (_RANDOM_MARKER if _RANDOM_MARKER.search(text) else _OLDER_MARKER).sub(self._image, text)

    def last_prompt(self) -> str | None:
        """As the server made it, whatever the API. It tells only if LLAMA_SERVER_SLOTS_DEBUG is set."""
        slots = [each for each in self._client.ask_for_list("/slots") if isinstance(each.get("id_task"), int)]
        prompt = max(slots, key=lambda each: each["id_task"]).get("prompt") if slots else None
        return prompt if isinstance(prompt, str) else None

    def tokens(self, text: str | None, images: Sequence[str] = ()) -> Tokens | None:
        """An image's tokens are one negative number, which its content decides."""
        if text is None or len(parts := text.split(_IMAGE) if images else [text]) != len(images) + 1:
            return None
        tokens: list[int] = []
        for index, part in enumerate(parts):
            if index:
                tokens += [-1 - (zlib.crc32(images[index - 1].encode()) >> 1)] * IMAGE_TOKENS
            if (more := self._tokenize(part, is_start=index == 0)) is None:
                return None
            tokens += more
        return np.array(tokens, np.int32)

    def pieces(self, text: str | list[int]) -> dict[int, str]:
        """Each token's bytes, as Latin-1."""
        return {each["id"]: _bytes_of(each).decode("latin-1") for each in self._tokenize(text, with_pieces=True) or []}

    def places_of(self, request: Request, tokens: Sequence[int]) -> list[tuple[int, int] | None]:
        text = self.rendered(request) if tokens else None
        text = text and text.replace(_IMAGE, "?" * IMAGE_TOKENS)
        if text is None or (pieces := self._tokenize(text, with_pieces=True)) is None:
            return [None] * len(tokens)
        sizes = [len(_bytes_of(each)) for each in pieces]
        encoded = text.encode()
        starts = list(itertools.accumulate(sizes, initial=min(0, len(encoded) - sum(sizes))))  # less a BOS token
        spans, cursor = [], 0
        for index, message in enumerate(request.body["messages"]):
            content = message.get("content") or ""
            content = content if isinstance(content, str) else content[0].get("text", "")
            if (start := text.find(content, cursor)) >= 0:
                cursor = start + len(content)
                spans.append((index, start, cursor))

        def place(token: int) -> tuple[int, int] | None:
            if not 0 <= token < len(sizes):
                return None
            position = len(encoded[: max(0, starts[token])].decode(errors="ignore"))
            return next(((index, position - start) for index, start, end in spans if start <= position < end), None)

        return [place(token) for token in tokens]

    def _tokenize(self, text: str | list[int], *, with_pieces: bool = False, is_start: bool = True) -> list[Any] | None:
        body = {"content": text, "add_special": is_start, "parse_special": True, "with_pieces": with_pieces}
        tokens = self._client.ask("/tokenize", body).get("tokens")
        kind = dict if with_pieces else int  # a fork may know no pieces
        return tokens if isinstance(tokens, list) and all(isinstance(each, kind) for each in tokens[:1]) else None


def without_stamps(body: dict[str, Any]) -> dict[str, Any]:
    """The chat body that a body for Anthropic's API is meant to become."""

    def blanked(message: dict[str, Any]) -> dict[str, Any]:
        if message["role"] != "system" or not isinstance(message["content"], str):
            return message
        return message | {"content": _PER_REQUEST_STAMP.sub(r"\1fffff;", message["content"])}

    return body | {"messages": list(map(blanked, body["messages"]))}


def as_the_server_shows(text: str) -> str:
    return text.replace(_IMAGE, "")


def _bytes_of(token: dict[str, Any]) -> bytes:
    """A piece that is not whole UTF-8 comes as a list of bytes."""
    piece = token["piece"]
    return piece.encode() if isinstance(piece, str) else bytes(piece)


def recorded(tokens: Tokens, common: Sequence[int | None]) -> PromptTokens:
    kept, base = max(((count, number) for number, count in enumerate(common, 1) if count), default=(0, 0))
    digest = digests.of_bytes(tokens.astype("<i4").tobytes())[:32]
    return PromptTokens(digest=digest, base=base, kept=kept, added=tokens[kept:].tolist())
