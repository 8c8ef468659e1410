"""Chat completions, completions and the Responses API, as the `openai` package reads them."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from openai import omit
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.lib.streaming.responses import ResponseStreamState
from openai.types import Completion, ErrorObject
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent

from turncheck.apis.base import Json
from turncheck.checks.codes import Code
from turncheck.checks.contract.reading import Exchange, Reading, by_type, known_events
from turncheck.checks.reply import parsed_arguments

_EVENTS = by_type(ResponseStreamEvent)
_TEXTS = ("content", "reasoning_content")
_TO_THE_CANDIDATES = ("choices", "logprobs", "content", "top_logprobs")
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_DELTAS = ("response.output_text.delta", "response.reasoning_text.delta", "response.function_call_arguments.delta")


def read(api: str, exchange: Exchange, reading: Reading) -> None:
    error = next((each["error"] for each in exchange.documents if each.get("error")), None)
    if exchange.is_refused or error:
        reading.expect(isinstance(error, dict), "a refusal has no object `error`")
        if isinstance(error, dict):
            reading.validate(ErrorObject, error, "the error", is_read=False)
        return
    with reading.client("openai"):
        {"chat": _chat, "completions": _completions, "responses": _responses}[api](exchange, reading)


def _chat(exchange: Exchange, reading: Reading) -> None:
    model, name = (ChatCompletionChunk, "a chunk") if exchange.is_stream else (ChatCompletion, "the response")
    for each in {_form(each): each for each in exchange.documents}.values():
        reading.validate(model, _with_one_candidate(each), name)
    _of_all_choices(exchange, reading)
    completion = _streamed_chat(exchange, reading) if exchange.is_stream else exchange.documents[0]
    reading.answer = _counts(completion.get("usage"), "prompt_tokens", "completion_tokens")
    for number, choice in enumerate(completion.get("choices") or [], 1):
        message = choice.get("message") or {}
        functions = [each.get("function") or {} for each in message.get("tool_calls") or []]
        reading.answer |= {f"`{key}` of choice {number}": message.get(key) or "" for key in _TEXTS} | {
            f"the calls of choice {number}": list(map(_call, functions)),
            f"the finish reason of choice {number}": choice.get("finish_reason"),
        }
    if len(completion.get("choices") or []) > 1:  # llama-server counts one choice, and which one depends on the form
        reading.answer.pop("`completion_tokens`", None)


def _form(chunk: Json) -> Hashable:
    """It is the same for chunks that only go on with a choice's text, so that one is validated for all."""
    match chunk.get("choices"):
        case [{"index": int(index), "finish_reason": None, "delta": dict(delta)} as choice] if _is_text(delta):
            return index, *((key, type(value)) for each in (chunk, choice, delta) for key, value in each.items())
    return id(chunk)


