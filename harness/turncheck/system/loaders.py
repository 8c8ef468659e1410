"""Reads users' text, JSON and YAML files, and names the file, line and field of each mistake."""

import difflib
import itertools
import json
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import webencodings
import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from xopen import xopen

from turncheck.errors import BadInput, Mistakes
from turncheck.system.strict import FieldError, Strict, Where

MAX_BYTES = 16 << 20
PIECE_BYTES = 1 << 18
MAX_DEPTH = 64
MAX_VALUES = 200_000  # counted with aliases expanded
MAX_MISTAKES = 50  # that are listed

# Inside these keys is JSON for the server, where `7` and `"7"` differ. Everywhere else a scalar is
# read as text and the field gives it its type, so that `user: no` and `user: 007` stay as typed.
_JSON_KEYS = {"parameters", "arguments", "body", "request", "has"}
_GROUPED_DIGITS = re.compile(r"[-+]?[1-9]\d{0,2}(?:[.,' \xa0\u202f]\d{3})+")
_STANDARD_TAGS = "tag:yaml.org,2002:"


Document = TypeVar("Document", bound=Strict)


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = b"" if (size := path.stat().st_size) > limit else file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if max(size, len(data)) > limit:
        raise BadInput(f"{path}: larger than the limit of {limit >> 20} MiB")
    return data


def read_text(path: Path, limit: int = MAX_BYTES, errors: str = "strict") -> str:
    return decode(read_bytes(path, limit), path, errors)


