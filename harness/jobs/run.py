"""`run`: judges one server."""

from collections.abc import Sequence
from pathlib import Path

from harness import runtimes
from harness.jobs import planning, subjects
from harness.jobs.contenders import Contender
from harness.jobs.playing import Player
from harness.jobs.recording import conclude, recording
from harness.runs.folder import RunFolder, folder_name
from harness.runs.outcome import Outcome
from harness.runs.record import CaseRecord
from harness.runtimes.target import is_url
from harness.scenario.files import NamedScenario
from harness.settings import Settings


def run(
    target: str,
    scenarios: Sequence[NamedScenario],
    settings: Settings,
    log: Path | None = None,
    command: Sequence[str] = (),
) -> Outcome:
    """With no scenarios, plays the runtime's shipped ones."""
    record = planning.new_record("run", settings, command)
    runtime = runtimes.create(settings.runtime, settings)
    case = CaseRecord(name="run", folder=folder_name(1, "run"), runtime=runtime.name)
    families = planning.families(runtime, is_url(target), all_by_default=False)
    case.seeds, generated = planning.generated(runtime, is_url(target), families, None, by_default=False)
    chosen = [*planning.on_families(scenarios or planning.shipped_scenarios(runtime), families, settings), *generated]
    own_share = planning.fill_in(case, runtime, chosen)
    subject = subjects.read(target, runtime, log)
    record.cases = [case]
    folder = RunFolder.create(settings.out)
    with recording(folder, record, case):
        case.inputs = runtime.prepare([subjects.is_attached(subject)], folder.case(case))
        ready = subjects.make_ready(subject, runtime, folder.case(case), "target")
        case.sides["target"] = ready.side
        Player(folder).play(case, {"target": Contender(runtime, ready.target)}, own_share)
    return conclude(folder)
