"""The set-up of a run on one server, which `run` and `fuzz` share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from harness import runtimes
from harness.build.counting import Notes
from harness.coverage import cache_lines
from harness.jobs import planning, subjects
from harness.jobs.contenders import Contender
from harness.jobs.recording import conclude, recording
from harness.runs.folder import RunFolder, folder_name
from harness.runs.outcome import Outcome
from harness.runs.record import CaseRecord
from harness.runtimes.target import is_url
from harness.settings import Settings


class OneTarget:
    """Checks the settings at once. Nothing is downloaded, built or written before `carry_out`."""

    def __init__(self, name: str, target: str, settings: Settings, log: Path | None, command: Sequence[str]) -> None:
        self._record = planning.new_record("run", settings, command)
        self._target, self._log = target, log
        self.runtime = runtimes.create(settings.runtime, settings)
        self.case = CaseRecord(name=name, folder=folder_name(1, name), runtime=self.runtime.name)
        self.is_attached = is_url(target)
        self.notes: Notes | None = None  # once it is built, if it counts its lines

    def carry_out(self, work: Callable[[RunFolder, Contender], None], *, counts_cache_code: bool = False) -> Outcome:
        runtime, case = self.runtime, self.case
        subject = subjects.read(self._target, runtime, self._log)
        if counts_cache_code and isinstance(subject, subjects.Unbuilt):
            subject = replace(subject, counted=cache_lines.counted_in(subject.source.tree, runtime.cache_code))
        self._record.cases = [case]
        folder = RunFolder.create(runtime.settings.out)
        with recording(folder, self._record, case), runtime.keeping_containers():
            case.inputs = runtime.prepare([self.is_attached], folder.case(case))
            ready = subjects.make_ready(subject, runtime, folder.case(case), "target")
            case.sides["target"] = ready.side
            self.notes = ready.notes
            work(folder, Contender(runtime, ready.target))
        return conclude(folder)
