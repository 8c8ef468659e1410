"""Whether a live server's template rewrites history, where, and which of its options keeps the prefix.

`examine` tries conversations of its own. `remedy_for` judges two requests that a client really sent.
"""

import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from jinja2 import nodes

from turncheck.runtimes.llama_cpp.templates import conversations, lines
from turncheck.runtimes.llama_cpp.templates.conversations import Situation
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
from turncheck.runtimes.templates import Body, Line, Option, Place
from turncheck.system.printable import excerpt

_TIME_OF_DAY = re.compile(r"""strftime_now\(\s*["'][^"']*%-?[HIMSTRXcrs]""")
_OF_THINKING = re.compile("think|thought|reason", re.IGNORECASE)
SHOWN = 60  # characters on each side of a divergence


@dataclass(frozen=True)
class Divergence:
    """Where a prompt leaves what the request before it put in the cache."""

    place: Place
    shared: str  # the text just before
    was: str
    now: str
    characters_kept: int
    tokens_lost: int  # from there to the end of the last reply, which an attention model processes again
    lines: list[Line]


@dataclass(frozen=True)
class Trial:
    situation: Situation
    divergence: Divergence | None = None
    refusal: str | None = None  # why the server would not render it


@dataclass(frozen=True)
class Rewriting:
    trials: list[Trial]
    takes_tools: bool
    option: Option | None = None  # with it, no trial diverges
    option_needs: Literal["thinking", "reasoning"] | None = None  # except those without that
    tells_time: bool = False  # it may put the time of day in the prompt

    @property
    def rewrites(self) -> list[Trial]:
        return [each for each in self.trials if each.divergence]

    @property
    def rewrites_history(self) -> bool | None:
        """None if no trial diverges and some could not be made."""
        if self.rewrites:
            return True
        return None if self.tells_time or any(each.refusal for each in self.trials) else False


def examine(renderer: Renderer) -> Rewriting:
    """Raises `BrokenEnvironment` if the server stops answering."""
    tools = takes_tools(renderer)
    tried = conversations.situations(with_tools=tools)
    tried = [each for each in tried if each.when != "thinking-off" or _has_thinking_off(renderer, each.earlier)]
    if _TIME_OF_DAY.search(renderer.source):
        return Rewriting(_a_second_apart(renderer, tried), tools, tells_time=True)
    trials = [_trial(renderer, each) for each in tried]
    # Those that diverge come first, since most options fail on them.
    made = [each for each in sorted(trials, key=lambda each: not each.divergence) if not each.refusal]

    def option_among(chosen: list[Trial]) -> Option | None:
        if not any(each.divergence for each in chosen):
            return None
        return _first_option(renderer, lambda option: _all_keep(renderer, [each.situation for each in chosen], option))

    if option := option_among(made):
        return Rewriting(trials, tools, option)
    if option := option_among([each for each in made if each.situation.when != "thinking-off"]):
        return Rewriting(trials, tools, option, "thinking")
    option = option_among([each for each in made if each.situation.reasoning_sent])
    return Rewriting(trials, tools, option, "reasoning" if option else None)


def divergence(renderer: Renderer, earlier: Body, later: Body) -> Divergence | None:
    """`later` is `earlier` with the assistant's reply and more added. Raises `Refused` if either cannot be rendered.

    A reply that comes back without its reasoning cannot match the cache, through no fault of the template. So there,
    only a change to earlier turns counts.
    """
    found = _diverged(renderer, earlier, later)
    if found is None:
        return None
    place, held, at = found
    new = renderer.prompt(later)
    end = max(_end_of(_reply_in(earlier, later), new), at + 1)
    kept = renderer.count(new[:at])
    lost = max(renderer.count(new[:end]) - kept, 1)
    shared, was, now = excerpt(new, max(0, at - SHOWN), at), excerpt(held, at, at + SHOWN), excerpt(new, at, at + SHOWN)
    return Divergence(place, shared, was, now, at, lost, _lines(renderer, earlier, later))


def option_for(renderer: Renderer, earlier: Body, later: Body) -> Option | None:
    """The `chat_template_kwargs` with which these two requests, which diverge, no longer do."""
    return _first_option(renderer, lambda option: _keeps(renderer, earlier, later, option))


def takes_tools(renderer: Renderer) -> bool:
    """Whether a call in the history reaches the prompt. If the server refuses one, whether the tools do."""
    loop = next(each for each in conversations.situations(with_tools=True) if each.when == "tool-loop")
    if (prompt := renderer.prompt_or_none(loop.requests[1])) is not None:
        return _last_words(loop.requests[1]["messages"][-2]) in prompt
    first = renderer.prompt_or_none(loop.requests[0])
    return "tool_calls" in renderer.source if first is None else conversations.TOOL in first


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
        for variant in conversations.variants(situation):
            if found := divergence(renderer, variant.earlier, variant.later):
                return Trial(variant, found)
        if situation.later["messages"][-1]["content"] not in renderer.prompt(situation.later):
            return Trial(situation, refusal="the template leaves the last message out of the prompt")
        return Trial(situation)
    except Refused as refusal:
        return Trial(situation, refusal=str(refusal))


