"""What a sanitizer said of a server."""

from typing import Literal

from pydantic import BaseModel

Sanitizer = Literal["address", "thread", "undefined"]  # as -fsanitize names them


class SanitizerReport(BaseModel):
    sanitizer: Sanitizer
    fault: str  # such as heap-use-after-free
    place: str  # a function and its file, without the line, which any patch may move
    quoted: list[str]  # the report, with its stacks

    @property
    def name(self) -> str:
        return f"{self.fault} in {self.place}"
