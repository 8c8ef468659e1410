"""`plan.json`, version 1: how to start the server, what to send it, and what must hold."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class CannotTell(Exception):
    """Something keeps the evidence from being gathered."""


@dataclass
class Step:
    number: int
    route: str
    file: str  # the request's body
    checks: list[str] = field(default_factory=list)
    chat_file: str | None = None  # for another API: the same request as a chat body
    slot_action: str | None = None  # done just before
    wait: float = 0
    concurrent: bool = False  # with the step before
    hang_up: str | None = None  # during `prefill` or `generation`
    replies: list[Json] = field(default_factory=list)  # where an earlier turn's live reply replaces a stand-in
    aim: Json | None = None  # an edit whose place the server's checkpoints decide
    edits: list[int] = field(default_factory=list)  # the steps whose aimed edits this request carries
    follow_ups: list[Json] = field(default_factory=list)  # requests to other routes, sent after this

    prompt_tokens: int | None = None
    least_cached: int | None = None
    held_by: int | None = None  # the turn that left those tokens with the server
    has_known_limits: bool = False  # only `max_tokens` and the context can end the reply early
    has_known_shifts: bool = False  # only the request's fields decide what a context shift drops
    error_status: int | None = None  # that was seen
    expects: str = "anything"  # or `answer` or `call`
    says: Json | None = None  # what the model is made to say, under a template that is not its own
    expectation: Json | None = None  # the scenario's own
    before: Json | None = None  # what the build without the change did


@dataclass
class Plan:
    scenario: str
    flags: list[list[str]]  # each with its values
    steps: list[Step]
    is_of_a_finding: bool = False  # otherwise, every check is made on every turn that it applies to
    allowance: int = 128  # cached tokens that a turn may process again
    timeout: float = 60
    exact: bool = True  # healthy runs agree, however their tokens are batched
    lossy: bool = False  # flash attention, or a cache of 16 bits or fewer
    shifts: bool = False
    exact_shifts: bool = False
    needs_checkpoints: bool = False
    ram_cache: bool = False
    varying_keys: list[str] = field(default_factory=list)  # in which two answers of a route may differ
    not_judged: list[str] = field(default_factory=list)  # what turncheck itself would also check here
    version: int = 1

    @classmethod
    def load(cls, folder: Path) -> Plan:
        data = json.loads((folder / "plan.json").read_bytes())
        return cls(**{**data, "steps": [Step(**each) for each in data["steps"]]})

    @property
    def depends_on_timing(self) -> bool:
        return any(step.concurrent or step.hang_up for step in self.steps)
