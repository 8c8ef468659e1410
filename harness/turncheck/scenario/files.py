"""Finds, loads and saves scenario files."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import yaml

from turncheck.builds.literals import Literals
from turncheck.checks.pairs import AIMED_AT_AFTER
from turncheck.errors import BadInput
from turncheck.history import FollowUp
from turncheck.runtimes.feature_registry import FAMILIES, FEATURES, asked_by
from turncheck.scenario import expressions, mutations, replies, requests
from turncheck.scenario.schema import Family, Scenario, ScenarioKeys, StepKeys
from turncheck.system import digests, loaders, redaction
from turncheck.system.paths import shipped

SUFFIXES = (".yaml", ".yml")
_OF_SOURCE = re.compile(r"(template|replies)-[^/]{1,200}|vocabulary-[\w.-]{1,100}")
_EXHAUSTIVE: dict[str, Callable[[], object]] = {
    **{f"options-{api}": functools.partial(requests.options, api) for api in requests.OPTIONS},
    **{f"expressions-{kind}": functools.partial(expressions.scenario, kind) for kind in expressions.VALUES},
    "formats": replies.formats,
}


@dataclass(frozen=True)
class NamedScenario:
    name: str
    scenario: Scenario
    is_shipped: bool = False
    is_generated: bool = False

    @cached_property
    def digest(self) -> str:
        return digests.of_data(self.name, self.scenario.model_dump(mode="json"))

    @cached_property
    def traits(self) -> set[str]:
        """Its kind of cache, and its features."""
        return {self.scenario.family, *(each.name for each in asked_by(self.scenario))}

    def on(self, family: Family) -> "NamedScenario":
        """The same conversation on another generated model."""
        if family == self.scenario.family:
            return self
        return replace(self, name=f"{self.name}@{family}", scenario=self.scenario.model_copy(update={"model": family}))


def load(path: Path) -> NamedScenario:
    is_shipped = path.resolve().is_relative_to(shipped("scenarios"))
    return NamedScenario(path.stem, loaders.load(path, Scenario), is_shipped)


def dump(scenario: Scenario) -> str:
    data = redaction.in_strings(scenario.model_dump(mode="json", exclude_defaults=True), redaction.blanked)
    # The features' keys come first in the schema, and read better last.
    data = {key: data[key] for key in sorted(data, key=lambda key: (key == "steps", key in ScenarioKeys.model_fields))}
    data["steps"] = [
        dict(sorted(step.items(), key=lambda item: item[0] in StepKeys.model_fields)) for step in data["steps"]
    ]
    return yaml.dump(data, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=100)


def save_beside_others(scenario: Scenario, wanted: Path) -> Path:
    path = reserve(wanted)
    path.write_text(dump(scenario), encoding="utf-8")
    return path


def reserve(wanted: Path) -> Path:
    """Makes an empty file there, or at a path numbered after it, so that no other command can take the same."""
    path = wanted = wanted.expanduser().absolute()
    numbers = itertools.count(2)
    try:
        wanted.parent.mkdir(parents=True, exist_ok=True)
        while True:
            with contextlib.suppress(FileExistsError):
                path.touch(exist_ok=False)
                return path
            path = wanted.with_stem(f"{wanted.stem}-{next(numbers)}")
    except OSError as error:
        raise BadInput(f"{wanted.parent}: {error.strerror}") from None


def in_folder(folder: Path) -> list[NamedScenario]:
    return [load(path) for path in sorted(folder.iterdir()) if path.suffix.lower() in SUFFIXES]


@functools.cache
def _shipped_paths() -> dict[str, Path]:
    return {path.stem: path for path in shipped("scenarios").rglob("*.yaml")}


def find(names: Iterable[str]) -> list[NamedScenario]:
    """Each is a file, a folder of them, a shipped scenario's name or `features`, and may end in @FAMILY."""
    known = _shipped_paths()
    found: list[NamedScenario] = []
    for name in names:
        path = Path(name)
        if path.is_file():
            found.append(load(path))
        elif name in known and path.is_dir() and any(each.suffix.lower() in SUFFIXES for each in path.iterdir()):
            found += in_folder(path)  # the user's folder, whatever a later release calls its own scenarios
        elif shipped_path := known.get(re.sub(r"^scenarios/(?:.*/)?(.*)\.yaml$", r"\1", name)):
            found.append(load(shipped_path))
        elif name.endswith(AIMED_AT_AFTER):  # `verify` adds that run by itself
            found += find([name.removesuffix(AIMED_AT_AFTER)])
        elif family := next((each for each in FAMILIES if name.endswith(f"@{each}")), None):
            found += [each.on(family) for each in find([name.removesuffix(f"@{family}")])]
        elif has_no_file(name) and not path.is_dir() and path.suffix not in SUFFIXES:
            found.append(of_source(name))
        elif name == "features" and not path.is_dir():
            found += find_shipped(each for feature in FEATURES for each in (*feature.quick, *feature.deep))
        elif path.is_dir():
            if not (inside := in_folder(path)):
                raise BadInput(f"{name}: this folder has no .yaml files")
            found += inside
        else:
            hint = loaders.suggestion(name, list(known)) or f"; shipped ones: {', '.join(sorted(known))}"
            raise BadInput(f"{name}: no such file or shipped scenario{hint}")
    return without_repeats(found)


