"""A running llama-server: its requests, its counters, its tokenizer and its cold answers."""

import itertools
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from harness import digests
from harness.errors import BrokenEnvironment, Unplayable
from harness.history import ColdRun, Counts, History, Logprobs, Prompt, PromptTokens, Request, Turn
from harness.models import script
from harness.runtimes.base import Server
from harness.runtimes.llama_cpp.holding import credit_other_holders
from harness.runtimes.llama_cpp.log import Reader
from harness.scenario.schema import Scenario, Step, Tool
from harness.wire import apis, responses, shapes
from harness.wire.client import Client

CANDIDATES = 20
# Claude Code stamps each request, and llama-server is meant to blank the stamp so that the cache still matches.
_PER_REQUEST_STAMP = re.compile(r"(x-anthropic-billing-header:[^\n]*?cch=)\w{5};")
_TOKENS = TypeAdapter(list[shapes.Token])

Tokens = NDArray[np.int32]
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
        self._prompts: list[Tokens | None] = []
        self.known_pieces: dict[int, str] = {}  # servers of one build and model may share these
        self.known_cold_runs: dict[tuple[str, str], ColdRun] = {}  # and those with the same flags, these
        self._renders_alike = False
        self._saved_before = 0
        self._restores: dict[int, int] = {}  # before this turn, the slot became what it was before that one

    def adapted(self, request: Request, step: Step, scenario: Scenario) -> Request:
        if request.api == "ollama-chat" or (step.tag or scenario.tag) != "full":
            raise Unplayable("llama-server has neither model tags nor Ollama's routes")
        if request.slot_action and self.cold_server is None:
            raise Unplayable("slots are saved and restored only on a server that turncheck starts")
        body = request.body
        body |= {"temperature": 0, "seed": 0, "n_probs": CANDIDATES} | (
            {"model": self.model_name} if self.model_name else {}
        )
        if request.api != "completions":
            body["chat_template_kwargs"] = {
                "enable_thinking": scenario.thinking,
                "preserve_thinking": scenario.preserve_thinking,
            }
        if self.conditions.scripted and request.while_generating:
            body |= {"logit_bias": script.ENDLESS_BIAS, "max_tokens": 2000}
        elif self.conditions.scripted and step.call:
            offered = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", [])}
            # The generated model knows one call, and Anthropic's API passes no bias on. The scenario supplies others.
            can_call = offered.get(script.TOOL) == Tool(name=script.TOOL).parameters
            if can_call and request.api != "messages":
                body["logit_bias"] = script.CALL_BIAS
            else:
                request.expects = "anything"
                if can_call and step.messages is not None:
                    body["tool_choice"] = "required"  # as its client must have, and only some builds obey
        return request

    def exchange(self, number: int, request: Request) -> Turn:
        action = request.slot_action
        done = action and self.client.ask(f"/slots/0?action={action}", {"filename": "slot"})
        turn = super().exchange(number, request)
        if action and not done:
            turn.slot_action_refused = True
            turn.notes.append(f"the server refused to {action} its slot")
        elif action == "save":
            self._saved_before = number
        elif action == "restore":
            self._restores[number] = self._saved_before
        return turn

    def length(self, request: Request) -> int | None:
        tokens = self._tokens(request)
        return None if tokens is None else len(tokens)

    def places_of(self, request: Request, tokens: Sequence[int]) -> list[tuple[int, int] | None]:
        text = self._rendered(request) if tokens else None
        pieces = self._tokenize(text, with_pieces=True)
        if text is None or pieces is None:
            return [None] * len(tokens)
        sizes = [len(_bytes_of(each)) for each in pieces]
        encoded = text.encode()
        starts = list(itertools.accumulate(sizes, initial=min(0, len(encoded) - sum(sizes))))  # less a BOS token
        spans, cursor = [], 0
        for index, message in enumerate(request.body["messages"]):
            content = message.get("content") or ""
            if (start := text.find(content, cursor)) >= 0:
                cursor = start + len(content)
                spans.append((index, start, cursor))

        def place(token: int) -> tuple[int, int] | None:
            if not 0 <= token < len(sizes):
                return None
            position = len(encoded[: max(0, starts[token])].decode(errors="ignore"))
            return next(((index, position - start) for index, start, end in spans if start <= position < end), None)

        return [place(token) for token in tokens]

    def observe(self, turn: Turn, earlier: Sequence[Turn]) -> None:
        hung = turn.response is not None and turn.response.ended == "timeout"
        tokens = None if hung else self._tokens(turn.request)
        if tokens is not None and turn.request.api in apis.TRANSLATED:
            # The template route takes only chat bodies, and some builds render these APIs a little differently.
            self._renders_alike = turn.counts.prompt == len(tokens) if turn.answered else self._renders_alike
            tokens = tokens if self._renders_alike else None
        if tokens is not None:
            turn.prompt = Prompt(length=len(tokens), common=self._common_with_earlier(tokens, earlier))
            turn.prompt.tokens = _recorded(tokens, turn.prompt.common or [])
            self._note_pieces(turn.request, turn.prompt.tokens.added)
            if not turn.overlapped:
                self._add_shared(turn, tokens, earlier)
                credit_other_holders(turn, earlier, self.conditions)
        self._prompts.append(tokens)

    def _note_pieces(self, request: Request, tokens: Sequence[int]) -> None:
        known = self.known_pieces
        if not known.keys() >= set(tokens):
            spelt = self._tokenize(self._rendered(request), with_pieces=True) or []
            known |= {each["id"]: _bytes_of(each).decode("latin-1") for each in spelt}
        self.pieces |= {token: known[token] for token in set(tokens) if token in known}

    def _common_with_earlier(self, tokens: Tokens, earlier: Sequence[Turn]) -> list[int | None]:
        """A prompt that parts from the last one at another token than this one does needs no second look."""
        last = self._prompts[-1] if self._prompts else None
        if last is None:
            return [None if other is None else _common(tokens, other) for other in self._prompts]
        with_last = _common(tokens, last)
        return [
            None
            if other is None or known is None
            else min(known, with_last)
            if known != with_last
            else _common(tokens, other)
            for other, known in zip(self._prompts, earlier[-1].prompt.common or [], strict=False)
        ] + [with_last]

    def _add_shared(self, turn: Turn, tokens: Tokens, earlier: Sequence[Turn]) -> None:
        """The cache holds the last answered turn, less whatever unfinished turns have overwritten since."""
        bounds, number = [], turn.number
        while True:
            if number in self._restores:
                number = self._restores[number]
                turn.prompt.follows = max(1, number - 1)
                continue
            if (number := number - 1) < 1:
                turn.prompt.shared = 0 if self.conditions.fresh else None
                return
            other, prompt = earlier[number - 1], self._prompts[number - 1]
            if other.response is None or other.response.too_long:
                continue
            if prompt is None or other.overlapped:
                return
            # The last generated token was never fed back.
            bounds.append(_common(tokens, np.append(prompt, other.response.generated_ids[:-1])))
            if other.answered:
                turn.prompt.shared = min(bounds)
                return

    def run_cold(self, history: History) -> None:
        work = [(turn, prompt) for turn, prompt in zip(history.turns, self._prompts, strict=False) if turn.answered]
        if self.cold_server is None:
            for turn, prompt in work:
                turn.cold = _cold_run(self.client, prompt)
                turn.cold.control = None if prompt is None else _in_two_parts(self.client, prompt)
            return
        try:
            for (turn, _), run in zip(work, self._cold_runs("cold", [], work), strict=True):
                turn.cold = run.model_copy()
            if not self.conditions.exact:
                for (turn, _), run in zip(work, self._cold_runs("control", ["--ubatch-size", "61"], work), strict=True):
                    turn.cold.control = run.logprobs
        except BrokenEnvironment as error:
            for turn, _ in work:
                turn.cold.missing = f"for the cold run, {error}"

    def _cold_runs(self, name: str, flags: Sequence[str], work: Sequence[tuple[Turn, Tokens | None]]) -> list[ColdRun]:
        """A prompt that this build has had with these flags, earlier in this run, is not processed again."""
        assert self.cold_server
        runs: list[ColdRun] = []
        with ExitStack() as stack:
            client = None
            for turn, prompt in work:
                key = name, turn.prompt.tokens.digest if turn.prompt.tokens else ""
                if (run := self.known_cold_runs.get(key)) is None:
                    client = client or stack.enter_context(self.cold_server(name, flags))
                    run = _cold_run(client, prompt)
                    if run.logprobs:
                        self.known_cold_runs[key] = run
                runs.append(run)
        return runs

    def _rendered(self, request: Request) -> str | None:
        source = request.body if request.api == "completions" else self.client.ask("/apply-template", request.body)
        if not isinstance(text := source.get("prompt"), str):
            return None
        return _PER_REQUEST_STAMP.sub(r"\1fffff;", text) if request.api == "messages" else text

    def _tokenize(self, text: str | None, *, with_pieces: bool = False) -> list[Any] | None:
        if text is None:
            return None
        body = {"content": text, "add_special": True, "parse_special": True, "with_pieces": with_pieces}
        tokens = self.client.ask("/tokenize", body).get("tokens")
        return tokens if isinstance(tokens, list) else None

    def _tokens(self, request: Request) -> Tokens | None:
        tokens = self._tokenize(self._rendered(request))
        return None if tokens is None else np.array(tokens, np.int32)


