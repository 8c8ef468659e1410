"""`serve`, with the official clients, and the calls that it chooses."""

import contextlib
import json
import re
import signal
import subprocess

import anthropic
import httpx
import openai
import pytest
from support import COMMAND

import turncheck
from turncheck.apis import bodies
from turncheck.diagnosis.capture import calls


def schema(**kinds):
    return {"type": "object", "properties": kinds, "required": list(kinds)}


TEXT = {"type": "string"}
TOOLS = {
    "bash": schema(command=TEXT),
    "write": schema(path=TEXT, content=TEXT),
    "get_weather": schema(city=TEXT, days={"type": "integer", "minimum": 3}, metric={"type": "boolean"}),
}
SYSTEM = "You plan trips, and use your tools. " * 30
WANTED = [("get_weather", {"city": f"turncheck-probe-{number}", "days": 3, "metric": False}) for number in (1, 2)]


@contextlib.contextmanager
def served(target, out):
    command = [*COMMAND, "serve", target, "--port=0", "--record", "--json", "--out", out]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        result = {}
        try:
            yield re.fullmatch(r"(http://127\.0\.0\.1:\d+)/v1\n", process.stderr.readline())[1], result
        finally:
            process.send_signal(signal.SIGINT)
            printed, _ = process.communicate(timeout=60)
        result |= json.loads(printed)


def over_chat(client, system=SYSTEM, messages=None):
    messages = messages or [{"role": "user", "content": "Plan my trip to the coast. " * 20}]
    tools = [{"type": "function", "function": {"name": name, "parameters": each}} for name, each in TOOLS.items()]
    made = []
    while True:
        sent = [{"role": "system", "content": system}, *messages]
        with client.chat.completions.stream(model="any", messages=sent, tools=tools, temperature=2) as stream:
            reply = stream.get_final_completion().choices[0].message
        messages.append(reply.model_dump(include={"role", "content", "reasoning_content", "tool_calls"}))
        if not reply.tool_calls:
            return made, messages
        (call,) = reply.tool_calls
        made.append((call.function.name, json.loads(call.function.arguments)))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": "Rain."})


def over_messages(address):
    client = anthropic.Anthropic(
        base_url=address, api_key="any", http_client=anthropic.DefaultHttpxClient(trust_env=False)
    )
    tools = [{"name": name, "input_schema": each} for name, each in TOOLS.items()]
    messages, made = [{"role": "user", "content": "Over Messages."}], []
    while (
        reply := client.messages.create(model="any", max_tokens=999, messages=messages, tools=tools)
    ).stop_reason == "tool_use":
        made.append(((call := reply.content[-1]).name, call.input))
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "Rain."}
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
    return made


def over_responses(client):
    tools = [{"type": "function", "name": name, "parameters": each} for name, each in TOOLS.items()]
    items, made = [{"role": "user", "content": "Now Responses, please."}], []
    while (
        call := (reply := client.responses.create(model="any", input=items, tools=tools)).output[-1]
    ).type == "function_call":
        made.append((call.name, json.loads(call.arguments)))
        items += [*reply.output, {"type": "function_call_output", "call_id": call.call_id, "output": "Rain."}]
    return made


def test_clients_of_each_api_get_a_tool_loop_and_only_an_edit_is_blamed_on_them(unpatched, tmp_path):
    with served(unpatched, tmp_path) as (address, result):
        http = openai.DefaultHttpxClient(trust_env=False)
        client = openai.OpenAI(base_url=f"{address}/v1", api_key="any", http_client=http)
        title = [
            {"role": "system", "content": "Write a title."},
            {"role": "user", "content": "Plan my trip to the coast. " * 20},
        ]
        assert client.chat.completions.create(model="any", messages=title).choices[0].message.content
        made, messages = over_chat(client)
        over_chat(client, SYSTEM[:-40] + "Be brief.", [*messages, {"role": "user", "content": "And back."}])
        assert [made, over_messages(address), over_responses(client)] == [WANTED] * 3
        unreadable = {"messages": [{"role": "wizard"}], "tools": [{"name": "bash"}], "tool_choice": "required"}
        assert httpx.post(f"{address}/v1/chat/completions", json=unreadable, trust_env=False).status_code == 400
    assert [each["number"] for each in result["requests"] if each["whose"] == "client"] == [5]
    (case,) = (outcome := turncheck.run(unpatched, result["saved"][0], state=False)).cases
    ran = json.loads((outcome.folder / "result.json").read_text())["runs"][0]
    for first in (result["causes"][0], ran["causes"][0]):
        assert (first["cause"], first["whose"], first["requests"]) == ("prefix-changed", "client", 1)
        assert first["second_cost"]["cause"] == "no-early-checkpoint"
    assert case.findings == []


def chosen(tools, allowed=None, **fields):
    offered = [{"name": name, "parameters": each} for name, each in tools.items()]
    body = bodies.read({"messages": [{"role": "user", "content": "Go."}], "tools": offered, **fields}, "chat")
    return calls.choose(body, allowed or {}) if calls.is_due(body) else None


@pytest.mark.quick
@pytest.mark.parametrize(
    "name", ["delete_file", "search_replace", "mark_read", "clearList", "web_search", "get_and_send", "task", "python"]
)
def test_a_tool_that_may_act_is_never_called_unasked(name):
    assert chosen({name: schema(path=TEXT)}, tool_choice="required") is None
    assert chosen({name: schema(path=TEXT)}, {name: None}) == (name, {"path": "turncheck-probe-1"})


@pytest.mark.quick
def test_the_choice_of_a_call():
    assert chosen({"get": schema(url=TEXT)}) is None
    assert chosen(TOOLS, tool_choice="none") is None
    assert chosen({"bash": TOOLS["bash"]}) == ("bash", {"command": "echo turncheck-probe-1"})
    assert chosen({"shell": schema(command={"type": "array"})}) == ("shell", {"command": ["echo", "turncheck-probe-1"]})
    assert chosen(TOOLS | {"mcp__files__ListDirectory": {}}) == ("mcp__files__ListDirectory", {})
    assert chosen(TOOLS, {"write": {"path": "own"}}) == ("write", {"path": "own"})
