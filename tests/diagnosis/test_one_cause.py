"""`record`, `import`, `diagnose` and `run` name the same cause, on a real server with a real template."""

import json

import openai
import pytest
from support import RECENT, recording, serving, write

import turncheck
from turncheck.builds import sources
from turncheck.reports import capture, diagnosis, json_document
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM

TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object", "properties": {}}}}]
SETTINGS = "version: 1\nsteps: [{user: x}]"


def tool_loop(system_text, **fields):
    """Two calls with their reasoning, an answer, and the user's next message."""
    messages = [{"role": "user", "content": "Find both. " * 100}]
    for number in range(4):
        system = {"role": "system", "content": system_text(number)}
        yield {"model": "m", "messages": [system, *messages], "tools": TOOLS, "max_tokens": 4, **fields}
        call = {"id": f"call{number}", "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
        reply = {"role": "assistant", "content": "", "reasoning_content": f"Step {number}. " * 30}
        if number < 2:
            messages += [
                reply | {"tool_calls": [call]},
                {"role": "tool", "tool_call_id": call["id"], "content": "7 " * 99},
            ]
        else:
            messages += [reply | {"content": "Both are 7."}, {"role": "user", "content": "Thanks."}]


@pytest.fixture(scope="module")
def qwen3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    sources.read(RECENT, UPSTREAM).tree.copy_to(folder)
    return folder / "models/templates/Qwen-Qwen3-0.6B.jinja"


@pytest.mark.parametrize(
    ("system_text", "cause", "whose", "step"),
    [
        (lambda _: "Be brief.", "template-rewrite", "template", "--chat-template"),
        (lambda number: f"It is {number} o'clock. Be brief.", "prefix-changed", "client", "keep what was"),
    ],
)
def test_all_four_name_one_cause(recent, qwen3, tmp_path, system_text, cause, whose, step):
    bodies = list(tool_loop(system_text))
    write(tmp_path, {"sent.jsonl": "\n".join(map(json.dumps, bodies))})
    with serving(recent, tmp_path, SETTINGS, chat_template=qwen3) as server:
        with recording(server.url, tmp_path / "agent.yaml") as (address, recorded):
            http = openai.DefaultHttpxClient(trust_env=False)
            for body in bodies:
                openai.OpenAI(base_url=f"{address}/v1", api_key="none", http_client=http).chat.completions.create(
                    **body
                )
        imported = turncheck.import_requests(tmp_path / "sent.jsonl", out=tmp_path, server=server.url)
        diagnosed = turncheck.diagnose(tmp_path / "server.log", out=tmp_path, server=server.url)
    outcome = turncheck.run(recent, tmp_path / "agent.yaml", chat_template=qwen3, state=False)
    documents = [
        recorded,
        capture.document(imported.requests, [], []),
        json.loads("".join(diagnosis.as_json(diagnosed))),
        json_document.document(outcome)["runs"][0],
    ]
    assert [each["causes"][0]["cause"] for each in documents] == [cause] * 4
    # A log cannot show that the messages changed, only that the server is not to blame.
    sure = documents if cause == "template-rewrite" else [documents[0], documents[1], documents[3]]
    assert [(each["causes"][0]["whose"], step in each["causes"][0]["next_step"]) for each in sure] == [
        (whose, True)
    ] * len(sure)


def test_the_server_says_which_option_fixes_its_template_and_which_changes_are_harmless(recent, tmp_path):
    bodies = list(tool_loop(lambda _: "Be brief.", chat_template_kwargs={"preserve_thinking": False}))
    bodies[2] = json.loads(json.dumps(bodies[2]).replace("call0", "other0"))  # this template prints no ids
    sent = write(tmp_path, {"sent.jsonl": "\n".join(map(json.dumps, bodies))}) / "sent.jsonl"
    with serving(recent, tmp_path, SETTINGS) as server:
        *_, renamed, last = turncheck.import_requests(sent, out=tmp_path, server=server.url).requests
    assert (renamed.cause, renamed.miss) == ("changed call id", None)
    assert (last.likely_cause, '{"preserve_thinking": true}' in last.attribution.step) == ("template-rewrite", True)
