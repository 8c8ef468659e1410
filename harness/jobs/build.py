"""`build`: one build, outside any run."""

import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path

from harness import runtimes
from harness.build import diffs
from harness.build.builder import Build
from harness.jobs import subjects
from harness.settings import Settings
from harness.storage import paths


def build(source: str, patches: Sequence[Path], settings: Settings) -> Build:
    runtime = runtimes.create(settings.runtime, settings)
    series = [diffs.read(each) for each in patches]
    log = paths.cache_folder("logs") / f"build-{uuid.uuid4().hex[:8]}.log"
    with tempfile.TemporaryDirectory() as scratch:
        built = subjects.build(
            subjects.patched(subjects.read_source(source, runtime), series, Path(scratch)), runtime, log
        )
    log.unlink(missing_ok=True)  # a build that worked keeps its log beside its result
    return built
