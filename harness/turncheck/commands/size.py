"""`size`: measures a conversation, recommends a context, and finds by trying the least in which a server answers."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from turncheck.engine import project, replay, sides
from turncheck.errors import BadInput, Unsupported
from turncheck.history import History, Request, Turn
from turncheck.runtimes import registry
from turncheck.runtimes.base import WrittenList
from turncheck.scenario import files
from turncheck.scenario.schema import Scenario, Step
from turncheck.settings import DEFAULT_MODEL_MAXIMUM, Settings
from turncheck.system import loaders, paths, progress

LEAST_RECOMMENDED = 32_768


@dataclass(frozen=True, kw_only=True)
class Sizing:
    """The rule of the FLM report: twice the worst-case prompt, rounded up to a power of two."""

    system: int
    tools: int
    history: int
    max_tokens: int
    model_maximum: int = DEFAULT_MODEL_MAXIMUM

    @property
    def worst_case_prompt(self) -> int:
        """As the report counts it, output included. It is also all that a healthy server needs."""
        return self.system + self.tools + self.history + self.max_tokens

    @property
    def recommended(self) -> int:
        return min(self._unclamped, self.model_maximum)

    @property
    def _unclamped(self) -> int:
        return max(LEAST_RECOMMENDED, 1 << max(0, 2 * self.worst_case_prompt - 1).bit_length())

    @property
    def warnings(self) -> list[str]:
        if self.worst_case_prompt > self.model_maximum:
            return [
                f"the prompt cannot fit: it needs {self.worst_case_prompt:,} tokens, "
                f"and the model holds {self.model_maximum:,}"
            ]
        if 2 * self.worst_case_prompt > self.model_maximum:
            return [
                f"clamped to the model's maximum of {self.model_maximum:,}, which leaves less than the rule's margin"
            ]
        return []

    @property
    def table(self) -> list[tuple[int, int]]:
        """The largest worst-case prompt for each context."""
        contexts = [LEAST_RECOMMENDED << step for step in range(40) if LEAST_RECOMMENDED << step < self.model_maximum]
        return [(context // 2, context) for context in [*contexts, self.model_maximum]]


DEFAULT_MAX_TOKENS = 4096  # FLM's, for a request that states none
LEAST_TRIED = 512
Conversation = Scenario | Request


@dataclass(frozen=True, kw_only=True)
class Question:
    """Numbers that are given win over those that are measured."""

    system: int | None = None
    tools: int | None = None
    history: int | None = None
    max_tokens: int | None = None
    model_maximum: int = DEFAULT_MODEL_MAXIMUM
    scenario: str | None = None
    request: Path | None = None
    tokenizer: Path | None = None
    target: str | None = None


@dataclass(frozen=True)
class Answer:
    sizing: Sizing
    counted_in: str  # "given", "bytes" or "tokens"
    tried: dict[int, bool]  # whether every turn was answered, by context

    @property
    def least_tried(self) -> int | None:
        return min((context for context, worked in self.tried.items() if worked), default=None)


def size(question: Question, settings: Settings) -> Answer:
    conversation = _conversation(question)
    numbers = {"system": 0, "tools": 0, "history": 0, "max_tokens": DEFAULT_MAX_TOKENS}
    given = {name: getattr(question, name) for name in numbers if getattr(question, name) is not None}
    if conversation is None and (not given or question.target or question.tokenizer):
        also = "" if given else ", or the numbers: --system, --tools, --history and --max-tokens"
        raise BadInput(f"give a conversation with --scenario or --request{also}")
    if conversation:
        numbers = _measure(conversation, _counter(question.tokenizer))
    sizing = Sizing(**numbers | given, model_maximum=question.model_maximum)
    counted_in = "given" if conversation is None else "tokens" if question.tokenizer else "bytes"
    tried = _try_contexts(question.target, conversation, sizing, settings) if question.target and conversation else {}
    return Answer(sizing, counted_in, tried)


def write_model_list(target: Path, context: int, original: Path | None, settings: Settings) -> WrittenList:
    assert settings.model
    runtime = registry.create(settings.runtime or registry.DEFAULT_FOR_MODEL_LISTS, settings)
    return runtime.write_model_list(target, settings.model, context, original)


def _conversation(question: Question) -> Conversation | None:
    if question.scenario and question.request:
        raise BadInput("give --scenario or --request, not both")
    if question.scenario:
        found = files.find([question.scenario])
        if len(found) > 1:
            raise BadInput(f"--scenario {question.scenario}: give one scenario, not a folder")
        return found[0].scenario
    if question.request is None:
        return None
    body = loaders.read_json(question.request)
    messages = body.get("messages") if isinstance(body, dict) else None
    if (
        not isinstance(messages, list)
        or not messages
        or not all(isinstance(each, dict) and "role" in each for each in messages)
    ):
        raise BadInput(f"{question.request}: expected a chat request, with `messages` that each have a `role`")
    limit = body.get("max_tokens") or body.get("max_completion_tokens") or DEFAULT_MAX_TOKENS
    if not isinstance(limit, int) or limit < 1:
        raise BadInput(f"{question.request}: max_tokens is {limit!r}; expected a number above 0")
    return Request(body=body | {"max_tokens": limit})


def _counter(tokenizer_file: Path | None) -> Callable[[str], int]:
    if tokenizer_file is None:
        return lambda text: len(text.encode(errors="replace"))
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(tokenizer_file))
    except Exception as error:  # the only class that the library raises
        raise BadInput(f"--tokenizer {tokenizer_file}: {error}") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: len(tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False).ids)


def _measure(conversation: Conversation, count: Callable[[str], int]) -> dict[str, int]:
    """Of the largest request."""

    def tokens(value: Any) -> int:
        return count(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)) if value else 0

    def parts(body: dict[str, Any]) -> dict[str, int]:
        numbers = {"system": 0, "tools": tokens(body.get("tools")), "history": tokens(body.get("prompt"))}
        for message in body.get("messages", []):
            part = "system" if message["role"] in ("system", "developer") else "history"
            numbers[part] += sum(tokens(message.get(key)) for key in ("content", "reasoning_content", "tool_calls"))
        return numbers | {"max_tokens": body.get("max_tokens") or body["options"]["num_predict"]}

    requests = [conversation] if isinstance(conversation, Request) else replay.requests_of(conversation)
    try:
        return max((parts(each.body) for each in requests), key=lambda numbers: sum(numbers.values()))
    except Unsupported as reason:
        raise BadInput(f"this scenario has no size of its own: {reason}") from None


def _try_contexts(spec: str, conversation: Conversation, sizing: Sizing, settings: Settings) -> dict[int, bool]:
    settings = project.find(spec, settings).applied_to(settings)
    runtime = registry.create(settings.runtime, settings)
    side = sides.read(spec, runtime)
    if side.is_attached:
        raise BadInput("trying contexts restarts the server, so --target must be an executable, an image or a source")
    logs = paths.new_entry("logs", "size-{}")
    logs.mkdir()
    runtime.prepare([False], logs)
    target = sides.make_ready(side, runtime, logs, "target").target
    scenario = conversation if isinstance(conversation, Scenario) else Scenario(version=1, steps=[Step(user="")])
    tried: dict[int, bool] = {}
    lengths: list[int] = []

    def works(context: int) -> bool:
        progress.say(f"Trying a context of {context:,}")
        runtime.settings = replace(settings, context=context)
        with runtime.serve(target, scenario, logs) as server:
            if isinstance(conversation, Scenario):
                history = replay.run("size", scenario, runtime.name, server, cold=False)
            else:
                request = server.adapted(
                    Request(body=conversation.body | {"max_tokens": 1}), scenario.steps[0], scenario
                )
                recorded = History(scenario="size", runtime=runtime.name, turns=[Turn(number=1, request=request)])
                history = replay.repeat(recorded, server, cold=False)
        lengths.extend(
            turn.length or max([0, *(each.tokens or 0 for each in turn.logged("created"))]) for turn in history.turns
        )
        worked = all(turn.answered or turn.request.disconnect for turn in history.turns)
        tried[server.conditions.context or context] = worked  # a server may round the context up
        return worked

    try:
        if works(sizing.recommended):
            _search(works, guess=max(lengths) + 1, enough=sizing.recommended)
    except Unsupported as reason:
        raise BadInput(f"this scenario cannot run there: {reason}") from None
    return tried


def _search(works: Callable[[int], bool], guess: int, enough: int) -> None:
    """Steps away from a good guess in growing strides, then bisects."""
    too_small, stride = LEAST_TRIED - 1, 1
    while enough - too_small > 1:
        if not too_small < guess < enough:
            guess = LEAST_TRIED if guess < LEAST_TRIED and too_small < LEAST_TRIED else (too_small + enough) // 2
        if works(guess):
            enough, guess = guess, guess - stride
        else:
            too_small, guess = guess, guess + stride
        stride *= 4
