"""Puts every question to one template, and gives its row."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from turncheck.history import Response
from turncheck.history.speech import Cue, Phrase
from turncheck.runtimes.llama_cpp.templates import cues, reply_drafts, reply_syntax, situations
from turncheck.runtimes.llama_cpp.templates import rewrites as rewriting
from turncheck.runtimes.llama_cpp.templates.record import Calls, Rewrite, TemplateRow, Tried
from turncheck.runtimes.llama_cpp.templates.renderer import Refused, Renderer, common_length, with_messages
from turncheck.runtimes.llama_cpp.templates.reply_syntax import Speaker
from turncheck.runtimes.llama_cpp.templates.rewrites import Parting, Rewriting, Trial

_FIRST_CALL = Cue(True, "user", cues.LOOKUP)
_NO_TOOLS = Calls("no-tools", "the template has no tools")
_NO_SYNTAX = Calls("unknown", "the template offers tools, but leaves calls out of the history, so it shows no syntax")


def of_running_server(name: str, renderer: Renderer) -> TemplateRow:
    found = rewriting.examine(renderer)
    untried = Calls("unknown", "a running server's model cannot be told what to say; give an executable and a FILE")
    return _row(name, found, _without_calls(found, renderer) or untried, lambda trial: None)


def of_template(name: str, start: reply_syntax.Start) -> TemplateRow:
    """Raises `BrokenEnvironment` if a server does not start with it, or stops answering."""
    with reply_syntax.rendering(start) as renderer:
        found = rewriting.examine(renderer)
        calls = _without_calls(found, renderer)
        drafts = reply_syntax.Drafts.of(reply_drafts.Drafter(renderer), cues.usual([True], with_tools=calls is None))
    if calls is _NO_SYNTAX:
        drafts = replace(drafts, texts={**drafts.texts, _FIRST_CALL: reply_drafts.COMMON_CALLS})
    if calls is _NO_TOOLS and not found.rewrites:
        return _row(name, found, calls, lambda trial: None)
    with reply_syntax.speaking(start, drafts) as speaker:
        phrases = speaker.phrases()
        calls = _guessed_calls(speaker, phrases) if calls is _NO_SYNTAX else calls or _calls(speaker, phrases)
        return _row(name, found, calls, lambda trial: _lost_on_hybrid(speaker, phrases, trial))


def _row(name: str, found: Rewriting, calls: Calls, on_hybrid: Callable[[Trial], int | None]) -> TemplateRow:
    rewrites = [_rewrite(each, each.parting, on_hybrid(each)) for each in found.trials if each.parting]
    tried = [_tried(each) for each in found.trials]
    row = TemplateRow(name, found.rewrites_history, rewrites, tried, calls=calls, tells_time=found.tells_time)
    if all(each.refusal for each in found.trials):
        return replace(row, refused=found.trials[0].refusal, calls=Calls("unknown"))
    return replace(row, option=found.option or found.partial_option, option_needs_reasoning=bool(found.partial_option))


def _rewrite(trial: Trial, parting: Parting, on_hybrid: int | None) -> Rewrite:
    when, sent = trial.situation.when, trial.situation.reasoning_sent
    return Rewrite(when, sent, parting.place, parting.tokens_lost, on_hybrid, parting.shared, parting.was, parting.now)


def _tried(trial: Trial) -> Tried:
    keeps = None if trial.refusal else trial.parting is None
    return Tried(trial.situation.when, trial.situation.reasoning_sent, keeps, trial.refusal)


def _without_calls(found: Rewriting, renderer: Renderer) -> Calls | None:
    if found.takes_tools:
        return None
    first = renderer.prompt_or_none(cues.request(_FIRST_CALL))
    return _NO_SYNTAX if situations.TOOL in (first or "") else _NO_TOOLS


def _calls(speaker: Speaker, heard: list[Phrase]) -> Calls:
    phrases = [each for each in heard if each.cue.calls]
    if not speaker.is_alive:
        return Calls("not-parsed", "the server died or hung while the model spoke")
    if not phrases:
        return Calls("unknown", "the server would not render a call, or the template spells none that can be found")
    calls = Calls(
        "parsed",
        written=phrases[0].script.text,
        unstreamed=not any(each.problem for each in phrases),
        streamed=not any(each.stream_problem for each in phrases),
    )
    if phrases[0].problem is None:
        calls = _with_replay(calls, speaker, phrases[0])
    if failed := next((each for each in phrases if each.problem or each.stream_problem), None):
        when = "after a tool result, " if failed.cue.after == "tool" else ""
        return replace(
            calls, status="not-parsed", reason=when + (failed.problem or f"streamed, {failed.stream_problem}")
        )
    return calls


def _guessed_calls(speaker: Speaker, heard: list[Phrase]) -> Calls:
    """That a guess is not parsed says nothing against the server."""
    calls = _calls(speaker, heard)
    return calls if calls.status == "parsed" else _NO_SYNTAX


def _with_replay(calls: Calls, speaker: Speaker, phrase: Phrase) -> Calls:
    """As a client would: the parsed call goes back, with its reasoning and a result."""
    renderer, request = Renderer(speaker.client), cues.request(phrase.cue)
    reply = _as_message(speaker.say(request, phrase.script.text))
    results = [situations.result_of(each, cues.RESULT) for each in reply["tool_calls"]]
    try:
        asked, replayed = renderer.prompt(request), renderer.prompt(with_messages(request, [reply, *results]))
    except Refused as refusal:
        return replace(calls, replayed_as_written=False, replayed=f"(refused: {refusal})")
    # From the question on, so that a change to earlier turns is not counted twice.
    opening, turn = (each.rpartition(cues.QUESTION)[2] for each in (asked, replayed))
    if turn.startswith(opening + phrase.script.text):
        return replace(calls, replayed_as_written=True)
    shown = turn[common_length(opening, turn) :].partition(cues.RESULT)[0]
    return replace(calls, replayed_as_written=False, replayed=shown)


def _as_message(response: Response) -> dict[str, Any]:
    calls = [
        {"id": each.id, "type": "function", "function": {"name": each.name, "arguments": each.arguments}}
        for each in response.tool_calls
    ]
    thought = {"reasoning_content": response.reasoning} if response.reasoning else {}
    return {"role": "assistant", "content": response.content, **thought, "tool_calls": calls}


def _lost_on_hybrid(speaker: Speaker, phrases: list[Phrase], trial: Trial) -> int | None:
    """Plays the conversation, since where checkpoints stand is the server's choice."""
    assert trial.parting
    reused = None
    for number, body in enumerate(trial.situation.requests):
        usable = [each for each in phrases if each.cue.after == cues.after_of(body) and not each.problem]
        if not usable:
            return None
        response = speaker.say(body, usable[0].script.text, cache_prompt=number > 0)
        if (reused := response.counts.cached) is None:
            return None
    renderer = Renderer(speaker.client)
    kept = renderer.count(renderer.prompt(trial.situation.later)[: trial.parting.characters_kept])
    return trial.parting.tokens_lost + max(0, kept - (reused or 0))
