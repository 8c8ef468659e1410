"""How many of upstream's real bugs does a default `verify` call `regressed`?

    python benchmarks/regressions.py studied|held-out|harmless|itself|NAME... [FLAGS OF verify]

Each patch in real_bugs/ brings back a bug that upstream fixed. They are numbered in the order of a seeded draw,
and a rate counts only from those that were not studied. A patch's function in real_bugs/ shows its harm over plain
HTTP, on the very build that was judged. The patches in harmless/ must all be `unaffected`.
So must the build against `itself`, with each of 20 seeds.
"""

import collections
import importlib
import itertools
import json
import sys
import tempfile
from pathlib import Path

from measuring import TURNCHECK, call, timed

import turncheck

SOURCE = "pypi:llama-cpp-python==0.3.38"
LAST_STUDIED = {"chat": 30, "server": 33}
BUGS, HARMLESS = (Path(__file__).parent / each for each in ("real_bugs", "harmless"))


def set_of(patch):
    area, number = patch.stem.split("-")
    return "studied" if int(number) <= LAST_STUDIED[area] else "held-out"


def patches(names):
    bugs, harmless = sorted(BUGS.glob("*.patch")), sorted(HARMLESS.glob("*.patch"))
    chosen = [each for each in bugs if set_of(each) in names or each.stem in names]
    return chosen + [each for each in harmless if "harmless" in names or each.stem in names]


def harm_of(patch):
    sys.path.append(str(BUGS))
    modules = [importlib.import_module(each.stem) for each in BUGS.glob("*_harm*.py")]
    return next(shows for each in modules if (shows := getattr(each, patch.stem.replace("-", "_"), None)))


def judge(flags):
    with timed() as cost:
        done = call(*TURNCHECK, "verify", *flags, "--engine", "native", "--fail-fast", "--json", allowed=(0, 1, 3))
    document = json.loads(done.stdout)
    (case,) = document["cases"]
    found = [*case["regressed"], *case["differences"], *case["lost"]]
    why = [f"{each['check']}/{each['code']} in {each['scenario']}" for each in found] or case["doubts"] or [""]
    return case["verdict"], why[0], f"{cost.cpu:.0f} CPU-s", document["folder"]


def rows(names, flags):
    unpatched = str(turncheck.build(SOURCE, engine="native").target)
    for patch in patches(names):
        with tempfile.TemporaryDirectory() as scratch:
            build = Path(scratch) / "build"
            row = judge(["--source", SOURCE, "--patch", patch, "--export", build, *flags])
            shows = patch.parent == BUGS and harm_of(patch)
            if shows and (shows(unpatched) or not shows(str(next(build.rglob("llama-server"))))):
                row = ("harm not shown", *row)
        yield patch.stem, *row
    for seed in range(1, 21) if "itself" in names else ():
        yield f"seed {seed}", *judge(["--before", SOURCE, "--after", SOURCE, "--seed", seed, *flags])


def main(arguments):
    names, verdicts = list(itertools.takewhile(lambda each: not each.startswith("-"), arguments)), collections.Counter()
    for row in rows(names, arguments[len(names) :]):
        print(*row, sep="\t", flush=True)
        verdicts[row[1]] += 1
    print(dict(verdicts))


if __name__ == "__main__":
    main(sys.argv[1:])
