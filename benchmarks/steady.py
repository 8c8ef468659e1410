"""Whether the shipped llama.cpp cases repeat themselves under load: python benchmarks/steady.py [RUNS] [--no-load]

--no-load is for a machine whose cores are already busy with other work.
"""

import contextlib
import os
import subprocess
import sys

import turncheck
from turncheck.system import machine


def measured():
    outcome = turncheck.verify("hybrid-checkpoint", "hybrid-checkpoint-as-reported", engine="native")
    return [
        (
            case.verdict,
            [each.key for each in (*case.findings, *case.comparison.fixed)],
            [each.key for each in case.unknown],
            [
                (turn.length, turn.prefilled, turn.needed)
                for each in case.scenarios
                for side in each.histories.values()
                for turn in side.turns
            ],
        )
        for case in outcome.cases
    ]


if __name__ == "__main__":
    runs, results = int(next((each for each in sys.argv[1:] if each.isdigit()), 30)), []
    with contextlib.ExitStack() as stack:
        for _ in range(0 if "--no-load" in sys.argv else machine.cores()):
            stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        for number in range(1, runs + 1):
            results.append(measured())
            verdicts, turns = [each[0] for each in results[-1]], sum(len(each[3]) for each in results[-1])
            load, same = os.getloadavg()[0], results[-1] == results[0]
            print(f"run {number}: {verdicts}, {turns} turns, load {load:.1f}, as the first: {same}", flush=True)
    sys.exit(any(each != results[0] for each in results))
