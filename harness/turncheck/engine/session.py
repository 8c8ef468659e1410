"""The frame of every run: its folder is kept up to date whatever happens, then judged and reported."""

import contextlib
from collections.abc import Iterator

from turncheck import reports
from turncheck.errors import BrokenEnvironment
from turncheck.store.folder import RunFolder
from turncheck.store.judgement import judge_folder
from turncheck.store.outcome import Outcome
from turncheck.store.record import CaseRecord, Failure, RunRecord


@contextlib.contextmanager
def recording(folder: RunFolder, run: RunRecord, case: CaseRecord) -> Iterator[None]:
    """A broken environment ends the case, not the run. An interrupted case keeps no history, and so no verdict."""
    folder.case(case).mkdir(exist_ok=True)
    earlier_failure, case.failure = case.failure, Failure(message="the run was interrupted")
    folder.save(run)
    try:
        yield
        case.failure = earlier_failure
    except BrokenEnvironment as error:
        case.failure = Failure.of(error)
    except BaseException:
        # A server that was being stopped would look as if it had crashed. A search saves only finished examples.
        case.scenarios = [each for each in case.scenarios if each.found]
        folder.save(run)
        folder.close()
        raise
    folder.save(run)


def conclude(folder: RunFolder, *, is_live: bool = True) -> Outcome:
    with contextlib.closing(folder):
        outcome = judge_folder(folder, is_live=is_live)
        reports.write_files(outcome)
    return outcome
