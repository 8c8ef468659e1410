"""Makes a generated model call any tool with given arguments, in a prompt that stays as the client made it.

The server builds its grammar from a request's tools, and its prompt from the template's variables. So the one tool of a
steered request admits just the wanted call, and the client's own tools reach the template as a variable.
"""

from dataclasses import replace
from pathlib import Path

from turncheck.apis import APIS, body_of
from turncheck.apis.bodies import Body, Json
from turncheck.runtimes.llama_cpp.models import generated, script
from turncheck.runtimes.llama_cpp.models.generated import RELUCTANT_PULL, Lexicon
from turncheck.system import digests

# Threads that wait for each other crawl beside a busy agent. And the template only appends, so that any miss is the
# client's or the server's.
SERVER_ARGS = """--threads 1 --chat-template-kwargs '{"preserve_thinking": true}'"""
_LONGEST_REPLY = 2048  # a schema for the answer can keep a random model writing


def model(family: str) -> Path:
    return generated.path(family, _lexicon, [digests.of_file(Path(__file__))])


def _lexicon() -> Lexicon:
    """It calls where a grammar forbids it to end. Anthropic's API would pass no bias on."""
    plain = generated.default_lexicon()
    spaces = dict.fromkeys([*b" \t\r\n", script.TOKENS.index(script.BLANK_LINE)], -RELUCTANT_PULL)
    *links, ending = (replace(link, pulls=spaces | dict(link.pulls)) for link in plain.links)
    calling = replace(ending, pulls={**ending.pulls, script.TOKENS.index("<tool_call>"): RELUCTANT_PULL})
    return replace(plain, links=[*links, calling])


def steered(body: Body, call: tuple[str, Json] | None) -> Json:
    """With no call it has no tools, so that the server can parse none."""
    own = {key: value for key, value in body.raw.items() if key not in ("tools", "tool_choice", "logit_bias")}
    if body.tools:
        tools = [{"type": "function", "function": each} for each in body.tools]
        own["chat_template_kwargs"] = body.template_settings | {"tools": tools}
    translation = APIS[body.api].translation
    own.pop("max_completion_tokens", None)
    own[translation.limit if translation else "max_tokens"] = min(body.max_tokens or _LONGEST_REPLY, _LONGEST_REPLY)
    own["temperature"] = 0
    if call is None:
        return own
    name, arguments = call
    properties = {key: {"const": value} for key, value in arguments.items()}
    schema = {"type": "object", "properties": properties, "required": list(arguments), "additionalProperties": False}
    tool = {"type": "function", "function": {"name": name, "description": "", "parameters": schema}}
    demand = body_of(body.api, {"messages": [], "max_tokens": 1, "tools": [tool], "tool_choice": "required"})
    return own | {key: demand[key] for key in ("tools", "tool_choice")} | {"parallel_tool_calls": False}
