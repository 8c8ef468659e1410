"""How soon `fuzz` finds each seeded bug, and how far it shrinks it: python benchmarks/find_faults.py [NAME...]

A fault counts as found only if the saved scenario is a regression from the unpatched build.
"""

import sys
from pathlib import Path

from known_causes import KNOWN

import turncheck

ROOT = Path(__file__).resolve().parent.parent
PYPI = "pypi:llama-cpp-python=="
REPORTED = ROOT / "patches/hybrid-checkpoint-as-reported/checkpoint-search.patch"
SEEDS, MAX_REQUESTS, MAX_SHRUNK = range(1, 6), 1000, 5
FAULTS = [
    *(
        ("0.3.21", ROOT / f"tests/faults/{name}.patch")
        for name in ("alive", "errors", "prefill", "checkpoint-log", "counters", "state", "protocol", "ram-cache")
    ),
    ("0.3.21", REPORTED),
    *((path.parent.name, path) for path in sorted((ROOT / "benchmarks/faults").glob("*/*.patch"))),
]


def search(target, seed, known, base=None):
    """Requests until the first finding, and the shrunk scenario's length; or None."""
    (case,) = turncheck.fuzz(target, seeds=[seed], requests=MAX_REQUESTS, budget=3600, known=known, first=True).cases
    saved = [each for each in case.scenarios if each.record.found]
    if base:
        saved = [
            each
            for each in saved
            if turncheck.verify(before=base, after=target, scenarios=[each.file]).cases[0].verdict == "regressed"
        ]
    lengths = [len(each.histories["target"].turns) for each in saved]
    return (case.record.exercised["requests"], min(lengths)) if saved else None


def row(name, version, results):
    cells = [f"{each[0]} / {each[1]}" if each else "missed" for each in results]
    print(f"| `{name}` | {version} | {' | '.join(cells)} |", flush=True)
    return all(each and each[0] <= MAX_REQUESTS and each[1] <= MAX_SHRUNK for each in results)


def main(names):
    met = []
    for version, patch in FAULTS:
        if not names or patch.stem in names:
            base, faulty = (
                turncheck.build(f"{PYPI}{version}", series, engine="native").target for series in ([], [patch])
            )
            met.append(row(patch.stem, version, [search(faulty, seed, KNOWN[version], base) for seed in SEEDS]))
    # These two count only once an answer is wrong, not when the log first shows a stale checkpoint.
    for name, series in (("reported-corruption", [REPORTED]), ("slot-restore-corruption", [])):
        if not names or name in names:
            base, target = (turncheck.build(f"{PYPI}0.3.21", each, engine="native").target for each in ([], series))
            known = [each for each in KNOWN["0.3.21"] if series or each != "state:after-slot-restore"]
            known += ["checkpoint-log:*", "prefill:*"]
            met.append(row(name, "0.3.21", [search(target, seed, known, series and base) for seed in SEEDS]))
    return 0 if met and all(met) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
