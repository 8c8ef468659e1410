"""A failure that a project knows of. It is named so exactly that a new or a worse one cannot pass for it."""

from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from turncheck.checks.base import WORSE
from turncheck.checks.codes import Code
from turncheck.checks.findings import Result, is_waived
from turncheck.checks.registry import CHECKS
from turncheck.history import Turn
from turncheck.system.strict import Strict, as_list


class KnownFailure(Strict):
    kind: str = Field(description="CHECK/CODE, as a report shows it.")
    scenario: str = Field(description="Its name in a report; * stands for any text.")
    turns: Annotated[list[int], BeforeValidator(as_list, json_schema_input_type=list[int] | int)] = Field(min_length=1)
    size: float = Field(0, ge=0, description="The tokens processed again, or the error, where a check measures one.")

    @field_validator("kind")
    @classmethod
    def _is_a_check_and_a_code(cls, kind: str) -> str:
        check, _, code = kind.partition("/")
        if check not in CHECKS or code not in list(Code):
            raise ValueError("expected a check of one side and its code, such as prefill/short-prompt")
        return kind

    def __str__(self) -> str:
        return f"{self.kind} in {self.scenario}"

    def is_about(self, scenario: str) -> bool:
        return is_waived(scenario, [self.scenario])

    def names(self, finding: Result) -> bool:
        is_there = finding.turn in self.turns and self.is_about(finding.scenario)
        return is_there and self.kind == f"{finding.check}/{finding.code}"

    def larger_size(self, finding: Result, turn: Turn, allowance: int) -> float | None:
        """The finding's size, if it has grown by as much as makes a regression between two sides."""
        if CHECKS[finding.check].judges_work:
            size, most = turn.wasted or turn.prefilled or 0, self.size + allowance
            return size if size > most else None
        return finding.size if (finding.size or 0) > self.size * WORSE else None