def find_shipped(names: Iterable[str]) -> list[NamedScenario]:
    """Whatever files the current folder has. Each name may end in @FAMILY."""
    parts = [name.partition("@") for name in dict.fromkeys(names)]
    loaded = {name: load(_shipped_paths()[name]) for name in {name for name, _, _ in parts}}
    return without_repeats(loaded[name].on(family) if family else loaded[name] for name, _, family in parts)


def has_no_file(name: str) -> bool:
    return name in _EXHAUSTIVE or bool(_OF_SOURCE.fullmatch(name))


def of_source(name: str, literals: Literals | None = None) -> NamedScenario:
    """`template-NAME` or `vocabulary-NAME`: the shipped conversation, with that one of the source under test.

    `replies-NAME`: generated replies under that template. The other names each exhaust a part of the server's input.
    """
    if name in _EXHAUSTIVE:
        return NamedScenario(name, Scenario.model_validate(_EXHAUSTIVE[name]()), is_shipped=True)
    if literals and name.endswith(requests.EDITED):
        return NamedScenario(name, _edited(name.removesuffix(requests.EDITED), literals), is_generated=True)
    key, _, value = name.partition("-")
    if key == "replies":
        return NamedScenario(name, replies.named(value), is_shipped=True)
    update: dict[str, object] = {key: value, "then": _follow_ups(key)}
    return NamedScenario(name, _shipped(f"real-{key}").model_copy(update=update), is_shipped=True)


def _edited(name: str, literals: Literals) -> Scenario:
    key, _, template = name.partition("-")
    if key == "replies":
        return replies.with_fragments(template, literals.fragments)
    if key == "template":
        then = map(FollowUp.model_validate, mutations.of(requests.shapes(), literals, 300))
        return of_source(name).scenario.model_copy(update={"then": list(then)})
    return Scenario.model_validate(
        mutations.scenario(literals) if key == "options" else expressions.drawn(literals.known)
    )


@functools.cache
def _follow_ups(key: str) -> list[FollowUp]:
    return list(map(FollowUp.model_validate, requests.shapes() if key == "template" else requests.extremes()))


@functools.cache
def _shipped(name: str) -> Scenario:
    return load(_shipped_paths()[name]).scenario


def without_repeats(scenarios: Iterable[NamedScenario]) -> list[NamedScenario]:
    by_name: dict[str, NamedScenario] = {}
    for each in scenarios:
        if by_name.setdefault(each.name, each).scenario != each.scenario:
            raise BadInput(f"two different scenarios are named {each.name}; rename one file")
    return list(by_name.values())
