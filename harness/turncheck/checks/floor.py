"""The least evidence that a good verdict needs. Staying alive says nothing about a cache."""

from collections.abc import Sequence

from turncheck.builds.coverage.record import Coverage
from turncheck.checks.findings import Result
from turncheck.checks.pairs import PairEvidence
from turncheck.checks.registry import CHECKS


def of_pair(turns: Sequence[PairEvidence]) -> str | None:
    """What is missing. A cache must have been judged on at least half of the turns that could use one."""
    later = [each for each in turns if each.number > 1 and not each.after.turn.request.disconnect]
    if not later:
        return "nothing was judged: no conversation had a second turn" if turns else "nothing was judged"
    # A turn that the change newly answers has nothing to be compared with.
    judged = sum(
        each.after.cache_was_judged and (each.before.cache_was_judged or not each.before.turn.answered)
        for each in later
    )
    if judged * 2 >= len(later):
        return None
    answered = sum(each.after.turn.answered for each in later)
    return (
        f"too little was judged: of {len(later):,} turns that could use the cache, "
        f"{answered:,} were answered, and the cache checks could judge {judged:,}"
    )


def of_coverage(coverage: Coverage | None, least_percent: float | None) -> str | None:
    if coverage is None:
        return "--min-coverage is set, and it is not known which changed lines ran" if least_percent else None
    of_cache = [each for each in coverage.files if each.is_cache_code]
    if any(each.unreached for each in of_cache) and not any(each.ran for each in of_cache):
        return "the change touches code that conversations pass through, and none of those lines ran"
    if least_percent and coverage.ran * 100 < least_percent * coverage.compiled:
        return f"fewer of the changed lines ran than the {least_percent:g}% of --min-coverage"
    return None


def of_one_side(results: Sequence[Result]) -> str | None:
    counting = {name for name, check in CHECKS.items() if check.judges_the_cache or check.judges_the_counts}
    is_judged = any(each.status == "fail" or (each.status == "pass" and each.check in counting) for each in results)
    return None if is_judged else "nothing was judged"
