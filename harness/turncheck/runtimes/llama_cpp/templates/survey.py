"""Answers the questions of `runtimes.templates` for llama-server."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from turncheck.builds.sources import Source
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.history import Response
from turncheck.history.scripts import Cue, Phrase
from turncheck.http.client import KEY_VARIABLE, Client
from turncheck.runtimes.llama_cpp import setups
from turncheck.runtimes.llama_cpp.models.script import CHAT_TEMPLATE
from turncheck.runtimes.llama_cpp.templates import conversations, files, reply_syntax, rewrites
from turncheck.runtimes.llama_cpp.templates.renderer import Refused, Renderer, common_length, with_messages
from turncheck.runtimes.llama_cpp.templates.reply_syntax import ParserProbe
from turncheck.runtimes.llama_cpp.templates.rewrites import Divergence, Rewriting, Trial
from turncheck.runtimes.target import Target
from turncheck.runtimes.templates import (
    Body,
    Calls,
    Examination,
    Rendered,
    Rewrite,
    Setup,
    Template,
    TemplateRow,
    Tried,
)
from turncheck.system import loaders, paths
from turncheck.system.printable import without_credentials

_FIRST_CALL = Cue(True, "user", conversations.LOOKUP)
_NO_TOOLS = Calls("no-tools", "the template has no tools")
_NO_SYNTAX = Calls("unknown", "the template offers tools, but leaves calls out of the history, so it shows no syntax")


class LlamaInspector:
    def __init__(self, client: Client, model: str | None) -> None:
        self._client, self._model = client, model
        self._renderer = Renderer(client, model)
        self._remedies: dict[str | None, str] = {}  # by model, since finding one takes many requests

    def require_server(self) -> None:
        if not self._renderer.props:
            client = self._client
            hint = f"put its key in {KEY_VARIABLE}" if client.was_denied else "is it running, with a model loaded?"
            raise BrokenEnvironment(f"no llama-server answers at {without_credentials(client.url)}/props; {hint}")

    def survey(self) -> TemplateRow:
        name = self._model or Path(str(self._renderer.props.get("model_path") or "")).stem or "the server's"
        found = rewrites.examine(self._renderer)
        untried = Calls("unknown", "a running server's model cannot be told what to say; give an executable and a FILE")
        return _row(name, found, _without_calls(found, self._renderer) or untried, lambda trial: None)

    def examine(self) -> Examination:
        found = rewrites.examine(self._renderer)
        causes = next((each.divergence.lines for each in found.trials if each.divergence), [])
        return Examination(found.rewrites_history, rewrites.remedy_with(found.option, causes))

    def setup(self, model: str | None) -> Setup | None:
        props = Renderer(self._client, model).props
        return setups.of_server(props) if props else None

    def compare(self, earlier: Body, later: Body, model: str | None, allowance: int) -> Rendered | None:
        renderer = Renderer(self._client, model)
        with contextlib.suppress(Refused, BrokenEnvironment):
            if not renderer.source:
                return None
            old, new = renderer.prompt(earlier), renderer.prompt(later)
            at = common_length(old, new)
            kept = renderer.count(old[:at])
            changed = max(0, min(renderer.count(old), renderer.count(new)) - kept)
            added = later["messages"][len(earlier["messages"]) :]
            appended = with_messages(earlier, added)
            if not added or common_length(old, renderer.prompt_or_none(appended) or old) > at:
                return Rendered(kept, changed, None)
            if own := rewrites.divergence(renderer, earlier, appended):  # which also costs the reply
                changed = max(changed, own.tokens_lost)
            if changed <= allowance:
                return Rendered(kept, changed, None)
            if model not in self._remedies:
                self._remedies[model] = rewrites.remedy_for(renderer, earlier, appended)
            return Rendered(kept, changed, self._remedies[model])
        return None


class LlamaTemplates:
    def __init__(self, starter: Callable[[Target, Path, Path], reply_syntax.Start]) -> None:
        """`starter` takes a target, a template and a log."""
        self._starter = starter

    def read(self, given: Sequence[Path]) -> list[Template]:
        return files.read_all(given)

    def of_source(self, source: Source) -> list[Template]:
        found = files.in_tree(source.tree)
        if not found:
            raise BadInput(f"{source.name}: has no .jinja file in {files.FOLDER}; name a FILE")
        return [
            Template(name, loaders.read_text(found[name], errors="replace")) for name in sorted(found, key=str.lower)
        ]

    def require_start(self, target: Target) -> None:
        log = paths.cache_folder("logs") / f"templates-{os.getpid()}.log"
        paths.claim(log)
        with reply_syntax.rendering(self._starter(target, CHAT_TEMPLATE, log)):
            pass
        log.unlink()

    def survey(self, target: Target, template: Template) -> TemplateRow:
        if not template.text.strip():  # the server would use its model's own
            return TemplateRow(template.name, refused="the file is empty")
        with reply_syntax.scratch_folder() as scratch:
            file, log = scratch / "template.jinja", scratch / "server.log"
            file.write_text(template.text, encoding="utf-8", errors="replace")
            file.chmod(0o644)
            try:
                return _survey(template.name, self._starter(target, file, log))
            except BrokenEnvironment as error:
                reason = str(error).removesuffix(f". The whole log is {log}")
                return TemplateRow(template.name, refused=reason, quoted=error.quoted)

    def inspector(self, client: Client, model: str | None = None) -> LlamaInspector:
        return LlamaInspector(client, model)


def _survey(name: str, start: reply_syntax.Start) -> TemplateRow:
    """Raises `BrokenEnvironment` if a server does not start with it, or stops answering."""
    with reply_syntax.rendering(start) as renderer:
        found = rewrites.examine(renderer)
        calls = _without_calls(found, renderer)
        cues = conversations.usual_cues([True], with_tools=calls is None)
        if any(each.situation.when == "thinking-off" for each in found.rewrites):
            cues.append(Cue(False, "user-without-tools"))  # so that its opener is few tokens, as in a real model
        drafts = reply_syntax.Drafts.of(reply_syntax.Drafter(renderer), cues)
    if calls is _NO_SYNTAX:
        drafts = replace(drafts, texts={**drafts.texts, _FIRST_CALL: reply_syntax.COMMON_CALLS})
    if calls is _NO_TOOLS and not found.rewrites:
        return _row(name, found, calls, lambda trial: None)
    with reply_syntax.probing(start, drafts) as probe:
        phrases = probe.phrases()
        calls = _guessed_calls(probe, phrases) if calls is _NO_SYNTAX else calls or _calls(probe, phrases)
        return _row(name, found, calls, lambda trial: _lost_on_hybrid(probe, phrases, trial))


def _row(name: str, found: Rewriting, calls: Calls, on_hybrid: Callable[[Trial], int | None]) -> TemplateRow:
    rewritten = [_rewrite(each, each.divergence, on_hybrid(each)) for each in found.trials if each.divergence]
    tried = [_tried(each) for each in found.trials]
    row = TemplateRow(name, found.rewrites_history, rewritten, tried, calls=calls, tells_time=found.tells_time)
    if all(each.refusal for each in found.trials):
        return replace(row, refused=found.trials[0].refusal, calls=Calls("unknown"))
    return replace(
        row,
        option=found.option,
        option_flag=rewrites.as_flag(found.option) if found.option else None,
        option_needs_reasoning=found.option_needs == "reasoning",
        option_needs_thinking=found.option_needs == "thinking",
    )


def _rewrite(trial: Trial, divergence: Divergence, on_hybrid: int | None) -> Rewrite:
    when, sent = trial.situation.when, trial.situation.reasoning_sent
    return Rewrite(
        when,
        sent,
        divergence.place,
        divergence.tokens_lost,
        on_hybrid,
        divergence.shared,
        divergence.was,
        divergence.now,
        divergence.lines,
    )


def _tried(trial: Trial) -> Tried:
    keeps = None if trial.refusal else trial.divergence is None
    return Tried(trial.situation.when, trial.situation.reasoning_sent, keeps, trial.refusal)


def _without_calls(found: Rewriting, renderer: Renderer) -> Calls | None:
    if found.takes_tools:
        return None
    first = renderer.prompt_or_none(conversations.request_for(_FIRST_CALL))
    return _NO_SYNTAX if conversations.TOOL in (first or "") else _NO_TOOLS


def _calls(probe: ParserProbe, written: list[Phrase]) -> Calls:
    phrases = [each for each in written if each.cue.calls]
    if not probe.is_alive:
        return Calls("not-parsed", "the server died or hung while the model wrote")
    if not phrases:
        return Calls("unknown", "the server would not render a call, or the template spells none that can be found")
    calls = Calls(
        "parsed",
        written=phrases[0].script.text,
        unstreamed=not any(each.problem for each in phrases),
        streamed=not any(each.stream_problem for each in phrases),
    )
    if phrases[0].problem is None:
        calls = _with_replay(calls, probe, phrases[0])
    if failed := next((each for each in phrases if each.problem or each.stream_problem), None):
        when = "after a tool result, " if failed.cue.after == "tool" else ""
        return replace(
            calls, status="not-parsed", reason=when + (failed.problem or f"streamed, {failed.stream_problem}")
        )
    return calls


def _guessed_calls(probe: ParserProbe, written: list[Phrase]) -> Calls:
    """That a guess is not parsed says nothing against the server."""
    calls = _calls(probe, written)
    return calls if calls.status == "parsed" else _NO_SYNTAX


def _with_replay(calls: Calls, probe: ParserProbe, phrase: Phrase) -> Calls:
    """As a client would: the parsed call goes back, with its reasoning and a result."""
    renderer, request = Renderer(probe.client), conversations.request_for(phrase.cue)
    reply = _as_message(probe.generate(request, phrase.script.text))
    results = [conversations.result_of(each, conversations.RESULT) for each in reply["tool_calls"]]
    try:
        asked, replayed = renderer.prompt(request), renderer.prompt(with_messages(request, [reply, *results]))
    except Refused as refusal:
        return replace(calls, replayed_as_written=False, replayed=f"(refused: {refusal})")
    # From the question on, so that a change to earlier turns is not counted twice.
    opening, turn = (each.rpartition(conversations.QUESTION)[2] for each in (asked, replayed))
    if turn.startswith(opening + phrase.script.text):
        return replace(calls, replayed_as_written=True)
    shown = turn[common_length(opening, turn) :].partition(conversations.RESULT)[0]
    return replace(calls, replayed_as_written=False, replayed=shown)


def _as_message(response: Response) -> dict[str, Any]:
    calls = [
        {"id": each.id, "type": "function", "function": {"name": each.name, "arguments": each.arguments}}
        for each in response.tool_calls
    ]
    thought = {"reasoning_content": response.reasoning} if response.reasoning else {}
    return {"role": "assistant", "content": response.content, **thought, "tool_calls": calls}


def _lost_on_hybrid(probe: ParserProbe, phrases: list[Phrase], trial: Trial) -> int | None:
    """Runs the conversation, since where checkpoints stand is the server's choice."""
    assert trial.divergence
    reused = None
    for number, body in enumerate(trial.situation.requests):
        usable = [each for each in phrases if each.cue.after == conversations.after_of(body) and not each.problem]
        if not usable:
            return None
        response = probe.generate(body, usable[0].script.text, cache_prompt=number > 0)
        if (reused := response.counts.cached) is None:
            return None
    renderer = Renderer(probe.client)
    kept = renderer.count(renderer.prompt(trial.situation.later)[: trial.divergence.characters_kept])
    return trial.divergence.tokens_lost + max(0, kept - (reused or 0))
