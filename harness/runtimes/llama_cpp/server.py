"""A running llama-server: its requests, its counters, its tokenizer and its cold answers."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from pydantic import TypeAdapter, ValidationError

from harness.errors import BrokenEnvironment, Unplayable
from harness.history import ColdRun, Counts, History, Logprobs, Prompt, Request, Turn
from harness.models import script
from harness.runtimes.base import Server
from harness.runtimes.llama_cpp.log import Reader
from harness.scenario.schema import Scenario, Step, Tool
from harness.wire import responses, shapes
from harness.wire.client import Client

CANDIDATES = 20
_TOKENS = TypeAdapter(list[shapes.Token])

ColdServer = Callable[[str, Sequence[str]], AbstractContextManager[Client]]  # by name and added flags


def _counts(usage: shapes.Usage, timings: shapes.Timings) -> Counts:
    return Counts(
        prompt=usage.prompt_tokens,
        prefilled=timings.prompt_n,
        cached=timings.cache_n,
        cached_in_usage=usage.cached_tokens,
        generated=usage.completion_tokens,
    )


class LlamaServer(Server):
    dialect = responses.Dialect(_counts, too_long="exceed_context_size_error")
    reader = Reader

    model_name: str | None = None
    cold_server: ColdServer | None = None  # None: an attached server is its own

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._prompts: list[list[int] | None] = []

    def request(self, body: dict[str, Any], step: Step, scenario: Scenario) -> Request:
        if step.api == "ollama-chat" or (step.tag or scenario.tag) != "full":
            raise Unplayable("llama-server has neither model tags nor Ollama's routes")
        body = body | {"temperature": 0, "seed": 0, "n_probs": CANDIDATES}
        if self.model_name:
            body["model"] = self.model_name
        if step.api == "chat":
            switches = {"enable_thinking": scenario.thinking, "preserve_thinking": scenario.preserve_thinking}
            body["chat_template_kwargs"] = switches
        request = Request(api=step.api, body=body, expects=step.expects, disconnect=step.disconnect)
        if step.call and self.conditions.scripted:
            offered = {tool.name: tool.parameters for tool in scenario.tool_list}
            if offered.get(script.TOOL) == Tool(name=script.TOOL).parameters:
                request.body["logit_bias"] = script.CALL_BIAS
            else:
                request.expects = "anything"  # the generated model knows one call; the scenario supplies others
        return request

    def length(self, request: Request) -> int | None:
        tokens = self._tokens(request)
        return None if tokens is None else len(tokens)

    def place_of(self, request: Request, token: int) -> tuple[int, int] | None:
        text = self._rendered(request)
        pieces = self._tokenize(text, with_pieces=True)
        if text is None or pieces is None or not 0 <= token < len(pieces):
            return None
        # A piece that is not whole UTF-8 comes as a list of bytes.
        spelt = [each["piece"].encode() if isinstance(each["piece"], str) else bytes(each["piece"]) for each in pieces]
        added = max(0, sum(map(len, spelt)) - len(text.encode()))  # a BOS token or a leading space
        position = len(text.encode()[: max(0, sum(map(len, spelt[:token])) - added)].decode(errors="ignore"))
        cursor = 0
        for index, message in enumerate(request.body["messages"]):
            content = message.get("content") or ""
            if (start := text.find(content, cursor)) >= 0:
                cursor = start + len(content)
                if start <= position < cursor:
                    return index, position - start
        return None

    def observe(self, turn: Turn, earlier: Sequence[Turn]) -> None:
        hung = turn.response is not None and turn.response.ended == "timeout"
        tokens = None if hung else self._tokens(turn.request)
        if tokens is not None:
            common = [None if other is None else _common(tokens, other) for other in self._prompts]
            turn.prompt = Prompt(length=len(tokens), common=common, shared=self._shared(tokens, earlier))
        self._prompts.append(tokens)

    def _shared(self, tokens: list[int], earlier: Sequence[Turn]) -> int | None:
        """The cache holds the last answered turn, less whatever unfinished turns have overwritten since."""
        bounds = []
        for turn, prompt in zip(reversed(earlier), reversed(self._prompts), strict=True):
            if turn.response is None or turn.response.too_long:
                continue
            if prompt is None:
                return None
            # The last generated token was never fed back.
            bounds.append(_common(tokens, prompt + turn.response.generated_ids[:-1]))
            if turn.answered:
                return min(bounds)
        return 0 if self.conditions.fresh else None

    def run_cold(self, history: History) -> None:
        work = [(turn, prompt) for turn, prompt in zip(history.turns, self._prompts, strict=False) if turn.answered]
        if self.cold_server is None:
            for turn, prompt in work:
                turn.cold = _cold_run(self.client, prompt)
            return
        try:
            with self.cold_server("cold", []) as client:
                for turn, prompt in work:
                    turn.cold = _cold_run(client, prompt)
            if not self.conditions.exact:
                with self.cold_server("control", ["--ubatch-size", "61"]) as client:
                    for turn, prompt in work:
                        turn.cold.control = _cold_run(client, prompt).logprobs
        except BrokenEnvironment as error:
            for turn, _ in work:
                turn.cold.missing = f"for the cold run, {error}"

    def _rendered(self, request: Request) -> str | None:
        text = (self.client.ask("/apply-template", request.body) if request.api == "chat" else request.body).get(
            "prompt"
        )
        return text if isinstance(text, str) else None

    def _tokenize(self, text: str | None, *, with_pieces: bool = False) -> list[Any] | None:
        if text is None:
            return None
        body = {"content": text, "add_special": True, "parse_special": True, "with_pieces": with_pieces}
        tokens = self.client.ask("/tokenize", body).get("tokens")
        return tokens if isinstance(tokens, list) else None

    def _tokens(self, request: Request) -> list[int] | None:
        return self._tokenize(self._rendered(request))


def _common(one: list[int], other: list[int]) -> int:
    return next(
        (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )


def _cold_run(client: Client, prompt: list[int] | None) -> ColdRun:
    if prompt is None:
        return ColdRun(missing="the server would not tokenize the prompt for a cold run")
    body = {"prompt": prompt, "cache_prompt": False, "n_predict": 1, "n_probs": CANDIDATES, "temperature": 0}
    answer = client.ask("/completion", body)
    try:
        logprobs: Logprobs | None = responses.first_token_logprobs(
            _TOKENS.validate_python(answer["completion_probabilities"])
        )
        reused = shapes.Timings.model_validate(answer["timings"]).cache_n
    except (KeyError, ValidationError):
        return ColdRun(missing="the cold run gave no log-probabilities")
    return ColdRun(missing="the cold run used the cache") if reused else ColdRun(logprobs=logprobs)
