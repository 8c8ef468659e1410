"""What a check says about one turn."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

from turncheck.checks.assertions import Assertion
from turncheck.checks.codes import Code

Status = Literal["pass", "fail", "unknown"]
Certainty = Literal["resembles", "confirmed"]


@dataclass(frozen=True)
class Judgement:
    status: Status
    summary: str = ""  # places and lengths, which may be posted whoever wrote the conversation
    log: Sequence[str] = ()
    code: Code | None = None
    size: float | None = None
    excerpt: str = ""  # all text of the conversation, and of the server, which may echo it
    assertions: Sequence[Assertion] = field(default=(), compare=False)
    is_unread: bool = False  # unknown because of how this build words its log, or what it leaves out

    @property
    def message(self) -> str:
        return _joined(self.summary, self.excerpt)


PASS = Judgement("pass")


def passed(*assertions: Assertion) -> Judgement:
    return Judgement("pass", assertions=assertions)


def fail(
    code: Code,
    summary: str,
    log: Sequence[str] = (),
    size: float | None = None,
    *,
    excerpt: str = "",
    assertions: Sequence[Assertion] = (),
) -> Judgement:
    return Judgement("fail", summary, log, code, size, excerpt, tuple(assertions))


def unknown(reason: str, log: Sequence[str] = (), *, excerpt: str = "") -> Judgement:
    return Judgement("unknown", reason, log, excerpt=excerpt)


def unread(reason: str, log: Sequence[str] = ()) -> Judgement:
    return Judgement("unknown", reason, log, is_unread=True)


@dataclass(frozen=True)
class KnownBug:
    id: str
    certainty: Certainty
    upstream: str | None
    fixed_in: str | None
    patch: str | None  # the name of a shipped case
    workaround: str | None


@dataclass(frozen=True)
class Result:
    """A judgement with its address. One that failed is a finding."""

    check: str
    scenario: str
    turn: int
    status: Status
    summary: str = ""
    log: tuple[str, ...] = ()
    advice: str | None = None
    code: Code | None = None  # every finding has one
    size: float | None = None  # of the error, where a check measures it
    excerpt: str = ""
    assertions: Sequence[Assertion] = field(default=(), compare=False)
    is_unread: bool = False
    known_bug: KnownBug | None = field(default=None, compare=False)  # no check sets or reads it

    @classmethod
    def of(cls, judgement: Judgement, check: str, scenario: str, turn: int, advice: str | None = None) -> "Result":
        fields: dict[str, Any] = {**vars(judgement), "log": tuple(judgement.log)}
        return cls(check, scenario, turn, advice=advice, **fields)

    @property
    def message(self) -> str:
        return _joined(self.summary, self.excerpt)

    @property
    def key(self) -> tuple[str, str, int]:
        return self.scenario, self.check, self.turn

    def with_remark(self, remark: str) -> "Result":
        return replace(self, summary=f"{self.summary}; {remark}")

    def is_waived_by(self, waivers: Sequence[str]) -> bool:
        """Each is CHECK:SCENARIO, and may hold wildcards."""
        return is_waived(f"{self.check}:{self.scenario}", waivers)


def is_waived(address: str, waivers: Sequence[str]) -> bool:
    return any(address == each or fnmatchcase(address, each) for each in waivers)


def _joined(summary: str, excerpt: str) -> str:
    return f"{summary}: {excerpt}" if excerpt else summary
