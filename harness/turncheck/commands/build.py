"""`build`: one build, outside any run."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from turncheck.builds import diffs
from turncheck.builds.builder import Build
from turncheck.engine import project, sides
from turncheck.runtimes import registry
from turncheck.settings import Settings
from turncheck.system import cache, paths


def build(source: str, patches: Sequence[Path], settings: Settings) -> Build:
    settings = project.find(source, settings).applied_to(settings)
    runtime = registry.create(settings.runtime, settings)
    series = [diffs.read(each) for each in patches]
    log = paths.new_entry("logs", "build-{}.log")
    with tempfile.TemporaryDirectory() as scratch:
        built = sides.build(sides.patched(sides.read_source(source, runtime), series, Path(scratch)), runtime, log)
    cache.remove(log)  # a build that worked keeps its log beside its result
    return built
