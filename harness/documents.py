"""Reads the YAML files that users write, and names the file, line and field of each mistake."""

import difflib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from harness.errors import BadInput

MAX_BYTES = 16 << 20
MAX_DEPTH = 64
MAX_VALUES = 200_000  # counted with aliases expanded

Where = tuple[str | int, ...]
# Inside these keys is JSON for the server, where `7` and `"7"` differ. Everywhere else a scalar is
# read as text and the field gives it its type, so that `user: no` and `user: 007` stay as typed.
_JSON_KEYS = {"parameters", "arguments"}


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class FieldError(ValueError):
    """Raised by a validator of a whole document, to blame one field of it."""

    def __init__(self, where: Where, message: str) -> None:
        super().__init__(message)
        self.where = where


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


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: not valid JSON: {error}{typing_hint(text[:3])}") from None


def load(path: Path, kind: type[Document]) -> Document:
    reader = _Reader(path)
    data = reader.read(read_text(path))
    if not isinstance(data, dict):
        raise BadInput(f"{path}:1: expected keys such as `version: 1`")
    if data.get("version") != "1":
        found = f"is {data['version']!r}" if "version" in data else "is missing"
        line = reader.lines.get(("version",), 1)
        raise BadInput(f"{path}:{line}: version: {found}; this turncheck reads `version: 1`")
    try:
        return kind.model_validate(data | {"version": 1})
    except ValidationError as error:
        # A mistyped key also shows as a missing one; the mistyped one is the cause.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise BadInput(reader.explain(first, kind)) from None


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Where, int] = {}

    def read(self, text: str) -> Any:
        try:
            self._refuse_past_limits(text)
            loader = yaml.CSafeLoader(text)
            root = loader.get_single_node()
            return root and self._value(loader, root, ())
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            line = text.split("\n")[max(0, mark.line - 1) : mark.line + 1] if mark else []
            raise BadInput(
                f"{self.path}:{mark.line + 1 if mark else 1}: not valid YAML: {error.problem}"
                f"{next(filter(None, map(typing_hint, reversed(line))), '')}"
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

    def _value(self, loader: yaml.CSafeLoader, node: yaml.Node, where: Where) -> Any:
        line = self.lines.setdefault(where, node.start_mark.line + 1)
        self._check_limits(len(where), len(self.lines), line)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(loader, item, (*where, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            typed = node.tag.rpartition(":")[2] in ("int", "float", "bool", "null")
            try:
                return loader.construct_object(node) if typed and _JSON_KEYS & set(where) else node.value
            except (ValueError, KeyError):
                raise BadInput(f"{self.path}:{line}: {node.value!r} is not a valid {node.tag}") from None
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise BadInput(f"{self.path}:{line}: a key must be plain text; put text with braces in quotes")
            if key.value in own:
                raise BadInput(f"{self.path}:{line}: {key.value}: given twice; is a `-` missing before it?")
            self.lines[(*where, key.value)] = line
            content = self._value(loader, value, (*where, key.value))
            if key.tag.endswith(":merge") and isinstance(content, dict):
                merged = content
            else:
                own[key.value] = content
        return merged | own

    def explain(self, error: ErrorDetails, kind: type[Strict]) -> str:
        where: Where = ()
        cause = error.get("ctx", {}).get("error")
        for part in (*error["loc"], *(cause.where if isinstance(cause, FieldError) else ())):
            # pydantic adds the names of union members, which are not in the file.
            if (*where, part) in self.lines:
                where = (*where, part)
        message = error["msg"].removeprefix("Value error, ")
        last = str(error["loc"][-1]) if error["loc"] else ""
        if error["type"] == "missing":
            message = f"`{last}` is required"
        elif error["type"] == "extra_forbidden":
            message = "unknown key" + suggestion(last, [key for key in _keys(kind) if key != last])
        elif error["type"] == "model_type":
            message = "expected `key: value` pairs"
        field = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in where).lstrip(".")
        return f"{self.path}:{self.lines[where]}: {field + ': ' if field else ''}{message}"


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


def _keys(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from _keys(field.annotation)
    for argument in get_args(annotation):
        yield from _keys(argument)
