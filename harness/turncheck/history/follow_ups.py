"""Requests to the server's other routes, which are sent once a conversation is over."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, JsonValue

from turncheck.system.strict import Strict, as_list


class FollowUp(Strict):
    route: str
    body: dict[str, JsonValue] | list[JsonValue] | None = Field(None, description="With none, the request is a GET.")
    name: str | None = Field(None, description="For a later one's `like`.")
    status: Annotated[list[int], BeforeValidator(as_list, json_schema_input_type=list[int] | int)] = Field(
        [200], min_length=1, description="The HTTP status that is expected, or several."
    )
    has: JsonValue = Field(None, description="What the answer must hold. It may have more keys.")
    like: str | None = Field(None, description="The name of an earlier one, whose answer this one's must equal.")
    keys: list[str] = Field([], description="With `like`: only in these keys.")


class RouteAnswer(BaseModel):
    status: int | None = None  # None: the connection broke, or nothing came in time
    content: Any = None  # JSON; a stream is a list of its events, and metrics are a mapping
