"""The case format, version 1: a source, a patch series, what it must fix, and the verdict expected."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from turncheck.builds import diffs
from turncheck.builds.tree import Tree
from turncheck.checks.registry import CHECKS
from turncheck.checks.verdict import Verdict
from turncheck.errors import AlreadyApplied, BadInput
from turncheck.runtimes.registry import DEFAULT
from turncheck.system import loaders
from turncheck.system.paths import shipped
from turncheck.system.strict import Strict

FILE, RECORDED_RUN = "case.yaml", "recorded-run"
# What `turncheck verify` judges when it is given nothing. Every other case adds builds to a new user's first run.
DEFAULTS = ("hybrid-checkpoint", "hybrid-checkpoint-as-reported", "restore-failure", "restore-failure-as-reported")


class AlreadyFixed(Strict):
    """Signs that a source has the fix in other words than the patch's."""

    file: str
    any_of: list[str]


class Sites(Strict):
    """The places that have the bug. Each needs a hunk."""

    files: str  # a pattern
    text: str = Field(min_length=1)


class Series(Strict):
    patches: list[str] = Field(min_length=1)
    run_on: str | None = None  # the versions
    read_against: str | None = None

    @property
    def versions(self) -> str:
        said = [f"run on {self.run_on}"] if self.run_on else []
        return ", and ".join([*said, f"only read against {self.read_against}"] if self.read_against else said)


class CaseFile(Series):
    version: Literal[1]
    description: str = ""
    runtime: str = DEFAULT
    source: str | None = None
    other_series: list[Series] = []  # for other versions of the source
    sites: Sites | None = None
    recorded_on: str | None = None  # what the run in the case's folder was made with
    already_fixed: AlreadyFixed | None = None
    scenarios: list[str] = []  # run beside the runtime's shipped ones
    must_fix: dict[str, list[str]] = {}
    seed: int | None = Field(None, ge=0)
    expected: Verdict | None = None

    @field_validator("must_fix")
    @classmethod
    def _names_checks(cls, must_fix: dict[str, list[str]]) -> dict[str, list[str]]:
        for check in (check for checks in must_fix.values() for check in checks):
            if check not in CHECKS:
                raise ValueError(f"`{check}` is no check{loaders.suggestion(check, list(CHECKS))}")
        return must_fix


@dataclass(frozen=True)
class Case:
    folder: Path
    file: CaseFile

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def is_shipped(self) -> bool:
        return self.folder.resolve().parent == shipped("patches").resolve()

    @property
    def patches(self) -> list[Path]:
        return self.patches_of(self.file)

    def patches_of(self, series: Series) -> list[Path]:
        return [self.folder / each for each in series.patches]

    @property
    def series(self) -> list[Series]:
        """In the order in which they are tried."""
        return sorted([self.file, *self.file.other_series], key=lambda each: -len(each.patches))

    def unpatched(self, tree: Tree, patches: Sequence[diffs.Patch]) -> list[str]:
        """The files that have the bug in more places than the patches have hunks for."""
        if not (sites := self.file.sites):
            return []
        changed = [f"/{hunk.file}" for patch in patches for hunk in patch.hunks]
        return [
            name
            for name, file in tree.files.items()
            if fnmatchcase(name, sites.files)
            and file.path.read_text(errors="replace").count(sites.text)
            > sum(each.endswith(f"/{name}") for each in changed)
        ]

    def located(self, name: str) -> str:
        """A path in a case is relative to its folder."""
        return str(self.folder / name) if (self.folder / name).exists() else name

    def refuse_if_fixed(self, tree: Tree) -> None:
        signs = self.file.already_fixed
        if signs and signs.file in tree.files:
            text = "".join(tree.files[signs.file].path.read_text(errors="replace").split())
            if found := [each for each in signs.any_of if "".join(each.split()) in text]:
                raise AlreadyApplied(
                    f"{self.name}: this source already has the fix (`{found[0]}` in {signs.file}); "
                    "`turncheck run` judges it as it is"
                )


def all_shipped() -> list[Case]:
    return [
        _load(each.parent) for each in sorted(shipped("patches").glob(f"*/{FILE}"), key=lambda path: path.parent.name)
    ]


def defaults() -> list[Case]:
    return [_load(shipped("patches") / name) for name in DEFAULTS]


def exists(name: str) -> bool:
    return Path(name).name == FILE or any((each / FILE).is_file() for each in (Path(name), shipped("patches") / name))


def find(name: str) -> Case:
    """A case's folder, or a shipped case's name."""
    path = Path(name)
    known = [each.parent.name for each in shipped("patches").glob(f"*/{FILE}")]
    if (path / FILE).is_file() or (path.name == FILE and path.is_file()):
        return _load((path.parent if path.is_file() else path).resolve())
    if name in known:
        return _load(shipped("patches") / name)
    hint = loaders.suggestion(name, known) or f"; shipped ones: {', '.join(sorted(known))}"
    if path.is_file():
        hint = "; a patch is given as --source SOURCE --patch FILE"
    raise BadInput(f"{name}: no such case{hint}")


def _load(folder: Path) -> Case:
    return Case(folder, loaders.load(folder / FILE, CaseFile))
