"""`record` between the official clients and the real server."""

import json
import socket

import anthropic
import httpx
import openai
import pytest
from support import eventually, recording, serving, turncheck_cli

import turncheck
from turncheck.scenario import files
from turncheck.scenario.schema import Tool

KEY = "sk-test-0123456789abcdef"
SCHEMA = Tool(name="lookup").parameters
PRIVATE = "Zürich payroll for Ms Okonkwo. " * 12
PLAIN = {"chat_template_kwargs": {"enable_thinking": False}}


@pytest.fixture
def server(unpatched, tmp_path):
    with serving(unpatched, tmp_path, "version: 1\nserver: {context: 65536}\nsteps: [{user: x}]") as running:
        yield running


def openai_loop(address):
    client = openai.OpenAI(
        base_url=f"{address}/v1", api_key=KEY, http_client=openai.DefaultHttpxClient(trust_env=False)
    )
    tools = [{"type": "function", "function": {"name": "lookup", "description": PRIVATE, "parameters": SCHEMA}}]

    def ask(messages, **more):
        with client.chat.completions.stream(
            model="m", messages=messages, temperature=0, extra_body=PLAIN, **more
        ) as stream:
            message = stream.get_final_completion().choices[0].message
        messages.append(message.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True))
        return message

    converse(
        ask,
        tools,
        "required",
        lambda reply: {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": PRIVATE + KEY},
    )


def anthropic_loop(address):
    client = anthropic.Anthropic(
        base_url=address, api_key=KEY, http_client=anthropic.DefaultHttpxClient(trust_env=False)
    )
    tools = [{"name": "lookup", "description": PRIVATE, "input_schema": SCHEMA}]

    def ask(messages, **more):
        body = PLAIN | {"temperature": 0}
        with client.messages.stream(model="m", max_tokens=64, messages=messages, extra_body=body, **more) as stream:
            message = stream.get_final_message()
        messages.append({"role": "assistant", "content": message.content})
        return message

    def result_for(reply):
        block = {"type": "tool_result", "tool_use_id": reply.content[0].id, "content": PRIVATE + KEY}
        return {"role": "user", "content": [block]}

    converse(ask, tools, {"type": "any"}, result_for)


def converse(ask, tools, must_call, result_for):
    """A short chat, which this build processes whole on turn 2, then a tool loop, then a user's turn."""
    chat = [{"role": "user", "content": "How is Okonkwo doing today?"}]
    ask(chat)
    ask([*chat, {"role": "user", "content": "And in Zürich?"}])
    loop = [{"role": "user", "content": PRIVATE}]
    for _ in range(2):
        reply = ask(loop, tools=tools, tool_choice=must_call)
        loop.append(result_for(reply))
    ask(loop, tools=tools)
    ask([*loop, {"role": "user", "content": "Thank you."}], tools=tools)


@pytest.mark.parametrize("client", [openai_loop, anthropic_loop])
def test_a_redacted_recording_reproduces_counts_and_findings(client, server, unpatched, tmp_path):
    with recording(server.url, tmp_path / "agent.yaml", "--redact") as (address, result):
        client(address)
    assert (result["code"], result["saved"]) == (0, [str(tmp_path / "agent.yaml")]), result["said"]
    shown = (tmp_path / "agent.yaml").read_text() + result["said"] + json.dumps(result["requests"])
    assert [word for word in ("Okonkwo", "rich", "payroll", KEY) if word in shown] == []
    assert (result["requests"][1]["miss"], result["requests"][1]["cause"]) == (True, "nothing on the client's side")

    (case,) = turncheck.run(unpatched, tmp_path / "agent.yaml").cases
    replayed = [(turn.length, turn.prefilled) for turn in case.scenarios[0].histories["target"].turns]
    assert replayed == [(each["prompt"], each["prefilled"]) for each in result["requests"]]
    assert ("prefill", 2) in {(each.check, each.turn) for each in case.findings}
    assert {each.check for each in case.findings} == {"prefill"}


def chat(text, **more):
    return {"messages": [{"role": "user", "content": text}], "max_tokens": 8, "temperature": 0, **more}


def test_bytes_pass_unchanged_and_no_key_is_stored(server, tmp_path):
    def both(method, path, **options):
        answers = [httpx.request(method, url + path, trust_env=False, **options) for url in (server.url, address)]
        return [(each.status_code, each.headers["content-type"], each.content) for each in answers]

    with recording(server.url, tmp_path / "out") as (address, result):
        for direct, through in (both("GET", "/props?a=%20"), both("POST", "/v1/chat/completions", content=b"{oops")):
            assert direct == through
        both("POST", "/v1/chat/completions", json=chat(f"My key is {KEY}."), headers={"Authorization": f"Bearer {KEY}"})
    (step,) = files.load(tmp_path / "out/recording.yaml").scenario.steps
    assert step.messages[0].content == f"My key is {'x' * len(KEY)}."
    assert (result["code"], len(result["not_saved"])) == (3, 1)


def test_a_disconnect_is_passed_on_and_a_kill_loses_nothing(server, tmp_path):
    body = json.dumps(chat("word " * 12_000, stream=True)).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(body)
    with recording(server.url, tmp_path / "r.yaml") as (address, result):
        with socket.create_connection(("127.0.0.1", httpx.URL(address).port)) as connection:
            connection.sendall(head + body)
            eventually(lambda: "new prompt" in (tmp_path / "server.log").read_text())
        eventually(lambda: "cancel task" in (tmp_path / "server.log").read_text())
        eventually(lambda: "disconnect" in (tmp_path / "r.yaml").read_text())
        result["process"].kill()
    assert files.load(tmp_path / "r.yaml").scenario.steps[0].disconnect is True


def test_a_server_that_is_down_and_a_port_that_is_taken(tmp_path):
    with recording("http://127.0.0.1:1", tmp_path) as (address, result):
        assert httpx.post(f"{address}/v1/chat/completions", json=chat("x"), trust_env=False).status_code == 502
        second = turncheck_cli("record", "http://127.0.0.1:1", "--port", httpx.URL(address).port, "--out", tmp_path)
    assert (second.returncode, "choose another with --port" in second.stderr) == (3, True)
    assert "no whole answer" in result["requests"][0]["error"]
