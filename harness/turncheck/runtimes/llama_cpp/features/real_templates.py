"""A chat template of the source under test, whose language the generated model speaks."""

from pydantic import Field

from turncheck.history import History
from turncheck.runtimes.feature import Feature, Keys, answered


class Scenario(Keys):
    template: str | None = Field(
        None, pattern=r"^[^/\x00]{1,200}$", description="A file in the source's models/templates, without .jinja."
    )


class RealTemplates(Feature):
    name = "real chat templates"
    proof = "a reply in the template's own syntax that the server's parser read"
    scenario_keys = Scenario
    # Which templates these call for is known only with the source at hand: see `engine.template_selection`.
    files = (
        *("common/chat*", "common/parsers/*", "common/peg-parser*", "common/jinja/*", "vendor/minja/*"),
        *("common/json-schema-to-grammar*", "common/json-partial*", "common/regex-partial*"),
    )

    def ran(self, history: History) -> bool:
        return any(turn.request.script and turn.request.script.understood for turn in answered(history))
