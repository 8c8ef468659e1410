"""The format of a known bug, version 1. Each is a file in `bugs/`, whose name is its id."""

import functools
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from turncheck.bugs.traits import TRAITS
from turncheck.checks.codes import Code
from turncheck.checks.registry import ALL_CHECKS
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.system import loaders
from turncheck.system.paths import shipped
from turncheck.system.strict import Strict, as_list

HARMS = {"wrong-answer": "Wrong answer", "crash": "Crash", "error": "Error", "cost": "Cost"}  # the gravest first


def _one_of(name: str, known: list[str], what: str) -> str:
    if name not in known:
        raise ValueError(f"`{name}` is no {what}{loaders.suggestion(name, known)}")
    return name


def _kind(text: str) -> str:
    check, _, code = text.partition("/")
    return f"{_one_of(check, list(ALL_CHECKS), 'check')}/{_one_of(code, list(Code), 'code')}"


_Trait = Annotated[str, AfterValidator(lambda name: _one_of(name, list(TRAITS), "trait"))]


class Signature(Strict):
    """All of it must hold for a finding to resemble the bug."""

    findings: list[Annotated[str, AfterValidator(_kind)]] = Field(min_length=1)  # any one, as CHECK/CODE
    traits: list[_Trait] = []
    without: list[_Trait] = []
    flags: list[re.Pattern[str]] = []  # each is found in the server's command line
    text: re.Pattern[str] | None = None  # is found in the finding's message or log lines

    @property
    def conditions(self) -> int:
        return len(self.traits) + len(self.flags) + bool(self.text)


class Experiment(Strict):
    """The workaround, as turncheck tries it. It should take away the bug's trigger, and leave the feature at work.

    To switch a feature off cures every new bug in it too, so that takes a signature which only this bug can have.
    """

    flags: str = ""  # `{batch}` stands for the size of the server's micro-batch
    env: dict[str, str] = {}
    request: dict[str, JsonValue] = {}  # merged into each `Request` of the history, where null removes a field


class Bug(Strict):
    version: Literal[1]
    id: str = ""  # its file's name
    runtime: str  # whose bug it is
    harm: Literal["wrong-answer", "crash", "error", "cost"]
    intended: bool = False  # a maintainer would likely call it a limit of the design
    symptom: str
    cause: str
    needs: str | None = None  # what it takes beyond upstream's default flags
    scenario: str | None = None  # a shipped one that shows it
    signatures: Annotated[list[Signature], BeforeValidator(as_list)] = []  # any one
    seen_on: list[str] = []  # the builds that were run and have it, from the oldest
    fixed_in: str | None = None  # the first build that is known not to
    upstream: str | None = None
    is_nearest: bool = False  # that report only resembles it
    patch: str | None = None  # a shipped case, or CASE/FILE for one of its patches
    workaround: str | None = None
    experiment: Experiment | None = None

    @property
    def checks(self) -> set[str]:
        return {kind.partition("/")[0] for each in self.signatures for kind in each.findings}

    @property
    def headline(self) -> str:
        return f"{HARMS[self.harm]}{', by design' if self.intended else ''}. {self.symptom}"

    def remedies(self, place_of_patch: str = "") -> list[str]:
        said = {
            "fixed in": self.fixed_in,
            "workaround:": self.workaround,
            "patch:": self.patch and (place_of_patch or f"turncheck's patches/{self.patch}"),
            "nearest report:" if self.is_nearest else "report:": self.upstream,
        }
        return [f"{label} {value}" for label, value in said.items() if value]

    def own_scenario(self) -> NamedScenario:
        """Whatever files the current folder has."""
        assert self.scenario
        return (
            files.of_source(self.scenario)
            if files.has_no_file(self.scenario)
            else files.find_shipped([self.scenario])[0]
        )

    @property
    def case(self) -> str | None:
        return self.patch and self.patch.partition("/")[0]

    @property
    def patches(self) -> list[Path]:
        if not self.patch:
            return []
        path = shipped("patches") / self.patch
        return sorted(path.glob("*.patch")) if path.is_dir() else [path]


@functools.cache
def all_shipped() -> dict[str, Bug]:
    paths = sorted(shipped("bugs").glob("*.yaml"), key=lambda path: path.stem)
    return {path.stem: loaders.load(path, Bug).model_copy(update={"id": path.stem}) for path in paths}


@functools.cache
def signatures_of(runtime: str, kind: str) -> list[tuple[Signature, Bug]]:
    bugs = (each for each in all_shipped().values() if each.runtime == runtime)
    return [(signature, bug) for bug in bugs for signature in bug.signatures if kind in signature.findings]


def with_scenarios(runtime: str) -> list[Bug]:
    """Those that a build can be tested for."""
    return [each for each in all_shipped().values() if each.runtime == runtime and each.scenario and each.signatures]
