"""The plan of a reproducer, and what a runtime adds so that a script can start its server without turncheck."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jinja2

from turncheck.checks.assertions import Assertion, Measure
from turncheck.history import History, Turn
from turncheck.scenario.schema import Scenario
from turncheck.system.printable import printable, without_folders

Json = dict[str, Any]
_MARKUP = re.compile(r"([\\`*_\[\]<>&|~#!@]|^[-+=])")


class Claim(NamedTuple):
    assertion: Assertion
    check: str | None = None  # None: a condition of the trial, whose failure says nothing about the bug


@dataclass
class Step:
    turn: Turn  # as it was recorded
    file: str  # for its body
    claims: list[Claim] = field(default_factory=list)

    def asserts(self, *measures: Measure) -> bool:
        return any(each.check and each.assertion.reads(*measures) for each in self.claims)

    @property
    def needs_cold_run(self) -> bool:
        return self.asserts("cold", "cold_distance")


@dataclass(frozen=True)
class Origin:
    """What a run recorded beside its history."""

    scenario: Scenario
    test_name: str  # of the test's function and its file
    inputs: Mapping[str, str]
    server_args: Sequence[str]  # that either side had alone
    templates: Sequence[str]  # the paths that the user gave
    has_two_sides: bool  # so that a side may have had a template of its own, of which `inputs` has no digest
    has_findings: bool


class Test(NamedTuple):
    """For the server's own suite."""

    code: str
    page: str  # its section of README.md


@dataclass
class Contents:
    """A runtime's part of the folder."""

    plan: Json  # its keys of plan.json
    steps: list[Json]  # and of each step there, with its `route`
    bodies: Json  # by file
    files: dict[str, Path]  # to be copied, by their place in the folder
    tests: Sequence[Test]  # the best first; the first that is short enough is taken
    page: str  # the end of README.md
    notes: list[str]
    version: str | None  # of the build that was seen


class Kit(Protocol):
    executable: str  # its usual name; empty if the script is given a URL
    driver: Path  # a module that needs only Python 3.9; its `run` sends the requests and measures the responses

    def source_of(self, build: str) -> str | None:
        """Of a build that a known bug's record names, if turncheck can get it."""

    def can_measure(self, turn: Turn, assertion: Assertion) -> bool:
        """Whether the driver finds out what this assertion reads."""

    def contents(self, history: History, steps: Sequence[Step], origin: Origin) -> Contents:
        """Raises `BadInput` if a script could not start the same server."""


def render(folder: Path, template: str, **values: object) -> str:
    """In Markdown, `text` shows a value as it is and mentions nobody, and `block` shows lines as code."""
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    pages.filters["text"] = lambda text: _MARKUP.sub(r"\\\1", public(" ".join(text.split())))
    pages.filters["block"] = lambda lines: "\n".join(f"    {public(line)}" for line in lines)
    return pages.get_template(template).render(values)


def public(text: str) -> str:
    return without_folders(printable(text))
