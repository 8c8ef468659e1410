"""Where a client's request first differs from the one before, and what kind of change that is."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from turncheck.apis.bodies import OF_THE_CONVERSATION, Body, Json, Message
from turncheck.history import Response
from turncheck.history.causes import Cause, are_alike, is_side_request
from turncheck.system import digests
from turncheck.system.printable import excerpt, shortened


class Change(StrEnum):
    """The values stand in JSON, and never change."""

    NOTHING = "nothing on the client's side"
    ANOTHER = "another conversation"
    SYSTEM = "system text"
    TOOL_ORDER = "tool order"
    TOOLS = "changed tools"
    DROPPED_REASONING = "dropped reasoning"
    REASONING = "changed reasoning"
    EDITED = "edited message"
    SHORTENED = "shortened history"
    SETTINGS = "model or template settings"
    MEDIA = "changed image"
    CALL_ID = "changed call id"
    KEY_ORDER = "order of argument keys"
    ADAPTERS = "changed adapters"
    CACHE_OFF = "cache turned off"
    SLOT = "changed slot"
    OTHER_FIELD = "another field"
    STORED_HISTORY = "history kept by the server"


# Any other change is one of the prompt.
OUTSIDE_THE_PROMPT = {
    Change.CACHE_OFF: Cause.CACHE_OFF,
    Change.ADAPTERS: Cause.ADAPTER_CHANGED,
    Change.SLOT: Cause.PINNED_SLOT,
}


@dataclass(frozen=True)
class Difference:
    cause: Change
    where: str = ""
    was: str | None = None  # the text from just before that place
    now: str | None = None
    is_certain: bool = True  # to cost the cache, with any template and server


_EXCERPT = 24


def common_start(one: Sequence[object], other: Sequence[object]) -> int:
    pairs = zip(one, other, strict=False)
    return next((index for index, (a, b) in enumerate(pairs) if a != b), min(len(one), len(other)))


def common_messages(before: Body, now: Body) -> int:
    return common_start(before.messages, now.messages)


def is_another_conversation(before: Body, now: Body) -> bool:
    if now.has_stored_history or (before.is_completion and now.is_completion):
        return False
    has_replies = any(each.role == "assistant" for each in now.messages)
    if is_side_request([before.system, now.system], [before.tools, now.tools], has_replies=has_replies):
        return True
    if set(before.messages) & set(now.messages) or are_alike(before.messages[0].content, now.messages[0].content):
        return False
    return not has_replies or len(now.messages) != len(before.messages) + 2  # its first message may have been replaced


def between(before: Body, now: Body, reply: Response | None = None, *, with_names: bool = True) -> list[Difference]:
    """A template decides whether tools or the system text come first, so each part that differs is listed."""
    if now.has_stored_history:
        where = "the bodies cannot be compared, and llama-server refuses `previous_response_id`"
        return [Difference(Change.STORED_HISTORY, where, is_certain=False), *_in_settings(before, now)]
    if is_another_conversation(before, now):
        return [Difference(Change.ANOTHER, "it has no history of the request before, as a title or a summary has not")]
    in_tools = list(_in_tools(before, now, with_names)) or _in_other_tool_fields(before, now, with_names)
    found = [*_in_system(before, now), *in_tools]
    in_text = list(_in_messages(before, now))
    beside_text = _beside_text(before, now, read_alike=not in_text)
    found += [*beside_text, *in_text, *_in_settings(before, now)]
    if not in_text:
        found += _in_replayed_calls(before, now, reply)
    return sorted(found, key=lambda each: not each.is_certain)


def _at(cause: Change, what: str, was: str, now: str) -> Difference:
    place = common_start(was, now)
    start, end = max(0, place - _EXCERPT // 2), place + _EXCERPT
    return Difference(cause, f"{what}, character {place + 1:,}", excerpt(was, start, end), excerpt(now, start, end))


def _in_system(before: Body, now: Body) -> Iterator[Difference]:
    if before.system != now.system:
        yield _at(Change.SYSTEM, "the system message", before.system or "", now.system or "")


def _in_tools(before: Body, now: Body, with_names: bool) -> Iterator[Difference]:
    was, are = ([json.dumps(tool, ensure_ascii=False) for tool in each.tools] for each in (before, now))
    if was != are:
        index = common_start(was, are)
        # The same characters in another order: the tools were shuffled, or keys or lists inside them.
        cause = Change.TOOL_ORDER if sorted(map(sorted, was)) == sorted(map(sorted, are)) else Change.TOOLS
        yield _at(cause, _tool(before, now, index, with_names), [*was, ""][index], [*are, ""][index])


def _tool(before: Body, now: Body, index: int, with_names: bool) -> str:
    was, are = ([tool["name"] for tool in each.tools] for each in (before, now))
    old, new = (next(iter(each[index:]), None) for each in (was, are))
    if not (with_names and (old or new)):
        return f"tool {index + 1}"
    name = f"`{old}` is gone" if old and old not in are else f"`{new}`" if new in was else f"`{new}` is new"
    return f"tool {index + 1} ({name}{f' in place of `{old}`' if old != new and old in are and new in was else ''})"


def _in_messages(before: Body, now: Body) -> Iterator[Difference]:
    index = common_messages(before, now)
    if index == len(before.messages):
        return
    if before.is_completion and now.is_completion and now.messages[0].content.startswith(before.messages[0].content):
        return
    was, what = before.messages[index], f"message {index + 1 + (now.system is not None)}"
    if index == len(now.messages):
        yield Difference(Change.SHORTENED, f"{what} and all after it are gone")
        return
    other = now.messages[index]
    what += f" ({other.role})"
    if (
        was.role == other.role
        and was.reasoning != other.reasoning
        and (not other.reasoning or _text(was) == _text(other))
    ):
        cause = Change.DROPPED_REASONING if was.reasoning and not other.reasoning else Change.REASONING
        yield _at(cause, f"the reasoning of {what}", was.reasoning or "", other.reasoning or "")
    elif was.calls != other.calls and _unordered(was) == _unordered(other):
        yield _at(Change.KEY_ORDER, what, _text(was), _text(other))
    else:
        yield _at(Change.EDITED, what, _text(was), _text(other))


def _text(message: Message) -> str:
    return message.content + "".join(f" {name}({arguments})" for name, arguments in message.calls)


def _unordered(message: Message) -> object:
    return message.content, [(name, json.loads(arguments)) for name, arguments in message.calls]


def _in_replayed_calls(before: Body, now: Body, reply: Response | None) -> Iterator[Difference]:
    """A call that comes back with its keys in another order no longer matches what the model wrote."""
    index = len(before.messages)
    if index >= len(now.messages):
        return
    what = f"message {index + 1 + (now.system is not None)}"
    written = [_keys(each.arguments) for each in reply.tool_calls] if reply else []
    schemas = {tool["name"]: tool["parameters"].get("properties") for tool in now.tools}
    for number, (name, arguments) in enumerate(now.messages[index].calls):
        keys = _keys(arguments)
        if number < len(written):
            if keys != written[number] and sorted(keys) == sorted(written[number]):
                where = f"the call in {what} has its keys in another order than the model wrote"
                yield Difference(Change.KEY_ORDER, where, ", ".join(written[number]), ", ".join(keys), False)
                return
        elif isinstance(schema := schemas.get(name), dict) and _is_sorted_against(keys, list(schema)):
            where = f"the call in {what} has its keys sorted, and the schema, which models follow, has not"
            in_schema = ", ".join(key for key in schema if key in keys)
            yield Difference(Change.KEY_ORDER, where, in_schema, ", ".join(keys), False)
            return


def _keys(arguments: str) -> list[str]:
    try:
        value = json.loads(arguments)
    except (ValueError, RecursionError):
        return []
    return list(value) if isinstance(value, dict) else []


def _is_sorted_against(keys: list[str], schema: list[str]) -> bool:
    return keys == sorted(keys) and [key for key in keys if key in schema] != [key for key in schema if key in keys]


# These steer sampling or the response, or are for a provider's books.
HARMLESS = frozenset(
    """stream stream_options max_tokens max_completion_tokens max_output_tokens n_predict num_predict n n_cmpl stop
    stop_sequences seed temperature top_k top_p min_p typical_p top_n_sigma min_keep samplers dynatemp_range
    dynatemp_exponent xtc_probability xtc_threshold mirostat mirostat_eta mirostat_tau adaptive_decay adaptive_target
    dry_multiplier dry_base dry_allowed_length dry_penalty_last_n dry_sequence_breakers repeat_penalty repeat_last_n
    repetition_penalty presence_penalty frequency_penalty logit_bias ignore_eos backend_sampling grammar logprobs
    top_logprobs n_probs post_sampling_probs return_progress return_tokens timings_per_token response_fields verbose
    sse_ping_interval t_max_predict_ms user metadata store include service_tier safety_identifier""".split()
)
_SETTINGS = frozenset({"model", "chat_template_kwargs", "add_generation_prompt", "continue_final_message"})
_MAY_BE_PRINTED = frozenset(
    """reasoning_effort reasoning reasoning_format thinking think enable_thinking output_config verbosity text
    tool_choice parallel_tool_calls response_format json_schema format documents chat_template""".split()
)
_TEXT_KEYS = frozenset("content text thinking reasoning reasoning_content output".split())
_ID_KEYS = frozenset({"tool_call_id", "tool_use_id", "call_id"})
_CALL_TYPES = ("function", "tool_use")
_MEDIA = ("image", "audio", "video", "file", "document")
_SHOWN = 60


def _in_settings(before: Body, now: Body) -> Iterator[Difference]:
    was, are = settings_of(before.raw), settings_of(now.raw)
    if are.get("cache_prompt") is False:
        yield Difference(Change.CACHE_OFF, "`cache_prompt` is false, so the server reuses nothing")
    for key in {**was, **are}:
        old, new = was.get(key), are.get(key)
        if (
            old == new
            or key in OF_THE_CONVERSATION
            or key.removeprefix("options.") in HARMLESS
            or key == "cache_prompt"
        ):
            continue
        shown = _shown(old), _shown(new)
        if key == "lora":
            yield Difference(Change.ADAPTERS, "`lora`, which clears the slot's cache", *shown)
        elif key == "id_slot":
            if new not in (None, -1):
                yield Difference(Change.SLOT, "`id_slot`, and another slot has another cache", *shown, False)
        elif key in _SETTINGS:
            yield Difference(Change.SETTINGS, f"`{key}`", *shown)
        elif key in _MAY_BE_PRINTED:
            yield Difference(Change.SETTINGS, f"`{key}`, which the template may print", *shown, False)
        else:
            yield Difference(
                Change.OTHER_FIELD, f"`{shortened(key, _SHOWN)}`, whose effect is not known", *shown, False
            )


def settings_of(raw: Json) -> Json:
    """Ollama keeps some under `options`, and a client's own log may show `extra_body` unmerged."""
    found = {key: value for key, value in raw.items() if value not in (None, {}, [])}
    for key, prefix in (("options", "options."), ("extra_body", "")):
        if isinstance(found.get(key), dict):
            found |= {prefix + name: value for name, value in found.pop(key).items()}
    return found


