"""A side that is ready to play, with the settings that are its alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from turncheck.builds import libraries
from turncheck.engine import sides
from turncheck.engine.sides import Subject
from turncheck.errors import BadInput
from turncheck.runtimes import registry
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.llama_cpp.templates import files as template_files
from turncheck.runtimes.target import Target
from turncheck.store.record import CaseRecord, SideName, SideRecord
from turncheck.system import digests, progress


@dataclass(frozen=True)
class Contender:
    runtime: Runtime
    target: Target
    only_code_differs: bool = False  # turncheck built both sides with one recipe, and gives them the same flags


@dataclass(frozen=True)
class OwnSettings:
    server_args: Sequence[str] = ()
    chat_template: Path | None = None

    def __bool__(self) -> bool:
        return bool(self.server_args or self.chat_template)

    def runtime_from(self, shared: Runtime, subject: Subject, name: SideName) -> Runtime:
        if not self:
            return shared
        if sides.is_attached(subject):
            raise BadInput(f"--{name}-arg and --{name}-template cannot change a server that already runs")
        settings = replace(
            shared.settings,
            server_args=[*shared.settings.server_args, *self.server_args],
            chat_template=self.chat_template or shared.settings.chat_template,
        )
        own = registry.create(shared.name, settings)
        own.executables = shared.executables
        return own

    def noted_in(self, side: SideRecord) -> SideRecord:
        template = str(self.chat_template.absolute()) if self.chat_template else None
        return side.model_copy(update={"server_args": list(self.server_args), "chat_template": template})


def note_what_is_shared(case: CaseRecord, before: Contender, after: Contender) -> None:
    """A run that compares a build with itself says nothing of the change that the user had in mind."""
    one, other = before.target, after.target
    was, now = _own_libraries(before), _own_libraries(after)
    case.same_build = one == other or (_is_same_program(case, one) and _digests(was) == _digests(now))
    if any(map(template_files.name_in_tree, case.changed_files or ())):  # which each side loads from its source
        case.same_build = False
    # A program that was copied out of its build folder still loads the libraries there, rebuilt or not.
    is_one_file = one.kind == other.kind == "executable" and Path(one.value).resolve() == Path(other.value).resolve()
    if not is_one_file and (common := sorted(name for name, _ in was.items() & now.items())):
        case.same_build, case.same_libraries = False, common
        gap = f"changes in {', '.join(common)}, which both sides load from the same files"
        case.not_covered.insert(0, gap)
        progress.say(f"Warning: this run cannot see {gap}. Give each side a build folder of its own.")


def _is_same_program(case: CaseRecord, target: Target) -> bool:
    digest = case.sides["before"].sha256
    if digest is None or digest != case.sides["after"].sha256:
        return False
    if target.kind != "executable":
        return True
    with Path(target.value).open("rb") as file:
        return file.read(2) != b"#!"  # one script in two folders may start two programs


def _own_libraries(side: Contender) -> dict[str, Path]:
    loaded = libraries.loaded_by(Path(side.target.value)) if side.target.kind == "executable" else {}
    return {name: path for name, path in loaded.items() if name.startswith(side.runtime.library_prefixes)}


def _digests(files: dict[str, Path]) -> dict[str, str]:
    return {name: digests.of_file(path) for name, path in files.items()}
