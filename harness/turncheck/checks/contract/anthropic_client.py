"""The Messages API, as the `anthropic` package reads it."""

from typing import Any, cast

from anthropic import not_given
from anthropic.lib.streaming import MessageStream
from anthropic.types import ErrorResponse, Message, RawMessageStreamEvent

from turncheck.apis.base import Json
from turncheck.checks.codes import Code
from turncheck.checks.contract.reading import Exchange, Reading, by_type, known_events
from turncheck.checks.reply import parsed_arguments

_EVENTS = by_type(RawMessageStreamEvent)
_UNNAMED = "message"  # the client skips such an event
_TEXTS = {"text_delta": "text", "thinking_delta": "thinking"}
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def read(api: str, exchange: Exchange, reading: Reading) -> None:
    error = next((each.data for each in exchange.events if each.name == "error" or each.data.get("error")), None)
    if exchange.is_refused or error:
        reading.validate(ErrorResponse, error or exchange.documents[-1], "the error", is_read=False)
        if exchange.is_stream:
            is_raised = any(each.name in ("error", None) for each in exchange.events)
            reading.expect(is_raised, "a stream's error is not an `error` event, so that the client does not raise it")
        return
    with reading.client("anthropic"):
        if exchange.is_stream:
            message = _streamed(exchange, reading)
        else:
            reading.validate(Message, message := exchange.documents[0], "the response")
        usage = message.get("usage") or {}
        is_cut_off = message.get("stop_reason") == "max_tokens"  # the client completes what it has of a call's input
        keys = ("type", "text", "thinking", "name", *(() if is_cut_off else ("input",)))
        reading.answer = {
            "the content": [{key: each[key] for key in keys if key in each} for each in message.get("content") or []],
            "`stop_reason`": message.get("stop_reason"),
            "`stop_sequence`": message.get("stop_sequence"),
            "the sum of the input tokens": sum(usage.get(key) or 0 for key in _INPUT_COUNTS),
            "`output_tokens`": usage.get("output_tokens"),
        }


def _streamed(exchange: Exchange, reading: Reading) -> Json:
    are_named = all(each.name != _UNNAMED for each in exchange.events if each.data.get("type") in _EVENTS)
    reading.require(are_named, Code.BREAKS_CLIENT, "an event has no name, so that the `anthropic` package skips it")
    events = known_events(exchange, _EVENTS, reading)
    _of_the_blocks(exchange.documents, reading)
    stream = MessageStream[Any](cast(Any, _Events(events)), not_given)
    message: Json = stream.get_final_message().to_dict(warnings=False)
    reading.validate(Message, message, "the message that the stream adds up to")
    deltas = [each for each in exchange.documents if each.get("type") == "content_block_delta"]
    for kind, key in _TEXTS.items():
        pieces = [each["delta"][key] for each in deltas if each["delta"]["type"] == kind]
        whole = "".join(each.get(key) or "" for each in message["content"])
        reading.require_sum(_begun(exchange, key) + "".join(pieces), whole, f"the client's `{key}`")
    if message.get("stop_reason") != "max_tokens":
        for index, block in enumerate(message["content"]):
            written = "".join(each["delta"].get("partial_json", "") for each in deltas if each["index"] == index)
            if written:
                reading.require_sum(parsed_arguments(written), block.get("input"), "the client's `input`")
    return message


class _Events(list[Any]):
    """Stands for the client's stream, which the helper may set attributes on."""


def _begun(exchange: Exchange, key: str) -> str:
    return "".join((each.get("content_block") or {}).get(key) or "" for each in exchange.documents)


def _of_the_blocks(events: list[Json], reading: Reading) -> None:
    """The helper takes these for granted. It hands a finished block to the program only at its stop."""
    started, unfinished = 0, set[Any]()
    for event in events:
        kind, index = event.get("type"), event.get("index")
        if kind == "content_block_start":
            reading.require(index == started, Code.STREAM_MISMATCH, "the blocks do not start in the order of `index`")
            if started:
                reading.expect(not unfinished, "a block starts before the last one has stopped")
            started += 1
            unfinished.add(index)
        elif kind in ("content_block_delta", "content_block_stop"):
            reading.require(index in unfinished, Code.STREAM_MISMATCH, f"a `{kind}` event is of no open block")
            unfinished -= {index} if kind == "content_block_stop" else set()
    reading.require(not unfinished, Code.STREAM_MISMATCH, "a block has no `content_block_stop` event")