def _shown(value: Any) -> str:
    return "(not given)" if value is None else shortened(json.dumps(value, ensure_ascii=False), _SHOWN)


@dataclass
class _Parts:
    """Of one message, as it was sent."""

    text: list[str] = field(default_factory=list)
    media: list[tuple[int, str]] = field(default_factory=list)  # how many texts stand before each, and its digest
    ids: list[Any] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    other: Json = field(default_factory=dict)

    def take(self, value: Any, key: str = "", *, in_a_call: bool = False) -> "_Parts":
        if value in (None, "", [], {}) or key in ("cache_control", "type"):  # Anthropic's mark moves with each request
            return self
        if key == "images" or (isinstance(value, dict) and any(each in str(value.get("type")) for each in _MEDIA)):
            plain = (
                {name: each for name, each in value.items() if name != "cache_control"} if key != "images" else value
            )
            self.media.append((len(self.text), digests.of_data(plain)))
        elif key in ("arguments", "input"):
            self.arguments.append(value if isinstance(value, str) else json.dumps(value))
        elif key in _ID_KEYS or (key == "id" and in_a_call):
            self.ids.append(value)
        elif isinstance(value, dict):
            is_call = key == "tool_calls" or value.get("type") in _CALL_TYPES
            for name in sorted(value):
                self.take(value[name], name, in_a_call=is_call)
        elif isinstance(value, list):
            for each in value:
                self.take(each, key)
        elif key in _TEXT_KEYS and isinstance(value, str):
            self.text.append(value)
        else:
            self.other.setdefault(key, []).append(value)
        return self


