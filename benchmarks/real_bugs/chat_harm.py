"""For each chat-NN.patch, a function that is true of a server which has that bug."""

from pathlib import Path

import httpx
from chat_parrot import CHAT, arguments, parsed, record, shaped, tools, under, user

DEEPSEEK, GEMMA, GLM = "deepseek-ai-DeepSeek-V3.2", "google-gemma-4-31B-it", "GLM-4.7-Flash"
GPT_OSS, LFM, QWEN_2_5, QWEN_3_5 = "openai-gpt-oss-120b", "LFM2.5-8B-A1B", "Qwen-Qwen2.5-7B-Instruct", "Qwen3.5-4B"
CALL = {"id": "call00001", "type": "function", "function": {"name": "edit", "arguments": '{"old": "a"}'}}
RESULT = {"role": "tool", "tool_call_id": "call00001", "content": "Done."}


def _python_call(inside: str) -> str:
    return f"<|tool_call_start|>[edit({inside})]<|tool_call_end|>"


def chat_01(executable: Path) -> bool:
    with under(executable, LFM) as model:
        return arguments(model.say(_python_call("force=True"), tools=tools(force="boolean"))) != [{"force": True}]


def chat_02(executable: Path) -> bool:
    with under(executable, QWEN_3_5, "--override-kv", "tokenizer.ggml.pre=str:qwen35") as model:
        try:
            model.server.ask(CHAT, messages=[user("A" * 200_000)])  # a sound server refuses it as too long
        except httpx.TransportError:
            return True
    return False


def chat_03(executable: Path) -> bool:
    with under(executable, "StepFun3.5-Flash") as model:
        return model.prompt(user("Hello.\n\n")) != model.prompt(user("Hello."))


def chat_04(executable: Path) -> bool:
    reply = "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant<|channel|>final<|message|>Yes."
    with under(executable, GPT_OSS) as model:
        return "Hmm." not in model.say(reply, reasoning_format="none")["content"]


def chat_05(executable: Path) -> bool:
    with under(executable, QWEN_3_5) as model:
        shape = shaped(record(n="integer"))
        message = model.say('Hmm.\n</think>\n\n{"n": 1}', reasoning_format="none", response_format=shape)
    return bool(parsed(message.get("content", "")) != {"n": 1})


def chat_06(executable: Path) -> bool:
    with under(executable, LFM) as model:
        return arguments(model.say(_python_call('old="a\nb"'), tools=tools(old="string"))) != [{"old": "a\nb"}]


def chat_07(executable: Path) -> bool:
    """A sound grammar sees that the value has ended, and forbids the word after it."""
    reply = '</think><|function_calls>\n<|invoke name="edit">\n<|parameter name="old" string="true">'
    reply += "a<</|parameter>stray</|parameter>\n</|invoke>\n</|function_calls>"
    with under(executable, DEEPSEEK) as model:
        return "error" in model.say(reply.replace("|", "\uff5cDSML\uff5c"), tools=tools(old="string"))


def chat_08(executable: Path) -> bool:
    with under(executable, LFM) as model:
        sent = model.streamed_arguments(_python_call(r"old='it\'s'"), tools=tools(old="string"))
    return bool(sent != {"old": "it's"})


def chat_09(executable: Path) -> bool:
    with under(executable, QWEN_2_5) as model:
        return not model.say("One ", b"\xff", " two.").get("content", "").endswith(" two.")


def chat_10(executable: Path) -> bool:
    with under(executable, "Qwen-Qwen3-0.6B") as model:
        return bool(model.say("<think>\nHmm.</think>\nYes.")["content"] != "Yes.")


def chat_11(executable: Path) -> bool:
    reply = "<tool_call>\n<function=edit>\n<parameter=lines>\n[1 , 2]\n</parameter>\n</function>\n</tool_call>"
    with under(executable, "Qwen3-Coder") as model:
        return arguments(model.say(reply, tools=tools(lines=["array", "string"]))) != [{"lines": [1, 2]}]


def chat_12(executable: Path) -> bool:
    offered = [*tools(old="string"), {"type": "function", "function": {"name": "now"}}]
    with under(executable, GLM) as model:
        message = model.say("</think><tool_call>now</tool_call>", tools=offered)
    return [call["function"]["name"] for call in message.get("tool_calls", [])] != ["now"]


def chat_13(executable: Path) -> bool:
    with under(executable, "HuggingFaceTB-SmolLM3-3B") as model:
        return "Hmm." in model.say("<think>Hmm.</think>Yes.")["content"]


