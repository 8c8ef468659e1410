"""From the bytes that came back to a `Response`. What the counters mean is the runtime's to say.

The models hold the parts that turncheck reads. A wrong type in one of them makes the response malformed.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel, JsonValue, ValidationError

from turncheck import apis
from turncheck.apis import streams
from turncheck.history import Counts, Logprobs, OtherChoice, Request, Response, ToolCall
from turncheck.http.client import Raw
from turncheck.system.printable import shortened


class Function(BaseModel):
    name: str | None = None
    arguments: str | dict[str, JsonValue] | None = None


class Call(BaseModel):
    index: int | None = None
    id: str | None = None
    function: Function = Function()


class Message(BaseModel):
    content: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[Call] | None = None


class Candidate(BaseModel):
    id: int | None = None
    token: str = ""
    logprob: float | None = None  # JSON has no NaN, so a server writes null


class Token(Candidate):
    top_logprobs: list[Candidate] = []


class Tokens(BaseModel):
    content: list[Token] | None = None


class Choice(BaseModel):
    index: int | None = None
    message: Message | None = None
    delta: Message | None = None
    text: str | None = None
    finish_reason: str | None = None
    logprobs: Tokens | None = None


class CacheDetails(BaseModel):
    cached_tokens: int | None = None


class Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: CacheDetails | None = None
    active_kv_tokens: int | None = None

    @property
    def cached_tokens(self) -> int | None:
        return self.prompt_tokens_details.cached_tokens if self.prompt_tokens_details else None


class Timings(BaseModel):
    prompt_n: int | None = None
    cache_n: int | None = None
    draft_n: int | None = None
    draft_n_accepted: int | None = None


class Document(BaseModel):
    """A whole response, or one chunk of a stream."""

    error: JsonValue = None
    choices: list[Choice] = []
    usage: Usage | None = None
    timings: Timings | None = None
    # Ollama's routes
    message: Message | None = None
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None


KEPT_CHARACTERS = 4_000_000
IMPOSSIBLE = -1e4  # stands in for a log-probability that is not a number


@dataclass(frozen=True)
class Dialect:
    counts: Callable[[Usage, Timings], Counts]
    too_long: str  # a pattern in the body of an error that says the prompt does not fit


def read(request: Request, raw: Raw, dialect: Dialect) -> Response:
    text = raw.body.decode(errors="replace")
    response = Response(status=raw.status, content_type=raw.content_type, ended=raw.ended, error=raw.problem)
    response.body, response.is_shortened = shortened(text, KEPT_CHARACTERS), len(text) > KEPT_CHARACTERS
    response.seconds = round(raw.seconds, 3)
    if raw.ended != "whole":
        return response
    documents = _documents(request, raw, text, response.malformed)
    response.error = _error(raw, text, documents)
    if response.error is not None:
        response.too_long = bool(re.search(dialect.too_long, text))
        return response
    if raw.is_stream != bool(request.body.get("stream")):
        response.malformed.append("a stream came unasked" if raw.is_stream else "a stream was asked for and none came")
    if request.choices > 1:
        documents = _first_of_several(response, documents, request.choices)
    _gather(response, documents)
    usage = next((each.usage for each in reversed(documents) if each.usage), None)
    if usage is None and documents:
        usage = Usage(prompt_tokens=documents[-1].prompt_eval_count, completion_tokens=documents[-1].eval_count)
    timings = next((each.timings for each in reversed(documents) if each.timings), Timings())
    counts = counts_in_usage if request.api in apis.TRANSLATED else dialect.counts
    response.counts = counts(usage or Usage(), timings)
    return response


def counts_in_usage(usage: Usage, timings: Timings) -> Counts:
    """As OpenAI defines them: the whole prompt, and the cached part of it."""
    prompt, cached = usage.prompt_tokens, usage.cached_tokens
    prefilled = None if prompt is None or cached is None else prompt - cached
    return Counts(prompt=prompt, prefilled=prefilled, cached=cached, generated=usage.completion_tokens)


def top_logprobs(tokens: list[Token]) -> list[list[float]]:
    return [sorted(map(_logprob, token.top_logprobs), reverse=True)[:2] for token in tokens if token.id is not None]


def first_token_logprobs(tokens: list[Token]) -> Logprobs | None:
    candidates = tokens[0].top_logprobs if tokens else []
    return {each.token if each.id is None else str(each.id): _logprob(each) for each in candidates} or None


def _logprob(candidate: Candidate) -> float:
    return IMPOSSIBLE if candidate.logprob is None else max(IMPOSSIBLE, candidate.logprob)


def _documents(request: Request, raw: Raw, text: str, malformed: list[str]) -> list[Document]:
    pieces = [text]
    if raw.is_stream:
        pieces = [event.data for event in streams.events(text)]
        if pieces[-1:] == [streams.DONE]:
            pieces.pop()
        elif request.api not in apis.TRANSLATED:
            malformed.append("the stream does not end with [DONE]")
    if request.api in apis.TRANSLATED and raw.status == 200:
        try:
            pieces = [json.dumps(apis.TRANSLATED[request.api].as_chat([json.loads(each) for each in pieces]))]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            malformed.append(f"the response is malformed for this API ({error!r}): {shortened(text, 120)}")
            return []
    documents = []
    for piece in pieces:
        try:
            documents.append(Document.model_validate_json(piece))
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"])) or "the response"
            malformed.insert(0, f"{field} is malformed ({first['msg']}): {shortened(piece, 120)}")
    return documents


def _error(raw: Raw, text: str, documents: list[Document]) -> str | None:
    for document in documents:
        if error := document.error:
            return shortened(str(error.get("message", error) if isinstance(error, dict) else error))
    return None if raw.status == 200 else shortened(text.strip())


def _first_of_several(response: Response, documents: list[Document], count: int) -> list[Document]:
    """Notes the other choices, and returns what the documents say of the first."""

    def of_choice(index: int) -> list[Document]:
        own = [[choice for choice in each.choices if (choice.index or 0) == index] for each in documents]
        return [
            each.model_copy(update={"choices": choices})
            for each, choices in zip(documents, own, strict=True)
            if choices or not each.choices
        ]

    for index in range(1, count):
        other = Response()
        _gather(other, of_choice(index))
        if other.finish_reason is None:
            response.malformed.append(f"choice {index + 1} of {count} is missing, or has no finish reason")
        else:
            response.other_choices.append(OtherChoice.model_validate(other, from_attributes=True))
    return of_choice(0)


def _gather(response: Response, documents: list[Document]) -> None:
    calls: dict[int, ToolCall] = {}
    tokens: list[Token] = []
    for document in documents:
        choice = document.choices[0] if document.choices else Choice()
        message = choice.message or choice.delta or document.message or Message()
        if response.finish_reason and (message.content or message.tool_calls or choice.finish_reason):
            response.malformed.append("the stream goes on after its finish reason")
        response.finish_reason = choice.finish_reason or document.done_reason or response.finish_reason
        response.content += message.content or choice.text or ""
        response.reasoning += message.reasoning_content or ""
        tokens += (choice.logprobs.content or []) if choice.logprobs else []
        for position, part in enumerate(message.tool_calls or []):
            call = calls.setdefault(position if part.index is None else part.index, ToolCall())
            arguments = part.function.arguments
            call.id = part.id or call.id
            call.name += part.function.name or ""
            call.arguments += json.dumps(arguments) if isinstance(arguments, dict) else arguments or ""
    response.tool_calls = list(calls.values())
    response.logprobs = first_token_logprobs(tokens)
    response.generated_ids = [token.id for token in tokens if token.id is not None]
    response.generated_logprobs = [_logprob(token) for token in tokens if token.id is not None]
    response.top_logprobs = top_logprobs(tokens)
    response.last_logprobs = first_token_logprobs(tokens[-1:]) if len(tokens) > 1 else None
