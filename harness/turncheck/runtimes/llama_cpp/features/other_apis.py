"""Anthropic's and the Responses API, which the server translates to chat."""

from turncheck.apis import TRANSLATED
from turncheck.history import History
from turncheck.runtimes.feature import Feature, Pick, SharedConversation, Variant, Written, answered


class OtherApis(Feature):
    name = "the Messages and Responses APIs"
    needs_own_server = False
    variants = (Variant(),)
    quick = (
        *("over-messages", "over-responses", "claude-code-stamp"),
        *("both-forms-chat", "both-forms-messages", "both-forms-responses"),
        *("dictated-over-chat", "dictated-over-messages", "dictated-over-responses"),
    )
    deep = ("mixed-apis", "images-over-apis")
    files = ("*/server/server-chat*", "*/server/server-task*", "*/server/server-common*")

    def is_asked(self, scenario: Written) -> bool:
        return any(vars(each)["api"] in TRANSLATED for each in (scenario, *scenario.steps))

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        shared.comeback["api"], shared.edit["api"] = "messages", "responses"

    def ran(self, history: History) -> bool:
        return any(turn.request.api in TRANSLATED for turn in answered(history))
