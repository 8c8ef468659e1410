import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from turncheck.checks.codes import Code
from turncheck.checks.contrast import first_difference
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.checks.pair.evidence import PairEvidence
from turncheck.history import Request
from turncheck.system.printable import shortened

LEAST_TEXT = 4  # characters; anything shorter may be a template's own by chance


def check(pair: PairEvidence) -> Judgement | None:
    """The same request becomes the same tokens."""
    before, after = pair.before, pair.after
    if pair.same_prompt:
        return PASS
    if pair.same_prompt is None:
        return unknown("the prompts' tokens were not recorded") if pair.both_answered else None
    lengths = f"the prompt has {after.turn.length:,} tokens, and had {before.turn.length:,}"
    was, now = before.history.tokens_of(before.turn), after.history.tokens_of(after.turn)
    if not (was and now):
        return fail(Code.OTHER_PROMPT, lengths)
    where = first_difference(before.history, was, after.history, now)
    if lost := _lost_text(after.turn.request, before.history.text_of(was), after.history.text_of(now)):
        return fail(Code.TEXT_LOST, f"{lost} has gone from the prompt; {lengths}; {where}")
    return fail(Code.OTHER_PROMPT, f"{lengths}; {where}")


def _lost_text(request: Request, was: str, now: str) -> str | None:
    sent = [(what, text.strip()) for what, text in _texts(request.body) if len(text.strip()) >= LEAST_TEXT]
    times = Counter(text for _, text in sent)
    for what, text in sent:
        if now.count(text) < min(was.count(text), times[text]):
            return f"{what} ({shortened(text, 40)!r})"
    return None


def _texts(body: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """What the client wrote, and where."""
    yield from (("the prompt's text", text) for text in _strings(body.get("prompt")))
    for tool in body.get("tools", []):
        function = tool["function"]
        yield from ((f"a part of the tool {function['name']}", text) for text in _strings(function))
    for number, message in enumerate(body.get("messages", []), 1):
        where = f"message {number}, the {message['role']}'s"
        yield from ((f"the text of {where}", text) for text in _strings(message.get("content")))
        yield from ((f"the reasoning of {where}", text) for text in _strings(message.get("reasoning_content")))
        for call in message.get("tool_calls") or []:
            written = [call["function"]["name"], _arguments(call["function"].get("arguments"))]
            yield from ((f"a call of {where}", text) for text in _strings(written))


def _arguments(written: Any) -> Any:
    """A reporter's request may hold anything here."""
    try:
        return json.loads(written)
    except (TypeError, ValueError, RecursionError):
        return written


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        # A schema's `type` is a keyword that templates spell in their own ways.
        yield from _strings([each for key, each in value.items() if key != "type"])
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)
