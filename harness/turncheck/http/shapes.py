"""The parts of a response that turncheck reads. A wrong type in one of them makes the response malformed."""

from pydantic import BaseModel, JsonValue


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
