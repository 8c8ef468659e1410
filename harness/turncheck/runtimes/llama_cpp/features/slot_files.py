"""A slot's state is saved to a file, restored from it, or erased."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from turncheck.history import History, Request, SlotAction
from turncheck.runtimes.feature import Feature, Keys, Pick, SharedConversation, Variant, Written, answered
from turncheck.runtimes.llama_cpp.features import other_routes
from turncheck.system.strict import Strict, Where


class SlotStep(Strict):
    slot: Literal["save", "restore", "erase"]
    id_slot: int = Field(0, ge=0)


class StepKeys(Keys):
    slot: SlotAction | None = Field(
        None, description="Does this first, to the slot that id_slot names, or slot 0. It may be a step by itself."
    )
    slot_steps: list[SlotStep] = Field([], description="And these before it. Steps of `slot` alone are saved so.")


class SlotFiles(Feature):
    name = "slot files"
    step_keys = StepKeys
    needs_own_server = False
    variants = (Variant(),)
    quick = ("slot-moved", "slot-moved@sliding", "slot-file-damaged")
    deep = (
        "slot-moved@recurrent",
        "slot-moved@attention",
        "slot-file-unified",
        "slot-file-unified@hybrid",
        "slot-file-damaged@attention",
        "slot-file-damaged@sliding",
    )
    files = ("src/llama-context*", "src/llama-io*", "src/llama-kv-*", "src/llama-memory*")

    def is_asked(self, scenario: Written) -> bool:
        follow_ups = scenario.part(other_routes.ScenarioKeys).then
        return super().is_asked(scenario) or any(each.route.startswith("/slots/") for each in follow_ups)

    def mistakes(self, scenario: Written) -> Iterator[tuple[Where, str]]:
        is_saved = False
        for index, step in enumerate(scenario.steps):
            own = StepKeys.of(step)
            for action in filter(None, [*(each.slot for each in own.slot_steps), own.slot]):
                if vars(step)["concurrent"]:
                    yield ("steps", index, "concurrent"), "this cannot go with `slot` or `disconnect`"
                if action in ("restore", "restore-damaged") and not is_saved:
                    yield ("steps", index, "slot"), "no earlier step saves the slot"
                is_saved |= action == "save"

    def shape(self, request: Request, step: Strict, scenario: Written) -> None:
        request.slot_action = StepKeys.of(step).slot
        request.slot_steps = [(each.slot, each.id_slot) for each in StepKeys.of(step).slot_steps]

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        last = shared.server.get("slots", 1) - 1
        shared.comeback["id_slot"] = shared.edit["id_slot"] = last
        shared.edit["slot"] = "save"
        restore = {"user": {"filler": 10}, "rewind": 1, "slot": "restore", "id_slot": last}
        shared.steps.insert(shared.steps.index(shared.result), restore)

    def ran(self, history: History) -> bool:
        return any(turn.prompt.follows and turn.counts.cached for turn in answered(history))
