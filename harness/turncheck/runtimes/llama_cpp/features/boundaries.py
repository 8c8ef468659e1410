"""Sweeps through every length and every point of divergence, for faults that show at one exact token."""

import itertools
import math
import random
import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import Field, ValidationError, model_validator

from turncheck.history import History, Request
from turncheck.runtimes.feature import Feature, Json, Keys, ServerBuild, Written, answered
from turncheck.runtimes.llama_cpp.features import cache_kinds
from turncheck.system.strict import FieldError, Strict, Where

MOST_REQUESTS = 2_000
LONGEST_PROMPT = 4_000  # tokens

Counts = Annotated[int, Field(ge=0, le=LONGEST_PROMPT)] | Annotated[str, Field(pattern=r"^\d{1,4}\.\.\d{1,4}$")]


def _each_of(counts: Counts) -> range:
    first, _, last = str(counts).partition("..")
    return range(int(first), int(last or first) + 1)


class Change(Strict):
    """Makes a sequence's next prompt from its last. A count may be a range, such as 0..12."""

    drop: Counts = Field(0, description="Tokens to take off the end.")
    add: Counts = Field(0, description="Tokens to add then. Each differs from the last one that had its place.")
    times: int = Field(1, ge=1, le=MOST_REQUESTS, description="How many requests in a row make this change.")

    @property
    def choices(self) -> Iterator[tuple[int, int]]:
        return itertools.product(_each_of(self.drop), _each_of(self.add))

    @property
    def choice_count(self) -> int:
        return len(_each_of(self.drop)) * len(_each_of(self.add))


def sequences(sweep: Sequence[Change]) -> Iterator[list[str]]:
    """One for each combination of the counts, less those that would leave a prompt empty."""
    draw = random.Random(0).random
    offsets = [int(draw() * len(string.ascii_lowercase)) for _ in range(LONGEST_PROMPT)]
    for chosen in itertools.product(*(each.choices for each in sweep)):
        changes = [counts for each, counts in zip(sweep, chosen, strict=True) for _ in range(each.times)]
        prompts, prompt, written = [], "", Counter[int]()
        for drop, add in changes:
            kept = len(prompt) - drop
            if kept < 0 or kept + add == 0:
                break
            if kept + add > LONGEST_PROMPT:
                raise ValueError(f"a prompt would be longer than the limit of {LONGEST_PROMPT:,} tokens")
            # A letter depends only on its place and on how often that was written, so that sequences share cold runs.
            written.update(places := range(kept, kept + add))
            prompt = prompt[:kept] + "".join(_letter(offsets[each] + written[each]) for each in places)
            prompts.append(prompt)
        else:
            yield prompts


def _letter(number: int) -> str:
    return string.ascii_lowercase[number % len(string.ascii_lowercase)]


class StepKeys(Keys):
    sweep: list[Change] | None = Field(
        None, min_length=1, description="Stands for sequences of requests, each of which starts from an empty cache."
    )
    as_tokens: bool = Field(False, description="Sends a completion's `aside` as a token array, one for each letter.")


class ScenarioKeys(Keys):
    @model_validator(mode="before")
    @classmethod
    def _with_sweeps_written_out(cls, scenario: Any) -> Any:
        """So that each step is one turn."""
        given = scenario.get("steps") if isinstance(scenario, dict) else None
        if not (isinstance(given, list) and any(map(_is_a_sweep, given))):
            return scenario
        steps: list[Json] = []
        for index, step in enumerate(given):
            if not _is_a_sweep(step) or len(step) > 1:
                raise FieldError(("steps", index), "in a scenario that sweeps, each step has only a `sweep`")
            steps += _written_out(step, ("steps", index, "sweep"), MOST_REQUESTS - len(steps))
        return scenario | {"steps": steps}


def _is_a_sweep(step: object) -> bool:
    return isinstance(step, dict) and step.get("sweep") is not None


def _written_out(step: Json, where: Where, room: int) -> list[Json]:
    try:
        sweep = StepKeys.model_validate(step).sweep or []
    except ValidationError as error:
        place = tuple(error.errors()[0]["loc"][1:3])
        raise FieldError((*where, *place), "expected a list of changes such as {drop: 0..12, add: 1}") from None
    if math.prod(each.choice_count for each in sweep) * sum(each.times for each in sweep) > room:
        raise FieldError(where, f"more requests than the limit of {MOST_REQUESTS:,}; split the scenario")
    try:
        found = list(sequences(sweep))
    except ValueError as error:
        raise FieldError(where, str(error)) from None
    if not found:
        raise FieldError(where, "this makes no request: a range runs backwards, or a prompt would be empty")
    request = {"api": "completions", "as_tokens": True, "max_tokens": 1}
    return [
        {"aside": prompt, **request} | ({} if index else {"body": {"cache_prompt": False}})
        for prompts in found
        for index, prompt in enumerate(prompts)
    ]


class ServerKeys(Keys):
    logical_batch: int | None = Field(None, ge=1, description="Tokens that the server hands to the model at a time.")
    micro_batch: int | None = Field(None, ge=1, description="Tokens that the model computes at a time.")
    window: int | None = Field(None, ge=1, description="The size of a generated model's sliding window.")


class Boundaries(Feature):
    name = "sweeps of a cache's boundaries"
    scenario_keys, server_keys, step_keys = ScenarioKeys, ServerKeys, StepKeys
    is_slow = True  # each family says which files call for its sweeps
    deep = tuple(name for family in cache_kinds.USUAL for name in cache_kinds.FAMILIES[family].sweeps)

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        wanted = ServerKeys.of(scenario.server)
        sizes = {"--batch-size": wanted.logical_batch, "--ubatch-size": wanted.micro_batch}
        return [word for flag, size in sizes.items() if size for word in (flag, str(size))]

    def shape(self, request: Request, step: Strict, scenario: Written) -> None:
        if StepKeys.of(step).as_tokens:
            request.body["prompt"] = list(request.body["prompt"].encode())

    def mistakes(self, scenario: Written) -> Iterator[tuple[Where, str]]:
        for index, step in enumerate(scenario.steps):
            if not StepKeys.of(step).as_tokens:
                continue
            # Any other text may hold a secret, which could not be masked in its tokens.
            given = step.model_dump(include={"api", "aside"})
            if given["api"] != "completions" or not re.fullmatch("[a-z]+", str(given["aside"])):
                yield ("steps", index, "as_tokens"), "this needs `api: completions`, and an `aside` of letters a to z"

    def ran(self, history: History) -> bool:
        return any(turn.request.has_tokens and turn.counts.cached for turn in answered(history))