def _diverged(renderer: Renderer, earlier: Body, later: Body) -> tuple[Place, str, int] | None:
    """The place, what the cache held, and the character at which the new prompt leaves it."""
    old, new = renderer.prompt(earlier), renderer.prompt(later)
    at = common_length(old, new)
    if at < len(old):
        turns_end = common_length(old, renderer.prompt(without_generation_prompt(earlier)))
        if at < turns_end:
            return "earlier-turns", old, at
        if not _OF_THINKING.search(old, turns_end) or _has_thinking_off(renderer, earlier):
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


def _has_thinking_off(renderer: Renderer, body: Body) -> bool:
    """A template that has no such switch leaves the model to think all the same."""
    bodies = body, with_options(body, {"enable_thinking": True}), body  # twice, since it may print a clock that ticks
    off, on, off_again = (renderer.afresh().prompt_or_none(each) for each in bodies)
    return on not in (off, off_again)


def _lines(renderer: Renderer, earlier: Body, later: Body) -> list[Line]:
    """Those that wrote what the cache held at the divergence, or else what stands there now."""
    if (found := _diverged(renderer, earlier, later)) is None:
        return []
    place, held, at = found
    opens_a_reply = place == "last-reply" and at < len(renderer.prompt(earlier))
    was = lines.writing(renderer.source, held, at, opens_a_reply=opens_a_reply)
    return was or lines.writing(renderer.source, renderer.prompt(later), at, opens_a_reply=False)


def _shows_reasoning(renderer: Renderer, like: Body) -> bool:
    """A template that never does is taken for that of a model that does not reason."""
    chat, loop, *_ = conversations.situations(with_tools=True)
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
    return next(filter(works, _options_to_try(renderer.source)), None)


def _all_keep(renderer: Renderer, tried: list[Situation], option: Option) -> bool:
    widened = (variant for each in tried for variant in conversations.variants(each))
    return all(_keeps(renderer, each.earlier, each.later, option) for each in widened)


def _keeps(renderer: Renderer, earlier: Body, later: Body, option: Option) -> bool:
    """An option that keeps the prefix by leaving out a part of the conversation is no remedy."""
    try:
        if _diverged(renderer, with_options(earlier, option), with_options(later, option)):
            return False
        plain, changed = renderer.prompt(later), renderer.prompt(with_options(later, option))
        if _shows_reasoning(renderer, later) and not _shows_reasoning(renderer, with_options(later, option)):
            return False
    except Refused:
        return False
    texts = [each["content"] for each in later["messages"] if isinstance(each.get("content"), str)]
    return all(text in changed for text in texts if text in plain)


MAX_OPTIONS = 120
# The server or Jinja supplies these, and the client decides on thinking.
_SUPPLIED = frozenset(
    "messages tools documents bos_token eos_token add_generation_prompt raise_exception strftime_now namespace "
    "enable_thinking range dict loop caller varargs kwargs".split()
)
# Newer servers translate this one into whatever the template calls it.
_SERVERS_OWN = "preserve_reasoning"
_LIKELY = re.compile("preserv|keep|clear|drop|trunc|strip|histor|past", re.IGNORECASE)


def _options_to_try(source: str) -> list[Option]:
    """The likeliest first."""
    if tree := lines.parsed(source):
        names = sorted(_option_names(tree), key=lambda name: (not _LIKELY.search(name), name))
        found: list[Option] = [{name: value} for name in names for value in _option_values(tree, name)]
    else:
        found = [{name: value} for name in _likely_words(source) for value in (True, False)]
    return [*found[:MAX_OPTIONS], {_SERVERS_OWN: True}]


def as_flag(option: Option) -> str:
    """How llama-server takes it for every request."""
    return f"--chat-template-kwargs '{json.dumps(option)}'"


def _option_names(tree: nodes.Template) -> set[str]:
    """Names that are read and never set, or whose absence the template provides for."""
    names = list(tree.find_all(nodes.Name))
    read = {each.name for each in names if each.ctx == "load"}
    own = {each.name for each in names if each.ctx != "load"} | {each.name for each in tree.find_all(nodes.Macro)}
    guards = [each for each in tree.find_all(nodes.Test) if each.name in ("defined", "undefined", "none")]
    defaults = [each for each in tree.find_all(nodes.Filter) if each.name in ("default", "d")]
    optional = {each.node.name for each in (*guards, *defaults) if isinstance(each.node, nodes.Name)}
    return ((read - own) | optional) - _SUPPLIED


def _option_values(tree: nodes.Template, name: str) -> Iterator[bool | str]:
    yield from (True, False)
    compared = [each for each in tree.find_all(nodes.Compare) if getattr(each.expr, "name", None) == name]
    constants = [constant.value for each in compared for constant in each.find_all(nodes.Const)]
    yield from dict.fromkeys(each for each in constants if isinstance(each, str))


def _likely_words(source: str) -> list[str]:
    return sorted({word for word in re.findall(r"[A-Za-z_]\w*", source) if _LIKELY.search(word)})


def remedy_for(renderer: Renderer, earlier: Body, later: Body) -> str:
    """For two requests whose prompts diverge, though the later only appends."""
    try:
        return remedy_with(option_for(renderer, earlier, later), _lines(renderer, earlier, later))
    except Refused:
        return remedy_with(None, [])


def remedy_with(option: Option | None, causes: list[Line]) -> str:
    if option:
        return f"start llama-server with {as_flag(option)}"
    mend = f"use a copy that writes the text of line {causes[-1].number} always or never" if causes else "use another"
    return f"no option of this template keeps earlier turns; {mend} (`--chat-template-file`)"
