"""A chat template of the source under test, whose language the generated model speaks."""

import difflib
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

from pydantic import Field

from turncheck.history import History
from turncheck.runtimes.feature import Feature, Keys, Written, answered, matching
from turncheck.runtimes.llama_cpp.templates.files import MAX_TEMPLATE_BYTES, name_in_tree
from turncheck.scenario import expressions
from turncheck.scenario.requests import EDITED
from turncheck.system.strict import Where

# Each has another kind of parser. Of a group, the first that the source has.
POPULAR = (("Qwen3.5-4B", "Qwen3-Coder"), ("openai-gpt-oss-120b",), ("google-gemma-4-31B-it", "Qwen-Qwen3-0.6B"))
NO_CHAT = re.compile(r"-tts$|-ASR$|translategemma")
_OF_JINJA = ("common/jinja/*",)


class ScenarioKeys(Keys):
    template: str | None = Field(
        None, pattern=r"^[^/\x00]{1,200}$", description="A file in the source's models/templates, without .jinja."
    )
    chat_template: str | None = Field(
        None, min_length=1, max_length=MAX_TEMPLATE_BYTES, description="The text of a Jinja template to use."
    )


class RealTemplates(Feature):
    name = "real chat templates"
    proof = "a reply in the template's own syntax that the server's parser read"
    scenario_keys = ScenarioKeys
    needs_source = True
    files = (
        *("common/chat*", "common/parsers/*", "common/peg-parser*", "common/jinja/*", "vendor/minja/*"),
        *("common/json-schema-to-grammar*", "common/json-partial*", "common/regex-partial*"),
    )

    def is_asked(self, scenario: Written) -> bool:
        """A scenario's own text needs no source, and is no more a feature than `--chat-template` is."""
        return scenario.part(ScenarioKeys).template is not None

    def mistakes(self, scenario: Written) -> Iterator[tuple[Where, str]]:
        if self.is_asked(scenario) and scenario.part(ScenarioKeys).chat_template:
            yield ("chat_template",), "this takes the place of `template`"

    def scenarios_of_source(self, files: Collection[str], changed: Sequence[str]) -> tuple[list[str], list[str]]:
        at_hand = {name for each in files if (name := name_in_tree(each))}
        called_for = [name for each in changed if (name := name_in_tree(each))]
        popular = popular_among(at_hand)
        if code := matching(changed, self.files):
            called_for += sorted(at_hand, key=lambda name: (-likeness(name, code), name not in popular, name))
        kinds = expressions.VALUES if matching(changed, _OF_JINJA) else ()
        deep = [*(f"expressions-{kind}" for kind in kinds), *(f"template-{name}" for name in called_for)]
        return deep, [f"template-{name}" for name in popular]

    def deeper(self, nearest: Sequence[str], changed: Sequence[str]) -> list[str]:
        names = [f"template-{name}" for name in templates_of(nearest)[:2]]
        return [each + EDITED for each in (*names, *[expressions.TEMPLATE] * bool(matching(changed, _OF_JINJA)))]

    def ran(self, history: History) -> bool:
        # Unless a template was asked for, a dictated reply is in the syntax of turncheck's own.
        is_asked = self.name in history.features
        scripts = [turn.request.script for turn in answered(history) if is_asked or not turn.request.is_dictated]
        return any(each and each.understood for each in scripts)


def templates_of(scenarios: Sequence[str]) -> list[str]:
    found = (re.fullmatch(r"(?:replies|template)-([^+]*).*", name) for name in scenarios)
    return list(dict.fromkeys(each[1] for each in found if each and not NO_CHAT.search(each[1])))


def popular_among(templates: Collection[str]) -> list[str]:
    return [name for group in POPULAR for name in [each for each in group if each in templates][:1]]


def likeness(template: str, code: Sequence[str]) -> int:
    """A parser's file is named after its templates. Those come first, so that a run can stop early."""
    stems = [PurePosixPath(each).stem for each in code if each.startswith("common/parsers/")]
    runs = (difflib.SequenceMatcher(None, template.lower(), stem).find_longest_match().size for stem in stems)
    return max(runs, default=0)
