"""Several slots, each with a KV cache of its own or all in one."""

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

MAX_SLOTS = 16


class ServerKeys(Keys):
    slots: int = Field(1, ge=1, le=MAX_SLOTS)
    unified: bool = Field(False, description="The slots share one KV cache.")


class StepKeys(Keys):
    id_slot: int | None = Field(None, ge=0, description="The slot that must take the request, counted from 0.")


class Slots(Feature):
    name = "several slots"
    server_keys, step_keys = ServerKeys, StepKeys
    needs_own_server = False
    variants = (Variant({"slots": 2}), Variant({"slots": 2, "unified": True}))
    tunings = ("--no-cont-batching", "--slot-prompt-similarity 0.3", "--backend-sampling")
    quick = ("pinned-slots", "crowded-cache", "crowded-cache@sliding", "slot-choice", "abandoned-reply")
    deep = (
        *("pinned-slots@sliding", "pinned-slots@recurrent", "pinned-slots@attention"),
        *("crowded-cache@hybrid", "slot-choice@hybrid", "idle-slots@sliding", "idle-slots@recurrent", "slot-share"),
    )
    files = (
        "*/server/server-slot*",
        "*/server/server-queue*",
        "src/llama-kv-*",
        "src/llama-memory*",
        "src/llama-batch*",
    )

    def mistakes(self, scenario: Written) -> Iterator[tuple[Where, str]]:
        count = ServerKeys.of(scenario.server).slots
        for index, step in enumerate(map(StepKeys.of, scenario.steps)):
            if "slots" in scenario.server.model_fields_set and (step.id_slot or 0) >= count:
                yield ("steps", index, "id_slot"), f"the server's slots are numbered from 0 to {count - 1}"

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        wanted = ServerKeys.of(scenario.server)
        flags = ["--parallel", str(wanted.slots)] if wanted.slots > 1 else []
        return [*flags, build.flag("--kv-unified")] if wanted.unified else flags

    def shape(self, request: Request, step: Strict, scenario: Written) -> None:
        if (slot := StepKeys.of(step).id_slot) is not None:
            request.body["id_slot"] = slot

    def vary(self, scenario: Json, pick: Pick) -> None:
        server = scenario["server"]
        server |= {"slots": pick(2, 3, 4), "unified": pick(False, True, True)}
        if pick(False, True):
            for step in scenario["steps"]:
                if not step.get("slot"):
                    step["id_slot"] = pick(None, *range(server["slots"]))

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        """One chat finds its slot by itself, and the other is sent to the wrong one."""
        for step, slot in ((shared.first, 1), (shared.call, 0), (shared.result, 1)):
            step["id_slot"] = slot

    def ran(self, history: History) -> bool:
        turns = answered(history)
        return len({turn.slot for turn in turns if turn.events}) > 1 or any(
            turn.overlapped or turn.request.choices > 1 for turn in turns
        )
