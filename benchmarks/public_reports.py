"""Runs each known bug on each build, as a table: python benchmarks/public_reports.py NAME=TARGET..."""

import sys
from pathlib import Path

import turncheck

# The reproducers in docs/upstream-bugs.md that are not in scenarios/reports/.
OTHERS = (
    "adapters",
    "context-shift-limits",
    "draft-model-sampled",
    "short-chat",
    "slot-file-damaged@attention",
)


def cell(case, name):
    failed = sorted({each.check for each in case.findings if each.scenario == name})
    if failed:
        return f"**{', '.join(failed)}**"
    if not any(each.record.name == name for each in case.scenarios):
        return "not run"
    unknown = sorted({each.check for each in case.unknown if each.scenario == name})
    return f"none; unknown: {', '.join(unknown)}" if unknown else "none"


if __name__ == "__main__":
    targets = dict(each.split("=", 1) for each in sys.argv[1:])
    folder = Path(__file__).resolve().parent.parent / "scenarios/reports"
    cases = [turncheck.run(target, folder, *OTHERS, engine="native").cases[0] for target in targets.values()]
    print(f"| Scenario | {' | '.join(targets)} |\n|{' --- |' * (len(targets) + 1)}")
    for name in cases[0].record.planned:
        print(f"| `{name}` | {' | '.join(cell(case, name) for case in cases)} |")
