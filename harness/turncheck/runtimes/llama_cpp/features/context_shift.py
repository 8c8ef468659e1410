"""When a reply fills the context, the server drops a part of it and moves the rest down."""

from pydantic import Field

from turncheck.history import History
from turncheck.runtimes.feature import (
    Feature,
    Json,
    Keys,
    Pick,
    ServerBuild,
    SharedConversation,
    Variant,
    Written,
    logged,
)
from turncheck.runtimes.llama_cpp.features import checkpoints, images, long_replies
from turncheck.runtimes.llama_cpp.models.families import FAMILIES

_CANNOT_SHIFT = ("hybrid", "hybrid-indexed", "dsv4")


class ServerKeys(Keys):
    context_shift: bool = Field(False, description="A reply may go on past the context's end.")


class ContextShift(Feature):
    name = "context shift"
    proof = "a context shift in the log"
    server_keys = ServerKeys
    variants = (Variant({"context_shift": True, "context": 512}),)
    tunings = ("--keep -1", "--rope-scaling yarn --rope-scale 2", "--rope-freq-scale 0.5")
    quick = ("context-shift",)
    deep = ("context-shift@mla", "context-shift-window", "context-shift-slots", "context-shift-limits")
    files = ("src/llama-kv-*",)

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        return [build.flag("--context-shift")]

    def vary(self, scenario: Json, pick: Pick) -> None:
        scenario["server"] |= {"context_shift": True, "context": 2048, "unified": False}
        scenario |= {"long_replies": True, "max_tokens": 40, "api": "chat"}
        step = {"user": "", "chat": "full", "pad_to_context": pick(-5, -20, -2)}
        step["body"] = pick({}, {"n_keep": 100}, {"n_keep": 10, "n_discard": 8}, {"n_keep": 500, "n_discard": 300})
        scenario["steps"] += [step, {"resend": True, "chat": "full"}]

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        allow_shifts(shared)
        long_replies.lengthen(shared)
        full = {"user": "", "pad_to_context": -3, "body": {"n_keep": 300, "n_discard": 40}}
        shared.steps += [full, {"resend": True, "max_tokens": 1}]

    def refusal(self, family: str, beside: Feature | None) -> str | None:
        return why_no_shifts(family, beside)

    def ran(self, history: History) -> bool:
        return logged(history, "cut")


def allow_shifts(shared: SharedConversation) -> None:
    if FAMILIES[shared.family].window:
        shared.server["full_window"] = True


def why_no_shifts(family: str, beside: Feature | None) -> str | None:
    if family in _CANNOT_SHIFT:
        return "this cache cannot be shifted"
    if isinstance(beside, images.Images):
        return "a projector turns shifts off"
    if isinstance(beside, checkpoints.Checkpoints) and FAMILIES[family].window:
        return "only a full window can be shifted, and it needs no checkpoints"
    return None
