"""When a reply fills the context, the server drops a part of it and moves the rest down."""

from pydantic import Field

from turncheck.history import History
from turncheck.runtimes.feature import Feature, Json, Keys, Pick, ServerBuild, Written, logged


class ServerKeys(Keys):
    context_shift: bool = Field(False, description="A reply may go on past the context's end.")


class ContextShift(Feature):
    name = "context shift"
    proof = "a context shift in the log"
    server_keys = ServerKeys
    quick = ("context-shift",)
    deep = ("context-shift@mla", "context-shift-window", "context-shift-slots", "context-shift-limits")
    files = ("src/llama-kv-*",)
    words = r"shift|n_discard|n_keep|seq_add"

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        return [build.flag("--context-shift")]

    def vary(self, scenario: Json, pick: Pick) -> None:
        scenario["server"] |= {"context_shift": True, "context": 2048, "unified": False}
        scenario |= {"long_replies": True, "max_tokens": 40, "api": "chat"}
        step = {"user": "", "chat": "full", "pad_to_context": pick(-5, -20, -2)}
        step["body"] = pick({}, {"n_keep": 100}, {"n_keep": 10, "n_discard": 8}, {"n_keep": 500, "n_discard": 300})
        scenario["steps"] += [step, {"resend": True, "chat": "full"}]

    def ran(self, history: History) -> bool:
        return logged(history, "cut")
