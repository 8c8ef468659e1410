"""What Jinja itself makes of a chat template and a request, set up as Transformers sets it up for a model's authors."""

import functools
import json
from typing import TYPE_CHECKING, Any

from turncheck.checks.reply import parsed_arguments
from turncheck.history.records import ChatTemplate

if TYPE_CHECKING:
    import jinja2

Json = dict[str, Any]


def renderings(template: ChatTemplate, body: Json) -> list[str]:
    """With each message's parts as they came, and then as one string, which is all that some templates take."""
    messages = [_with_parsed_calls(each) | {"content": each.get("content") or ""} for each in body.get("messages", [])]
    own = body.get("chat_template_kwargs")
    variables = {"bos_token": template.bos, "eos_token": template.eos}
    variables |= {key: body[key] for key in ("tools", "reasoning_effort") if body.get(key)}
    variables |= {"add_generation_prompt": body.get("add_generation_prompt", True)}
    variables |= own if isinstance(own, dict) else {}
    found = []
    for spelling in (messages, [each | {"content": _as_text(each["content"])} for each in messages]):
        try:
            found.append(_compiled(template.text).render(variables | {"messages": spelling}))
        except Exception:
            continue
    return found


def _with_parsed_calls(message: Json) -> Json:
    calls = [
        call | {"function": call["function"] | {"arguments": parsed_arguments(call["function"].get("arguments"))}}
        for call in message.get("tool_calls") or []
    ]
    return message | {"tool_calls": calls} if calls else message


def _as_text(content: str | list[Json]) -> str:
    return "\n".join(str(part.get("text", "")) for part in content) if isinstance(content, list) else content


def _to_json(value: Any, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


@functools.lru_cache(maxsize=4)
def _compiled(text: str) -> "jinja2.Template":
    from jinja2.sandbox import ImmutableSandboxedEnvironment  # few runs need it

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["strftime_now"] = str  # no verdict may depend on the day on which a run is judged
    return environment.from_string(text)
