"""What each hunk of a change fixes and breaks, from runs with it alone and with all but it."""

from dataclasses import dataclass, field

from turncheck.checks.findings import Result
from turncheck.checks.verdict import Comparison


@dataclass
class HunkOutcome:
    label: str
    alone: Comparison | None = None
    without: Comparison | None = None
    fixes: list[Result] = field(default_factory=list)
    breaks: list[Result] = field(default_factory=list)
    needed_to_fix: list[Result] = field(default_factory=list)  # together with other hunks
    needed_to_break: list[Result] = field(default_factory=list)

    @property
    def doubts(self) -> list[str]:
        found = []
        for how, comparison in (("alone", self.alone), ("without it", self.without)):
            found += [f"{how}: {doubt}" for doubt in comparison.doubts[:1]] if comparison else []
            found += (
                [f"{how}: some results were known before, and are not now"] if comparison and comparison.lost else []
            )
        return found


def credit(label: str, whole: Comparison, alone: Comparison | None, without: Comparison | None) -> HunkOutcome:
    hunk = HunkOutcome(label, alone, without)
    if alone:
        hunk.fixes, hunk.breaks = alone.fixed, alone.regressed
    if without:
        # Only what was seen to go the other way counts: an unknown result credits nobody.
        own = {each.key for each in (*hunk.fixes, *hunk.breaks)}
        failing, passing = ({each.key for each in seen} - own for seen in (without.still_failing, without.passed))
        hunk.needed_to_fix = [each for each in whole.fixed if each.key in failing]
        hunk.needed_to_break = [each for each in whole.regressed if each.key in passing]
    return hunk
