"""How fast `diagnose` reads, and in how much memory: python benchmarks/large_logs.py [NAME...]

Each log is a sample over and over, with other lengths each time.
"""

import random
import re
import subprocess
import sys
from pathlib import Path

from measuring import TURNCHECK, call, main, megabytes, row, timed

SAMPLES = Path(__file__).resolve().parent.parent / "tests/fixtures"
_LOOP = """
import re, sys
pattern = re.compile(r"(\\d+) tokens")
for line in open(sys.argv[1], encoding="utf-8", errors="replace"):
    pattern.search(line)
"""
_BARE_LOOP = _LOOP.replace(r"(\d+) tokens", r"n_tokens = (\d+)")  # a literal start makes a search several times quicker


def written(folder, pattern, size):
    sample = "".join(each.read_text() for each in sorted(SAMPLES.glob(pattern)))
    dice = random.Random(1)
    # Only times vary, so that the lengths still add up.
    variants = [
        re.sub(r"\d+(?=\.\d\d ms)", lambda _: str(dice.randrange(10 ** dice.randint(1, 5))), sample) for _ in range(20)
    ]
    with (folder / "large.log").open("w") as file:
        while file.tell() < size:
            file.write(dice.choice(variants))
    return folder / "large.log"


def diagnosed(log):
    with timed() as cost:
        command = [*TURNCHECK, "diagnose", log, "--json", "--out", log.parent]
        memory = megabytes(*command, stdout=subprocess.DEVNULL, allowed=(0, 1))
    return cost.cpu, memory


def looped(loop, log):
    with timed() as cost:
        call(sys.executable, "-c", loop, log)
    return cost.cpu


def speed(scratch):
    for what, pattern in {
        "llama.cpp, every checkpoint logged": "default-logs/0.3.21-*.log",
        "llama.cpp, default level, no other lines": "default-logs/0.3.38-*.log",
        "A finding on every other request": "logs/newest-first.log",
        "FLM": "flm/before/server.log",
    }.items():
        log = written(scratch, pattern, 10**8)
        seconds, _ = diagnosed(log)
        row(f"{what}: 100 MB", seconds, looped(_LOOP, log), "s", at_most=15)
        row("The same, against a pattern with a literal start", seconds, looped(_BARE_LOOP, log), "s", at_most=15)


def memory(scratch):
    (_, small), (_, large) = (diagnosed(written(scratch, "default-logs/*.log", size)) for size in (10**8, 10**9))
    row("Memory on 1 GB, against a tenth", large, small, "MB", at_most=1.1)


if __name__ == "__main__":
    main([speed, memory])
