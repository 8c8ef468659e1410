"""Reads saved requests: JSON, JSON Lines, and a browser's or a proxy's HAR file."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from natsort import natsorted

from turncheck.apis import bodies
from turncheck.apis.bodies import Body, ConversationApi
from turncheck.errors import BadInput
from turncheck.http.client import Raw
from turncheck.system import loaders, redaction
from turncheck.system.printable import shortened

MAX_CHARACTERS = 128 << 20
_WRAPPERS = ("body", "request", "json")  # under which a logger, or OpenAI's batch format, keeps a body


class Saved(NamedTuple):
    where: str
    body: Body
    response: Raw | None = None


def in_order(files: Sequence[Path]) -> list[Path]:
    """A shell puts turn-10 before turn-2. Any other order than the shell's is the user's own."""
    names = list(map(str, files))
    is_numbered = len({re.sub(r"\d+", "", each) for each in names}) == 1
    # Some locales sort without regard to punctuation.
    as_a_shell_sorts = (sorted(names), sorted(names, key=lambda each: re.sub(r"[\W_]", "", each)))
    return natsorted(files, key=str) if is_numbered and names in as_a_shell_sorts else list(files)


def read(files: Sequence[Path], api: ConversationApi | None) -> Iterator[Saved]:
    for path in files:
        count = 0
        for line, value in _values(path):
            try:
                for data, route_api, response in (
                    _entries(value) if _is_har(value) else [(_unwrapped(value), None, None)]
                ):
                    body = bodies.read(data, api or route_api or bodies.api_of(data))
                    count += 1
                    yield Saved(f"{path}:{line}: request {count}", body, response)
            except BadInput as error:
                raise BadInput(f"{path}:{line}: request {count + 1}: {error}") from None
            if _is_har(value) and not count:
                raise BadInput(f"{path}: this HAR file has no chat request with its body; export it with content")
        if not count:
            raise BadInput(f"{path}: no request in it; expected bodies as JSON or JSON Lines, or a HAR file")


def _values(path: Path) -> Iterator[tuple[int, Any]]:
    """One JSON value after another, which JSON Lines are too. A list stands for its items."""
    text, end, line, space = redaction.blanked(_text(path)), 0, 1, re.compile(r"\S")
    start = 0
    while following := space.search(text, end):
        line, start = line + text.count("\n", start, following.start()), following.start()
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            place = getattr(error, "pos", start)
            raise BadInput(f"{path}: not valid JSON: {error}{loaders.typing_hint(text[place : place + 3])}") from None
        yield from ((line, each) for each in (value if isinstance(value, list) else [value]))


def _text(path: Path) -> str:
    pieces, size = [], 0
    for piece in loaders.pieces(str(path.absolute() if str(path) == "-" else path), errors="strict"):
        pieces.append(piece)
        if (size := size + len(piece)) > MAX_CHARACTERS:
            raise BadInput(f"{path}: larger than the limit of {MAX_CHARACTERS >> 20} MiB")
    return "".join(pieces)


def _unwrapped(value: Any) -> Any:
    while isinstance(value, dict) and not value.keys() & {"messages", "input"}:
        inner = next((value[key] for key in _WRAPPERS if isinstance(value.get(key), dict)), None)
        if inner is None:
            break
        value = inner
    return value


def _is_har(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("log"), dict) and "entries" in value["log"]


def _entries(har: Any) -> Iterator[tuple[Any, ConversationApi, Raw | None]]:
    """HAR 1.2 leaves the order of entries to the reader. Headers are read only to hide their keys."""
    try:
        for entry in sorted(har["log"]["entries"], key=lambda each: each.get("startedDateTime", "")):
            request = entry["request"]
            api = bodies.api_at(urlsplit(request["url"]).path)
            if api and (text := (request.get("postData") or {}).get("text")):
                hide = bodies.hiding_credentials({each["name"]: each["value"] for each in request.get("headers", [])})
                yield json.loads(hide(text.encode(errors="replace"))), api, _response(entry.get("response") or {}, hide)
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        reason = f"{type(error).__name__}: {shortened(str(error), 60)}"
        raise BadInput(f"not a whole entry of a HAR file ({reason})") from None


def _response(response: dict[str, Any], hide: bodies.Hider) -> Raw | None:
    content = response.get("content") or {}
    if not (text := content.get("text")):
        return None
    body = base64.b64decode(text) if content.get("encoding") == "base64" else text.encode(errors="replace")
    return Raw(response.get("status"), str(content.get("mimeType", "")), hide(body))
