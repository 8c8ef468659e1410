"""The conversations that a template is tried on: situations that only append, and cues for a model's replies."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from turncheck.history.scripts import After, Call, Cue
from turncheck.runtimes.llama_cpp.templates.renderer import Message
from turncheck.runtimes.templates import Body, When
from turncheck.scenario.schema import filler

TOOL = "lookup"
_PARAMETERS = {"type": "object", "properties": {"q": {"type": "string", "description": "What"}}, "required": ["q"]}
TOOLS = [{"type": "function", "function": {"name": TOOL, "description": "Looks up.", "parameters": _PARAMETERS}}]
# In characters. A tool loop is longer than a batch, so that a hybrid model has to choose among its checkpoints.
_MESSAGE, _THOUGHT, _RESULT = 200, 150, 400
_LONG_CHAT = 12  # user messages


@dataclass(frozen=True)
class Situation:
    when: When
    reasoning_sent: bool
    requests: list[Body]  # the last two are compared
    others: Sequence["Situation"] = ()  # of its kind

    @property
    def earlier(self) -> Body:
        return self.requests[-2]

    @property
    def later(self) -> Body:
        return self.requests[-1]

    def first(self, count: int) -> "Situation":
        """Only its first requests."""
        return replace(self, requests=self.requests[:count])

    @property
    def reply(self) -> Message:
        """The assistant's, between the two."""
        return dict(self.later["messages"][-2])


def call(number: int, arguments: dict[str, Any], name: str = TOOL) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"id": f"id{number:07}", "type": "function", "function": function}  # Mistral wants nine letters or digits


def result_of(made: dict[str, Any], content: str) -> Message:
    return {"role": "tool", "tool_call_id": made["id"], "name": made["function"]["name"], "content": content}


def situations(*, with_tools: bool) -> list[Situation]:
    found = []
    for sent in (True, False):
        chat = [_user(1), _answer(1, sent), _user(2), _answer(2, sent), _user(3)]
        loop = [_user(1), *_round(1, sent), *_round(2, sent), *_round(3, sent)]
        found.append(Situation("plain-chat", sent, _requests(chat, {})))
        if with_tools:
            found.append(Situation("tool-loop", sent, _requests(loop, {"tools": TOOLS})))
            after = [*loop, _answer(4, sent), _user(2)]
            found.append(Situation("user-after-tool-loop", sent, _requests(after, {"tools": TOOLS})))
    off: Body = {"chat_template_kwargs": {"enable_thinking": False}}
    loops = [Situation("thinking-off", False, _requests(loop, {**off, "tools": TOOLS}))] if with_tools else []
    return [*found, Situation("thinking-off", False, _requests(chat, off), loops)]


def variants(situation: Situation) -> list[Situation]:
    """Itself, and then others of its kind: a template may treat only the first turn, or old ones, differently."""
    sent = situation.reasoning_sent
    if situation.when == "user-after-tool-loop":
        return [situation]
    if situation.when in ("tool-loop", "thinking-off"):
        return [situation, situation.first(2), *situation.others]
    rounds = [message for number in range(1, _LONG_CHAT) for message in (_user(number), _answer(number, sent))]
    return [situation, situation.first(2), replace(situation, requests=_requests([*rounds, _user(_LONG_CHAT)], {}))]


def _requests(messages: list[Message], rest: Body) -> list[Body]:
    whole = [{"role": "system", "content": _text("System", 0, _MESSAGE)}, *messages]
    return [{"messages": whole[:end], **rest} for end in range(2, len(whole) + 1, 2)]


def _text(kind: str, number: int, length: int) -> str:
    return f"{kind} {number}: {filler(length, f'{kind} {number}').strip()} ({kind} {number} ends)"


def _user(number: int) -> Message:
    return {"role": "user", "content": _text("Question", number, _MESSAGE)}


def _thinking(number: int, sent: bool) -> Message:
    return {"role": "assistant"} | ({"reasoning_content": _text("Thought", number, _THOUGHT)} if sent else {})


def _answer(number: int, sent: bool) -> Message:
    return _thinking(number, sent) | {"content": _text("Answer", number, _MESSAGE)}


def _round(number: int, sent: bool) -> list[Message]:
    made = call(number, {"q": f"query{number}"})
    asking = _thinking(number, sent) | {"content": "", "tool_calls": [made]}
    return [asking, result_of(made, _text("Result", number, _RESULT))]


QUESTION, RESULT, THOUGHT = "What is the code?", "The code is below ten.", "Let me think."
LOOKUP = (Call(TOOL, '{"q": "7"}'),)
EARLIER_CALL = call(1, json.loads(LOOKUP[0].arguments))
Tools = Sequence[dict[str, Any]]  # as in a chat request


def usual_cues(modes: Iterable[bool], *, with_tools: bool) -> list[Cue]:
    """`modes` are values of `enable_thinking`."""
    kinds: list[tuple[After, tuple[Call, ...]]] = [(after, ()) for after in get_args(After)]
    kinds += [("user", LOOKUP), ("tool", LOOKUP)] if with_tools else []
    return [Cue(thinking, after, calls) for thinking in modes for after, calls in kinds]


def after_of(body: Body) -> After:
    if body["messages"][-1]["role"] == "tool":
        return "tool"
    return "user" if body.get("tools") else "user-without-tools"


def request_for(cue: Cue, tools: Tools = ()) -> Body:
    """Besides `lookup`, it offers those of `tools` that the cue calls."""
    messages: list[Message] = [{"role": "user", "content": QUESTION}]
    if cue.after == "tool":
        messages.append({"role": "assistant", "content": "", "tool_calls": [EARLIER_CALL]})
        messages.append(result_of(EARLIER_CALL, RESULT))
    body = {"messages": messages, "chat_template_kwargs": {"enable_thinking": cue.thinking}}
    wanted = {TOOL, *(each.name for each in cue.calls)}
    by_name = {each["function"]["name"]: each for each in (*TOOLS, *tools)}
    offered = [each for name, each in by_name.items() if name in wanted]
    return body if cue.after == "user-without-tools" else body | {"tools": offered}


def content_for(cue: Cue) -> str:
    """Each mode has its own words, so that no reply's token matches the end of the other mode's prompt."""
    if cue.calls:
        return "I will do both." if len(cue.calls) > 1 else ""
    return "The code is seven." if cue.thinking else "It comes to seven."


def reply_for(cue: Cue) -> Message:
    calls = [call(at, json.loads(each.arguments), each.name) for at, each in enumerate(cue.calls, 2)]
    return {"role": "assistant", "content": content_for(cue)} | ({"tool_calls": calls} if calls else {})
