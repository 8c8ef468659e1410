"""Turns a log's text into blocks of plain lines: without colours, and out of JSON records."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from turncheck.runtimes.logs import MAX_LINE_BYTES
from turncheck.runtimes.pasted import Block

_COLOUR = re.compile(r"\[[0-9;]{1,20}m")  # a paste often loses the ESC byte before it
_ESCAPES = ("\x1b", "#033", "^[", "\u241b", "\u2190", "\\x1b", "\\033")  # as terminals and syslog show that byte
_RECORD = re.compile(r'([^{"]{0,200})(\{ ?".*\}),?\s*$')
_PRETTY_RECORD = re.compile(r"^\{\n(?:\t.*\n)+?\}$", re.M)  # of `journalctl -o json-pretty`
_TEXT_KEYS = ("MESSAGE", "msg", "log", "message", "line")


def blocks(pieces: Iterable[str]) -> Iterator[Block]:
    first = 1
    for text in _whole_lines(pieces):
        has_records = "{" in text and any(f'"{key}"' in text for key in _TEXT_KEYS)
        if has_records:
            text = _PRETTY_RECORD.sub(
                lambda found: found[0].replace("\n\t", "").replace("\n", "") + _blank(found[0]), text
            )
        lines = (text if has_records else _plain(text)).split("\n")
        block = Block(range(first, first + len(lines)), lines)
        first += len(lines)
        yield _out_of_records(block) if has_records else block


def _blank(text: str) -> str:
    return "\n" * text.count("\n")


def _whole_lines(pieces: Iterable[str]) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        text = rest + piece
        held_back = "\r" if text.endswith("\r") else ""  # a line feed may follow
        if "\r" in text:
            text = re.sub(r"\r+\n?", "\n", text.removesuffix(held_back))
        whole, newline, rest = text.rpartition("\n")
        rest = rest[:MAX_LINE_BYTES] + held_back
        if newline:
            yield whole
    if rest:
        yield rest.removesuffix("\r")


def _plain(text: str) -> str:
    if "[" in text and _COLOUR.search(text):
        for escape in _ESCAPES:
            text = text.replace(f"{escape}[", "[") if escape[0] in text else text
        text = _COLOUR.sub("", text)
    return text.replace("\xa0", " ").replace("\t", " ")


def _out_of_records(block: Block) -> Block:
    """llama.cpp's --log-jsonl, Docker's log files and journalctl's JSON."""
    numbers, lines = [], []
    for number, line in zip(*block, strict=True):
        record = _RECORD.match(line) if "{" in line else None
        inside = _inside(record[1], record[2]) if record else None
        for each in [line] if inside is None else inside:
            numbers.append(number)
            lines.append(each)
    return Block(numbers, _plain("\n".join(lines)).split("\n") if lines else [])


def _inside(prefix: str, text: str) -> list[str] | None:
    try:
        record: dict[str, Any] = json.loads(text)
        message = next(record[key] for key in _TEXT_KEYS if isinstance(record.get(key), str | list))
        if isinstance(message, list):  # journald gives a line that has control characters as its bytes
            message = bytes(message).decode(errors="replace")
    except (ValueError, TypeError, RecursionError, StopIteration):
        return None
    if program := record.get("SYSLOG_IDENTIFIER") or record.get("_COMM"):
        prefix = f"{program}[{record.get('_PID') or 0}]: "
    elif "function" in record and "tid" in record:  # ik_llama.cpp's, put as it would print it
        fields = " ".join(f"{key}={json.dumps(value)}" for key, value in record.items() if key != "msg")
        message = f"INFO [{record['function']}] {message} | {fields}"
    return [" ".join(prefix.splitlines()) + each for each in message.splitlines()]
