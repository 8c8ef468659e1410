"""What is to be tested, from the user's words to a target that is ready to start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from turncheck.builds import builder, diffs, sanitizers, sources
from turncheck.builds import patches as patching
from turncheck.builds.counters import Counted, Notes
from turncheck.builds.recipe import Recipe, users_recipe
from turncheck.builds.sources import Source
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.launch import Launch
from turncheck.runtimes.target import Target
from turncheck.store.record import PatchRecord, SideRecord
from turncheck.system import containers, digests, redaction
from turncheck.system.printable import without_credentials


@dataclass(frozen=True)
class Unbuilt:
    source: Source  # its tree is patched
    patches: Sequence[diffs.Patch] = ()
    counted: Counted | None = None  # the lines that its build must count

    @property
    def label(self) -> str:
        return " + ".join([self.source.name.partition("#sha256=")[0], *(each.path.name for each in self.patches)])


Subject = Target | Unbuilt


@dataclass(frozen=True)
class Ready:
    target: Target
    side: SideRecord
    notes: Notes | None = None


def read_source(spec: str, runtime: Runtime) -> Source:
    recipe_for(runtime)  # before a long download
    if spec.startswith("pr:"):
        builder.refuse_unless_contained(spec, runtime.settings)
    source = sources.read(spec, runtime.upstream)
    if source.untrusted_against:
        builder.refuse_unless_contained(spec, runtime.settings)
    return source


def read(spec: str, runtime: Runtime, log: Path | None = None) -> Subject:
    if sources.is_source(spec) and log is None:
        return Unbuilt(read_source(spec, runtime))
    target = Target.parse(spec, log)
    if runtime.settings.sanitize:
        _require_sanitizers(target, runtime)
    if target.kind == "executable":
        runtime.executables.append(Path(target.value))
    return target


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


def patched(source: Source, patches: Sequence[diffs.Patch], scratch: Path) -> Unbuilt:
    return Unbuilt(replace(source, tree=patching.patched(source.tree, patches, scratch)), patches)


def is_attached(subject: Subject) -> bool:
    return isinstance(subject, Target) and subject.kind == "url"


def recipe_for(runtime: Runtime) -> Recipe:
    recipe = users_recipe(runtime.settings, runtime.executable) or runtime.recipe()
    if recipe is None:
        raise BadInput(
            f"turncheck ships no build steps for {runtime.name}; give yours with --build-command and "
            "--build-result, or in --recipe FILE"
        )
    return sanitizers.added_to(recipe, runtime.settings.sanitizers)


def build(subject: Unbuilt, runtime: Runtime, log: Path) -> builder.Build:
    base = subject.source.untrusted_against
    tree, trusted = subject.source.tree, base.tree if base else None
    built = builder.build(tree, recipe_for(runtime), runtime.settings, subject.label, log, trusted, subject.counted)
    if lacking := _lacking_sanitizers(Target("image", built.image) if built.image else built.executable, runtime):
        raise BrokenEnvironment(
            f"the build of {subject.label} has no {lacking[0]} sanitizer; its recipe must pass CFLAGS, CXXFLAGS and "
            f"LDFLAGS to the compiler. The log is {built.log}"
        )
    return built


def make_ready(subject: Subject, runtime: Runtime, folder: Path, name: str, export: Path | None = None) -> Ready:
    """Keeps the build's log and patches in `folder`."""
    if isinstance(subject, Target):
        log = str(subject.log.absolute()) if subject.log else None
        return Ready(subject, SideRecord(target=without_credentials(str(subject)), log=log, sha256=_digest(subject)))
    for number, patch in enumerate(subject.patches, 1):
        (folder / f"{name}-{number}.patch").write_bytes(patch.saved)
    build_log = folder / f"{name}-build.log"
    # What is exported is for use, and so has no line counters.
    exported = build(replace(subject, counted=None), runtime, build_log) if export and subject.counted else None
    built = build(subject, runtime, build_log)
    redaction.copy_log(built.log, build_log)
    side = SideRecord(
        target=built.target,
        sha256=built.sha256,
        engine=built.engine,
        path=str(built.executable),
        exported=str((exported or built).export(export.resolve())) if export else None,
        source=subject.source.name,
        commit=subject.source.commit,
        source_sha256=subject.source.tree.digest,
        patches=[PatchRecord(name=each.path.name, sha256=digests.of_bytes(each.saved)) for each in subject.patches],
    )
    return Ready(replace(Target.parse(built.target), source=subject.source), side, built.notes)


def _digest(target: Target) -> str | None:
    if target.kind == "image":
        return str(containers.require_image(target.value)["Id"]).removeprefix("sha256:")
    return digests.of_file(Path(target.value)) if target.kind == "executable" else None
