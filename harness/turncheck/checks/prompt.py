"""Whether both sides make the same prompt of a request."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from turncheck.checks import reference
from turncheck.checks.assertions import Assertion
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.checks.reply import parsed_arguments, parting_point
from turncheck.system.printable import excerpt, shortened

AROUND = 24  # characters of an excerpt
_ROLES = ("system", "developer", "user", "assistant", "tool")  # any other is the user's own text
LEAST_TEXT = 4  # characters; anything shorter may be a template's own by chance


class Prompt(Check):
    name = "prompt"
    unexplained = frozenset({Code.OTHER_PROMPT})

    def compare(self, pair: PairEvidence) -> Judgement | None:
        """The same request becomes the same tokens."""
        before, after = pair.before, pair.after
        if pair.same_prompt:
            return PASS
        if pair.same_prompt is None:
            return unknown("the prompts' tokens were not recorded") if pair.both_answered else None
        lengths = f"the prompt has {after.turn.length:,} tokens, and had {before.turn.length:,}"
        was, now = before.history.tokens_of(before.turn), after.history.tokens_of(after.turn)
        assertions = [Assertion("prompt", "==", before.turn.length)]
        assertions += [Assertion("tokens", "==", [*was])] if was and min(was) >= 0 else []  # an image's are negative
        if not (was and now):
            return fail(Code.OTHER_PROMPT, lengths, assertions=assertions)
        at = parting_point(was, now)
        old, new = before.history.text_of(was), after.history.text_of(now)
        found = what_changed(pair, after.turn.request.body, old, new, f"{lengths}; they part at token {at + 1:,}")
        if old == new and at < min(len(was), len(now)):
            found = replace(found, excerpt=f"the same text has the ids {was[at]} and {now[at]}")
        return replace(found, assertions=tuple(assertions))


def what_changed(pair: PairEvidence, body: dict[str, Any], old: str, new: str, summary: str) -> Judgement:
    """For two prompts of one request."""
    quoted = _contrast(old, new)
    if lost := _lost_text(body, old, new):
        place, text = lost
        summary = f"{place} ({len(text):,} characters) has gone from the prompt; {summary}"
        return fail(Code.TEXT_LOST, summary, excerpt=f"{shortened(text, 40)!r} is gone; {quoted}")
    template = pair.before.history.conditions.template
    if template and template == pair.after.history.conditions.template:
        if _leaves(reference.renderings(template, body), old, new):
            return fail(Code.UNLIKE_JINJA, f"{summary}, where it was as Jinja renders the template", excerpt=quoted)
        is_shortened = old.startswith(new) and old[len(new) :].strip() and _wants_a_new_reply(body)
        if is_shortened and new in reference.renderings(template, body | {"add_generation_prompt": False}):
            return fail(Code.TEXT_LOST, f"the prompt no longer opens the reply; {summary}", excerpt=quoted)
    return fail(Code.OTHER_PROMPT, summary, excerpt=quoted)


def is_dropped(body: dict[str, Any], prompt: str) -> bool:
    """Whether a part of the last message is missing. A template may leave out reasoning, and earlier messages."""
    last = [{**each, "reasoning_content": None} for each in body.get("messages", [])[-1:]]
    texts = (text.strip() for _, text in _texts({"messages": last}))
    return any(len(each) >= LEAST_TEXT and each not in prompt for each in texts)


def _wants_a_new_reply(body: dict[str, Any]) -> bool:
    is_begun = any(each["role"] == "assistant" for each in body.get("messages", [])[-1:])
    return not is_begun and body.get("add_generation_prompt") is not False


def _leaves(renderings: Sequence[str], old: str, new: str) -> bool:
    """The first rendering that tells them apart decides. A server may differ from it elsewhere, if only by the date."""
    at = parting_point(old, new)

    def likeness(prompt: str, right: str) -> tuple[bool, bool]:
        return prompt == right, f"{prompt}\0"[max(0, at - AROUND) : at + AROUND] in f"{right}\0"

    both = ((likeness(old, each), likeness(new, each)) for each in renderings)
    return next((was > now for was, now in both if was != now), False)


def _contrast(old: str, new: str) -> str:
    at = parting_point(old, new)
    before, after = (excerpt(each, at, at + AROUND) for each in (old, new))
    return f"behind {excerpt(old, max(0, at - AROUND), at)!r}, before {before!r}, after {after!r}"


def _lost_text(body: dict[str, Any], was: str, now: str) -> tuple[str, str] | None:
    sent = [(what, text.strip()) for what, text in _texts(body) if len(text.strip()) >= LEAST_TEXT]
    times = Counter(text for _, text in sent)
    for what, text in sent:
        if now.count(text) < min(was.count(text), times[text]):
            return what, text
    return None


def _texts(body: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """What the client wrote, and where."""
    yield from (("the prompt's text", text) for text in _strings(body.get("prompt")))
    for number, tool in enumerate(body.get("tools") or [], 1):
        yield from ((f"a part of tool {number}", text) for text in _strings(tool.get("function")))
    for number, message in enumerate(body.get("messages", []), 1):
        where = f"message {number}, the {message['role']}'s" if message["role"] in _ROLES else f"message {number}"
        yield from ((f"the text of {where}", text) for text in _strings(message.get("content")))
        yield from ((f"the reasoning of {where}", text) for text in _strings(message.get("reasoning_content")))
        for call in message.get("tool_calls") or []:
            written = [call["function"]["name"], parsed_arguments(call["function"].get("arguments"))]
            yield from ((f"a call of {where}", text) for text in _strings(written))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        # A schema's `type` is a keyword that templates spell in their own ways.
        yield from _strings([each for key, each in value.items() if key != "type"])
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)
