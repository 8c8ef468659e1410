"""Reads saved requests: JSON, JSON Lines, a browser's or a proxy's HAR file, and a report's text."""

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
from turncheck.diagnosis.capture import pastes
from turncheck.errors import BadInput
from turncheck.http.client import Raw
from turncheck.system import loaders, redaction
from turncheck.system.printable import shortened

MAX_CHARACTERS = 128 << 20
NO_REQUEST = (
    "no request in it; expected bodies as JSON or JSON Lines, curl lines or a HAR file. For a log, use `diagnose`"
)
_IS_JSON = re.compile(r"\s*(?:\{|\[\s*(?:[{\[\]]|\Z))")  # a report may start with [BUG]
_SLOT_ROUTE = re.compile(r"/slots/(\d{1,6})\?(?:.*&)?action=(save|restore|erase)\b")
_WRAPPERS = ("body", "request", "json")  # under which a logger, or OpenAI's batch format, keeps a body


class Saved(NamedTuple):
    where: str
    body: Body
    response: Raw | None = None


class SlotAction(NamedTuple):
    action: str
    slot: int
    file: str | None


class CommandLine(NamedTuple):
    where: str
    text: str


class Wait(NamedTuple):
    seconds: float


class Skipped(NamedTuple):
    text: str
    is_request: bool  # one for the model, which the scenario then lacks


Item = Saved | SlotAction | CommandLine | Wait | Skipped


def in_order(files: Sequence[Path]) -> list[Path]:
    """A shell puts turn-10 before turn-2. Any other order than the shell's is the user's own."""
    names = list(map(str, files))
    is_numbered = len({re.sub(r"\d+", "", each) for each in names}) == 1
    # Some locales sort without regard to punctuation.
    as_a_shell_sorts = (sorted(names), sorted(names, key=lambda each: re.sub(r"[\W_]", "", each)))
    return natsorted(files, key=str) if is_numbered and names in as_a_shell_sorts else list(files)


def read(files: Sequence[Path], api: ConversationApi | None) -> Iterator[Item]:
    for path in files:
        text, problem, has_any = redaction.blanked(_text(path)), None, False
        for item in (_in_json if _IS_JSON.match(text) else _in_report)(path, text, api):
            has_any |= not isinstance(item, Skipped | Wait)
            problem = problem or (item.text if isinstance(item, Skipped) and item.is_request else None)
            yield item
        if not has_any:
            raise BadInput(problem or f"{path}: {NO_REQUEST}")


def slot_action(url: str, data: Any) -> SlotAction | None:
    found, file = _SLOT_ROUTE.search(url), data.get("filename") if isinstance(data, dict) else None
    return found and SlotAction(found[2], int(found[1]), file and str(file))


def _sent(
    where: str, url: str | None, data: Any, api: ConversationApi | None, response: Raw | None = None
) -> Iterator[Item]:
    if action := slot_action(url or "", data):
        yield action
        return
    route = re.sub(r"^\w+://[^/]*|[?#].*", "", url or "")
    route_api, is_named = bodies.api_at(route), "/" in route and not route.rpartition("/")[2].startswith("$")
    if route_api and data is None:
        yield Skipped(f"{where}: a chat request that has no body here; a HAR file must be exported with content", True)
    elif bodies.is_request(data) and (route_api or not is_named):
        try:
            yield Saved(where, bodies.read(data, api or route_api or bodies.api_of(data)), response)
        except BadInput as error:
            yield Skipped(f"{where}: {error}", True)
    elif data is not None:
        yield Skipped(f"{where}, which is no request for an answer of the model", False)


def _in_report(path: Path, text: str, api: ConversationApi | None) -> Iterator[Item]:
    for found in pastes.read(text):
        where = f"{path}:{found.line}"
        if (sent := found.sent) and (sent.url or bodies.is_request(_unwrapped(sent.data))):
            yield from _sent(where, sent.url, _unwrapped(sent.data), api)
        elif found.command:
            yield CommandLine(where, found.command)
        elif found.wait:
            yield Wait(found.wait)
        elif why := found.unreadable or found.remark:
            yield Skipped(f"{where}: {why}", found.unreadable is not None)


def _in_json(path: Path, text: str, api: ConversationApi | None) -> Iterator[Item]:
    """One JSON value after another, which JSON Lines are too. A list stands for its items."""
    start, end, line, space = 0, 0, 1, re.compile(r"\S")
    while following := space.search(text, end):
        line, start = line + text.count("\n", start, following.start()), following.start()
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            place = getattr(error, "pos", start)
            raise BadInput(f"{path}: not valid JSON: {error}{loaders.typing_hint(text[place : place + 3])}") from None
        for each in value if isinstance(value, list) else [value]:
            yield from (
                _entries(path, each, api) if _is_har(each) else _sent(f"{path}:{line}", None, _unwrapped(each), api)
            )


def _text(path: Path) -> str:
    pieces, size = [], 0
    for piece in loaders.pieces(str(path.absolute() if str(path) == "-" else path), errors="strict"):
        pieces.append(piece)
        if (size := size + len(piece)) > MAX_CHARACTERS:
            raise BadInput(f"{path}: larger than the limit of {MAX_CHARACTERS >> 20} MiB")
    return "".join(pieces)


def _unwrapped(value: Any) -> Any:
    while isinstance(value, dict) and not value.keys() & {"messages", "input", "prompt"}:
        inner = next((value[key] for key in _WRAPPERS if isinstance(value.get(key), dict)), None)
        if inner is None:
            break
        value = inner
    return value


def _is_har(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("log"), dict) and "entries" in value["log"]


def _entries(path: Path, har: Any, api: ConversationApi | None) -> Iterator[Item]:
    """HAR 1.2 leaves the order of entries to the reader. Headers are read only to hide their keys."""
    entries = har["log"]["entries"]
    if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
        raise BadInput(f"{path}: the `entries` of this HAR file are no list of requests")
    for number, entry in sorted(enumerate(entries, 1), key=lambda each: str(each[1].get("startedDateTime", ""))):
        where = f"{path}: entry {number}"
        try:
            request = entry["request"]
            url = request["url"]
            is_posted = request.get("method", "POST") == "POST"
            if is_posted and (bodies.api_at(urlsplit(url).path) or _SLOT_ROUTE.search(url)):
                hide = bodies.hiding_credentials({each["name"]: each["value"] for each in request.get("headers", [])})
                text = (request.get("postData") or {}).get("text")
                data = json.loads(hide(text.encode(errors="replace"))) if text else None
                yield from _sent(where, url, data, api, _response(entry.get("response") or {}, hide))
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
            yield Skipped(f"{where}: it is not whole ({type(error).__name__}: {shortened(str(error), 60)})", True)


def _response(response: dict[str, Any], hide: bodies.Hider) -> Raw | None:
    content = response.get("content") or {}
    if not (text := content.get("text")):
        return None
    body = base64.b64decode(text) if content.get("encoding") == "base64" else text.encode(errors="replace")
    return Raw(response.get("status"), str(content.get("mimeType", "")), hide(body))
