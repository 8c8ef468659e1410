"""Hundreds of generated tokens, which become the next turn's cache."""

import itertools

from pydantic import Field

from turncheck.history import LONG_REPLY, History
from turncheck.runtimes.feature import Feature, Json, Keys, Pick, SharedConversation, Variant, answered


class ScenarioKeys(Keys):
    long_replies: bool = Field(False, description="The generated model writes letters until max_tokens.")


class LongReplies(Feature):
    name = "long replies"
    scenario_keys = ScenarioKeys
    variants = (Variant(),)
    quick = ("long-replies", "long-replies@sliding", "reply-to-the-limit")
    deep = ("long-replies@recurrent", "long-replies@attention", "stop-word")
    files = ("src/llama-kv-*", "src/llama-memory*", "src/llama-context*", "common/sampling*")

    def vary(self, scenario: Json, pick: Pick) -> None:
        scenario |= {"long_replies": True, "max_tokens": pick(40, 150), "preserve_thinking": pick(True, True, False)}

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        lengthen(shared)
        shared.steps.insert(shared.steps.index(shared.edit), {"user": "Go on.", "keep": False, "max_tokens": 2})

    def ran(self, history: History) -> bool:
        return any(
            (later.counts.cached or 0) >= (turn.length or 0) + LONG_REPLY - 1
            for turn, later in itertools.pairwise(answered(history))
        )


def lengthen(shared: SharedConversation) -> None:
    """Each token takes time, so only one reply is long. A grammar lets another still end by itself."""
    shared.scenario |= {"long_replies": True, "max_tokens": 8}
    shared.comeback["max_tokens"] = LONG_REPLY
    shared.first["body"] = {"grammar": 'root ::= "."'}
