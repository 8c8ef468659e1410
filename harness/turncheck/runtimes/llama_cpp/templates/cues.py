"""The small conversations in which a generated model learns its replies."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from turncheck.history.scripts import After, Call, Cue
from turncheck.runtimes.llama_cpp.templates import situations
from turncheck.runtimes.llama_cpp.templates.renderer import Message
from turncheck.runtimes.templates import Body

QUESTION, RESULT, THOUGHT = "What is the code?", "The code is below ten.", "Let me think."
LOOKUP = (Call(situations.TOOL, '{"q": "7"}'),)
EARLIER_CALL = situations.call(1, json.loads(LOOKUP[0].arguments))
Tools = Sequence[dict[str, Any]]  # as in a chat request


def usual(modes: Iterable[bool], *, with_tools: bool) -> list[Cue]:
    """`modes` are values of `enable_thinking`."""
    kinds: list[tuple[After, tuple[Call, ...]]] = [(after, ()) for after in get_args(After)]
    kinds += [("user", LOOKUP), ("tool", LOOKUP)] if with_tools else []
    return [Cue(thinking, after, calls) for thinking in modes for after, calls in kinds]


def after_of(body: Body) -> After:
    if body["messages"][-1]["role"] == "tool":
        return "tool"
    return "user" if body.get("tools") else "user-without-tools"


def request(cue: Cue, tools: Tools = ()) -> Body:
    """Besides `lookup`, it offers those of `tools` that the cue calls."""
    messages: list[Message] = [{"role": "user", "content": QUESTION}]
    if cue.after == "tool":
        messages.append({"role": "assistant", "content": "", "tool_calls": [EARLIER_CALL]})
        messages.append(situations.result_of(EARLIER_CALL, RESULT))
    body = {"messages": messages, "chat_template_kwargs": {"enable_thinking": cue.thinking}}
    wanted = {situations.TOOL, *(each.name for each in cue.calls)}
    by_name = {each["function"]["name"]: each for each in (*situations.TOOLS, *tools)}
    offered = [each for name, each in by_name.items() if name in wanted]
    return body if cue.after == "user-without-tools" else body | {"tools": offered}


def content(cue: Cue) -> str:
    """Each mode has its own words, so that no reply's token matches the end of the other mode's prompt."""
    if cue.calls:
        return "I will do both." if len(cue.calls) > 1 else ""
    return "The code is seven." if cue.thinking else "It comes to seven."


def reply(cue: Cue) -> Message:
    calls = [situations.call(at, json.loads(each.arguments), each.name) for at, each in enumerate(cue.calls, 2)]
    return {"role": "assistant", "content": content(cue)} | ({"tool_calls": calls} if calls else {})
