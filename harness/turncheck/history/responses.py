"""What a server answered, in one form for every API."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from turncheck.apis import streams

Logprobs = dict[str, float]  # by token id


class ToolCall(BaseModel):
    id: str = ""
    name: str = ""
    arguments: str = ""


class Counts(BaseModel):
    """Token counts as the response states them."""

    prompt: int | None = None
    prefilled: int | None = None
    cached: int | None = None
    cached_in_usage: int | None = None  # a second statement of `cached`, where the API has two
    generated: int | None = None
    in_context: int | None = None  # all that the context holds after the turn
    drafted: int | None = None
    accepted: int | None = None  # of those


class OtherChoice(BaseModel):
    """An answer beside the first, to a request with `n` above 1."""

    content: str = ""
    logprobs: Logprobs | None = None
    generated_ids: list[int] = []
    top_logprobs: list[list[float]] = []


class Response(BaseModel):
    status: int | None = None
    content_type: str = ""
    body: str = ""
    seconds: float = Field(0, exclude=True)  # its history keeps them, beside those of a repeat
    is_shortened: bool = False  # its body was too long to keep
    ended: Literal["whole", "broken", "timeout", "abandoned"] = "whole"
    error: str | None = None
    too_long: bool = False  # the error says that the prompt does not fit
    content: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCall] = []
    finish_reason: str | None = None
    malformed: list[str] = []
    counts: Counts = Counts()
    logprobs: Logprobs | None = None  # of the first generated token
    generated_ids: list[int] = []
    generated_logprobs: list[float] = []  # of each of those tokens
    top_logprobs: list[list[float]] = []  # at each, of the two likeliest; empty where the server did not say
    last_logprobs: Logprobs | None = None  # of the last generated token
    other_choices: list[OtherChoice] = []

    @property
    def is_stream(self) -> bool:
        return streams.CONTENT_TYPE in self.content_type

    @property
    def words(self) -> dict[str, str]:
        """The first choice, without the calls' ids, which are random."""
        return {
            "reasoning": self.reasoning,
            "text": self.content,
            "calls": " ".join(f"{call.name}({call.arguments})" for call in self.tool_calls),
            "finish reason": self.finish_reason or "",
        }

    def is_rated(self, index: int) -> bool:
        """Some builds give an accepted draft no probabilities."""
        return any(self.top_logprobs[index : index + 1])


class RouteAnswer(BaseModel):
    status: int | None = None  # None: the connection broke, or nothing came in time
    content: Any = None  # JSON; a stream is a list of its events, and metrics are a mapping
