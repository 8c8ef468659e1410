"""What is to be tested: from the user's words, a `SideSpec`, to a `Side` that is ready to start."""

import contextlib
import shutil
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from turncheck.builds import builder, diffs, libraries, patches, sanitizers, sources
from turncheck.builds.counters import Counted, Notes
from turncheck.builds.recipe import Recipe, users_recipe
from turncheck.builds.sources import Source
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.runtimes import registry
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.launch import Launch
from turncheck.runtimes.target import Target
from turncheck.settings import Settings
from turncheck.store.record import CaseRecord, PatchRecord, SideName, SideRecord
from turncheck.system import containers, digests, paths, progress, redaction
from turncheck.system.printable import without_credentials


@dataclass(frozen=True)
class SideSpec:
    origin: Target | Source  # a source's tree is patched already
    patches: Sequence[diffs.Patch] = ()
    counted: Counted | None = None  # the lines that its build must count
    server_args: Sequence[str] = ()  # for this side alone
    chat_template: Path | None = None  # likewise

    @property
    def source(self) -> Source | None:
        return self.origin if isinstance(self.origin, Source) else None

    @property
    def is_attached(self) -> bool:
        return isinstance(self.origin, Target) and self.origin.kind == "url"

    @property
    def has_own_settings(self) -> bool:
        return bool(self.server_args or self.chat_template)

    @property
    def label(self) -> str:
        name = self.source.name.partition("#sha256=")[0] if self.source else without_credentials(str(self.origin))
        return " + ".join([name, *(each.path.name for each in self.patches)])


@dataclass(frozen=True)
class Side:
    runtime: Runtime
    target: Target
    record: SideRecord
    notes: Notes | None = None  # where it counts its lines
    build_digest: str | None = None  # where turncheck built it
    only_code_differs: bool = False  # turncheck built both sides with one recipe, and gives them the same flags

    @property
    def image(self) -> str | None:
        return self.target.value if self.target.kind == "image" else None

    @contextlib.contextmanager
    def counting(self) -> Iterator[tuple["Side", Path]]:
        """The same side, with a new folder to which each of its servers adds its counts when it stops."""
        with contextlib.ExitStack() as stack:
            if self.target.counters:
                root = self.target.counters.parent
            else:
                root = stack.enter_context(paths.scratch_beside(paths.cache_folder("work") / "counters"))
                if self.image:
                    containers.hand_over(root)
            counters = root / uuid.uuid4().hex  # the first server makes it
            stack.callback(shutil.rmtree, counters, ignore_errors=True)
            yield replace(self, target=replace(self.target, counters=counters)), counters


def read_source(spec: str, runtime: Runtime) -> Source:
    recipe_for(runtime)  # before a long download
    if spec.startswith("pr:"):
        builder.refuse_unless_contained(spec, runtime.settings)
    source = sources.read(spec, runtime.upstream)
    if source.untrusted_against:
        builder.refuse_unless_contained(spec, runtime.settings)
    return source


def as_untrusted(spec: SideSpec, base: SideSpec, settings: Settings) -> SideSpec:
    """To be treated as a pull request is."""
    if isinstance(spec.origin, Source):
        builder.refuse_unless_contained(spec.label, settings)
        trusted = spec.origin.untrusted_against or base.source or sources.NOTHING
        return replace(spec, origin=replace(spec.origin, untrusted_against=trusted))
    if spec.origin.kind == "executable" and settings.engine != "native":
        raise BadInput(
            f"--untrusted: {spec.label} would run outside a container. Give its source or an image; or give "
            "--engine native to run it with your own rights"
        )
    return spec


def read(spec: str, runtime: Runtime, log: Path | None = None, cold: str | None = None) -> SideSpec:
    if cold is not None and not runtime.settings.state:
        raise BadInput("--no-state skips the cold runs, so it goes with no cold server")
    if sources.is_source(spec) and log is None and cold is None:
        return SideSpec(read_source(spec, runtime))
    target = Target.parse(spec, log, cold)
    if runtime.settings.sanitize:
        _require_sanitizers(target, runtime)
    if target.kind == "executable":
        runtime.executables.append(Path(target.value))
    return SideSpec(target)


def _require_sanitizers(target: Target, runtime: Runtime) -> None:
    """Otherwise a run that was asked to use them would pass without."""
    if target.kind == "url":
        raise BadInput("--sanitize needs a server that turncheck starts, not one at a URL")
    if lacking := _lacking_sanitizers(target if target.kind == "image" else Path(target.value), runtime):
        raise BadInput(
            f"--sanitize: {target} is a finished build that shows no {lacking[0]} sanitizer; give its source. If it "
            "is a script that starts a sanitized build, leave the flag out, since reports count without it"
        )


