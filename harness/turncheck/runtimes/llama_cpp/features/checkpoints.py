"""Copies of the state that let a model rewind, though it cannot drop single tokens."""

from pydantic import Field

from turncheck.history import History
from turncheck.runtimes.feature import Feature, Keys, ServerBuild, Variant, Written, logged
from turncheck.runtimes.llama_cpp.models.families import FAMILIES


class ServerKeys(Keys):
    checkpoints: int | None = Field(None, ge=0, description="How many checkpoints the server keeps.")
    spacing: int | None = Field(None, ge=1, description="Tokens between checkpoints.")
    full_window: bool = Field(False, description="A sliding-window model keeps all tokens, and needs none.")


class Checkpoints(Feature):
    name = "checkpoints"
    server_keys = ServerKeys
    needs_own_server = False
    variants = (Variant({"checkpoints": 3, "spacing": 64, "batch": 64}),)
    tunings = ("--swa-full", "--ctx-checkpoints 1", "--ubatch-size 16")
    quick = ("checkpoint-places", "checkpoint-limit", "window-edge", "window-edge-short")
    deep = (
        *("checkpoint-places@sliding", "checkpoint-places@recurrent", "checkpoint-limit@sliding"),
        *("window-edge@hybrid-sliding", "full-window"),
    )
    files = ("*/server/server-slot*", "src/llama-kv-cache-iswa*", "src/llama-memory*")

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        wanted = ServerKeys.of(scenario.server)
        flags = [build.flag("--swa-full")] if wanted.full_window else []
        if wanted.checkpoints is not None:
            flags += [build.flag("--ctx-checkpoints"), str(wanted.checkpoints)]
        if wanted.spacing:
            flags += [build.flag("--checkpoint-min-step", "--checkpoint-every-n-tokens"), str(wanted.spacing)]
        return flags

    def refusal(self, family: str, beside: Feature | None) -> str | None:
        return None if FAMILIES[family].needs_checkpoints else "it can rewind without them"

    def ran(self, history: History) -> bool:
        return logged(history, "created")
