"""Whether the other APIs give what chat gives."""

from turncheck.apis import TRANSLATED, WRITTEN
from turncheck.checks.assertions import Assertion
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.checks.reply import parting_point, same_reply
from turncheck.system.printable import excerpt

AROUND = 40  # characters


class Translation(Check):
    name = "translation"

    def judge(self, evidence: Evidence) -> Judgement | None:
        """Over Anthropic's or the Responses API, a conversation becomes the same prompt and reply as over chat."""
        turn, prompt = evidence.turn, evidence.turn.prompt
        if turn.request.api not in TRANSLATED or not turn.answered:
            return None
        if WRITTEN in turn.request.body and not prompt.is_as_over_chat:
            return unknown("the scenario gave this body as it is, so its form over chat is only turncheck's guess")
        if prompt.made is not None and prompt.over_chat is not None:
            at = parting_point(prompt.made, prompt.over_chat)
            shared = excerpt(prompt.made, max(0, at - AROUND), at)
            own, chats = (excerpt(each, at, at + AROUND) for each in (prompt.made, prompt.over_chat))
            length = turn.twin and turn.twin.counts.prompt
            return fail(
                Code.UNLIKE_CHAT,
                f"the prompt parts from chat's at character {at + 1:,}",
                size=abs(len(prompt.made) - len(prompt.over_chat)) + 1,
                excerpt=f"behind {shared!r}, here {own!r}, over chat {chats!r}",
                assertions=[Assertion("prompt", "==", length)] if length else [],
            )
        if prompt.is_as_over_chat is None:
            return unknown("the server does not show the prompt that it made")
        if not prompt.is_as_over_chat:
            return unknown("this build takes the template's options only over chat")
        if evidence.twin_did_the_same_work and turn.twin and not evidence.twin_said_the_same:
            here, there = (excerpt(each.reasoning + each.content, 0, AROUND) for each in (evidence.response, turn.twin))
            calls = f"{len(evidence.response.tool_calls)} calls, against {len(turn.twin.tool_calls)}"
            return fail(
                Code.UNLIKE_CHAT,
                f"the same prompt gets another reply than over chat, with {calls}",
                excerpt=f"here {here!r}, over chat {there!r}",
                assertions=same_reply(turn.twin),
            )
        return PASS
