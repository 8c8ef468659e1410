"""Whether a live server's template rewrites history, where, and which of its options keeps the prefix.

`examine` tries conversations of its own. `parting` and `option_for` judge two requests that a client really sent.
"""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from turncheck.runtimes.llama_cpp.templates import options, situations
from turncheck.runtimes.llama_cpp.templates.renderer import (
    OPEN_THOUGHT,
    Message,
    Refused,
    Renderer,
    common_length,
    with_messages,
    with_options,
    without_generation_prompt,
)
from turncheck.runtimes.llama_cpp.templates.situations import Situation
from turncheck.runtimes.templates import Body, Option, Place
from turncheck.system.printable import excerpt

_TIME_OF_DAY = re.compile(r"""strftime_now\(\s*["'][^"']*%-?[HIMSTRXcrs]""")
_OF_THINKING = re.compile("think|thought|reason", re.IGNORECASE)
SHOWN = 60  # characters on each side of a parting


@dataclass(frozen=True)
class Parting:
    """Where a prompt leaves what the request before it put in the cache."""

    place: Place
    shared: str  # the text just before
    was: str
    now: str
    characters_kept: int
    tokens_lost: int  # from there to the end of the last reply, which an attention model processes again


@dataclass(frozen=True)
class Trial:
    situation: Situation
    parting: Parting | None = None
    refusal: str | None = None  # why the server would not render it


@dataclass(frozen=True)
class Rewriting:
    trials: list[Trial]
    takes_tools: bool
    option: Option | None  # with it, no trial parts
    partial_option: Option | None = None  # failing that: with it, none parts if the client sends reasoning back
    tells_time: bool = False  # it may put the time of day in the prompt

    @property
    def rewrites(self) -> list[Trial]:
        return [each for each in self.trials if each.parting]

    @property
    def rewrites_history(self) -> bool | None:
        """None if no trial parts and some could not be made."""
        if self.rewrites:
            return True
        return None if self.tells_time or any(each.refusal for each in self.trials) else False


def examine(renderer: Renderer) -> Rewriting:
    """Raises `BrokenEnvironment` if the server stops answering."""
    tools = takes_tools(renderer)
    tried = situations.situations(with_tools=tools)
    if _TIME_OF_DAY.search(renderer.source):
        return Rewriting(_a_second_apart(renderer, tried), tools, None, tells_time=True)
    trials = [_trial(renderer, each) for each in tried]
    # Those that part come first, since most options fail on them.
    made = [each.situation for each in sorted(trials, key=lambda each: not each.parting) if not each.refusal]
    if not any(each.parting for each in trials):
        return Rewriting(trials, tools, None)
    if option := _first_option(renderer, lambda option: _all_keep(renderer, made, option)):
        return Rewriting(trials, tools, option)
    sent = [each for each in made if each.reasoning_sent]
    if _all_keep(renderer, sent, {}):
        return Rewriting(trials, tools, None)
    return Rewriting(trials, tools, None, _first_option(renderer, lambda option: _all_keep(renderer, sent, option)))


def parting(renderer: Renderer, earlier: Body, later: Body) -> Parting | None:
    """`later` is `earlier` with the assistant's reply and more added. Raises `Refused` if either cannot be rendered.

    A reply that comes back without its reasoning cannot match the cache, through no fault of the template. So there,
    only a change to earlier turns counts.
    """
    found = _parted(renderer, earlier, later)
    if found is None:
        return None
    place, held, at = found
    new = renderer.prompt(later)
    end = max(_end_of(_reply_in(earlier, later), new), at + 1)
    kept = renderer.count(new[:at])
    lost = max(renderer.count(new[:end]) - kept, 1)
    shared, was, now = excerpt(new, max(0, at - SHOWN), at), excerpt(held, at, at + SHOWN), excerpt(new, at, at + SHOWN)
    return Parting(place, shared, was, now, at, lost)


def option_for(renderer: Renderer, earlier: Body, later: Body) -> Option | None:
    """The `chat_template_kwargs` with which these two requests, which part, no longer do."""
    return _first_option(renderer, lambda option: _keeps(renderer, earlier, later, option))


def takes_tools(renderer: Renderer) -> bool:
    """Whether a call in the history reaches the prompt. If the server refuses one, whether the tools do."""
    loop = next(each for each in situations.situations(with_tools=True) if each.when == "tool-loop")
    if (prompt := renderer.prompt_or_none(loop.requests[1])) is not None:
        return _last_words(loop.requests[1]["messages"][-2]) in prompt
    first = renderer.prompt_or_none(loop.requests[0])
    return "tool_calls" in renderer.source if first is None else situations.TOOL in first


