"""Drafts from n-grams, from a second model or from a draft head, which the server checks several tokens at a time."""

from typing import Literal, get_args

from pydantic import Field

from turncheck.history import History
from turncheck.runtimes.feature import Feature, Json, Keys, Pick, ServerBuild, Written

# These keep an index of their own, which is one more cache that must follow the prompt. Their names are upstream's.
Indexed = Literal["ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache"]
INDEXED = get_args(Indexed)


class ServerKeys(Keys):
    speculation: Literal["ngram", "draft", "head", Indexed] | None = Field(None, description="Where drafts come from.")


class Speculation(Feature):
    name = "speculative decoding"
    proof = "drafts that were accepted, and others that were rejected"
    server_keys = ServerKeys
    quick = ("ngram-drafts", "ngram-drafts@attention", "draft-model", "draft-model@recurrent", "draft-head")
    deep = (
        *("ngram-drafts@sliding", "ngram-drafts@recurrent", "draft-model@attention", "draft-model@sliding"),
        *("draft-model-travels", "draft-model-travels@attention", "draft-model-sampled", "draft-head-travels"),
        *("draft-model-returns", "draft-grammar", *INDEXED),
    )
    files = ("common/speculative*", "common/ngram*", "common/sampling*", "src/llama-memory-recurrent*")
    words = r"\bspec(\b|_)|speculat|draft|dft|rs_(seq|idx)"

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        kind = ServerKeys.of(scenario.server).speculation
        if kind == "ngram" or kind in INDEXED:
            return _ngram_flags("ngram-simple" if kind == "ngram" else str(kind), build)
        if kind == "head":
            flags = ["--spec-type", build.flag("draft-mtp"), "--spec-draft-n-max", "3", "--draft-p-min", "0"]
            return [*flags, "--threads-draft", "1", "-ctkd", "f32", "-ctvd", "f32"]
        flags = [build.flag("--model-draft"), build.generated("draft"), "--threads-draft", "1", "--draft-p-min", "0"]
        flags += [build.flag("--spec-draft-n-max", "--draft-max"), "5", "-ctkd", "f32", "-ctvd", "f32"]
        return [*flags, "--spec-type", "draft-simple"] if build.offers("draft-simple") else flags

    def vary(self, scenario: Json, pick: Pick) -> None:
        scenario["server"]["speculation"] = pick("ngram", "draft", pick(*INDEXED))
        scenario |= {"long_replies": True, "max_tokens": pick(40, 100), "preserve_thinking": pick(True, True, False)}

    def ran(self, history: History) -> bool:
        drafted = sum(turn.counts.drafted or 0 for turn in history.turns)
        return 0 < sum(turn.counts.accepted or 0 for turn in history.turns) < drafted


def _ngram_flags(kind: str, build: ServerBuild) -> list[str]:
    """With upstream's lengths, the generated model's text would repeat too seldom."""
    flags = [build.flag("--spec-type"), build.flag(kind)]
    if kind == "ngram-cache":
        return flags
    if kind == "ngram-mod":
        lookup = build.flag("--spec-ngram-mod-n-match")
        return [*flags, lookup, "2", "--spec-ngram-mod-n-min", "1", "--spec-ngram-mod-n-max", "3"]
    lookup = build.flag(f"--spec-{kind}-size-n", "--spec-ngram-size-n")
    return [*flags, lookup, "2", lookup.removesuffix("n") + "m", "4"]
