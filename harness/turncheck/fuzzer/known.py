"""The findings that a search counts and does not report: known bugs, and the kinds that `--known` names."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from turncheck.bugs import matching, records
from turncheck.bugs.matching import BugTest, Candidates
from turncheck.checks.codes import OF_SANITIZERS, Code
from turncheck.checks.findings import Result, is_waived
from turncheck.errors import BadInput
from turncheck.history import History
from turncheck.system.loaders import suggestion

_SANITIZER = "sanitizer"  # its findings are also known by their reports' names


def require_codes(patterns: Sequence[str]) -> None:
    """A pattern that can match nothing would let a known bug fail the search."""
    for pattern in patterns:
        check, _, name = pattern.partition(":")
        if check == _SANITIZER or any(fnmatchcase(code, name) for code in Code):
            continue
        hint = suggestion(name, list(Code)) or "; a report shows each finding as CHECK/CODE"
        raise BadInput(f"--known {pattern}: `{name}` is no code{hint}")


def new_kinds(finding: Result, history: History, known: Sequence[str] = ()) -> list[str]:
    """Its code, unless that is known. A sanitizer's code is too broad for one bug, so each report counts by name."""
    kinds = {str(finding.code): str(finding.code)}
    if finding.check == _SANITIZER:
        kinds = {each.name: OF_SANITIZERS[each.sanitizer] for each in history.turns[finding.turn - 1].sanitizer_reports}
    return [
        name
        for name, code in kinds.items()
        if not any(is_waived(f"{finding.check}:{each}", known) for each in (name, code))
    ]


def explained(candidates: Candidates, tests: Sequence[BugTest]) -> dict[Result, str]:
    """The findings that are shown to be a known bug, with its id.

    For a cost it is enough that the build has the bug, and that no experiment speaks against it.
    """
    present, found = {each.bug for each in tests if each.build_has_it}, {}
    for finding, bugs in candidates.items():
        if (known := matching.named(finding, bugs, tests).known_bug) and known.id in present:
            bug = records.all_shipped()[known.id]
            if known.certainty == "confirmed" or bug.harm == "cost":
                found[finding] = known.id
    return found
