"""`turncheck.yaml`, version 1: a repository's own settings, scenarios and known failures."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from turncheck.apis import ConversationApi
from turncheck.builds import builder, sources
from turncheck.builds.tree import File, Tree
from turncheck.checks.known_failures import KnownFailure
from turncheck.errors import BadInput
from turncheck.runtimes import registry
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.schema import Family
from turncheck.settings import FailOn, Settings
from turncheck.store.record import CaseRecord, ProjectRecord
from turncheck.system import loaders, progress
from turncheck.system.strict import Strict, as_list

FILE = "turncheck.yaml"
_MISSPELT = "turncheck.yml"
MOST_ADDED = 20
# With the prefix, and without the marks of a variant, a file can take the place of no other scenario.
PREFIX = "project-"
_STEM = re.compile(r"\w[\w.-]{0,79}")

_Texts = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]


class OwnRecipe(Strict):
    build_command: str
    build_result: str
    containerfile: str | None = Field(None, description="From the repository's root.")
    build_args: dict[str, str] = {}
    incremental: bool = False


class Flags(Strict):
    """Each is a field of `Settings`. None of them waives a result, or takes code out of its container."""

    runtime: str | None = None
    server_args: _Texts = []
    chat_template: str | None = Field(None, description="From the repository's root.")
    sanitize: str | None = None
    families: Annotated[list[Family], BeforeValidator(as_list)] = []
    api: ConversationApi | None = None
    context: int | None = Field(None, ge=256, le=1 << 24)
    generate: int | None = Field(None, ge=0, le=500)
    search: int | None = Field(None, ge=0, le=5000)
    allowance: int | None = Field(None, ge=0)
    min_coverage: float | None = Field(None, ge=0, le=100)
    fail_on: FailOn | None = None

    @field_validator("runtime")
    @classmethod
    def _is_a_runtime(cls, name: str) -> str:
        if name not in registry.RUNTIMES:
            raise ValueError(f"choose from {', '.join(registry.RUNTIMES)}")
        return name

    @field_validator("sanitize")
    @classmethod
    def _are_sanitizers(cls, names: str) -> str:
        try:
            Settings(sanitize=names)
        except BadInput as error:
            raise ValueError(str(error)) from None
        return names

    @field_validator("server_args")
    @classmethod
    def _names_no_file(cls, args: list[str]) -> list[str]:
        """Such a file would be mounted into the server's container, and the repository may be a stranger's."""
        for word in (word for each in args for word in re.split(r"[\s,:=]", re.sub(r"['\"\\]", "", each))):
            if os.path.exists(word):  # noqa: PTH110  Path.exists raises for a long text
                raise ValueError(f"`{word}` is a path on this machine; give that flag with --server-arg")
        return args


class ProjectFile(Strict):
    version: Literal[1]
    recipe: OwnRecipe | None = None
    flags: Flags = Flags()
    scenarios: _Texts = Field([], description="Files and folders, from the repository's root.")
    known_failures: list[KnownFailure] = []

    @property
    def single_files(self) -> list[str]:
        return [each for each in (self.flags.chat_template, self.recipe and self.recipe.containerfile) if each]


@dataclass(frozen=True)
class Project:
    """By default, that of a source with no such file."""

    file: ProjectFile = field(default_factory=lambda: ProjectFile(version=1))
    tree: Tree = sources.NOTHING.tree
    origin: str | None = None
    scenarios: dict[str, NamedScenario] = field(default_factory=dict)  # by path

    @classmethod
    def read(cls, tree: Tree, origin: str, name: str = FILE) -> "Project":
        """Only through the tree, which holds nothing from outside the repository."""
        if name not in tree.files:
            _warn_if_misspelt(_MISSPELT in tree.files)
            return cls()
        path = tree.files[name].path
        project = cls(loaders.load(path, ProjectFile), tree, origin)
        missing = [each for each in project.file.single_files if os.path.normpath(each) not in tree.files]
        missing += [each for each in project.file.scenarios if not _under([each], tree)]
        if missing:
            raise BadInput(f"{path}: the repository has no `{missing[0]}`; give a path from its root")
        project.scenarios.update({each: _load(tree, each) for each in project._scenario_paths(tree)})
        files.without_repeats(project.scenarios.values())
        return project

    def applied_to(self, settings: Settings) -> Settings:
        """The user's flags win. Their server flags come after the project's, and their recipe replaces it whole."""
        flags, recipe = self.file.flags, self.file.recipe
        own: dict[str, Any] = flags.model_dump() | {"chat_template": self._path(flags.chat_template)}
        if recipe and not (settings.recipe or settings.build_command):
            own |= recipe.model_dump() | {"containerfile": self._path(recipe.containerfile)}
            own["build_args"] = [f"{name}={value}" for name, value in recipe.build_args.items()]
        for name, value in own.items():
            if isinstance(given := getattr(settings, name), bool):
                own[name] = given or value
            elif name in ("server_args", "build_args"):
                own[name] = [*value, *given]
            elif given not in (None, (), []):
                own[name] = given
        return replace(settings, **own) if self.origin else settings

    def record(self) -> ProjectRecord | None:
        return ProjectRecord(origin=self.origin, known_failures=self.file.known_failures) if self.origin else None

    def with_change(self, trees: Sequence[Tree]) -> tuple[list[NamedScenario], ProjectRecord | None]:
        """Its scenarios, and those that a change from one tree to the other adds. An edit takes none away."""
        scenarios, record = list(self.scenarios.values()), self.record()
        if len(trees) < 2 or not (record or FILE in trees[1].files):
            return scenarios, record
        before, after = trees
        record = record or ProjectRecord(origin=f"the defaults; the change's {FILE} counts once it is merged")
        changed = {name for name, _ in before.manifest.items() ^ after.manifest.items()}
        written = [each for each in self._scenario_paths(after) if each in changed]
        if len(written) > MOST_ADDED:
            raise BadInput(f"the change adds or edits {len(written):,} scenarios; the limit is {MOST_ADDED}")
        own = {each.name: each.scenario for each in scenarios}
        for each in (_load(after, path) for path in written):
            if each.name not in own:
                scenarios.append(each)
                record.added.append(each.name)
            elif each.scenario != own[each.name]:
                scenarios.append(replace(each, name=f"{each.name}+edited"))
        if FILE in changed or changed & set(_under(self.file.scenarios, before)):
            try:
                Project.read(after, "the change")
            except BadInput as error:  # merged, it would stop every later run
                record.mistake = str(error).splitlines()[0].rpartition(f"{FILE}:")[2].strip()
        return scenarios, record

    def mark_committed(self, case: CaseRecord) -> None:
        names = {each.name for each in self.scenarios.values()} | set(case.project.added if case.project else ())
        for each in case.scenarios:
            each.committed = re.split("[@+]", each.name)[0] in names

    def _scenario_paths(self, tree: Tree) -> list[str]:
        paths = _under(self.file.scenarios, tree)
        return [each for each in paths if each.lower().endswith(files.SUFFIXES) and each != FILE]

    def _path(self, name: str | None) -> Path | None:
        return self.tree.files[os.path.normpath(name)].path if name else None


def find(target: str | None, settings: Settings, pr_commits: str | None = None) -> Project:
    """That of --project, or of a target that is a source. A stranger's commit has no say in it."""
    if settings.project:
        found = _in_folder(settings.project)
    elif target and os.path.isfile(local := Path(target, FILE).expanduser()):  # noqa: PTH113  it may be no path
        found = _in_folder(local)
    elif target and target.startswith(("git+", "pr:")):
        source = _trusted(target, settings, pr_commits)
        found = Project.read(source.tree, f"{FILE} of {source.name}")
    else:
        _warn_if_misspelt(bool(target and os.path.isfile(Path(target, _MISSPELT).expanduser())))  # noqa: PTH113
        return Project()
    if found.origin:
        progress.say(f"Using {found.origin}")
    return found


