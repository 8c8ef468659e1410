"""A scenario's own body fields, and what it expects of a step."""

from pydantic import Field

from turncheck.history import Expectation, History, Request
from turncheck.runtimes.feature import Feature, Json, Keys, Pick, SharedConversation, Variant, Written, answered
from turncheck.scenario.bodies import Fields
from turncheck.system.strict import Strict


class ScenarioKeys(Keys):
    body: Fields = Field({}, description="More fields for every request, such as cache_prompt or temperature.")


class StepKeys(Keys):
    body: Fields = Field({}, description="More fields for this request.")
    expect: Expectation | None = None


class OwnFields(Feature):
    name = "sampling and cache_prompt"
    scenario_keys, step_keys = ScenarioKeys, StepKeys
    needs_own_server = False
    variants = (Variant(),)
    quick = ("request-fields",)
    deep = ("request-fields@attention", "whole-requests")
    files = ("*/server/server-schema*", "*/server/server-task*", "*/server/server-common*", "common/sampling*")

    def shape(self, request: Request, step: Strict, scenario: Written) -> None:
        request.expectation = StepKeys.of(step).expect
        if fields := scenario.part(ScenarioKeys).body | StepKeys.of(step).body:
            request.body |= fields
            request.own_fields = sorted({*request.own_fields, *fields})
            request.expects = "anything"

    def vary(self, scenario: Json, pick: Pick) -> None:
        scenario["api"] = "chat"
        for step in scenario["steps"]:
            step["body"] = step.get("body", {}) | pick({}, {}, {"cache_prompt": False}, {"temperature": 0.8})

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        shared.result["body"] = {"temperature": 0.8}
        shared.edit["body"] = {"stop": list("aeiou")}

    def ran(self, history: History) -> bool:
        return any(turn.request.own_fields for turn in answered(history))
