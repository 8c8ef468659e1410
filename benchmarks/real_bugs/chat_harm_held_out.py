"""For chat-31.patch to chat-40.patch, the held-out set, a function that is true of a server which has that bug."""

from pathlib import Path

from chat_harm import GEMMA, GLM, LFM, QWEN_2_5, QWEN_3_5
from chat_parrot import arguments, record, shaped, tools, under, user


def _qwen_call(**values: object) -> str:
    inside = "".join(f"<parameter={name}>\n{value}\n</parameter>\n" for name, value in values.items())
    return f"<tool_call>\n<function=edit>\n{inside}</function>\n</tool_call>"


def chat_31(executable: Path) -> bool:
    reply = "<|channel>thought\nHmm.<|tool_call>call:edit{n:1}<tool_call|>"
    with under(executable, GEMMA) as model:
        return arguments(model.say(reply, tools=tools(n="integer"))) != [{"n": 1}]


def chat_32(executable: Path) -> bool:
    reply = '[THINK]Hmm.[TOOL_CALLS]edit[ARGS]{"n": 1}'
    with under(executable, "mistralai-Ministral-3-14B-Reasoning-2512") as model:
        return arguments(model.say(reply, tools=tools(n="integer"))) != [{"n": 1}]


def chat_33(executable: Path) -> bool:
    with under(executable, QWEN_3_5) as model:
        message = model.say("Hmm.\n</think>\n\nI will edit it.\n\n" + _qwen_call(n=1), tools=tools(n="integer"))
    return any(message[field].endswith("\n") for field in ("reasoning_content", "content"))


def chat_34(executable: Path) -> bool:
    template = "{% if effort is defined and effort in {'low': 1} %}Be brief. {% endif %}{{ messages[0].content }}"
    with under(executable, QWEN_2_5, "--chat-template", template) as model:
        return model.prompt(user("Edit."), chat_template_kwargs={"effort": None}) != "Edit."


def chat_35(executable: Path) -> bool:
    reply = "</think><tool_call>edit<arg_key>old</arg_key><arg_value>word</arg_value></tool_call>"
    with under(executable, GLM) as model:
        return arguments(model.say(reply, tools=tools(old=["string", "null"]))) != [{"old": "word"}]


def chat_36(executable: Path) -> bool:
    with under(executable, LFM) as model:
        return "five" in model.say('{"n": "five"}', response_format=shaped(record(n="integer"))).get("content", "")


def chat_37(executable: Path) -> bool:
    again = "Thinking on and on, far past the budget"
    with under(executable, QWEN_3_5) as model:
        message = model.say(
            "Hmm.\n</think>\n\nOne.<think>" + again, reasoning_budget_tokens=12, reasoning_format="none"
        )
    return again in message["content"]


def chat_38(executable: Path) -> bool:
    with under(executable, GEMMA) as model:
        return "Edit." not in model.prompt(user("Edit."), tools=tools(old=["string", "null"]))


def chat_39(executable: Path) -> bool:
    with under(executable, "Qwen3-Coder") as model:
        message = model.say(_qwen_call(new="b", old="a"), tools=tools(old="string", new="string"))
    return arguments(message) != [{"old": "a", "new": "b"}]


def chat_40(executable: Path) -> bool:
    with under(executable, QWEN_3_5) as model:
        return arguments(model.say("Hmm.\n" + _qwen_call(n=1), tools=tools(n="integer"))) != [{"n": 1}]
