"""A real tokenizer, with which a reply need not become the same tokens when it is sent back."""

import itertools
from collections.abc import Collection, Iterator, Sequence

from pydantic import Field

from turncheck.history import History, Turn
from turncheck.runtimes.feature import Feature, Keys, Written, answered, matching
from turncheck.runtimes.llama_cpp.features import long_replies, real_templates
from turncheck.system.strict import Where

QUICK_VOCABULARY = "llama-spm"  # the others take several times as long to load
MORE_VOCABULARIES = ("gpt-2", "llama-bpe", "qwen35", "gemma-4")


class ScenarioKeys(Keys):
    vocabulary: str | None = Field(
        None, pattern=r"^[\w.-]{1,100}$", description="NAME of the source's models/ggml-vocab-NAME.gguf."
    )


class RealVocabularies(Feature):
    name = "real tokenizers"
    proof = "a reply that became other tokens when it was sent back"
    scenario_keys = ScenarioKeys
    needs_source = True
    files = ("src/llama-vocab*", "src/unicode*")

    def scenarios_of_source(self, files: Collection[str], changed: Sequence[str]) -> tuple[list[str], list[str]]:
        deep = [f"vocabulary-{name}" for name in MORE_VOCABULARIES if matching(changed, self.files)]
        return deep, [f"vocabulary-{QUICK_VOCABULARY}"] if "src/llama-vocab.cpp" in files else []

    def mistakes(self, scenario: Written) -> Iterator[tuple[Where, str]]:
        has_others = (
            scenario.part(real_templates.ScenarioKeys).template or scenario.part(long_replies.ScenarioKeys).long_replies
        )
        if self.is_asked(scenario) and has_others:
            yield ("vocabulary",), "this cannot go with `template` or `long_replies`"

    def ran(self, history: History) -> bool:
        turns = answered(history) if self.name in history.features else []
        return any(_comes_back_otherwise(history, *pair) for pair in itertools.pairwise(turns))


def _comes_back_otherwise(history: History, turn: Turn, later: Turn) -> bool:
    """The next prompt goes on with the very text of the reply, and not with its tokens."""
    assert turn.response
    held = [*history.tokens_of(turn), *turn.response.generated_ids[:-1]]
    now = history.tokens_of(later)
    continued = history.text_of(history.tokens_of(turn)) + turn.response.content
    # SentencePiece puts a space after a special token.
    goes_on = history.text_of(now).replace(" ", "").startswith(continued.replace(" ", ""))
    return bool(turn.response.content) and goes_on and now[: len(held)] != held
