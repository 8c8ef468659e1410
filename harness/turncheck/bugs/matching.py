"""Which known bug a finding is. Its signature makes a candidate, and experiments confirm that or rule it out."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from pydantic import BaseModel

from turncheck.bugs import records
from turncheck.bugs.records import Bug, Signature
from turncheck.bugs.traits import TRAITS, UNTOLD
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence, each_turn
from turncheck.checks.findings import Certainty, KnownBug, Result
from turncheck.history import History

Candidates = dict[Result, list[Bug]]  # the likeliest first


class BugTest(BaseModel):
    """What was found out about one bug, for one conversation on one build."""

    bug: str
    build_has_it: bool | None = None  # by the bug's own scenario
    gone: list[tuple[str, int]] = []  # the checks and turns that pass with its workaround or patch
    stayed: list[tuple[str, int]] = []  # and those that still fail


def candidates_in(history: History, findings: Iterable[Result], allowance: int) -> Candidates:
    by_turn: dict[int, list[Result]] = {}
    for finding in findings:
        by_turn.setdefault(finding.turn, []).append(finding)
    found: Candidates = {}
    for evidence in each_turn(history, allowance) if by_turn else ():
        found |= candidates_of(by_turn.get(evidence.turn.number, ()), evidence)
    return found


def candidates_of(findings: Sequence[Result], evidence: Evidence) -> Candidates:
    """The findings are of one turn. What the scenario expects of it fails with whatever else does."""
    found = {each: list(_resembled(each, evidence)) for each in findings}
    for each in (each for each in findings if each.code == Code.NOT_AS_EXPECTED):
        found[each] = [*(bug for other in findings if other != each for bug in found[other]), *found[each]]
    return found


def _resembled(finding: Result, evidence: Evidence) -> Iterator[Bug]:
    matches = [
        (signature, bug)
        for signature, bug in records.signatures_of(evidence.history.runtime, f"{finding.check}/{finding.code}")
        if _holds(signature, finding, evidence)
    ]
    return (bug for _, bug in sorted(matches, key=lambda match: -match[0].conditions))


def _holds(signature: Signature, finding: Result, evidence: Evidence) -> bool:
    return (
        all(TRAITS[each](evidence) for each in signature.traits)
        and all((shown := TRAITS[each](evidence)) is UNTOLD or not shown for each in signature.without)
        and all(each.search(" ".join(evidence.conditions.command)) for each in signature.flags)
        and (signature.text is None or bool(signature.text.search("\n".join([finding.message, *finding.log]))))
    )


def is_shown(bug: Bug, history: History, results: Sequence[Result], allowance: int) -> bool | None:
    """By a run of the bug's own scenario. None if that fails otherwise, or was not judged where the bug would show."""
    failed = [each for each in results if each.status == "fail"]
    if any(bug in bugs for bugs in candidates_in(history, failed, allowance).values()):
        return True
    statuses = {each.status for each in results if each.check in bug.checks}
    return False if statuses == {"pass"} and not any(turn.ends_the_server for turn in history.turns) else None


def named(finding: Result, candidates: Sequence[Bug], tests: Collection[BugTest] = ()) -> Result:
    place = finding.check, finding.turn
    ruled_out = {each.bug for each in tests if each.build_has_it is False or place in each.stayed}
    confirmed = {each.bug for each in tests if place in each.gone}
    left = [each for each in candidates if each.id not in ruled_out]
    if (bug := min(left, key=lambda each: each.id not in confirmed, default=None)) is None:
        return replace(finding, known_bug=None)
    certainty: Certainty = "confirmed" if bug.id in confirmed else "resembles"
    return replace(finding, known_bug=KnownBug(bug.id, certainty, bug.upstream, bug.fixed_in, bug.case, bug.workaround))