def _with_one_candidate(value: Any, key: str = "") -> Any:
    """Tokens and their candidates are nearly all of a response's bytes, and each has the form of the first."""
    if isinstance(value, dict):
        return {
            name: _with_one_candidate(each, name) if name in _TO_THE_CANDIDATES else each
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [_with_one_candidate(each) for each in (value if key == "choices" else value[:1])]
    return value


def _streamed_chat(exchange: Exchange, reading: Reading) -> Json:
    chunks, state = _with_text_joined(_in_order(exchange.documents, reading)), ChatCompletionStreamState[Any]()
    for chunk in chunks:
        if chunk.get("object") == "chat.completion.chunk":  # the client skips any other
            state.handle_chunk(ChatCompletionChunk.model_construct(**chunk))
    completion: Json = state.current_completion_snapshot.to_dict(warnings=False)
    reading.validate(ChatCompletion, completion, "the completion that the stream adds up to")
    deltas = defaultdict(list)
    for choice in (choice for chunk in chunks for choice in chunk["choices"]):
        deltas[choice["index"]].append(choice["delta"])
    reading.require_sum(sorted(deltas), [each["index"] for each in completion["choices"]], "the client's choices")
    for choice in completion["choices"]:
        own, message = deltas[choice["index"]], choice["message"]
        for key in _TEXTS:
            text = "".join(each.get(key) or "" for each in own)
            reading.require_sum(text, message.get(key) or "", f"the client's `{key}`")
        ids = dict.fromkeys(call["id"] for each in own for call in each.get("tool_calls") or [] if call.get("id"))
        calls = message.get("tool_calls") or []
        reading.require_sum(list(ids), [each.get("id") for each in calls], "the client's calls, by their ids")
    if (exchange.request.get("stream_options") or {}).get("include_usage"):
        reading.expect(completion.get("usage"), "the stream does not end with the usage that was asked for")
    return completion


def _in_order(chunks: list[Json], reading: Reading) -> list[Json]:
    """The helper numbers the choices as they begin. It gets them sorted, so that this fault hides no other."""
    begun = list(dict.fromkeys(choice["index"] for chunk in chunks for choice in chunk["choices"]))
    if begun == sorted(begun):
        return chunks
    rule = "the choices do not begin in the order of their indexes, which the `openai` package cannot follow"
    reading.require(False, Code.CHOICES_OUT_OF_ORDER, rule, str(begun))
    return sorted(chunks, key=lambda chunk: min((each["index"] for each in chunk["choices"]), default=len(begun)))


def _with_text_joined(chunks: list[Json]) -> list[Json]:
    """The helper takes a millisecond a chunk. So a choice's run of plain text becomes one, without probabilities."""
    joined: list[Json] = []
    running: dict[Any, Json] = {}  # by choice, its last delta if that was plain text
    for chunk in chunks:
        choices = [each | {"delta": dict(each["delta"]), "logprobs": None} for each in chunk["choices"]]
        if len(choices) == 1 and not choices[0].get("finish_reason") and _is_text(delta := choices[0]["delta"]):
            last = running.get(choices[0].get("index"), {})
            if last.keys() == delta.keys() and not chunk.get("usage"):
                last |= {key: last[key] + text for key, text in delta.items()}
                continue
            running[choices[0].get("index")] = delta
        else:
            for each in choices:
                running.pop(each.get("index"), None)
        joined.append(chunk | {"choices": choices})
    return joined


def _is_text(delta: Json) -> bool:
    return all(key in _TEXTS and isinstance(text, str) for key, text in delta.items())


def _completions(exchange: Exchange, reading: Reading) -> None:
    for each in exchange.documents:
        reading.validate(Completion, each, "a chunk" if exchange.is_stream else "the response")
    _of_all_choices(exchange, reading)
    reading.answer = {}
    for document in exchange.documents:
        reading.answer |= _counts(document.get("usage"), "prompt_tokens")
        for choice in document.get("choices") or []:
            number = (choice.get("index") or 0) + 1
            text = f"the text of choice {number}"
            reading.answer[text] = reading.answer.get(text, "") + (choice.get("text") or "")
            reading.answer[f"the finish reason of choice {number}"] = choice.get("finish_reason")


def _of_all_choices(exchange: Exchange, reading: Reading) -> None:
    documents = exchange.documents
    usages = [each["usage"] for each in documents if isinstance(each.get("usage"), dict)]
    for usage in usages:
        reading.require_total(usage, "total_tokens", "prompt_tokens", "completion_tokens")
    choices = [choice for each in documents for choice in each.get("choices") or []]
    listed = [token for each in choices for token in (each.get("logprobs") or {}).get("content") or []]
    if listed and usages and isinstance(counted := usages[-1].get("completion_tokens"), int):
        texts = [
            (each.get("delta") or each.get("message") or {}).get("content") or each.get("text") for each in choices
        ]
        is_whole = sum(len(each.get("token") or "") for each in listed) >= sum(len(each or "") for each in texts)
        if is_whole or counted < len(listed):  # a list that leaves tokens out cannot show that the count is right
            rule = "`completion_tokens` is less than the tokens that the choices list"
            reading.expect(counted >= len(listed), rule, f"{counted:,}, against {len(listed):,}")
    if exchange.is_stream:
        reading.expect(all(each.get("id") == documents[0].get("id") for each in documents), "the chunks' ids differ")
    elif None not in (indexes := [each.get("index") for each in choices]):
        reading.expect(indexes == list(range(len(choices))), "the choices are not in the order of their indexes")


def _responses(exchange: Exchange, reading: Reading) -> None:
    if exchange.is_stream:
        response = _streamed_response(exchange, reading)
    else:
        reading.validate(Response, response := exchange.documents[0], "the response")
    if response is None:
        return
    reading.require_total(response.get("usage"), "total_tokens", "input_tokens", "output_tokens")
    reading.answer = _counts(response.get("usage"), "input_tokens", "output_tokens") | {
        "the output": [
            _call(each) if each.get("type") == "function_call" else [each.get("type"), _text(each)]
            for each in response.get("output") or []
        ],
        "the status": response.get("status"),
    }


def _streamed_response(exchange: Exchange, reading: Reading) -> Json | None:
    """None: it does not end with a response, which other checks report."""
    state = ResponseStreamState[Any](input_tools=omit, text_format=omit)
    with reading.client("openai"):  # what follows is judged all the same
        for event in known_events(exchange, _EVENTS, reading):
            state.handle_event(event)
    of_kind = defaultdict(list)
    for each in exchange.documents:
        of_kind[each.get("type")].append(each)
    numbers = [each["sequence_number"] for each in exchange.documents if "sequence_number" in each]
    if len(numbers) > 1:
        reading.expect(numbers == sorted(set(numbers)), "the sequence numbers do not rise")
    response: Json | None = next((each["response"] for kind in _ENDS for each in of_kind[kind]), None)
    if response is None:
        return None
    output = response.get("output") or []
    deltas = [each for kind in _DELTAS for each in of_kind[kind]]
    for index, item in enumerate(output):
        kind = item.get("type")
        if kind in ("message", "reasoning", "function_call"):
            pieces = [each.get("delta") or "" for each in deltas if _is_about(each, item, index)]
            reading.require_sum("".join(pieces), _text(item), f"the final `{kind}` item")
        for each in of_kind["response.output_text.done"]:
            if kind == "message" and len(item.get("content") or []) == 1 and _is_about(each, item, index):
                reading.require_sum(_text(item), each.get("text"), "the text of `response.output_text.done`")
    for kind in ("response.output_item.added", "response.output_item.done"):
        items = [each.get("item") or {} for each in of_kind[kind]]
        are_all_there = sorted(map(_identity, items)) == sorted(map(_identity, output))
        reading.require(are_all_there, Code.STREAM_MISMATCH, f"the `{kind}` events are not of the final items")
    done = [_text(each.get("item") or {}) for each in of_kind["response.output_item.done"]]
    if len(done) == len(output):
        reading.require_sum(sorted(map(_text, output)), sorted(done), "the items of `response.output_item.done`")
    for event in (each for each in exchange.documents if "item_id" in each and "output_index" in each):
        ids = [each.get("id") for each in output[event["output_index"] :][:1]]
        reading.expect(ids == [event["item_id"]], "an event's `item_id` is not that of the item at its `output_index`")
    return response


def _is_about(event: Json, item: Json, index: int) -> bool:
    """The client goes by the index."""
    if "output_index" in event:
        return bool(event["output_index"] == index)
    return event.get("item_id") in (item.get("id"), item.get("call_id"))


def _identity(item: Json) -> list[str]:
    return [str(item.get(key)) for key in ("type", "id", "call_id", "name")]


def _text(item: Json) -> str:
    text: str = item.get("arguments") or "".join(part.get("text") or "" for part in item.get("content") or [])
    return text


def _call(function: Json) -> list[Any]:
    return [function.get("name"), parsed_arguments(function.get("arguments"))]


def _counts(usage: Any, *keys: str) -> Json:
    return {f"`{key}`": usage[key] for key in keys if isinstance(usage, dict) and key in usage}
