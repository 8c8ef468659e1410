"""LoRA adapters. They change what the cache holds, so that one set of scales must never reuse another's."""

from collections.abc import Iterator

from pydantic import Field

from turncheck.history import History, Request
from turncheck.runtimes.feature import (
    Feature,
    Json,
    Keys,
    Pick,
    ServerBuild,
    SharedConversation,
    Variant,
    Written,
    answered,
)
from turncheck.system.strict import Strict, Where

MAX_ADAPTERS = 4


class ServerKeys(Keys):
    adapters: int = Field(0, ge=0, le=MAX_ADAPTERS, description="How many generated LoRA adapters to load.")
    activated: bool = Field(False, description="They apply only from the last @@ of a prompt on.")


class StepKeys(Keys):
    scales: list[float] | None = Field(None, min_length=1, description="Of each adapter. By default, 1 for all.")


class Adapters(Feature):
    name = "LoRA adapters"
    server_keys, step_keys = ServerKeys, StepKeys
    variants = (Variant({"adapters": 2}),)
    tunings = ("--lora-init-without-apply",)
    quick = ("adapters", "adapters-travel")
    deep = ("adapters@sliding", "adapters@attention", "adapters-travel@hybrid", "adapters-together", "adapters-queued")
    files = ("src/llama-adapter*", "*/server/server-slot*", "*/server/server-common*")

    def mistakes(self, scenario: Written) -> Iterator[tuple[Where, str]]:
        count = ServerKeys.of(scenario.server).adapters
        is_activated = ServerKeys.of(scenario.server).activated
        if is_activated and not count:
            yield ("server", "activated"), "this needs `adapters`"
        for index, step in enumerate(map(StepKeys.of, scenario.steps)):
            if is_activated and (step.scales is None or any(step.scales)):
                yield ("steps", index, "scales"), "only a request in `then` can use an activated adapter; give 0 here"
            if step.scales and len(step.scales) != count:
                yield ("steps", index, "scales"), f"expected one for each of the server's {count} `adapters`"

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        wanted = ServerKeys.of(scenario.server)
        kind = "activated-adapter" if wanted.activated else "adapter"
        files = [build.generated(f"{kind}-{number}") for number in range(wanted.adapters)]
        return [build.flag("--lora"), ",".join(files)]

    def shape(self, request: Request, step: Strict, scenario: Written) -> None:
        # With no field the server's default applies, which is a path of its own.
        if (scales := StepKeys.of(step).scales) and set(scales) != {1}:
            request.body["lora"] = [{"id": number, "scale": scale} for number, scale in enumerate(scales)]

    def vary(self, scenario: Json, pick: Pick) -> None:
        scenario["server"]["adapters"] = 2
        scenario["api"] = "chat"
        for step in scenario["steps"]:
            step["scales"] = pick(None, None, [1, 0], [1, 0], [0.5, 0], [0, 1], [0, 0])

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        """Each chat keeps its scales, so that it has something to reuse, until the last step."""
        shared.call["scales"] = shared.result["scales"] = [0.5, 0]
        shared.steps.append({"resend": True, "chat": shared.result["chat"], "scales": [0, 1], "max_tokens": 1})

    def ran(self, history: History) -> bool:
        return len({str(turn.request.body.get("lora")) for turn in answered(history)}) > 1
