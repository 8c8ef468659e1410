"""What every format says of the changed lines."""

from collections.abc import Iterator

from turncheck.builds.coverage.record import FileCoverage
from turncheck.store.outcome import CaseOutcome
from turncheck.system.printable import counted

SHOWN_FILES = 8


def summary(case: CaseOutcome) -> list[str]:
    """For the verdict line."""
    coverage = case.coverage
    if coverage is None:
        reason = case.record.unmeasured
        return [f"it is not known which changed lines ran, since {reason}"] if reason else []
    if not coverage.changed:
        return ["the change has no line of code that could run"]
    if not coverage.compiled:
        return [f"{counted(coverage.changed, 'changed line')}, not compiled here"]
    parts = [f"{coverage.ran:,} of {counted(coverage.changed, 'changed line')} ran"]
    if coverage.not_compiled:
        parts.append(f"{coverage.not_compiled:,} not compiled here")
    if case.uncounted_servers:
        parts.append(f"{counted(case.uncounted_servers, 'server')} crashed or hung, and wrote no line counts")
    return parts


def details(case: CaseOutcome) -> list[str]:
    record, lines = case.record, []
    if changed := record.changed_files:
        more = f", and {len(changed) - SHOWN_FILES:,} more" if len(changed) > SHOWN_FILES else ""
        lines.append(f"Changed files: {', '.join(changed[:SHOWN_FILES])}{more}")
    if record.conversations_tried:
        tried = counted(record.conversations_tried, "more conversation")
        lines.append(f"The search for unreached lines tried {tried}, and played {len(record.searched)} on both sides")
    return lines


def unreached_places(case: CaseOutcome) -> list[str]:
    """One for each file, such as `server.cpp:12, 40-44`."""
    places = []
    for each in (each for each in files(case) if each.unreached):
        spans = [str(first) if first == last else f"{first}-{last}" for first, last in unreached_spans(each)]
        places.append(f"{each.file}:{', '.join(spans)}")
    return places


def files(case: CaseOutcome) -> list[FileCoverage]:
    """The cache code first."""
    return sorted(case.coverage.files, key=lambda each: not each.is_cache_code) if case.coverage else []


def unreached_spans(file: FileCoverage) -> Iterator[tuple[int, int]]:
    lines = set(file.unreached)
    firsts = sorted(line for line in lines if line - 1 not in lines)
    lasts = sorted(line for line in lines if line + 1 not in lines)
    return zip(firsts, lasts, strict=True)