def _lacking_sanitizers(program: Target | Path, runtime: Runtime) -> list[str]:
    """`program` is an image or an executable."""
    if not (wanted := runtime.settings.sanitizers):
        return []
    if isinstance(program, Path):
        found = sanitizers.of_program(str(program))
    else:
        found = sanitizers.of_program(Launch(program, runtime.executable).entry_point()[0], program.value)
    return [each for each in wanted if each not in found]


def patched(source: Source, series: Sequence[diffs.Patch], scratch: Path) -> SideSpec:
    return SideSpec(replace(source, tree=patches.patched(source.tree, series, scratch)), series)


def runtime_of(spec: SideSpec, shared: Runtime, name: SideName) -> Runtime:
    if not spec.has_own_settings:
        return shared
    if spec.is_attached:
        raise BadInput(f"--{name}-arg and --{name}-template cannot change a server that already runs")
    settings = replace(
        shared.settings,
        server_args=[*shared.settings.server_args, *spec.server_args],
        chat_template=spec.chat_template or shared.settings.chat_template,
    )
    own = registry.create(shared.name, settings)
    own.executables = shared.executables
    return own


def recipe_for(runtime: Runtime) -> Recipe:
    recipe = users_recipe(runtime.settings, runtime.executable) or runtime.recipe()
    if recipe is None:
        raise BadInput(
            f"turncheck ships no build steps for {runtime.name}; give yours with --build-command and "
            "--build-result, or in --recipe FILE"
        )
    return sanitizers.added_to(recipe, runtime.settings.sanitizers)


def build(spec: SideSpec, runtime: Runtime, log: Path) -> builder.Build:
    assert spec.source
    base = spec.source.untrusted_against
    tree, trusted = spec.source.tree, base.tree if base else None
    built = builder.build(tree, recipe_for(runtime), runtime.settings, spec.label, log, trusted, spec.counted)
    if lacking := _lacking_sanitizers(Target("image", built.image) if built.image else built.executable, runtime):
        raise BrokenEnvironment(
            f"the build of {spec.label} has no {lacking[0]} sanitizer; its recipe must pass CFLAGS, CXXFLAGS and "
            f"LDFLAGS to the compiler. The log is {built.log}"
        )
    return built


def make_ready(spec: SideSpec, runtime: Runtime, folder: Path, name: str, export: Path | None = None) -> Side:
    """Keeps the build's log and patches in `folder`."""
    origin, own_args = spec.origin, list(spec.server_args)
    template = str(spec.chat_template.absolute()) if spec.chat_template else None
    if isinstance(origin, Target):
        log = str(origin.log.absolute()) if origin.log else None
        record = SideRecord(
            target=spec.label, log=log, sha256=_digest(origin), server_args=own_args, chat_template=template
        )
        record.cold = origin.cold and without_credentials(origin.cold)
        return Side(runtime, origin, record)
    for number, patch in enumerate(spec.patches, 1):
        (folder / f"{name}-{number}.patch").write_bytes(patch.saved)
    build_log = folder / f"{name}-build.log"
    # What is exported is for use, and so has no line counters.
    exported = build(replace(spec, counted=None), runtime, build_log) if export and spec.counted else None
    built = build(spec, runtime, build_log)
    redaction.copy_log(built.log, build_log)
    record = SideRecord(
        target=built.target,
        sha256=built.sha256,
        engine=built.engine,
        path=str(built.executable),
        exported=str((exported or built).export(export.resolve())) if export else None,
        source=origin.name,
        commit=origin.commit,
        source_sha256=origin.tree.digest,
        patches=[PatchRecord(name=each.path.name, sha256=digests.of_bytes(each.saved)) for each in spec.patches],
        server_args=own_args,
        chat_template=template,
    )
    return Side(runtime, replace(Target.parse(built.target), source=origin), record, built.notes, built.digest)


def _digest(target: Target) -> str | None:
    if target.kind == "image":
        return str(containers.require_image(target.value)["Id"]).removeprefix("sha256:")
    return digests.of_file(Path(target.value)) if target.kind == "executable" else None


def note_what_is_shared(case: CaseRecord, before: Side, after: Side) -> None:
    """A run that compares a build with itself says nothing of the change that the user had in mind."""
    one, other = before.target, after.target
    was, now = _own_libraries(before), _own_libraries(after)
    case.same_build = one == other or (_is_same_program(case, one) and _digests(was) == _digests(now))
    if any(map(after.runtime.loads_from_source, case.changed_files)):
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


def _own_libraries(side: Side) -> dict[str, Path]:
    loaded = libraries.loaded_by(Path(side.target.value)) if side.target.kind == "executable" else {}
    return {name: path for name, path in loaded.items() if name.startswith(side.runtime.library_prefixes)}


def _digests(files: dict[str, Path]) -> dict[str, str]:
    return {name: digests.of_file(path) for name, path in files.items()}