def chat_14(executable: Path) -> bool:
    with under(executable, GEMMA) as model:
        return bool(model.say("Yes.<channel|>")["content"] != "Yes.")


def chat_15(executable: Path) -> bool:
    with under(executable, QWEN_3_5) as model:
        message = model.say("Thinking on and on", reasoning_budget_tokens=5, reasoning_format="none")
    return "\n</think>" not in message["content"]


def chat_16(executable: Path) -> bool:
    messages = [user("Count."), {"role": "assistant", "content": "One,"}]
    with under(executable, QWEN_2_5) as model:
        return "error" not in model.server.ask(CHAT, messages=messages, continue_final_message="yes", max_tokens=1)


def chat_17(executable: Path) -> bool:
    calling = {"role": "assistant", "content": "I will edit it.", "tool_calls": [CALL]}
    with under(executable, GEMMA) as model:
        return model.prompt(user("Edit."), calling, RESULT, tools=tools(old="string")).endswith("<turn|>\n")


def chat_18(executable: Path) -> bool:
    calling = {"role": "assistant", "content": "", "reasoning_content": "Hmm.", "tool_calls": [CALL]}
    with under(executable, LFM) as model:
        return "Hmm." not in model.prompt(user("Edit."), calling, RESULT, tools=tools(old="string"))


def chat_19(executable: Path) -> bool:
    with under(executable, GPT_OSS) as model:
        return bool(model.say("<|channel|>final <|constrain|>json<|message|>[1]").get("content") != "[1]")


def chat_20(executable: Path) -> bool:
    shape = shaped(record(n={"allOf": [{"type": "integer", "minimum": 1}, {"type": "integer", "maximum": 9}]}))
    with under(executable, QWEN_2_5) as model:
        return bool(parsed(model.say('{"n": 5}', response_format=shape).get("content", "")) != {"n": 5})


def chat_21(executable: Path) -> bool:
    with under(executable, GPT_OSS) as model:
        return "error" in model.say("<|channel|>analysis to=python code<|message|>print(1)")


def chat_22(executable: Path) -> bool:
    parts = [{"type": "text", "text": each} for each in ("one", "two")]
    with under(executable, QWEN_3_5) as model:
        return "onetwo" not in model.prompt(user(parts))


def chat_23(executable: Path) -> bool:
    with under(executable, DEEPSEEK) as model:
        reply, shape = '</think>```json\n{"n": "five"}\n```', shaped(record(n="integer"))
        return "five" in model.say(reply, response_format=shape, tools=tools(old="string")).get("content", "")


def chat_24(executable: Path) -> bool:
    shape = shaped(record(at={"$ref": "#/$defs/place"}) | {"$defs": {"place": record(line="integer")}})
    with under(executable, QWEN_2_5) as model:
        return "wrong" in model.say('{"at": {"wrong": 1}}', response_format=shape).get("content", "")


def chat_25(executable: Path) -> bool:
    with under(executable, QWEN_2_5) as model:
        shape = shaped(record(text={"type": "string", "maxLength": 5000}))
        return "error" in model.say('{"text": "a"}', response_format=shape)


def chat_26(executable: Path) -> bool:
    with under(executable, "meta-llama-Llama-3.1-8B-Instruct") as model:
        message = model.say('{"name": "edit", "parameters": {"m": 1}}', tools=tools(n="integer"))
    return arguments(message) != [{"n": 1}]


def chat_27(executable: Path) -> bool:
    label = "{% if each.role == 'tool' %}{{ {'edit': 'Editor: '}[each.name] | default('') }}{% endif %}"
    template = "{% for each in messages %}" + label + "{{ each.content }}{% endfor %}"
    with under(executable, QWEN_2_5, "--chat-template", template) as model:
        return model.prompt(user("Edit."), RESULT) != "Edit.Done."


def chat_28(executable: Path) -> bool:
    with under(executable, LFM) as model:
        return arguments(model.say(_python_call(r'old="a\nb"'), tools=tools(old="string"))) != [{"old": "a\nb"}]


def chat_29(executable: Path) -> bool:
    with under(executable, LFM) as model:
        sent = model.streamed_arguments(_python_call("line_end=2"), tools=tools(line="integer", line_end="integer"))
    return bool(sent != {"line_end": 2})


def chat_30(executable: Path) -> bool:
    reply = "\n".join(f'<tool_call>\n{{"name": "edit", "arguments": {{"n": {n}}}}}\n</tool_call>' for n in (1, 2))
    with under(executable, QWEN_2_5) as model:
        return arguments(model.say(reply, tools=tools(n="integer"), parallel_tool_calls=True)) != [{"n": 1}, {"n": 2}]
