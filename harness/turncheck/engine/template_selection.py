"""Chooses the source's templates and vocabularies that `verify` plays: a few always, and all that a change affects."""

import difflib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from turncheck.builds.coverage.changes import ChangedFile
from turncheck.engine.sides import Subject, Unbuilt
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.feature import Feature
from turncheck.runtimes.llama_cpp.features.real_templates import RealTemplates
from turncheck.runtimes.llama_cpp.features.real_vocabularies import RealVocabularies
from turncheck.runtimes.llama_cpp.templates import files as template_files
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.schema import Scenario

# Each has another kind of parser. Of a group, the first that the source has.
POPULAR = (("Qwen3.5-4B", "Qwen3-Coder"), ("openai-gpt-oss-120b",), ("google-gemma-4-31B-it", "Qwen-Qwen3-0.6B"))
QUICK_VOCABULARY = "llama-spm"  # the others take several times as long to load
MORE_VOCABULARIES = ("gpt-2", "llama-bpe", "qwen35", "gemma-4")


def for_change(
    runtime: Runtime, sides: Sequence[Subject], changed: Sequence[ChangedFile] | None
) -> tuple[list[NamedScenario], list[NamedScenario]]:
    """Those that the change points to, and those that are always played. None, unless both sides have a source."""
    trees = [each.source.tree for each in sides if isinstance(each, Unbuilt)]
    settings = runtime.settings
    if len(trees) < 2 or settings.chat_template or (settings.families and "hybrid" not in settings.families):
        return [], []
    names = [each.name for each in changed or ()]
    at_hand = template_files.in_tree(trees[0]).keys() & template_files.in_tree(trees[1]).keys()
    called_for = [name for each in names if (name := template_files.name_in_tree(each))]
    popular = [name for group in POPULAR for name in [each for each in group if each in at_hand][:1]]
    if code := _of_feature(RealTemplates(), names):
        called_for += sorted(at_hand, key=lambda name: (-_likeness(name, code), name not in popular, name))
    deep = [f"template-{name}" for name in called_for]
    deep += [f"vocabulary-{name}" for name in MORE_VOCABULARIES if _of_feature(RealVocabularies(), names)]
    quick = [f"template-{name}" for name in popular]
    quick += [f"vocabulary-{QUICK_VOCABULARY}"] if "src/llama-vocab.cpp" in trees[0].files else []
    return list(map(files.of_source, dict.fromkeys(deep))), [
        files.of_source(each) for each in quick if each not in deep
    ]


def needs_source(scenario: Scenario) -> bool:
    return RealTemplates().is_asked(scenario) or RealVocabularies().is_asked(scenario)


def _of_feature(feature: Feature, names: Sequence[str]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in feature.files)]


def _likeness(template: str, code: Sequence[str]) -> int:
    """A parser's file is named after its templates. Those come first, so that a run can stop early."""
    stems = [PurePosixPath(each).stem for each in code if each.startswith("common/parsers/")]
    runs = (difflib.SequenceMatcher(None, template.lower(), stem).find_longest_match().size for stem in stems)
    return max(runs, default=0)