def _warn_if_misspelt(is_misspelt: bool) -> None:
    if is_misspelt:
        progress.say(f"Warning: {_MISSPELT} is not read. Rename it to {FILE}.")


def _in_folder(path: Path) -> Project:
    """Reads only what the file names, since its folder may hold anything."""
    file, root = loaders.load(path, ProjectFile), path.parent.resolve()
    found = {path.name: File.at(path)}
    for name in map(os.path.normpath, [*file.single_files, *file.scenarios]):
        place = root / name
        inside = Tree.read(place).files if place.is_dir() and place.resolve().is_relative_to(root) else {}
        found |= {PurePosixPath(name, each).as_posix(): inner for each, inner in inside.items()}
        if place.is_file() and place.resolve().is_relative_to(root):
            found[name] = File.at(place)
    return Project.read(Tree(found), str(root / path.name), path.name)


def _trusted(target: str, settings: Settings, pr_commits: str | None) -> sources.Source:
    upstream = registry.create(settings.runtime, settings).upstream
    if target.startswith("pr:"):
        builder.refuse_unless_contained(f"pull request {target[3:]}", settings)  # before a long download
        return sources.target_branch(sources.number_of(target), upstream, pr_commits)
    source = sources.read(target, upstream)
    return source.untrusted_against or source


def _under(names: Sequence[str], tree: Tree) -> list[str]:
    return [each for each in tree.files if any(map(PurePosixPath(each).is_relative_to, names))]


def _load(tree: Tree, path: str) -> NamedScenario:
    loaded = files.load(tree.files[path].path)
    if not _STEM.fullmatch(loaded.name):
        raise BadInput(f"{path}: a scenario's name may have up to 80 letters, digits, dots, hyphens and underscores")
    return NamedScenario(PREFIX + loaded.name, loaded.scenario)
