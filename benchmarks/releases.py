"""Judges each release against the one before it: python benchmarks/releases.py NAME=TARGET NAME=TARGET...

It lists every kind of regression and difference with one example, so that each can be traced to a real change.
"""

import itertools
import sys

import turncheck
from turncheck.reports import text

if __name__ == "__main__":
    targets = [each.split("=", 1) for each in sys.argv[1:]]
    for (old, before), (new, after) in itertools.pairwise(targets):
        outcome = turncheck.verify(before=before, after=after, seeds=[1], engine="native")
        (case,) = outcome.cases
        print(f"{old} to {new}: {case.verdict} ({text.closing(case)})\n  {outcome.folder}", flush=True)
        for group in text.groups(case):
            for alike in group.by_kind if group.key != "still_failing" else ():
                print(f"  {group.key}: {text.heading(alike[0])}: {alike[0].message}\n    {text.extent(alike)}")