def _bytes_of(token: dict[str, Any]) -> bytes:
    """A piece that is not whole UTF-8 comes as a list of bytes."""
    piece = token["piece"]
    return piece.encode() if isinstance(piece, str) else bytes(piece)


def _recorded(tokens: Tokens, common: Sequence[int | None]) -> PromptTokens:
    kept, base = max(((count, number) for number, count in enumerate(common, 1) if count), default=(0, 0))
    digest = digests.of_bytes(tokens.astype("<i4").tobytes())[:32]
    return PromptTokens(digest=digest, base=base, kept=kept, added=tokens[kept:].tolist())


def _common(one: Tokens, other: Tokens) -> int:
    shorter = min(len(one), len(other))
    return int(np.append(one[:shorter] != other[:shorter], True).argmax())


def _cold_run(client: Client, prompt: Tokens | None) -> ColdRun:
    if prompt is None:
        return ColdRun(missing="the server would not tokenize the prompt for a cold run")
    logprobs, reused = _complete(client, prompt, use_cache=False)
    return ColdRun(missing="the cold run used the cache") if reused else ColdRun(logprobs=logprobs)


def _in_two_parts(client: Client, prompt: Tokens) -> Logprobs | None:
    """Other batches, and no rewind: the noise of a server that cannot be restarted with another batch size."""
    _complete(client, prompt[: len(prompt) * 5 // 7 or 1], use_cache=False)
    return _complete(client, prompt, use_cache=True)[0]


def _complete(client: Client, prompt: Tokens, *, use_cache: bool) -> tuple[Logprobs | None, int | None]:
    body = {"cache_prompt": use_cache, "n_predict": 1, "n_probs": CANDIDATES, "temperature": 0}
    answer = client.ask("/completion", body | {"prompt": prompt.tolist()})
    try:
        tokens = _TOKENS.validate_python(answer["completion_probabilities"])
        return responses.first_token_logprobs(tokens), shapes.Timings.model_validate(answer["timings"]).cache_n
    except (KeyError, ValidationError):
        return None, None
