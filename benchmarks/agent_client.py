"""Do all four commands give a real agent's cache miss one cause?

python benchmarks/agent_client.py LLAMA_SERVER TEMPLATE PYTHON

PYTHON is an interpreter that has `pydantic-ai-slim[openai]`. Its agent talks through `record` to the generated model,
which cannot write TEMPLATE's syntax, so the agent is given earlier turns with reasoning and calls to go on from.
"""

import json
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from logged_causes import serving
from measuring import TURNCHECK, call

_AGENT = """
import httpx2, sys
from pydantic_ai import Agent, messages as m
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

async def keep(request):
    print(request.content.decode(), file=open(sys.argv[2], "a"))

http = httpx2.AsyncClient(trust_env=False, event_hooks={"request": [keep]})
provider = OpenAIProvider(base_url=sys.argv[1] + "/v1", api_key="none", http_client=http)
agent = Agent(OpenAIChatModel("local", provider=provider), instructions="Be brief.", model_settings={"max_tokens": 64})

@agent.tool_plain
def lookup(q: str) -> str:
    "Looks something up."
    return f"{q} is seven. " * 40

def thought(text):
    return m.ThinkingPart(text * 20, id="reasoning_content", provider_name="openai")

history = [m.ModelRequest([m.UserPromptPart("Look up both. " * 50)])]
agent.run_sync(message_history=history)
for q in ("first", "second"):
    history += [m.ModelResponse([thought(f"Now the {q}. "), m.ToolCallPart("lookup", {"q": q}, q)])]
    result = agent.run_sync(message_history=history)  # it runs the tool, and sends the result
    history = result.all_messages()[:-1]
agent.run_sync("Thanks. And the third?", message_history=result.all_messages())
"""


def cause_in(document):
    first = next(iter(document["causes"]), None)
    return f"`{first['cause']}` | {first['whose']} | {first['next_step']}" if first else "none | |"


def answer_of(*arguments):
    return json.loads(call(*TURNCHECK, *arguments, "--json", allowed=(0, 1, 3)).stdout)


def main(program, template, python, folder):
    log, scenario, sent = folder / "server.log", folder / "agent.yaml", folder / "sent.jsonl"
    with serving(program, "hybrid", ["--chat-template-file", str(Path(template).resolve())], log) as client:
        url = str(client.http.base_url)
        command = [*TURNCHECK, "record", url, "--port=0", "--out", scenario, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as recorder:
            try:
                call(python, "-c", _AGENT, re.search(r"http://[\d.:]+\d", recorder.stderr.readline())[0], sent)
            finally:
                recorder.send_signal(signal.SIGINT)
            answers = {"record": json.loads(recorder.communicate()[0])}
        answers["import --server"] = answer_of("import", sent, "--server", url, "--out", folder)
        answers["diagnose --server"] = answer_of("diagnose", log, "--server", url, "--out", folder)
    answers["diagnose"] = answer_of("diagnose", log, "--out", folder)
    answers["run"] = answer_of("run", program, scenario, "--chat-template", template)["runs"][0]
    print("| Command | Cause | Whose | Next step |\n| --- | --- | --- | --- |")
    for name, document in answers.items():
        print(f"| `{name}` | {cause_in(document)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*sys.argv[1:], Path(scratch))
