"""The choices that commands share. Each field is also a flag of the same name."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, cast, get_args

from turncheck.apis import ConversationApi
from turncheck.errors import BadInput
from turncheck.system import redaction

Engine = Literal["auto", "container", "native"]
FailOn = Literal["regressed", "inconclusive"]

SANITIZERS = ("address", "undefined", "thread")
ALIAS = "turncheck-"  # starts the name that a server gets for its model
DEFAULT_ALLOWANCE = 128
DEFAULT_BASE_IMAGE = "debian:trixie-slim"
DEFAULT_BUDGET = 120.0
DEFAULT_GENERATE = 6
DEFAULT_MODEL_MAXIMUM = 262_144
DEFAULT_SEARCH = 60
DEFAULT_TIMEOUT = 600.0
QUICK_TIMEOUT = 60.0  # for a generated model with a small context


def _default_engine() -> Engine:
    name = os.environ.get("TURNCHECK_ENGINE") or "auto"
    if name not in get_args(Engine):
        raise BadInput(f"TURNCHECK_ENGINE={name}: expected auto, container or native")
    return cast(Engine, name)


@dataclass(frozen=True, kw_only=True)
class Settings:
    runtime: str | None = None  # by default the case's, or the registry's
    project: Path | None = None  # by default the source's turncheck.yaml

    engine: Engine = field(default_factory=_default_engine)
    base_image: str = field(default_factory=lambda: os.environ.get("TURNCHECK_BASE_IMAGE") or DEFAULT_BASE_IMAGE)
    repo: str | None = None
    jobs: int | None = None
    recipe: Path | None = None
    containerfile: Path | None = None
    build_args: Sequence[str] = ()
    build_command: str | None = None
    build_result: str | None = None
    incremental: bool = False
    rebuild: bool = False
    sanitize: str | None = None  # names with commas between them, as -fsanitize takes them

    model: str | None = None
    other_model: str | None = None
    chat_template: Path | None = None
    server_args: Sequence[str] = ()
    null_npu: bool | None = None  # by default, where there is no NPU
    context: int | None = None
    timeout: float = DEFAULT_TIMEOUT

    api: ConversationApi | None = None  # by default each scenario's
    families: Sequence[str] = ()
    seeds: Sequence[int] = ()
    generate: int | None = None
    search: int | None = None
    shard: str | None = None
    workers: int | None = None  # by default by cores, where servers are small
    state: bool = True
    allowance: int | None = None  # with none, a change that only loses reuse may lose nothing
    accept: Sequence[str] = ()
    min_coverage: float | None = None
    fail_on: FailOn | None = None  # by default inconclusive
    fail_fast: bool = False
    thorough: bool = False
    quote: bool = False  # text of the user's own conversations may go into the files that are posted
    out: Path | None = None

    def __post_init__(self) -> None:
        for name in ("project", "recipe", "containerfile", "chat_template", "out"):
            if (path := getattr(self, name)) is not None:  # a program may give text, and no shell has expanded it
                object.__setattr__(self, name, Path(path).expanduser())
        values = [value if isinstance(value, list | tuple) else [value] for value in vars(self).values()]
        redaction.learn(each for value in values for each in value if isinstance(each, str))
        if wrong := [each for each in self.sanitizers if each not in SANITIZERS]:
            raise BadInput(f"--sanitize {self.sanitize}: `{wrong[0]}` is not one of {', '.join(SANITIZERS)}")
        if self.fail_on not in (None, *get_args(FailOn)):
            raise BadInput(f"--fail-on {self.fail_on}: expected regressed or inconclusive")
        if {"address", "thread"} <= set(self.sanitizers):
            raise BadInput(f"--sanitize {self.sanitize}: no compiler can put address and thread in one program")

    @property
    def tokens_allowed(self) -> int:
        return DEFAULT_ALLOWANCE if self.allowance is None else self.allowance

    @property
    def sanitizers(self) -> list[str]:
        return [] if self.sanitize is None else sorted({each.strip().lower() for each in self.sanitize.split(",")})
