"""Works out what a model of a template would write, from how the template renders its replies in a history."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from turncheck.history.scripts import Cue
from turncheck.runtimes.llama_cpp.models.canned_replies import MARKER
from turncheck.runtimes.llama_cpp.templates import cues
from turncheck.runtimes.llama_cpp.templates.cues import QUESTION, RESULT, THOUGHT, Tools
from turncheck.runtimes.llama_cpp.templates.renderer import (
    OPEN_THOUGHT,
    Message,
    Renderer,
    common_length,
    with_messages,
    without_generation_prompt,
)

# For a template that offers tools and never spells a call. The server may have a parser of its own for it.
COMMON_CALLS = (
    '<tool_call>\n{"name": "lookup", "arguments": {"q": "7"}}\n</tool_call>',
    '<|tool_call_start|>[lookup(q="7")]<|tool_call_end|>',
)
_MOST_DRAFTS = 8  # of one spelling
_LONGEST_OPENER, _LONGEST_TURN = 60, 8000  # characters


@dataclass(frozen=True)
class Drafter:
    """Its server must not continue a last assistant message: see --no-prefill-assistant."""

    renderer: Renderer
    tools: Tools = ()

    def drafts(self, cue: Cue) -> list[str]:
        """The likeliest first."""
        if self.renderer.prompt_or_none(cues.request(cue, self.tools)) is None:
            return []
        spellings = [
            [body for turn in self._without_endings(cue, whole) for body in _bodies(self.opening(cue), turn)]
            for whole in self._turns(cue)
        ]
        found = [each for spelling in spellings for each in spelling[:_MOST_DRAFTS] if _last_words(cue) in each]
        # Jinja prints Python's spelling, which a model need not share.
        found[1:1] = [each.replace("True", "true") for each in found[:1]]
        if cue.after == "tool":  # some templates render a second round more carelessly than a first
            found += self.drafts(replace(cue, after="user"))
        return list(dict.fromkeys(found))

    def opening(self, cue: Cue) -> str:
        """All that the prompt has after the last message's text."""
        return self._rendered(cue, [])

    def opener(self, cue: Cue) -> str:
        """The end of the generation prompt that the history does not keep, once the user has spoken again."""
        asked, turn = self.opening(cue), self._rendered(cue, [cues.reply(cue), {"role": "user", "content": "Thanks."}])
        tail = asked[_shared_length(asked, turn) :]
        return tail if MARKER.match(tail) and len(tail) <= _LONGEST_OPENER else ""

    def _rendered(self, cue: Cue, added: list[Message]) -> str:
        body = with_messages(cues.request(cue, self.tools), added)
        is_closed = body["messages"][-1]["role"] == "assistant"
        prompt = self.renderer.prompt_or_none(without_generation_prompt(body) if is_closed else body) or ""
        return prompt.rpartition(RESULT if cue.after == "tool" and RESULT in prompt else QUESTION)[2]

    def _turns(self, cue: Cue) -> list[str]:
        """The reply as the history spells it, with all that stands between it and the message before."""
        reply = cues.reply(cue)
        replies = [reply | {"reasoning_content": THOUGHT}, reply] if cue.thinking else [reply]
        turns = dict.fromkeys(self._rendered(cue, [each]) for each in replies)
        return [each for each in turns if _last_words(cue) in each and len(each) <= _LONGEST_TURN]

    def _without_endings(self, cue: Cue, turn: str) -> list[str]:
        """The token that ends a turn is not the parser's to read. It is likely where answers and calls agree again."""
        other = replace(cue, calls=() if cue.calls else cues.LOOKUP)
        counterpart = next(iter(self._turns(other)), "")
        said = turn.index(_last_words(cue)) + len(_last_words(cue))
        shared_from = len(turn) - common_length(turn[::-1], counterpart[::-1])
        markers = [each.start() for each in MARKER.finditer(turn, said)]
        answer_ending = (counterpart.partition(cues.content(other))[2] if cue.calls else turn[said:]).strip()
        unshared = markers[-1] if markers and answer_ending else len(turn)
        likeliest = next((at for at in markers if at >= shared_from), unshared)
        earlier = [at for at in reversed(markers) if at < likeliest][:2]
        return [turn[:end] for end in dict.fromkeys([likeliest, *earlier, max(said, shared_from), said, len(turn)])]


def _last_words(cue: Cue) -> str:
    """What every draft must hold."""
    return cue.calls[-1].name if cue.calls else cues.content(cue)


def _shared_length(asked: str, turn: str) -> int:
    """Less the part of a marker."""
    at = common_length(asked, turn)
    markers = [marker for text in (asked, turn) for marker in MARKER.finditer(text)] if at < len(asked) else []
    return min([at, *(each.start() for each in markers if each.start() < at < each.end())])


def _bodies(asked: str, turn: str) -> Iterator[str]:
    """What follows the generation prompt, which may have opened a thought that the history leaves out."""
    at = _shared_length(asked, turn)
    body = turn[at:]
    if opened := OPEN_THOUGHT.search(asked):
        closer = f"{opened[1][0]}/{opened[1][1:]}"
        if body.lstrip().startswith(closer):
            yield THOUGHT + body
        elif closer not in body and THOUGHT not in body:
            yield THOUGHT + closer + body
    yield body
    if at < len(asked) and (own_opener := MARKER.match(body.lstrip())):
        yield body.lstrip()[own_opener.end() :].lstrip()
