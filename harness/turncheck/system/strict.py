"""The base of every format that users write."""

from typing import Any

from pydantic import BaseModel, ConfigDict

Where = tuple[str | int, ...]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class FieldError(ValueError):
    """Raised by a validator of a whole document, to blame one field of it."""

    def __init__(self, where: Where, message: str) -> None:
        super().__init__(message)
        self.where = where


def as_list(value: Any) -> Any:
    """Where a list is due, one item may stand alone."""
    return value if isinstance(value, list) else [value]
