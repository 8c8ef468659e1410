"""What a scenario keeps of a request's fields outside its conversation."""

from typing import Any

from turncheck.apis.bodies import OF_THE_CONVERSATION, Body, Json
from turncheck.diagnosis.capture.differences import HARMLESS, settings_of
from turncheck.system.printable import shortened

MOST_SLOTS, MOST_ADAPTERS = 16, 4  # as in a scenario
_PASSED_ON = frozenset(
    """cache_prompt n_keep n_discard n_cache_reuse parallel_tool_calls reasoning_effort reasoning_format reasoning
    thinking add_generation_prompt continue_final_message chat_template_kwargs""".split()
)
_PLAIN_WORDS = frozenset("none auto minimal low medium high xhigh max enabled disabled adaptive deepseek".split())
_THINKING = {"enable_thinking": ("thinking", False), "preserve_thinking": ("preserve_thinking", True)}
_HAVE_KEYS = (OF_THE_CONVERSATION - {"previous_response_id", "conversation"}) | HARMLESS | {"model"}


def step_keys(body: Body, *, redact: bool) -> tuple[Json, list[str]]:
    """Also the fields that are left out, and may bear on the cache."""
    keys, passed_on, left_out = Json(), Json(), list[str]()
    for name, value in settings_of(body.raw).items():
        if name == "chat_template_kwargs" and isinstance(value, dict):
            keys |= {key: unusual for each, (key, unusual) in _THINKING.items() if value.get(each) is unusual}
            value = {key: each for key, each in value.items() if key not in _THINKING}
        if (name, value) in (("cache_prompt", True), ("id_slot", -1), ("n", 1), ("chat_template_kwargs", {})):
            continue
        if name in ("id_slot", "n") and type(value) is int and 0 <= value - (name == "n") < MOST_SLOTS:
            keys[name] = value
        elif name == "lora" and (scales := _scales(value)):
            keys["scales"] = scales
        elif (name in _PASSED_ON and not (redact and _has_text(value))) or (name, value) == ("tool_choice", "none"):
            passed_on[name] = value
        elif name.removeprefix("options.") not in _HAVE_KEYS and name != "tool_choice":
            left_out.append(f"the field `{shortened(name, 60)}`")
    left_out += ["tools that are no functions"] * (len(body.raw.get("tools") or []) > len(body.tools))
    left_out += ["attachments that are no images"] * _has_attachments([body.raw.get("messages"), body.raw.get("input")])
    return keys | ({"body": passed_on} if passed_on else {}), left_out


def _scales(adapters: Any) -> list[float] | None:
    """One that a request does not name is off."""
    try:
        scales = {int(each["id"]): float(each.get("scale", 1)) for each in adapters}
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        return None
    return [scales.get(each, 0) for each in range(MOST_ADAPTERS)] if scales.keys() <= {*range(MOST_ADAPTERS)} else None


def _has_text(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_text, value.values()))
    return isinstance(value, list) or (isinstance(value, str) and value not in _PLAIN_WORDS)


def _has_attachments(value: Any) -> bool:
    if isinstance(value, dict):
        kind = str(value.get("type"))
        return any(each in kind for each in ("audio", "video", "file", "document")) or _has_attachments(
            value.get("content")
        )
    return isinstance(value, list) and any(map(_has_attachments, value))
