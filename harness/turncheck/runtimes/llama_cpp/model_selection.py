"""Chooses a scenario's chat template, and the generated model that suits it."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from turncheck.errors import BrokenEnvironment, Unsupported
from turncheck.history.scripts import After, Cue, Language
from turncheck.runtimes.llama_cpp import dictation, server_args
from turncheck.runtimes.llama_cpp.features import any_reply, long_replies, real_templates, real_vocabularies
from turncheck.runtimes.llama_cpp.models import generated, gguf_files, real_vocabulary
from turncheck.runtimes.llama_cpp.models.script import CHAT_TEMPLATE
from turncheck.runtimes.llama_cpp.scripted_model import (
    MismatchedModel,
    RealVocabularyModel,
    ScriptedModel,
    TemplateModel,
    calls_of,
)
from turncheck.runtimes.llama_cpp.templates import conversations, files, reply_syntax, rewrites
from turncheck.runtimes.llama_cpp.templates.reply_syntax import Drafter
from turncheck.runtimes.llama_cpp.upstream import vocabularies_in
from turncheck.runtimes.target import Target
from turncheck.scenario import expressions
from turncheck.scenario.schema import Scenario, Tool, Tools, expand, tool_list
from turncheck.settings import Settings
from turncheck.system import digests, loaders

MOST_OWN_CALLS = 8  # of a scenario's steps, that the model learns to make


@dataclass(frozen=True)
class Selection:
    template: Path | None = None
    scripted: ScriptedModel | None = None  # None: the user's own model


class ModelSelector:
    def __init__(self, settings: Settings) -> None:
        template = server_args.template_file(settings.server_args) or settings.chat_template
        self._settings = replace(settings, chat_template=template)
        self._as_jinja = cache(files.as_jinja)
        self._languages: dict[tuple[Target, str], Language] = {}
        self._locks: defaultdict[tuple[Target, str], threading.Lock] = defaultdict(threading.Lock)
        self._vocabularies: dict[str, Path] = {}  # the first side's, since both need the same model
        self._with_vocabulary = cache(_with_vocabulary)

    def follow(self, target: Target, language: Language) -> None:
        self._languages[target, language.key] = language

    def select(self, target: Target, scenario: Scenario, starter: Callable[[Path], reply_syntax.Start]) -> Selection:
        settings, named = self._settings, scenario.part(real_templates.ScenarioKeys).template
        if vocabulary := scenario.part(real_vocabularies.ScenarioKeys).vocabulary:
            if settings.model or settings.chat_template:
                raise Unsupported("a `vocabulary` needs turncheck's own model and template")
            if vocabulary not in self._vocabularies:
                self._vocabularies[vocabulary] = _vocabulary_file(target, vocabulary)
            return Selection(None, self._with_vocabulary(self._vocabularies[vocabulary], scenario.model or "hybrid"))
        template: Path | None
        if settings.chat_template:
            template = self._as_jinja(settings.chat_template)
        elif text := scenario.part(real_templates.ScenarioKeys).chat_template:
            template = files.saved(text)
        else:
            template = _template_file(target, named) if named else None
        if any_reply.AnyReply().is_asked(scenario):
            return self._parrot(target, scenario, template or CHAT_TEMPLATE, starter)
        if settings.model or template is None or digests.of_file(template) == digests.of_file(CHAT_TEMPLATE):
            return Selection(template, None if settings.model else ScriptedModel())
        try:
            return Selection(template, self._scripted_model(target, scenario, template, starter(template)))
        except BrokenEnvironment as error:
            if settings.chat_template:
                raise
            raise Unsupported(f"this build cannot serve the template {named or 'of the scenario'}: {error}") from None

    def _parrot(
        self, target: Target, scenario: Scenario, template: Path, starter: Callable[[Path], reply_syntax.Start]
    ) -> Selection:
        if self._settings.model or scenario.model != any_reply.FAMILY:
            raise Unsupported(f"`says` takes turncheck's own {any_reply.FAMILY} model")
        key = digests.of_data(scenario.model_dump_json())
        if (language := self._languages.get((target, key))) is None:
            try:
                language = dictation.learn(starter(template), template, scenario, key)
            except BrokenEnvironment as error:
                raise Unsupported(f"this build cannot serve the template {template.stem}: {error}") from None
        return Selection(template, dictation.ParrotModel(language, scenario))

    def _scripted_model(
        self, target: Target, scenario: Scenario, template: Path, start: reply_syntax.Start
    ) -> ScriptedModel:
        digest, named = digests.of_file(template), scenario.part(real_templates.ScenarioKeys).template
        wanted = _own_cues(scenario) if named else conversations.usual_cues((False, True), with_tools=True)
        tools = [_definition(each) for each in tool_list(scenario.tools)] if named else []
        key = digests.of_data(named if named and not self._settings.chat_template else digest, repr(wanted), tools)
        with self._locks[target, key]:
            if (language := self._languages.get((target, key))) is None:
                language = self._languages.setdefault(
                    (target, key), _learn(start, wanted, tools, Language(key, digest))
                )
        if language.is_built_in:
            scripted = ScriptedModel()
        elif scenario.part(long_replies.ScenarioKeys).long_replies:
            scripted = MismatchedModel()
        else:
            scripted = TemplateModel(language, is_same_template=language.template_sha256 == digest)
        scripted.language = language
        return scripted


def _own_cues(scenario: Scenario) -> list[Cue]:
    """Only those that its steps have, since each takes time to learn."""
    found: list[Cue] = []
    tools_of_chat: dict[str, Tools] = {}
    for step in scenario.steps:
        if step.tools is not None:
            tools_of_chat[step.chat] = step.tools
        has_tools = bool(tools_of_chat.get(step.chat, scenario.tools))
        thinking = scenario.thinking if step.thinking is None else step.thinking
        if step.user is None and step.tool is None:
            found += conversations.usual_cues([thinking], with_tools=True)
        else:
            after: After = "tool" if step.user is None else "user" if has_tools else "user-without-tools"
            found += [Cue(thinking, after), Cue(thinking, after, tuple(calls_of(step)))]
    distinct = list(dict.fromkeys(found))
    return [each for each in distinct if not each.calls] + [each for each in distinct if each.calls][:MOST_OWN_CALLS]


def _definition(tool: Tool) -> dict[str, object]:
    return {"type": "function", "function": tool.model_dump() | {"description": expand(tool.description, tool.name)}}


def _learn(start: reply_syntax.Start, wanted: Sequence[Cue], tools: conversations.Tools, blank: Language) -> Language:
    with reply_syntax.rendering(start) as renderer:
        takes_tools = rewrites.takes_tools(renderer)
        drafts = reply_syntax.Drafts.of(
            Drafter(renderer, tools), [cue for cue in wanted if takes_tools or not cue.calls]
        )
    if drafts.are_built_in:
        return Language(blank.key, blank.template_sha256, is_built_in=True)
    with reply_syntax.probing(start, drafts) as probe:
        return Language(blank.key, blank.template_sha256, tuple(probe.phrases()), tuple(probe.canned.openers))


def _template_file(target: Target, name: str) -> Path:
    if name == expressions.TEMPLATE:
        text = expressions.template(loaders.read_text(CHAT_TEMPLATE))
        return gguf_files.cached(name, digests.of_data(text), lambda file: file.write_text(text, "utf-8"), ".jinja")
    if target.source is None:
        raise Unsupported(f"the template {name} comes from a source; give one as the target, or give --chat-template")
    found = files.in_tree(target.source.tree)
    if name not in found:
        raise Unsupported(f"this source has no {files.FOLDER}/{name}.jinja{loaders.suggestion(name, list(found))}")
    return found[name]


def _vocabulary_file(target: Target, name: str) -> Path:
    if target.source is None:
        raise Unsupported(f"the vocabulary {name} comes from a source; give one as the target")
    # Where the unchanged side is reused, the changed one comes first, and a stranger's file must not reach both.
    found = vocabularies_in(target.source.untrusted_against or target.source)
    if name not in found:
        raise Unsupported(f"this source has no models/ggml-vocab-{name}.gguf{loaders.suggestion(name, list(found))}")
    return found[name]


def _with_vocabulary(file: Path, family: str) -> ScriptedModel:
    words = real_vocabulary.lexicon_of(file)
    key = [digests.of_file(each) for each in (file, Path(real_vocabulary.__file__))]
    return RealVocabularyModel(generated.path(family, lambda: words, key), real_vocabulary.biases(words))
