"""Chooses the scenarios of the server's features: a quick set always, and depth where a change calls for it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from turncheck.builds.coverage.changes import ChangedFile
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.feature import Feature
from turncheck.runtimes.llama_cpp.features.long_conversations import LongConversations
from turncheck.runtimes.llama_cpp.features.other_routes import OtherRoutes
from turncheck.runtimes.llama_cpp.models import families
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.schema import FAMILIES

NEAR = 12  # lines
_COMMON_KINDS = ("hybrid-sliding", "mla")
_UNDER_EVERY_KIND = ("src/llama-graph*", "src/llama-model.cpp", "src/llama-kv-cache.*", "src/llama-kv-cells.*")


@dataclass(frozen=True)
class Selection:
    chosen: list[NamedScenario]  # what the change points to comes first
    reserve: list[NamedScenario]  # for changed lines that those do not reach


def for_change(runtime: Runtime, changed: Sequence[ChangedFile] | None, *, has_own_template: bool = False) -> Selection:
    """With no diff, as for two finished builds, any feature may have changed."""
    # Under another template the generated model is another, of which the routes' scenarios know nothing.
    features = [each for each in runtime.features if not (has_own_template and isinstance(each, OtherRoutes))]
    rare = [name for name in families.FAMILIES if name not in FAMILIES]
    called_for = [each for each in features if changed is None or _calls_for(each, runtime, changed)]
    kinds = [name for name in rare if changed is None or _touches(changed, _files_of(name))]
    deep = [name for each in called_for for name in each.deep] + [name for kind in kinds for name in _of_kind(kind)]
    quick = [name for each in features for name in each.quick] + [_of_kind(kind)[0] for kind in _COMMON_KINDS]
    others = [name for each in features if not isinstance(each, LongConversations) for name in each.deep]
    others += [name for kind in rare for name in _of_kind(kind)]
    chosen = list(dict.fromkeys([*quick, *deep] if changed is None else [*deep, *quick]))
    return Selection(_found(chosen, runtime), _found([name for name in others if name not in chosen], runtime))


def _of_kind(family: str) -> list[str]:
    names = ["kind-of-cache", "kind-of-cache-unified"]
    if families.FAMILIES[family].window:
        names.append("window-edge")
    return [f"{name}@{family}" for name in names]


def _files_of(family: str) -> list[str]:
    kind = families.FAMILIES[family]
    return [*kind.files, f"src/models/{kind.architecture}*", *_UNDER_EVERY_KIND]


def _found(names: Sequence[str], runtime: Runtime) -> list[NamedScenario]:
    asked = runtime.settings.families
    found = files.find_shipped(names)
    return [each for each in found if not asked or (each.scenario.model or "hybrid") in asked]


def _touches(changed: Sequence[ChangedFile], patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(each.name, pattern) for each in changed for pattern in patterns)


def _calls_for(feature: Feature, runtime: Runtime, changed: Sequence[ChangedFile]) -> bool:
    """One file holds most of the server. There, the words near a change tell which features it concerns."""
    if _touches(changed, feature.files):
        return True
    for text in (text for each in changed if _touches([each], runtime.cache_code) for text in _surroundings(each)):
        named = [each for each in runtime.features if each.words and re.search(each.words, text)]
        if feature in named or not (named or isinstance(feature, LongConversations)):
            return True
    return False


def _surroundings(file: ChangedFile) -> list[str]:
    lines = file.new.split("\n")
    return ["\n".join(lines[max(0, line - 1 - NEAR) : line + NEAR]) for line in (*file.written, *file.removals)]
