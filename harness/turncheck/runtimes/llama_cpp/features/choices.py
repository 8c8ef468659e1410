"""`n` above 1: one slot processes the prompt, and others get a copy of its state."""

from pydantic import Field

from turncheck.history import History, Request
from turncheck.runtimes.feature import Feature, Json, Keys, Pick, SharedConversation, Variant, Written, answered
from turncheck.runtimes.llama_cpp.features import slots
from turncheck.system.strict import Strict


class StepKeys(Keys):
    n: int = Field(1, ge=1, le=slots.MAX_SLOTS, description="How many answers to ask for. Each needs a slot.")


class Choices(Feature):
    name = "several answers to one request"
    proof = "a response with several answers"
    step_keys = StepKeys
    variants = (Variant({"slots": 2}),)
    quick = ("choices", "choices-unified@attention", "choices-refused")
    deep = (
        *("choices@attention", "choices@sliding", "choices@recurrent"),
        *("choices-unified", "choices-unified@sliding", "choices-unified@recurrent"),
    )
    files = ("src/llama-kv-*", "src/llama-memory*", "*/server/server-slot*")

    def shape(self, request: Request, step: Strict, scenario: Written) -> None:
        if (count := StepKeys.of(step).n) > 1:
            request.body["n"] = count

    def vary(self, scenario: Json, pick: Pick) -> None:
        server = scenario["server"]
        server |= {"slots": max(server.get("slots", 1), pick(2, 3)), "unified": pick(False, True)}
        scenario["api"] = "chat"
        for step in scenario["steps"]:
            if not step.get("disconnect"):
                step["n"] = pick(1, 2, server["slots"])

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        shared.second["n"] = 2

    def ran(self, history: History) -> bool:
        return any(turn.response and turn.response.other_choices for turn in answered(history))
