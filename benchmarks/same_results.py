"""Whether two runs came to the same results: python benchmarks/same_results.py RUN_FOLDER RUN_FOLDER

It is for changes to turncheck that should change no result. Run the same `verify`, with the same `--seed`, on the code
without and with the change. This compares the verdicts, the coverage, every check's result on every turn, and the
numbers that the checks read. It exits with 1 if anything differs that timing does not decide.
"""

import sys
from dataclasses import fields
from pathlib import Path

from turncheck.checks.findings import Result
from turncheck.checks.registry import each_turn_of_both, judge
from turncheck.store.folder import RunFolder
from turncheck.store.judgement import judge_folder


def facts(folder):
    """All that is compared, by its address; and the turns that follow a disconnect or simultaneous requests."""
    found, by_timing = {}, set()
    for case in judge_folder(RunFolder(Path(folder)), is_live=False).cases:
        coverage = case.coverage and [(each.file, each.ran, each.unreached) for each in case.coverage.files]
        found[case.name, "", 0, "verdict"] = case.verdict
        found[case.name, "", 0, "coverage"] = coverage
        found[case.name, "", 0, "not covered"] = case.record.not_covered
        for group in fields(case.comparison) if case.comparison else ():
            for each in getattr(case.comparison, group.name):
                if isinstance(each, Result):
                    found[case.name, each.scenario, each.turn, f"{each.check} is {group.name}"] = each.status, each.code
        for scenario in case.scenarios:
            place = case.name, scenario.record.name
            pairs = each_turn_of_both([(scenario.histories["before"], scenario.histories["after"])], case.allowance)
            by_timing |= {(*place, each.after.turn.number) for each in pairs if each.depends_on_timing}
            for side, history in scenario.histories.items():
                for each in judge(history, case.allowance):
                    found[*place, each.turn, f"{side}: {each.check}"] = each.status, each.code
                for turn in history.turns:
                    said = turn.response
                    found[*place, turn.number, f"{side}: prompt"] = turn.prompt.tokens and turn.prompt.tokens.digest
                    found[*place, turn.number, f"{side}: counts"] = turn.counts
                    found[*place, turn.number, f"{side}: reply"] = said and (said.generated_ids, said.logprobs)
                    found[*place, turn.number, f"{side}: cold run"] = turn.cold
    return found, by_timing


if __name__ == "__main__":
    (one, timed_in_one), (other, timed_in_other) = map(facts, sys.argv[1:3])
    addresses = sorted(one.keys() | other.keys())
    differing = [each for each in addresses if one.get(each) != other.get(each)]
    unexplained = [each for each in differing if each[:3] not in timed_in_one | timed_in_other]
    for each in differing:
        note = "" if each in unexplained else " (timing decides this turn)"
        print(f"{each}{note}: {str(one.get(each))[:100]} against {str(other.get(each))[:100]}")
    print(f"Of {len(addresses):,} results, {len(differing)} differ, {len(unexplained)} of them not by timing.")
    sys.exit(bool(unexplained))
