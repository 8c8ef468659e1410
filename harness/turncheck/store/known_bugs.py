"""Names the findings of a case by the known bugs. This follows the verdict, and so cannot change it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from turncheck.bugs import matching, records
from turncheck.bugs.matching import BugTest, Candidates
from turncheck.bugs.records import Bug
from turncheck.checks.findings import Result
from turncheck.store.outcome import CaseOutcome, ScenarioOutcome
from turncheck.store.record import SideName
from turncheck.system import digests

MET_IN_SEARCH = "conversations with the known bug {}"  # a key of what a search exercised


class Presence(NamedTuple):
    """Whether a build has a bug."""

    bug: Bug
    answer: Literal["yes", "no", "unknown"]


def _lists(case: CaseOutcome) -> list[tuple[SideName, list[Result]]]:
    if not (sides := case.comparison):
        return [("target", case.results)]
    after = (sides.regressed, sides.accepted, sides.still_failing, sides.newly_reached)
    return [("before", sides.fixed), *(("after", each) for each in after)]


def candidates(case: CaseOutcome) -> Iterator[tuple[SideName, ScenarioOutcome, Candidates]]:
    failed: dict[tuple[SideName, str], list[Result]] = {}
    for side, results in _lists(case):
        for each in (each for each in results if each.status == "fail"):
            failed.setdefault((side, each.scenario), []).append(each)
    for (side, name), findings in failed.items():
        scenario = case.scenario(name)
        yield side, scenario, matching.candidates_in(scenario.histories[side], findings, case.allowance)


def name_all(case: CaseOutcome) -> None:
    sides, named = case.comparison, {}
    for side, scenario, found in candidates(case):
        for finding, bugs in found.items():
            tests = scenario.record.bug_tests.get(side, [])
            if side == "before":
                place = finding.check, finding.turn
                tests = [*tests, *(BugTest(bug=bug.id, gone=[place]) for bug in bugs if _is_its_patch(case, bug))]
            elif sides and finding not in sides.still_failing:
                # The other side lacked it, so it is the change's doing, whatever makes it go away.
                tests = [each.model_copy(update={"gone": []}) for each in tests]
            named[side, finding] = matching.named(finding, bugs, tests)
    for side, results in _lists(case):
        results[:] = [named.get((side, each), each) if each.status == "fail" else each for each in results]


def _is_its_patch(case: CaseOutcome, bug: Bug) -> bool:
    """Whether the change is that, with at most the other patches of its case."""
    before, after = case.record.sides["before"], case.record.sides["after"]
    if not bug.patches or (before.server_args, before.chat_template) != (after.server_args, after.chat_template):
        return False
    applied, own = {each.sha256 for each in after.patches}, set(map(digests.of_file, bug.patches))
    return bool(applied & own) and applied <= set(map(digests.of_file, bug.patches[0].parent.glob("*.patch")))


def survey(case: CaseOutcome) -> list[Presence]:
    """For a run of one server on the scenarios of all known bugs, and otherwise empty."""
    bugs, planned = records.with_scenarios(case.record.runtime), set(case.record.planned)
    if case.comparison or not planned >= {each.scenario for each in bugs}:
        return []
    ran = {each.record.name: each.histories["target"] for each in case.scenarios if each.record.shipped}
    presences = []
    for bug in bugs:
        results = [each for each in case.results if each.scenario == bug.scenario]
        is_shown = matching.is_shown(bug, ran[bug.scenario], results, case.allowance) if bug.scenario in ran else None
        if is_shown and not any(each.known_bug and each.known_bug.id == bug.id for each in results):
            is_shown = None  # an experiment speaks against it
        presences.append(Presence(bug, "unknown" if is_shown is None else "yes" if is_shown else "no"))
    return presences


def met_in_search(case: CaseOutcome) -> dict[str, int]:
    """In how many conversations, which it did not report."""
    exercised = case.record.exercised
    counts = {name: exercised.get(MET_IN_SEARCH.format(name), 0) for name in records.all_shipped()} if exercised else {}
    return {name: count for name, count in counts.items() if count}