def _a_second_apart(renderer: Renderer, tried: list[Situation]) -> list[Trial]:
    """A renderer keeps its prompts. So each situation's own has the earlier request from before the wait."""
    renderers = [renderer.afresh() for _ in tried]
    for own, situation in zip(renderers, tried, strict=True):
        own.prompt_or_none(situation.earlier)
        own.prompt_or_none(without_generation_prompt(situation.earlier))
    time.sleep(1)
    return list(map(_trial, renderers, tried))


def _trial(renderer: Renderer, situation: Situation) -> Trial:
    try:
        for variant in situations.variants(situation):
            if found := parting(renderer, variant.earlier, variant.later):
                return Trial(variant, found)
        if situation.later["messages"][-1]["content"] not in renderer.prompt(situation.later):
            return Trial(situation, refusal="the template leaves the last message out of the prompt")
        return Trial(situation)
    except Refused as refusal:
        return Trial(situation, refusal=str(refusal))


def _parted(renderer: Renderer, earlier: Body, later: Body) -> tuple[Place, str, int] | None:
    """The place, what the cache held, and the character at which the new prompt leaves it."""
    old, new = renderer.prompt(earlier), renderer.prompt(later)
    at = common_length(old, new)
    if at < len(old):
        turns_end = common_length(old, renderer.prompt(without_generation_prompt(earlier)))
        if at < turns_end:
            return "earlier-turns", old, at
        if not _OF_THINKING.search(old, turns_end):
            return "last-reply", old, at
    reply = _reply_in(earlier, later)
    thought = reply.get("reasoning_content")
    if not thought:
        return None
    if at < len(old):
        return "last-reply", old + thought, at
    if thought.strip() in new[at:] or not (OPEN_THOUGHT.search(old) or _shows_reasoning(renderer, earlier)):
        return None
    written = renderer.prompt_or_none(without_generation_prompt(with_messages(earlier, [reply]))) or ""
    held = written if written.startswith(old) and thought.strip() in written[at:] else old + thought
    return "last-reply", held, common_length(held, new)


def _shows_reasoning(renderer: Renderer, like: Body) -> bool:
    """A template that never does is taken for that of a model that does not reason."""
    chat, loop, *_ = situations.situations(with_tools=True)
    settings = like.get("chat_template_kwargs") or {}
    as_last = without_generation_prompt(with_messages(chat.earlier, [chat.reply]))
    return any(
        situation.reply["reasoning_content"] in (renderer.prompt_or_none(with_options(body, settings)) or "")
        for situation, body in ((loop, loop.later), (chat, as_last))
    )


def _reply_in(earlier: Body, later: Body) -> Message:
    added = later["messages"][len(earlier["messages"]) :]
    return dict(added[0]) if added and added[0].get("role") == "assistant" else {}


def _last_words(reply: Message) -> str:
    """Some of the reply's end that any template spells as it is."""
    try:
        return str(list(json.loads(reply["tool_calls"][-1]["function"]["arguments"]).values())[-1])
    except (LookupError, ValueError, TypeError, AttributeError):
        content = reply.get("content")
        return content.strip()[-SHOWN:] if isinstance(content, str) else ""


def _end_of(reply: Message, prompt: str) -> int:
    """The prompt's end, if the reply cannot be found in it."""
    words = _last_words(reply)
    start = prompt.rfind(words) if words else -1
    return len(prompt) if start < 0 else start + len(words)


def _first_option(renderer: Renderer, works: Callable[[Option], bool]) -> Option | None:
    return next(filter(works, options.worth_trying(renderer.source)), None)


def _all_keep(renderer: Renderer, tried: list[Situation], option: Option) -> bool:
    widened = (variant for each in tried for variant in situations.variants(each))
    return all(_keeps(renderer, each.earlier, each.later, option) for each in widened)


def _keeps(renderer: Renderer, earlier: Body, later: Body, option: Option) -> bool:
    """An option that keeps the prefix by leaving out a part of the conversation is no remedy."""
    try:
        if _parted(renderer, with_options(earlier, option), with_options(later, option)):
            return False
        plain, changed = renderer.prompt(later), renderer.prompt(with_options(later, option))
        if _shows_reasoning(renderer, later) and not _shows_reasoning(renderer, with_options(later, option)):
            return False
    except Refused:
        return False
    texts = [each["content"] for each in later["messages"] if isinstance(each.get("content"), str)]
    return all(text in changed for text in texts if text in plain)
