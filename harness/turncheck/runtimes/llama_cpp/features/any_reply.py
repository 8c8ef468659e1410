"""Replies that a scenario dictates, and that the model writes in the syntax of a real template."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from pydantic import Field

from turncheck.checks.parser import Parser
from turncheck.history import History
from turncheck.runtimes.feature import Feature, Keys, Written, answered, matching
from turncheck.runtimes.llama_cpp.features.real_templates import (
    NO_CHAT,
    RealTemplates,
    likeness,
    popular_among,
    templates_of,
)
from turncheck.runtimes.llama_cpp.templates.files import name_in_tree
from turncheck.scenario.requests import EDITED
from turncheck.system.strict import Strict, Where

FAMILY = "attention"
MAX_REPLY = 2000  # characters
# Templates that changed, or whose own parser did, get more scenarios. Parsers are matched to them by name.
_NEAREST, _NEAR, _MORE = 3, 8, ("1", "shapes", "schemas", "drops", "inserts")
_GO_WITH_IT = {"says", "user", "tool", "tools", "call", "chat", "keep", "stream", "thinking", "body", "api"}
# These make no calls, or spell them as another does. They run only if they change, and a new template always runs.
_REDUNDANT = (
    *("*Nemotron-Nano-v2", "*functionary-medium-v3.1"),
    *("Bielik*", "*command-r-plus*", "GLM-4.6", "GigaChat3-*", "*SmolLM3*", "Kimi-K2-Instruct", "moonshotai-Kimi-K2"),
    *("LFM2-8B*", "LFM2.5-Instruct", "LFM2.5-VL", "LFM3", "MiMo-VL", "MiniMax-M1", "Mistral-Small-3.2*", "Reka-Edge"),
    *("*Nemotron-3*", "*Hermes*", "*QwQ*", "*Qwen2.5*", "Spark2.5", "StepFun3.5*", "*R1-Distill*", "*DeepSeek-V3.2"),
    *(
        "*V4-Flash*",
        "*firefunction*",
        "*gemma-2*",
        "*granite-3.3*",
        "*granite-4.[01]",
        "llama-cpp-*",
        "*Llama-3.[12]-*",
    ),
    *(
        "*Phi-3.5*",
        "*Laguna-S-*",
        "*Laguna-XS*",
        "*Hy3",
        "*Solar*",
        "*command-r7b*",
        "*Inkling",
        "*Apriel*",
        "*Devstral*",
    ),
)


class Slip(Strict):
    kind: Literal["drop", "repeat", "swap", "cut", "end", "insert", "stray", "garble", "spread"] = Field(
        description="cut: the token limit ends the reply there. end: the model does. stray: a repeat at the end."
    )
    at: float = Field(ge=0, lt=1, description="How far into the reply's syntax.")
    at_marker: bool = Field(False, description="Counts only the template's special tokens.")
    tokens: int = Field(1, ge=1, le=100, description="How many are dropped, repeated, or swapped with the next ones.")
    text: str = Field("\n", max_length=MAX_REPLY, description="What is inserted, at the edge of a marker or a tag.")


class Reply(Strict):
    reasoning: str = Field("", max_length=MAX_REPLY)
    text: str = Field("", max_length=MAX_REPLY)
    slips: list[Slip] = Field([], max_length=20, description="Mistakes, which make the reply a sloppy one.")


class StepKeys(Keys):
    says: Reply | None = Field(None, description="What the model writes, with the step's `call`.")


class AnyReply(Feature):
    name = "dictated replies"
    proof = "a reply that the server's parser read as it was dictated"
    step_keys = StepKeys
    checks = (Parser(),)
    files = (
        *RealTemplates.files,
        *("common/json*", "common/regex*", "common/trie*", "common/unicode*", "common/reasoning*", "common/sampling*"),
        *("src/llama-grammar*", "*/server/server-chat*", "*/server/server-task*", "*/server/server-common*"),
    )

    def scenarios_of_source(self, files: Collection[str], changed: Sequence[str]) -> tuple[list[str], list[str]]:
        at_hand = {name for each in files if (name := name_in_tree(each)) and not NO_CHAT.search(name)}
        popular, code = popular_among(at_hand), matching(changed, self.files)
        nearest = [name for each in changed if (name := name_in_tree(each)) in at_hand]
        distinct = dict.fromkeys([*popular, *sorted(at_hand - {*matching(sorted(at_hand), _REDUNDANT)})])
        # Only the code that reads or renders a template differs from one to the next.
        others = list(distinct) if matching(code, RealTemplates.files) else popular if code else []
        others.sort(key=lambda name: -likeness(name, code))
        if parsers := [each for each in matching(code, ["common/parsers/*.cpp"]) if not each.endswith("/parsers.cpp")]:
            nearest += others[:_NEAREST]
            others = others[: _NEAR * len(parsers)] if parsers == code else others
        deepest = nearest[:_NEAREST] or others[:_NEAREST]
        deep = [*nearest, *(f"{name}+{more}" for name in deepest for more in _MORE), *others]
        deep += [f"{name}+shapes" for name in others]
        return [*["formats"] * bool(code), *(f"replies-{name}" for name in deep)], [
            f"replies-{name}" for name in popular
        ]

    def deeper(self, nearest: Sequence[str], changed: Sequence[str]) -> list[str]:
        templates = templates_of(nearest)
        more = [f"{name}+{suffix}" for name in templates[:_NEAREST] for suffix in _MORE]
        more += [name + EDITED for name in templates[:2] if not all(each.startswith("tools/") for each in changed)]
        return [f"replies-{name}" for name in (*templates[:_NEAR], *more)]

    def mistakes(self, scenario: Written) -> Iterator[tuple[Where, str]]:
        if not self.is_asked(scenario):
            return
        for index, step in enumerate(scenario.steps):
            if StepKeys.of(step).says is None:
                yield ("steps", index), "if one step has `says`, all need it"
            if not step.model_fields_set & {"user", "tool"}:
                yield ("steps", index, "says"), "this goes with `user` or `tool`"
            if others := step.model_dump(exclude_defaults=True).keys() - _GO_WITH_IT:
                yield ("steps", index, min(others)), "this cannot go with `says`"

    def ran(self, history: History) -> bool:
        return any(turn.request.script and turn.request.script.understood for turn in answered(history))
