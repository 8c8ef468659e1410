"""`report`: judges saved runs again, as one."""

from collections.abc import Sequence
from pathlib import Path

from turncheck.commands.runs import check_waivers, conclude
from turncheck.errors import BadInput
from turncheck.settings import FailOn
from turncheck.store import merge
from turncheck.store.folder import RECORD, RunFolder
from turncheck.store.outcome import Outcome
from turncheck.system import progress


@progress.watching()
def report(
    runs: Sequence[Path],
    out: Path | None,
    allowance: int | None,
    accept: Sequence[str],
    quote: bool = False,
    fail_on: FailOn | None = None,
) -> Outcome:
    """The runs are left as they are. Their allowance and waivers hold unless others are given."""
    check_waivers(accept)
    if not runs:
        raise BadInput("give at least one run folder")
    paths = dict.fromkeys((each.parent if each.name == RECORD else each).expanduser().resolve() for each in runs)
    if out and any(path.is_relative_to(out.resolve()) for path in paths) and (out / RECORD).exists():
        raise BadInput(f"--out {out}: this holds one of the runs; name another folder")
    saved = [(folder, folder.load()) for folder in map(RunFolder, paths)]
    records = [record for _, record in saved]
    if len({each.kind for each in records}) > 1:
        raise BadInput("runs of `verify` and of `run` cannot be merged with each other")
    if allowance is None and len({each.allowance for each in records}) > 1:
        raise BadInput("these runs were judged with different allowances; choose one with --allowance")
    folder = RunFolder.create(out)
    merged = merge.merge(saved, folder)
    merged.allowance = merged.allowance if allowance is None else allowance
    merged.any_loss_counts = allowance is None and all(each.any_loss_counts for each in records)
    merged.accept = list(accept) or [each for each in merged.accept if all(each in other.accept for other in records)]
    is_lenient = all(each.fail_on == "regressed" for each in records)
    merged.fail_on = fail_on or ("regressed" if is_lenient else "inconclusive")
    merged.min_coverage = max((each.min_coverage for each in records if each.min_coverage), default=None)
    merged.quote = quote  # it is asked for each time, since whoever merges runs may not be who made them
    folder.save(merged)
    return conclude(folder, is_live=False)
