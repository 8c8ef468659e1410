"""Finds, loads and saves scenario files."""

import contextlib
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import yaml

from harness import documents, masking
from harness.errors import BadInput
from harness.paths import shipped
from harness.scenario.schema import FAMILIES, Family, Scenario

SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class NamedScenario:
    name: str
    scenario: Scenario
    is_shipped: bool = False

    def on(self, family: Family) -> "NamedScenario":
        """The same conversation on another generated model."""
        if family == (self.scenario.model or "hybrid"):
            return self
        return NamedScenario(
            f"{self.name}@{family}", self.scenario.model_copy(update={"model": family}), self.is_shipped
        )


def load(path: Path) -> NamedScenario:
    is_shipped = path.resolve().is_relative_to(shipped("scenarios"))
    return NamedScenario(path.stem, documents.load(path, Scenario), is_shipped)


def dump(scenario: Scenario) -> str:
    data = masking.in_strings(scenario.model_dump(mode="json", exclude_defaults=True), masking.blanked)
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=100)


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


def find(names: Iterable[str]) -> list[NamedScenario]:
    """Each is a file, a folder of them, or a shipped scenario's name, and may end in @FAMILY."""
    known = {path.stem: path for path in shipped("scenarios").rglob("*.yaml")}
    found: list[NamedScenario] = []
    for name in names:
        path = Path(name)
        if path.is_file():
            found.append(load(path))
        elif shipped_path := known.get(re.sub(r"^scenarios/(?:.*/)?(.*)\.yaml$", r"\1", name)):
            found.append(load(shipped_path))
        elif family := next((each for each in FAMILIES if name.endswith(f"@{each}")), None):
            found += [each.on(family) for each in find([name.removesuffix(f"@{family}")])]
        elif path.is_dir():
            if not (inside := in_folder(path)):
                raise BadInput(f"{name}: this folder has no .yaml files")
            found += inside
        else:
            hint = documents.suggestion(name, list(known)) or f"; shipped ones: {', '.join(sorted(known))}"
            raise BadInput(f"{name}: no such file or shipped scenario{hint}")
    return without_repeats(found)


def without_repeats(scenarios: Iterable[NamedScenario]) -> list[NamedScenario]:
    by_name: dict[str, NamedScenario] = {}
    for each in scenarios:
        if by_name.setdefault(each.name, each).scenario != each.scenario:
            raise BadInput(f"two different scenarios are named {each.name}; rename one file")
    return list(by_name.values())
