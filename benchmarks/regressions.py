"""How many of upstream's real bugs does a default `verify` call `regressed`?

    python benchmarks/regressions.py studied|held-out|harmless|together|NAME... [FLAGS OF verify]

Each patch in real_bugs/ brings back a bug that upstream fixed. They are numbered in the order of a seeded draw,
and a rate counts only from those that were not studied. A patch's function in real_bugs/ shows its harm over plain
HTTP, on the very build that was judged. The patches in harmless/ must all be `unaffected`.
`together` judges those as one series, which takes a twentieth of the time.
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


def judge(series, flags, unpatched):
    patch, options = series[0], [f"--patch={each}" for each in series]
    with tempfile.TemporaryDirectory() as scratch, timed() as cost:
        build = Path(scratch) / "build"
        command = ["verify", "--source", SOURCE, *options, "--engine", "native", "--export", build]
        document = json.loads(call(*TURNCHECK, *command, "--fail-fast", "--json", *flags, allowed=(0, 1, 3)).stdout)
        (case,) = document["cases"]
        if patch.parent == BUGS:
            shows = harm_of(patch)
            if shows(unpatched) or not shows(str(next(build.rglob("llama-server")))):
                return "harm not shown", case["verdict"], document["folder"]
    found = [*case["regressed"], *case["differences"], *case["lost"]]
    why = [f"{each['check']}/{each['code']} in {each['scenario']}" for each in found] or case["doubts"] or [""]
    return case["verdict"], why[0], f"{cost.cpu:.0f} CPU-s", document["folder"]


def main(arguments):
    names = list(itertools.takewhile(lambda each: not each.startswith("-"), arguments))
    unpatched, verdicts = str(turncheck.build(SOURCE, engine="native").target), collections.Counter()
    every = {each.stem: [each] for each in patches(names)}
    for name, series in (every | ({"together": patches(["harmless"])} if "together" in names else {})).items():
        row = judge(series, arguments[len(names) :], unpatched)
        print(name, *row, sep="\t", flush=True)
        verdicts[row[0]] += 1
    print(dict(verdicts))


if __name__ == "__main__":
    main(sys.argv[1:])