def decode(data: bytes, path: Path, errors: str = "strict") -> str:
    try:
        return "".join(_decoded([data], errors))
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def pieces(file: str, errors: str = "replace") -> Iterator[str]:
    """The text of a file of any size, compressed or not. `file` may be - for standard input."""
    try:
        with xopen(file, "rb", threads=0) as opened:
            yield from _decoded(iter(partial(opened.read, PIECE_BYTES), b""), errors)
    except UnicodeDecodeError:
        raise BadInput(f"{file}: not UTF-8 text; save it as UTF-8") from None
    except Exception as error:  # each decompressor has error types of its own
        raise BadInput(f"{file}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _decoded(chunks: Iterable[bytes], errors: str) -> Iterator[str]:
    """UTF-8, unless a byte-order mark says UTF-16."""
    return map(str, webencodings.iter_decode(chunks, "utf-8", errors)[0])


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: not valid JSON: {error}{typing_hint(text[:3])}") from None


def load(path: Path, kind: type[Document]) -> Document:
    reader = _Reader(path, read_text(path), kind)
    data = reader.read()
    if not isinstance(data, dict):
        raise BadInput(f"{path}:1: expected keys such as `version: 1`")
    if "version" not in data:
        reader.mistakes[("version",)] = "is missing; this turncheck reads `version: 1`"
    elif data["version"] != "1":  # another version's keys would all look like mistakes
        line = reader.lines[("version",)]
        raise BadInput(f"{path}:{line}: version: is {data['version']!r}; this turncheck reads `version: 1`")
    try:
        document = kind.model_validate(data | {"version": 1})
    except ValidationError as error:
        reader.add_mistakes(error.errors())
        raise reader.refusal() from None
    if reader.mistakes:
        raise reader.refusal()
    return document


class _Reader:
    def __init__(self, path: Path, text: str, kind: type[Strict]) -> None:
        self.path, self.text, self.kind = path, text, kind
        self.lines: dict[Where, int] = {}
        self.mistakes: dict[Where, str] = {}
        self._bare_keys: set[Where] = set()  # in braces, and with no value
        self._values = itertools.count(1)

    def read(self) -> Any:
        text = self.text
        try:
            self._refuse_past_limits(text)
            loader = yaml.CSafeLoader(text)
            root = loader.get_single_node()
            return root and self._value(loader, root, (), [self.kind], 0)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            lines = text.split("\n")[max(0, mark.line - 1) : mark.line + 1] if mark else []
            lines.sort(key=lambda line: "\xa0" in line)  # read from the end, so this surest cause wins
            raise BadInput(
                f"{self.path}:{mark.line + 1 if mark else 1}: not valid YAML: {error.problem}"
                f"{next(filter(None, map(_syntax_hint, reversed(lines))), '')}"
            ) from None
        except yaml.YAMLError as error:
            raise BadInput(f"{self.path}: not valid YAML: {str(error).splitlines()[0]}") from None

    def _refuse_past_limits(self, text: str) -> None:
        """Before composing, because libyaml's composer recurses without a bound."""
        depth = 0
        for count, event in enumerate(yaml.parse(text, yaml.CSafeLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            self._check_limits(depth, count // 3, event.start_mark.line + 1 if event.start_mark else 1)

    def _check_limits(self, depth: int, values: int, line: int) -> None:
        if depth > MAX_DEPTH:
            raise BadInput(f"{self.path}:{line}: nested deeper than the limit of {MAX_DEPTH} levels")
        if values > MAX_VALUES:
            raise BadInput(f"{self.path}:{line}: more than the limit of {MAX_VALUES:,} values, aliases included")

    def _value(self, loader: yaml.CSafeLoader, node: yaml.Node, where: Where, types: list[Any], depth: int) -> Any:
        """`types` are what the format allows in this place."""
        line = self.lines.setdefault(where, node.start_mark.line + 1)
        self._check_limits(depth, next(self._values), line)
        if misreading := self._misreading(node, types):
            self.mistakes[where] = misreading
        if isinstance(node, yaml.SequenceNode):
            inner = _types_inside(types, 0)
            return [
                self._value(loader, item, (*where, index), inner, depth + 1) for index, item in enumerate(node.value)
            ]
        if isinstance(node, yaml.ScalarNode):
            typed = node.tag.rpartition(":")[2] in ("int", "float", "bool", "null")
            try:
                return loader.construct_object(node) if typed and _JSON_KEYS & set(where) else node.value
            except (ValueError, KeyError):
                raise BadInput(f"{self.path}:{line}: {node.value!r} is not a valid {node.tag}") from None
        return self._mapping(loader, node, where, types, depth + 1)

    def _mapping(self, loader: yaml.CSafeLoader, node: yaml.Node, where: Where, types: list[Any], depth: int) -> Any:
        """PyYAML's own merging has no limit on its size, and hides a key that is given twice."""
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in sorted(node.value, key=lambda pair: not _merges(*pair)):
            if _merges(key, value):
                merged = dict(ChainMap(*(self._value(loader, each, where, types, depth) for each in _items(value))))
                continue
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise BadInput(f"{self.path}:{line}: a key must be plain text; put text with braces in quotes")
            place = (*where, key.value)
            self.lines[place] = line
            if key.value in own:
                self.mistakes[place] = "given twice; is a `-` missing before it?"
                continue
            if isinstance(node, yaml.MappingNode) and node.flow_style and _is_unquoted(value) and not value.value:
                self._bare_keys.add(place)
            own[key.value] = self._value(loader, value, place, _types_inside(types, key.value), depth)
        return merged | own

    def _misreading(self, node: yaml.Node, types: list[Any]) -> str | None:
        """Where valid YAML would silently mean something else than what was typed."""
        if not node.tag.startswith(_STANDARD_TAGS):
            return f"YAML takes `{node.tag}` for a tag; put text that starts with `!` in quotes"
        if isinstance(node, yaml.SequenceNode) and str in types and node.flow_style:
            if node.value and all(map(_is_unquoted, node.value)):
                return "YAML takes the brackets for a list and drops them; put the text in quotes"
        elif int in types and isinstance(node, yaml.ScalarNode) and _GROUPED_DIGITS.fullmatch(node.value):
            return f"`{node.value}` is ambiguous; write a whole number without separators, such as 3000"
        elif _is_a_message(types) and _is_unquoted(node):
            following = self.text[node.end_mark.index : node.end_mark.index + 3]
            if re.match(r" #\S" if node.value else " #", following):
                return "YAML takes the `#` for a comment and drops the rest; put the text in quotes"
        return None

    def add_mistakes(self, errors: list[ErrorDetails]) -> None:
        misread = set(self.mistakes)
        for error in sorted(errors, key=lambda each: each["type"] == "missing"):
            where = self._place_of(error)
            if where in misread and error["type"] != "missing":
                continue
            if error["type"] == "extra_forbidden":
                self.mistakes[where] = self._unknown_key(where)
            elif error["type"] != "missing":
                self.mistakes.setdefault(where, _in_plain_words(error))
            elif len(self.mistakes) > MAX_MISTAKES or not self._is_mistyped(where, str(error["loc"][-1])):
                self.mistakes[(*where, error["loc"][-1])] = "is required"

    def _place_of(self, error: ErrorDetails) -> Where:
        where: Where = ()
        cause = error.get("ctx", {}).get("error")
        for part in (*error["loc"], *(cause.where if isinstance(cause, FieldError) else ())):
            # pydantic adds the names of union members, which are not in the file.
            if (*where, part) in self.lines:
                where = (*where, part)
        return where

    def _unknown_key(self, where: Where) -> str:
        key = str(where[-1])
        if where in self._bare_keys:
            if key.isdecimal():
                return "unknown key; a comma ends a value here, so write numbers without separators, such as 3000"
            return "unknown key; put text that has braces or a comma in quotes"
        types: list[Any] = [self.kind]
        for part in where[:-1]:
            types = _types_inside(types, part)
        valid = [name for each in types if _is_model(each) for name in each.model_fields]
        return "unknown key" + suggestion(key, [name for name in valid if (*where[:-1], name) not in self.lines])

    def _is_mistyped(self, where: Where, missing: str) -> bool:
        """A mistyped key also shows as a missing one, and is the cause."""
        others = [place for place in self.mistakes if place[:-1] == where and place in self.lines]
        return any(place in self._bare_keys or suggestion(str(place[-1]), [missing]) for place in others)

    def refusal(self) -> Mistakes:
        def line_of(where: Where) -> int:
            return self.lines.get(where) or self.lines[where[:-1]]

        listed = []
        for where in sorted(self.mistakes, key=line_of)[:MAX_MISTAKES]:
            field = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in where).lstrip(".")
            listed.append(f"{self.path}:{line_of(where)}: {field + ': ' if field else ''}{self.mistakes[where]}")
        if len(self.mistakes) > MAX_MISTAKES:
            listed.append(f"{self.path}: and {len(self.mistakes) - MAX_MISTAKES:,} more")
        return Mistakes(*listed)


def _in_plain_words(error: ErrorDetails) -> str:
    if error["type"] == "model_type":
        return "expected `key: value` pairs"
    if error["type"] == "string_type":
        return "expected text; put text that has brackets, braces or a colon in quotes"
    return error["msg"].removeprefix("Value error, ")


def _items(node: yaml.Node) -> list[yaml.Node]:
    return node.value if isinstance(node, yaml.SequenceNode) else [node]


def _merges(key: yaml.Node, value: yaml.Node) -> bool:
    return key.tag.endswith(":merge") and all(isinstance(each, yaml.MappingNode) for each in _items(value))


def _is_unquoted(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style


def _syntax_hint(line: str) -> str:
    if hint := typing_hint(line):
        return hint
    start = re.search(r"(?:: |- )([\[{*&!|>%@`'\"])", line)
    return f"; if that is text that starts with {start[1]}, put all of it in quotes" if start else ""


def suggestion(typed: str, known: list[str]) -> str:
    if "\xa0" in typed:
        return typing_hint(typed)
    nearest = difflib.get_close_matches(typed.lower(), known, n=1)
    return f"; did you mean `{nearest[0]}`?" if nearest else ""


def typing_hint(line: str) -> str:
    if "\xa0" in line:
        return "; the line has no-break spaces, as text copied from a web page does"
    if line.startswith("```"):
        return "; remove the Markdown fence around it"
    if "\t" in line:
        return "; indent with spaces, not tabs"
    return "; put text that has a colon in quotes" if line.count(": ") > 1 else ""


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _is_a_message(types: list[Any]) -> bool:
    """Text for the server, which may also be given as a filler."""
    return str in types and any(map(_is_model, types))


def _types_inside(types: list[Any], part: str | int) -> list[Any]:
    """What the format allows under that key, or in an item of a list."""
    inner = []
    for each in types:
        if _is_model(each) and part in each.model_fields:
            inner.append(each.model_fields[part].annotation)
        elif get_origin(each) is (list if isinstance(part, int) else dict):
            inner.append(get_args(each)[-1])
    return [choice for each in inner for choice in _choices(each)]


def _choices(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Annotated:
        yield from _choices(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for each in get_args(annotation):
            yield from _choices(each)
    elif annotation is not NoneType:
        yield annotation