def _beside_text(before: Body, now: Body, *, read_alike: bool) -> Iterator[Difference]:
    """Up to the first message whose text differs, since all after it may have moved.

    `read_alike` says that the texts which turncheck reads are the same.
    """
    for number, (was, other) in enumerate(zip(_messages(before), _messages(now), strict=False), 1):
        if was == other:
            continue
        old, new, what = _Parts().take(was), _Parts().take(other), f"message {number}"
        if old.other.get("role") != new.other.get("role") and old.text != new.text and not read_alike:
            return
        if old.media != new.media:
            fewer = len(old.media) - len(new.media)
            how = "another one" if not fewer else "gone" if fewer > 0 else "new"
            yield Difference(Change.MEDIA, f"an image or other attachment of {what} is {how}")
            return
        if "\n".join(old.text) != "\n".join(new.text):
            if read_alike:
                yield Difference(Change.OTHER_FIELD, f"a text in {what}, whose effect is not known", is_certain=False)
            return
        if old.ids != new.ids:
            shown = _shown(old.ids), _shown(new.ids)
            yield Difference(Change.CALL_ID, f"{what}, which is a miss where the template prints ids", *shown, False)
        elif old.arguments != new.arguments:
            where = f"the arguments in {what}, which is a miss where the template prints them as they are"
            if list(map(_without_spelling, old.arguments)) == list(map(_without_spelling, new.arguments)):
                yield Difference(Change.EDITED, where, _shown(old.arguments), _shown(new.arguments), False)
        elif key := next((key for key in {**old.other, **new.other} if old.other.get(key) != new.other.get(key)), None):
            where = f"`{shortened(key, _SHOWN)}` in {what}, whose effect is not known"
            yield Difference(Change.OTHER_FIELD, where, _shown(old.other.get(key)), _shown(new.other.get(key)), False)
        else:
            continue
        return


def _messages(body: Body) -> list[Any]:
    sent = body.raw.get("input" if body.api == "responses" else "messages")
    return sent if isinstance(sent, list) else []


def _without_spelling(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments))
    except (ValueError, RecursionError):
        return arguments


def _in_other_tool_fields(before: Body, now: Body, with_names: bool) -> Iterator[Difference]:
    """For tools whose names, descriptions and parameters are the same."""
    was, are = (
        [{key: value for key, value in tool.items() if key != "cache_control"} for tool in each.raw.get("tools") or []]
        for each in (before, now)
    )
    if was != are:
        index = next(
            (index for index, (a, b) in enumerate(zip(was, are, strict=False)) if a != b), min(len(was), len(are))
        )
        yield Difference(
            Change.TOOLS,
            f"{_tool(before, now, index, with_names)}, in a part that the template may print",
            is_certain=False,
        )
