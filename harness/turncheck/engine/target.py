"""The set-up of a run on one server, which `run` and `fuzz` share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from turncheck.builds.counters import Notes
from turncheck.builds.coverage import cache_lines
from turncheck.engine import plan, sides
from turncheck.engine.contenders import Contender
from turncheck.engine.session import conclude, recording
from turncheck.runtimes import registry
from turncheck.runtimes.target import is_url
from turncheck.settings import Settings
from turncheck.store.folder import RunFolder, folder_name
from turncheck.store.outcome import Outcome
from turncheck.store.record import CaseRecord


class OneTarget:
    """Checks the settings at once. Nothing is downloaded, built or written before `carry_out`."""

    def __init__(self, name: str, target: str, settings: Settings, log: Path | None, command: Sequence[str]) -> None:
        self._record = plan.new_record("run", settings, command)
        self._target, self._log = target, log
        self.runtime = registry.create(settings.runtime, settings)
        self.case = CaseRecord(name=name, folder=folder_name(1, name), runtime=self.runtime.name)
        self.is_attached = is_url(target)
        self.notes: Notes | None = None  # once it is built, if it counts its lines

    def carry_out(self, work: Callable[[RunFolder, Contender], None], *, counts_cache_code: bool = False) -> Outcome:
        runtime, case = self.runtime, self.case
        subject = sides.read(self._target, runtime, self._log)
        if counts_cache_code and isinstance(subject, sides.Unbuilt):
            subject = replace(subject, counted=cache_lines.counted_in(subject.source.tree, runtime.cache_code))
        self._record.cases = [case]
        folder = RunFolder.create(runtime.settings.out)
        with recording(folder, self._record, case), runtime.keeping_containers():
            case.inputs = runtime.prepare([self.is_attached], folder.case(case))
            ready = sides.make_ready(subject, runtime, folder.case(case), "target")
            case.sides["target"] = ready.side
            self.notes = ready.notes
            work(folder, Contender(runtime, ready.target))
        return conclude(folder)
