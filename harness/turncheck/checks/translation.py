from turncheck.apis import TRANSLATED
from turncheck.checks.codes import Code
from turncheck.checks.contrast import parting_point
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail, unknown

AROUND = 40  # characters


def check(evidence: Evidence) -> Judgement | None:
    """Over Anthropic's or the Responses API, a conversation becomes the same prompt and reply as over chat."""
    turn, prompt = evidence.turn, evidence.turn.prompt
    if turn.request.api not in TRANSLATED or not turn.answered:
        return None
    if prompt.made is not None and prompt.over_chat is not None:
        at = parting_point(prompt.made, prompt.over_chat)
        shared, own, chats = prompt.made[:at][-AROUND:], prompt.made[at:][:AROUND], prompt.over_chat[at:][:AROUND]
        message = f"the prompt parts from chat's behind {shared!r}: here {own!r}, over chat {chats!r}"
        return fail(Code.UNLIKE_CHAT, message, size=abs(len(prompt.made) - len(prompt.over_chat)) + 1)
    if prompt.is_as_over_chat is None:
        return unknown("the server does not show the prompt that it made")
    if not prompt.is_as_over_chat:
        return unknown("this build takes the template's options only over chat")
    if evidence.twin_did_the_same_work and turn.twin and not evidence.twin_said_the_same:
        here, there = (f"{each.reasoning}{each.content}"[:AROUND] for each in (evidence.response, turn.twin))
        calls = f"{len(evidence.response.tool_calls)} calls, and over chat {there!r} with {len(turn.twin.tool_calls)}"
        return fail(Code.UNLIKE_CHAT, f"the same prompt gets the reply {here!r} with {calls}")
    return PASS
