"""What an official client makes of one response, and where the response departs from that client's types."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError

from turncheck.apis.base import Json
from turncheck.checks.codes import Code
from turncheck.checks.documents import shown
from turncheck.system.printable import shortened

# Their keys are the conversation's, and no type describes them.
_FREE_FORM = ("input", "__verbose")


class Event(NamedTuple):
    name: str | None  # None: it was not recorded
    data: Json


@dataclass(frozen=True)
class Exchange:
    request: Json
    is_refused: bool  # by its HTTP status
    is_stream: bool
    events: Sequence[Event]  # a whole response is one

    @property
    def documents(self) -> list[Json]:
        return [each.data for each in self.events]


class Violation(NamedTuple):
    code: Code
    summary: str
    excerpt: str = ""

    @property
    def is_tolerated(self) -> bool:
        """By the official clients, so that it counts only where a change brings it."""
        return self.code is Code.NEWLY_VIOLATED


@dataclass
class Reading:
    """A rule is named in words that hold nothing of the conversation, so that both sides name it alike."""

    violations: dict[str, Violation] = field(default_factory=dict)  # by rule
    applied: set[str] = field(default_factory=set)  # the rules that were put to the test, and the fields that are there
    answer: Json | None = None  # what must be the same whether it is streamed or not

    def require(self, holds: object, code: Code, otherwise: str, excerpt: str = "") -> None:
        self.applied.add(otherwise)
        if not holds:
            self.violations.setdefault(otherwise, Violation(code, otherwise, excerpt))

    def expect(self, holds: object, otherwise: str, excerpt: str = "") -> None:
        """For a rule whose breach the official clients tolerate."""
        self.require(holds, Code.NEWLY_VIOLATED, otherwise, excerpt)

    def require_sum(self, pieces: Any, whole: Any, what: str) -> None:
        if pieces != whole:
            excerpt = f"{shown(pieces)}, against {shown(whole)}"
            self.require(False, Code.STREAM_MISMATCH, f"the deltas do not add up to {what}", excerpt)

    def require_total(self, usage: Any, total: str, *parts: str) -> None:
        counts = [usage.get(key) for key in (total, *parts)] if isinstance(usage, dict) else [None]
        if all(isinstance(each, int) for each in counts) and counts[0] != sum(filter(None, counts[1:])):
            rule = f"`{total}` is not the sum of {' and '.join(f'`{each}`' for each in parts)}"
            self.require(False, Code.USAGE_MISMATCH, rule, shown(usage))

    def validate(self, model: type[BaseModel], data: Json, name: str, *, is_read: bool = True) -> None:
        """Clients fill in what is missing. A value of another type reaches the program, if the client `is_read`."""
        self.applied.update(_field(name, path) for path in set(_paths(data)))
        try:
            model.model_validate(data, strict=True)
        except ValidationError as error:
            for path, flaw in _flaws(
                data, [_Flaw(each["loc"], each["type"], each["input"]) for each in error.errors()]
            ):
                where = _field(name, path)
                if flaw.kind == "missing" or flaw.value is None:
                    violation = Violation(Code.NEWLY_VIOLATED, f"{where} is missing")
                else:
                    code = Code.WRONG_TYPE if is_read and flaw.kind.endswith("_type") else Code.NEWLY_VIOLATED
                    violation = Violation(code, f"{where} is not what `{model.__name__}` allows", shown(flaw.value))
                self.violations.setdefault(where, violation)

    @contextmanager
    def client(self, package: str) -> Iterator[None]:
        """The helpers raise anything from an assertion to an IndexError at a stream that they cannot follow."""
        try:
            yield
        except Exception as error:
            rule = f"the `{package}` package fails on the response with {type(error).__name__}"
            self.require(False, Code.BREAKS_CLIENT, rule, shortened(str(error), 200))


def by_type(union: Any) -> dict[str, type[BaseModel]]:
    """The members of an annotated union, by the value of their field `type`."""
    return {get_args(each.model_fields["type"].annotation)[0]: each for each in get_args(get_args(union)[0])}


def known_events(exchange: Exchange, types: dict[str, type[BaseModel]], reading: Reading) -> list[Any]:
    """As a client builds them, without validation. An API may gain kinds of events."""
    built = []
    for name, data in exchange.events:
        kind = data.get("type")
        if name in types or (isinstance(kind, str) and kind in types):
            is_named = name in (None, kind)
            reading.expect(is_named, "an event's name is not its `type`", f"{shown(name)}, against {shown(kind)}")
        if isinstance(kind, str) and kind in types:
            reading.validate(types[kind], data, f"a `{kind}` event")
            built.append(types[kind].model_construct(**data))
    return built


def _field(name: str, path: str) -> str:
    return f"`{path.removeprefix('.')}` of {name}"


def _step(key: str | int, value: Any) -> str:
    """The items of a list are told apart by their kind, which a change of the reply does not move."""
    if isinstance(key, str):
        return f".{key}"
    kind = value.get("type") if isinstance(value, dict) else None
    return f"[{kind}]" if isinstance(kind, str) and kind.isidentifier() and "function" not in value else "[]"


def _paths(value: Any, path: str = "") -> Iterator[str]:
    if isinstance(value, list):
        steps = {_step(0, each): each for each in value if isinstance(each, dict)}
    else:
        steps = {f".{key}": each for key, each in value.items() if each is not None}
    for step, each in steps.items():
        yield path + step
        if isinstance(each, dict | list) and step[1:] not in _FREE_FORM:
            yield from _paths(each, path + step)


class _Flaw(NamedTuple):
    location: tuple[str | int, ...]
    kind: str
    value: Any


def _flaws(value: Any, flaws: Sequence[_Flaw], path: str = "") -> Iterator[tuple[str, _Flaw]]:
    """pydantic lists the errors of every member of a union. These are those of the member that was meant."""
    below: dict[str | int, list[_Flaw]] = defaultdict(list)
    members: dict[str | int, list[_Flaw]] = defaultdict(list)
    for flaw in flaws:
        if not flaw.location:
            yield path, flaw
            continue
        key, rest = flaw.location[0], flaw._replace(location=flaw.location[1:])
        is_absent = flaw.kind == "missing" and not rest.location
        is_field = isinstance(key, int) or is_absent or (isinstance(value, dict) and key in value)
        (below if is_field else members)[key].append(rest)
    for key, own in below.items():
        part = value.get(key) if isinstance(value, dict) else value[key]
        yield from _flaws(part, own, path + _step(key, part))
    if members:
        meant = min(members.values(), key=lambda own: (_is_another_kind(own), len(own)))
        # Of a kind that the package does not know, only that can be said.
        yield from _flaws(value, [each for each in meant if _is_another_kind([each])] or meant, path)


def _is_another_kind(flaws: Sequence[_Flaw]) -> bool:
    return any(each.location == () or (each.location, each.kind) == (("type",), "literal_error") for each in flaws)
