"""What a check says about one turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from turncheck.checks.codes import Code

Status = Literal["pass", "fail", "unknown"]


@dataclass(frozen=True)
class Judgement:
    status: Status
    message: str = ""
    log: Sequence[str] = ()
    code: Code | None = None
    size: float | None = None


PASS = Judgement("pass")


def fail(code: Code, message: str, log: Sequence[str] = (), size: float | None = None) -> Judgement:
    return Judgement("fail", message, log, code, size)


def unknown(reason: str, log: Sequence[str] = ()) -> Judgement:
    return Judgement("unknown", reason, log)


@dataclass(frozen=True)
class Result:
    """A judgement with its address. One that failed is a finding."""

    check: str
    scenario: str
    turn: int
    status: Status
    message: str = ""
    log: tuple[str, ...] = ()
    advice: str | None = None
    code: Code | None = None  # every finding has one
    size: float | None = None  # of the error, where a check measures it

    @classmethod
    def of(cls, said: Judgement, check: str, scenario: str, turn: int, advice: str | None = None) -> "Result":
        return cls(check, scenario, turn, said.status, said.message, tuple(said.log), advice, said.code, said.size)

    @property
    def key(self) -> tuple[str, str, int]:
        return self.scenario, self.check, self.turn

    def is_waived_by(self, waivers: Sequence[str]) -> bool:
        """Each is CHECK:SCENARIO, and may hold wildcards."""
        return is_waived(f"{self.check}:{self.scenario}", waivers)


def is_waived(address: str, waivers: Sequence[str]) -> bool:
    return any(address == each or fnmatchcase(address, each) for each in waivers)
