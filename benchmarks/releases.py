"""Judges each release against the one before it: python benchmarks/releases.py OUT NAME=TARGET NAME=TARGET...

It lists every kind of regression and difference with one example, so that each can be traced to a real change.
A pair that has its run folder in OUT is judged again from that.
"""

import itertools
import sys
from pathlib import Path

import turncheck
from turncheck.reports import text

if __name__ == "__main__":
    out, targets = Path(sys.argv[1]), [each.split("=", 1) for each in sys.argv[2:]]
    for (old, before), (new, after) in itertools.pairwise(targets):
        if (folder := out / f"{old}-{new}").exists():
            outcome = turncheck.report(folder)
        else:
            outcome = turncheck.verify(before=before, after=after, seeds=[1], engine="native", out=folder)
        (case,) = outcome.cases
        print(f"{old} to {new}: {case.verdict} ({text.closing(case)})\n  {outcome.folder}", flush=True)
        for group in text.groups(case):
            for alike in group.by_kind if group.key != "still_failing" else ():
                print(f"  {group.key}: {text.heading(alike[0])}: {alike[0].message}\n    {text.extent(alike)}")
